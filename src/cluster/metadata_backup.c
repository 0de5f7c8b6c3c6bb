/* Backs up and restores the cluster metadata. With this copy, a cluster's backups are enough to
 * rebuild its output. Its "terms" are what a cluster with the present tables would start from. Each
 * copy has its own name, so that a node which is behind can't replace a later one. */
#include "metadata_log.h"

#include "zipperd/base/clock.h"

#include <inttypes.h>

/* The record of used source numbers is lost with the output, so new numbers start far past them. */
static const int64_t serials_skipped = 1 << 20;
/* Release 0.1.0 had only one copy, whose whole name this is. */
static const char prefix[] = "spare";

static bool is_copy(const char *name)
{
    return zd_slice_starts(zd_slice_of(name), zd_slice_of(prefix));
}

static json_t *copy_of(const zd_cluster_metadata *metadata, const json_t *document)
{
    json_t *terms =
        json_pack("{si ss so s{so so} s{so}}", "shards", metadata->shards, "topic", metadata->topic,
                  "outline", json_deep_copy(json_object_get(document, "outline")), "catalog",
                  "last_id", json_deep_copy(json_object_get(document, "last_id")), "tables",
                  json_deep_copy(json_object_get(document, "tables")), "sources", "last",
                  json_deep_copy(json_object_get(document, "last_source")));
    return json_pack("{so so sI so}", "token", zd_document_hex(metadata->token), "pair",
                     zd_document_hex(metadata->pair), "base", (json_int_t)metadata->base, "terms",
                     terms);
}

static bool remove_older_copies(zd_storage *storage, const char *folder, const char *newest,
                                zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_storage_entries(storage, folder, &names, err);
    ZD_EACH (name, names) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, *name);
        if (ok && is_copy(*name) && strcmp(*name, newest) < 0)
            ok = zd_storage_remove(storage, path, err);
    }
    return ok;
}

bool zd_metadata_log_back_up(zd_metadata_log *log, const zd_config *config, zd_error *err)
{
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(log);
    uint64_t revision = zd_member_unsigned(document, "catalog_revision");
    if (log->backed_up == revision + 1)
        return true;
    ZD_SCOPED(zd_text_free)
    char *folder = zd_format("%s/%s", config->backup.dir, log->metadata->name),
         *path = zd_format("%s/%s-%010" PRIu64, folder, prefix, revision);
    ZD_SCOPED(zd_document_free) json_t *copy = copy_of(log->metadata, document);
    ZD_SCOPED(zd_storage_close)
    zd_storage *storage = zd_storage_open(config, config->backup.dir, err);
    if (storage == NULL)
        return false;
    bool ok = zd_storage_stat(storage, path, &(zd_file_info){0}, err) ||
              (zd_storage_put_json(storage, path, copy, ZD_PUT_REPLACE | ZD_PUT_DURABLE, err) &&
               remove_older_copies(storage, folder, basename(path), err));
    if (ok)
        log->backed_up = revision + 1;
    return ok;
}

/* The names sort by revision, so of two copies of one cluster the later one wins. */
static bool read_if_newer(zd_storage *storage, const char *folder, zd_manifest *newest,
                          zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    if (!zd_storage_entries(storage, folder, &names, err))
        return false;
    const char *last = NULL;
    ZD_EACH (name, names)
        last = is_copy(*name) ? *name : last;
    if (last == NULL)
        return true;
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, last);
    ZD_SCOPED(zd_document_free) json_t *copy = zd_storage_get_json(storage, path, err);
    if (zd_member_unsigned(copy, "base") <= newest->number)
        return copy != NULL;
    zd_manifest_free(newest);
    *newest = (zd_manifest){.number = zd_member_unsigned(copy, "base"),
                            .pair = zd_member_hex(copy, "pair"),
                            .token = zd_member_hex(copy, "token"),
                            .time = zd_now(),
                            .metadata = json_incref(json_object_get(copy, "terms"))};
    return true;
}

bool zd_cluster_metadata_restore(zd_storage *output, const zd_config *config, zd_error *err)
{
    if (config->backup.dir == NULL)
        return true;
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    ZD_SCOPED(zd_manifest_free) zd_manifest newest = {0};
    ZD_SCOPED(zd_storage_close)
    zd_storage *storage = zd_storage_open(config, config->backup.dir, err);
    bool ok = storage != NULL && zd_storage_entries(storage, config->backup.dir, &names, err);
    ZD_EACH (name, names) {
        ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/%s", config->backup.dir, *name);
        if (ok && zd_is_cluster_token(*name))
            ok = read_if_newer(storage, folder, &newest, err);
    }
    if (!ok || newest.metadata == NULL)
        return ok;
    json_int_t last = zd_member_long(json_object_get(newest.metadata, "sources"), "last");
    json_object_set_new(newest.metadata, "sources",
                        json_pack("{sI s{}}", "last", last + serials_skipped, "partitions"));
    return zd_root_commit(output, config, &newest, err);
}
