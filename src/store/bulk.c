/* Ingests many sorted entries as one SST file, which bypasses the write-ahead log and the
 * memtable. */
#include "rocks.h"
#include "safeguards.h"

#include "zipperd/base/file.h"

#include <stdlib.h>

zd_bulk zd_bulk_start(zd_store *store, zd_column_family family, size_t part)
{
    return (zd_bulk){.store = store,
                     .family = family,
                     .path = zd_format("%s/bulk-%zu.sst", store->config->state_dir,
                                       part * ZD_FAMILIES + family)};
}

bool zd_bulk_put(zd_bulk *bulk, zd_slice key, zd_slice value, zd_error *err)
{
    char *cause = NULL;
    if (bulk->sst == NULL) {
        /* After a crash, this name may be a second link to a file that the store uses. */
        if (!zd_file_remove(bulk->path, err))
            return false;
        bulk->sst =
            zd_sst_create(bulk->path, bulk->store->options[bulk->family], bulk->times, &cause);
    }
    if (cause == NULL)
        zd_sst_put(bulk->sst, key.data, key.len, value.data, value.len, &cause);
    return zd_rocks_check(bulk->store, "write", cause, err);
}

bool zd_bulk_finish(zd_bulk *bulk, zd_error *err)
{
    if (bulk->sst == NULL)
        return true;
    /* The file is durable at once, so the earlier writes that it depends on must be synced
     * first. */
    if (!zd_store_sync(bulk->store, err))
        return false;
    char *cause = NULL;
    zd_sst_finish(bulk->sst, &cause);
    if (cause == NULL)
        zd_rocks_ingest(bulk->store->db, bulk->store->families[bulk->family], bulk->path, &cause);
    return zd_rocks_check(bulk->store, "write", cause, err);
}

void zd_bulk_free(zd_bulk *bulk)
{
    zd_error harmless; /* the next bulk write removes a leftover file */
    if (bulk->sst != NULL)
        zd_file_remove(bulk->path, &harmless);
    zd_sst_free(bulk->sst);
    free(bulk->path);
}
