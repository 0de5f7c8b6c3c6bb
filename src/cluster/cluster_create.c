/* Finds the cluster of an output directory, or creates it. */
#include "internal.h"

static bool ask_for_reshard(const zd_config *config, const char *folder, zd_error *err)
{
    return zd_fail(err,
                   "%s holds one machine's tables; stop that, and make them a cluster's with "
                   "`zipperd reshard -c %s` on that machine",
                   folder, config->path);
}

/* Existing state, backups or output belong to something else, and a new cluster would hide them. */
static bool check_no_existing_data(zd_storage *output, const zd_config *config, zd_error *err)
{
    if (zd_store_exists(config->state_dir))
        return ask_for_reshard(config, config->state_dir, err);
    ZD_SCOPED(zd_names_free) zd_names backups = {0};
    ZD_SCOPED(zd_storage_close)
    zd_storage *storage = zd_storage_open(config, config->backup.dir, err);
    if (storage == NULL || !zd_storage_entries(storage, config->backup.dir, &backups, err))
        return false;
    ZD_EACH (name, backups)
        if (zd_is_cluster_token(*name))
            return zd_fail(
                err,
                "%s holds a cluster's backups, but %s has no cluster; check that "
                "output_dir is the shared one. If it is lost for good, `zipperd reshard --force` makes it again. For a new cluster, choose another backup.dir",
                config->backup.dir, config->output_dir);
    return zd_folders_check_empty(output, config, err);
}

bool zd_cluster_probe_storages(zd_storage *output, const zd_config *config, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *manifests = zd_manifest_folder(config->output_dir);
    ZD_SCOPED(zd_storage_close)
    zd_storage *backups = zd_storage_open(config, config->backup.dir, err);
    /* Backups that are only out of reach become a problem of the shards. */
    return backups != NULL && zd_storage_probe(output, manifests, err) &&
           (zd_storage_probe(backups, config->backup.dir, err) || err->kind != ZD_ERROR_OTHER);
}

static bool create_cluster(zd_storage *output, const zd_config *config, zd_error *err)
{
    zd_catalog *catalog = zd_cluster_probe_storages(output, config, err) &&
                                  check_no_existing_data(output, config, err)
                              ? zd_catalog_open(config, NULL, (zd_catalog_options){0}, err)
                              : NULL;
    if (catalog == NULL)
        return false;
    ZD_SCOPED(zd_document_free) json_t *stored = zd_catalog_to_json(catalog);
    zd_catalog_free(catalog);
    ZD_SCOPED(zd_manifest_free)
    zd_manifest draft = zd_cluster_metadata_draft(config, &(zd_manifest){0}, stored, NULL);
    return zd_root_commit(output, config, &draft, err);
}

bool zd_cluster_find(zd_storage *output, const zd_config *config, bool may_create,
                     zd_cluster_metadata *out, zd_error *err)
{
    ZD_SCOPED(zd_manifest_free) zd_manifest root;
    if (!zd_root_read(output, config, &root, err))
        return false;
    if (root.number == 0 && may_create) {
        /* If another node created the cluster first, this node uses that cluster. */
        zd_error fault;
        bool created = create_cluster(output, config, &fault);
        if (!zd_root_read(output, config, &root, err))
            return false;
        if (!created && root.number == 0)
            return zd_fail(err, "%s", fault.text);
    }
    *out = zd_cluster_metadata_of(output, config->output_dir, &root);
    return root.number == 0 || out->token != 0 || ask_for_reshard(config, config->output_dir, err);
}
