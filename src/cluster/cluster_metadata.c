#include "cluster_metadata.h"

#include "zipperd/clock.h"
#include "zipperd/shard.h"
#include "zipperd/thread.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

enum { group_bytes_in_topic = 100 };

zd_cluster_metadata zd_cluster_metadata_of(const char *output_dir, const zd_manifest *manifest)
{
    zd_cluster_metadata metadata = {.output_dir = output_dir};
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

zd_shard_context zd_cluster_metadata_shard_context(const zd_cluster_metadata *metadata, int shard)
{
    return (zd_shard_context){.shard = shard,
                              .shards = metadata->shards,
                              .pair = metadata->pair,
                              .base = metadata->base,
                              .catalog = json_object_get(metadata->shared_config, "catalog")};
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
    if (!zd_manifest_range(folder, &oldest, &newest, err))
        return false;
    if (newest == metadata->base)
        return true;
    zd_fail(err, "the cluster in %s has been resharded or removed since this began; run it again",
            metadata->output_dir);
    err->busy = true;
    return false;
}

bool zd_cluster_metadata_lock(const zd_cluster_metadata *metadata, int *fd, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *path = zd_output_lock_path(metadata->output_dir),
         *if_busy =
             zd_format("`zipperd reshard` is at work in %s; wait for it", metadata->output_dir);
    return zd_file_lock_shared(path, fd, if_busy, err) &&
           zd_cluster_metadata_check_current(metadata, err);
}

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
    if (!zd_folder_entries(config->backup.dir, &backups, err))
        return false;
    ZD_EACH (name, backups)
        if (zd_is_cluster_token(*name))
            return zd_fail(
                err,
                "%s holds a cluster's backups, but %s has no cluster; check that "
                "output_dir is the shared one. If it is lost for good, `zipperd reshard --force` makes it again. For a new cluster, choose another backup.dir",
                config->backup.dir, config->output_dir);
    return zd_check_nothing_published(config, err);
}

static bool create_cluster(const zd_config *config, const char *folder, zd_error *err)
{
    zd_shard *schemas =
        check_no_existing_data(config, err) ? zd_shard_open_catalog(config, NULL, err) : NULL;
    if (schemas == NULL)
        return false;
    ZD_SCOPED(zd_document_free) json_t *catalog = zd_shard_catalog(schemas);
    zd_shard_close(schemas);
    ZD_SCOPED(zd_manifest_free)
    zd_manifest draft = zd_cluster_metadata_draft(config, &(zd_manifest){0}, catalog, NULL);
    return zd_folder_make(folder, err) && zd_manifest_link(folder, folder, &draft, err) &&
           zd_folder_sync(folder, err);
}

bool zd_cluster_metadata_open(const zd_config *config, bool founding, zd_cluster_metadata *out,
                              zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(config->output_dir);
    ZD_SCOPED(zd_manifest_free) zd_manifest root;
    if (!zd_manifest_read_newest(folder, &root, err))
        return false;
    if (root.number == 0 && founding) {
        /* If another node created the cluster first, this node uses that cluster. */
        zd_error fault;
        bool created = create_cluster(config, folder, &fault);
        if (!zd_manifest_read_newest(folder, &root, err))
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
        return !founding || zd_cluster_metadata_back_up(out, config, err);
    /* If a running reshard explains the difference, report the reshard instead. */
    ZD_SCOPED(zd_fd_close) int metadata_lock = -1;
    zd_error reshard;
    if (!zd_cluster_metadata_lock(out, &metadata_lock, &reshard) && reshard.busy)
        *err = reshard;
    return false;
}
