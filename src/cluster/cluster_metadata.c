#include "cluster_metadata.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

enum { group_bytes_in_topic = 100 };

zd_cluster_metadata zd_cluster_metadata_of(const char *output_dir, const zd_manifest *manifest)
{
    zd_cluster_metadata metadata = {.storage = zd_local_storage(), .output_dir = output_dir};
    if (manifest->metadata == NULL)
        return metadata;
    metadata.token = manifest->token;
    metadata.pair = manifest->pair;
    metadata.base = manifest->number;
    metadata.shared_config = json_incref(manifest->metadata);
    metadata.shards = (int)zd_member_long(metadata.shared_config, "shards");
    metadata.topic = zd_member_text(metadata.shared_config, "topic");
    (void)snprintf(metadata.name, sizeof metadata.name, "%016" PRIx64, metadata.token);
    return metadata;
}

void zd_cluster_metadata_free(zd_cluster_metadata *metadata)
{
    json_decref(metadata->shared_config);
    *metadata = (zd_cluster_metadata){0};
}

char *zd_cluster_metadata_path(const zd_cluster_metadata *metadata, const char *below)
{
    return zd_format("%s/_cluster/%s%s%s", metadata->output_dir, metadata->name, *below ? "/" : "",
                     below);
}

char *zd_cluster_metadata_shard_folder(const zd_cluster_metadata *metadata, int shard)
{
    ZD_SCOPED(zd_text_free) char *below = zd_format("shards/%d", shard);
    return zd_cluster_metadata_path(metadata, below);
}

char *zd_cluster_metadata_state_dir(const zd_cluster_metadata *metadata, const zd_config *config,
                                    int shard)
{
    return zd_format("%s/%s/%d", config->state_dir, metadata->name, shard);
}

bool zd_is_cluster_token(const char *name)
{
    return strlen(name) == 16 && strspn(name, "0123456789abcdef") == 16;
}

zd_catalog *zd_cluster_metadata_catalog(const zd_cluster_metadata *metadata,
                                        const zd_config *config, zd_error *err)
{
    return zd_catalog_open(config, json_object_get(metadata->shared_config, "catalog"),
                           (zd_catalog_options){.may_add_masks = true}, err);
}

bool zd_root_read(const zd_config *config, zd_manifest *out, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(config->output_dir);
    return zd_manifest_read_newest(zd_local_storage(), folder, out, err);
}

bool zd_root_commit(const zd_config *config, zd_manifest *manifest, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(config->output_dir);
    return zd_manifest_put(zd_local_storage(), folder, manifest, ZD_PUT_DURABLE, err);
}

static json_t *topic_name(const char *group, uint64_t token)
{
    ZD_SCOPED(zd_text_free) char *plain = zd_format("%.*s", group_bytes_in_topic, group);
    for (char *c = plain; *c != '\0'; c++)
        if (!isalnum((unsigned char)*c))
            *c = '-';
    return json_sprintf(ZD_INTERNAL_TOPIC_PREFIX "%s-%016" PRIx64, plain, token);
}

zd_manifest zd_cluster_metadata_draft(const zd_config *config, const zd_manifest *last,
                                      json_t *catalog, json_t *sources)
{
    zd_manifest draft = {.number = last->number + 1,
                         .pair = last->pair ? last->pair : zd_random(),
                         .token = zd_random(),
                         .time = zd_now()};
    json_t *outline = json_object();
    ZD_EACH (setting, config->cluster.outline)
        json_object_set_new(outline, setting->name, zd_document_text(setting->value));
    draft.metadata = json_pack("{si so so sO sO*}", "shards", config->cluster.shards, "topic",
                               topic_name(config->kafka.group, draft.token), "outline", outline,
                               "catalog", catalog, "sources", sources);
    return draft;
}

static bool refuse(const zd_config *config, int line, const char *setting, const char *ours,
                   const char *theirs, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *location = line ? zd_format("%s:%d", config->path, line) : zd_format("%s", config->path),
         *here = ours ? zd_format("\"%.300s\"", ours) : zd_format("not set"),
         *there = theirs ? zd_format("\"%.300s\"", theirs) : zd_format("not set");
    return zd_fail_usage(err,
                         "%s: %s is %s here, but %s in the cluster of %s. Give all nodes the same "
                         "config; to change the cluster's, stop them and run `zipperd reshard`",
                         location, setting, here, there, config->output_dir);
}

bool zd_cluster_metadata_check_config(const zd_cluster_metadata *metadata, const zd_config *config,
                                      zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *unmatched = json_copy(json_object_get(metadata->shared_config, "outline"));
    ZD_EACH (setting, config->cluster.outline) {
        ZD_SCOPED(zd_document_free) json_t *ours = zd_document_text(setting->value);
        const json_t *theirs = json_object_get(unmatched, setting->name);
        if (!json_equal(ours, theirs))
            return refuse(config, setting->line, setting->name, setting->value,
                          json_string_value(theirs), err);
        json_object_del(unmatched, setting->name);
    }
    void *left = json_object_iter(unmatched);
    return left == NULL || refuse(config, 0, json_object_iter_key(left), NULL,
                                  json_string_value(json_object_iter_value(left)), err);
}

bool zd_cluster_metadata_check_current(const zd_cluster_metadata *metadata, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(metadata->output_dir);
    uint64_t oldest, newest;
    if (!zd_manifest_range(metadata->storage, folder, &oldest, &newest, err))
        return false;
    return newest == metadata->base ||
           zd_fail_as(
               err, ZD_ERROR_FENCED,
               "the cluster in %s has been resharded or removed since this began; run it again",
               metadata->output_dir);
}

zd_lock *zd_cluster_metadata_lock(const zd_cluster_metadata *metadata, zd_error *err)
{
    zd_lock *lock = zd_lock_output(metadata->storage, metadata->output_dir, true, err);
    if (lock != NULL && !zd_cluster_metadata_check_current(metadata, err))
        zd_lock_release(&lock);
    return lock;
}
