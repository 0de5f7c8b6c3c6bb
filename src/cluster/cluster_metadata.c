#include "cluster_metadata.h"

#include "outline.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

enum { group_bytes_in_topic = 100 };

zd_cluster_metadata zd_cluster_metadata_of(zd_storage *storage, const char *output_dir,
                                           const zd_manifest *manifest)
{
    zd_cluster_metadata metadata = {storage, .output_dir = output_dir};
    if (manifest->metadata == NULL)
        return metadata;
    metadata.token = manifest->token;
    metadata.pair = manifest->pair;
    metadata.base = manifest->number;
    metadata.initial = json_incref(manifest->metadata);
    metadata.shards = (int)zd_member_long(metadata.initial, "shards");
    metadata.topic = zd_member_text(metadata.initial, "topic");
    (void)snprintf(metadata.name, sizeof metadata.name, "%016" PRIx64, metadata.token);
    return metadata;
}

void zd_cluster_metadata_free(zd_cluster_metadata *metadata)
{
    json_decref(metadata->initial);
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

bool zd_has_local_copy(const zd_cluster_metadata *metadata, const zd_config *config, int shard)
{
    ZD_SCOPED(zd_text_free) char *path = zd_cluster_metadata_state_dir(metadata, config, shard);
    return zd_store_exists(path);
}

bool zd_root_read(zd_storage *output, const zd_config *config, zd_manifest *out, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(config->output_dir);
    return zd_manifest_read_newest(output, folder, out, err);
}

bool zd_root_commit(zd_storage *output, const zd_config *config, zd_manifest *manifest,
                    zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(config->output_dir);
    if (zd_manifest_put(output, folder, manifest, ZD_PUT_DURABLE, err))
        return true;
    /* A remote storage may have taken it, and lost the reply. */
    ZD_SCOPED(zd_manifest_free) zd_manifest found = {0};
    return zd_storage_is_remote(output) &&
           zd_manifest_read_head(output, folder, manifest->number, &found, &(zd_error){0}) &&
           found.token == manifest->token;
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
    draft.metadata = json_pack("{si so so sO sO*}", "shards", config->cluster.shards, "topic",
                               topic_name(config->kafka.group, draft.token), "outline",
                               zd_outline_to_json(config), "catalog", catalog, "sources", sources);
    return draft;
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
