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
static bool check_no_existing_data(const zd_config *config, zd_error *err)
{
    if (zd_store_exists(config->state_dir))
        return ask_for_reshard(config, config->state_dir, err);
    ZD_SCOPED(zd_names_free) zd_names backups = {0};
    if (!zd_storage_entries(zd_local_storage(), config->backup.dir, &backups, err))
        return false;
    ZD_EACH (name, backups)
        if (zd_is_cluster_token(*name))
            return zd_fail(
                err,
                "%s holds a cluster's backups, but %s has no cluster; check that "
                "output_dir is the shared one. If it is lost for good, `zipperd reshard --force` makes it again. For a new cluster, choose another backup.dir",
                config->backup.dir, config->output_dir);
    return zd_folders_check_empty(zd_local_storage(), config, err);
}

static bool create_cluster(const zd_config *config, zd_error *err)
{
    zd_catalog *catalog = check_no_existing_data(config, err)
                              ? zd_catalog_open(config, NULL, (zd_catalog_options){0}, err)
                              : NULL;
    if (catalog == NULL)
        return false;
    ZD_SCOPED(zd_document_free) json_t *stored = zd_catalog_to_json(catalog);
    zd_catalog_free(catalog);
    ZD_SCOPED(zd_manifest_free)
    zd_manifest draft = zd_cluster_metadata_draft(config, &(zd_manifest){0}, stored, NULL);
    return zd_root_commit(config, &draft, err);
}

bool zd_cluster_find(const zd_config *config, bool may_create, zd_cluster_metadata *out,
                     zd_error *err)
{

    ZD_SCOPED(zd_manifest_free) zd_manifest root;
    if (!zd_root_read(config, &root, err))
        return false;
    if (root.number == 0 && may_create) {
        /* If another node created the cluster first, this node uses that cluster. */
        zd_error fault;
        bool created = create_cluster(config, &fault);
        if (!zd_root_read(config, &root, err))
            return false;
        if (!created && root.number == 0)
            return zd_fail(err, "%s", fault.text);
    }
    *out = zd_cluster_metadata_of(config->output_dir, &root);
    if (root.number > 0 && out->token == 0)
        return ask_for_reshard(config, config->output_dir, err);
    if (out->token == 0)
        return true;
    if (zd_cluster_metadata_check_config(out, config, err))
        return !may_create || zd_cluster_metadata_back_up(out, config, err);
    /* If a running reshard explains the difference, report the reshard instead. */
    zd_error reshard;
    ZD_SCOPED(zd_lock_release) zd_lock *lock = zd_cluster_metadata_lock(out, &reshard);
    if (lock == NULL && (reshard.kind == ZD_ERROR_LOCKED || reshard.kind == ZD_ERROR_FENCED))
        *err = reshard;
    return false;
}
