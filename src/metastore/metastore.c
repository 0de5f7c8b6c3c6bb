/* Chooses the client for the kind of catalog. */
#include "clients.h"

zd_metastore *zd_metastore_open(const zd_config *config, const atomic_bool *cancelled)
{
    static zd_metastore *(*const open[ZD_CATALOG_TYPES])(const zd_config *, const atomic_bool *) = {
        [ZD_CATALOG_REST] = zd_rest_catalog_open,
        [ZD_CATALOG_HIVE] = zd_hive_metastore_open,
    };
    return open[config->catalog.type](config, cancelled);
}

void zd_metastore_close(zd_metastore **metastore)
{
    if (*metastore != NULL)
        (*metastore)->close(*metastore);
    *metastore = NULL;
}

void zd_metastore_entry_free(zd_metastore_entry *entry)
{
    json_decref(entry->properties);
    json_decref(entry->details);
    *entry = (zd_metastore_entry){0};
}
