/* Backs up and restores the cluster metadata. With this copy, a cluster's backups are enough to
 * rebuild its output. The file is named "spare", and its "terms" are the shared config. */
#include "cluster_metadata.h"

#include "zipperd/base/clock.h"

/* The record of used source numbers is lost with the output, so new numbers start far past them. */
static const int64_t serials_skipped = 1 << 20;

static char *backup_path(const zd_config *config, const char *name)
{
    return zd_format("%s/%s/spare", config->backup.dir, name);
}

bool zd_cluster_metadata_back_up(const zd_cluster_metadata *metadata, const zd_config *config,
                                 zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = backup_path(config, metadata->name);
    zd_storage *storage = zd_local_storage();
    ZD_SCOPED(zd_document_free)
    json_t *copy = json_pack("{so so sI sO}", "token", zd_document_hex(metadata->token), "pair",
                             zd_document_hex(metadata->pair), "base", (json_int_t)metadata->base,
                             "terms", metadata->shared_config);
    return zd_storage_exists(storage, path) ||
           zd_storage_put_json(storage, path, copy, ZD_PUT_REPLACE | ZD_PUT_DURABLE, err);
}

static bool read_if_newer(const char *path, zd_manifest *newest, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *copy = zd_storage_get_json(zd_local_storage(), path, err);
    if ((uint64_t)zd_member_long(copy, "base") <= newest->number)
        return copy != NULL;
    zd_manifest_free(newest);
    *newest = (zd_manifest){.number = (uint64_t)zd_member_long(copy, "base"),
                            .pair = zd_member_hex(copy, "pair"),
                            .token = zd_member_hex(copy, "token"),
                            .time = zd_now(),
                            .metadata = json_incref(json_object_get(copy, "terms"))};
    return true;
}

bool zd_cluster_metadata_restore(const zd_config *config, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    ZD_SCOPED(zd_manifest_free) zd_manifest newest = {0};
    bool ok = config->backup.dir == NULL ||
              zd_storage_entries(zd_local_storage(), config->backup.dir, &names, err);
    ZD_EACH (name, names) {
        ZD_SCOPED(zd_text_free) char *path = backup_path(config, *name);
        if (ok && zd_is_cluster_token(*name) && zd_storage_exists(zd_local_storage(), path))
            ok = read_if_newer(path, &newest, err);
    }
    if (!ok || newest.metadata == NULL)
        return ok;
    json_int_t last = zd_member_long(json_object_get(newest.metadata, "sources"), "last");
    json_object_set_new(newest.metadata, "sources",
                        json_pack("{sI s{}}", "last", last + serials_skipped, "partitions"));
    return zd_root_commit(config, &newest, err);
}
