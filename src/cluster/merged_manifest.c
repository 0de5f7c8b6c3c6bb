#include "merged_manifest.h"

#include "zipperd/cluster/cluster.h"
#include "zipperd/commit_log/complete.h"

#include <stdlib.h>

static bool read_part(zd_merged_manifest *merged_manifest, int shard, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *folder = zd_cluster_metadata_shard_folder(merged_manifest->metadata, shard);
    zd_manifest *part = &merged_manifest->parts[shard];
    uint64_t oldest, newest;
    if (!zd_manifest_range(merged_manifest->metadata->storage, folder, &oldest, &newest, err))
        return false;
    if (newest == part->number)
        return true;
    zd_manifest_free(part);
    if (zd_manifest_read_newest(merged_manifest->metadata->storage, folder, part, err))
        return true;
    zd_manifest_free(part);
    return false;
}

static int64_t lowest_watermark(const zd_merged_manifest *merged_manifest, const char *table)
{
    int64_t lowest = INT64_MAX;
    for (int shard = 0; shard < merged_manifest->metadata->shards; shard++) {
        const zd_table_listing *listing = zd_manifest_table(&merged_manifest->parts[shard], table);
        lowest = ZD_MIN(lowest, listing ? listing->watermark : ZD_NO_WATERMARK);
    }
    return lowest;
}

static void join_parts(zd_merged_manifest *merged_manifest, uint64_t token)
{
    const zd_cluster_metadata *metadata = merged_manifest->metadata;
    zd_manifest *whole = &merged_manifest->whole;
    zd_manifest_free(whole);
    *whole = (zd_manifest){.pair = metadata->pair, .token = token};
    for (const zd_manifest *part = merged_manifest->parts;
         part < merged_manifest->parts + metadata->shards; part++) {
        ZD_PUSH(whole->shard_commits, part->number);
        if (part->number == 0)
            continue;
        whole->number = ZD_MAX(whole->number, metadata->base) + part->number - metadata->base;
        whole->time = ZD_MAX(whole->time, part->time);
        zd_manifest_absorb(whole, part);
    }
    zd_manifest_sort(whole);
    ZD_EACH (table, whole->tables)
        table->watermark = lowest_watermark(merged_manifest, table->name);
}

static bool gather(zd_merged_manifest *merged_manifest, zd_error *err)
{
    const zd_cluster_metadata *metadata = merged_manifest->metadata;
    if (merged_manifest->parts == NULL)
        merged_manifest->parts = zd_alloc((size_t)metadata->shards, sizeof(zd_manifest));
    uint64_t token = metadata->token;
    for (int shard = 0; shard < metadata->shards; shard++) {
        if (!read_part(merged_manifest, shard, err))
            return false;
        token = zd_hash(zd_slice_of(metadata->name), token + merged_manifest->parts[shard].token);
    }
    if (token != merged_manifest->whole.token)
        join_parts(merged_manifest, token);
    return true;
}

bool zd_merged_manifest_refresh(zd_merged_manifest *merged_manifest, zd_error *err)
{
    /* Check last, because a reshard deletes the shards' folders after it replaces the metadata. */
    bool gathered = gather(merged_manifest, err);
    return zd_cluster_metadata_check_current(merged_manifest->metadata, err) && gathered;
}

void zd_merged_manifest_free(zd_merged_manifest *merged_manifest)
{
    for (int shard = 0; merged_manifest->parts != NULL && shard < merged_manifest->metadata->shards;
         shard++)
        zd_manifest_free(&merged_manifest->parts[shard]);
    free(merged_manifest->parts);
    zd_manifest_free(&merged_manifest->whole);
    *merged_manifest = (zd_merged_manifest){0};
}

/* What an output directory has published. For a single machine, there are no per-shard parts. */
typedef struct {
    zd_cluster_metadata metadata;
    zd_merged_manifest merged_manifest;
} publication;

static void publication_free(publication *found)
{
    zd_merged_manifest_free(&found->merged_manifest);
    zd_cluster_metadata_free(&found->metadata);
}

static bool read_publication(const zd_config *config, zd_storage *output, publication *out,
                             zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(config->output_dir);
    do {
        publication_free(out);
        out->merged_manifest.metadata = &out->metadata;
        if (!zd_manifest_read_newest(output, folder, &out->merged_manifest.whole, err))
            return false;
        out->metadata = zd_cluster_metadata_of(config->output_dir, &out->merged_manifest.whole);
        if (out->metadata.token == 0 || zd_merged_manifest_refresh(&out->merged_manifest, err))
            return true;
    } while (err->kind == ZD_ERROR_FENCED);
    return false;
}

bool zd_read_published(const zd_config *config, zd_manifest *out, zd_error *err)
{
    ZD_SCOPED(publication_free) publication found = {0};
    ZD_SCOPED(zd_storage_close)
    zd_storage *output = zd_storage_open(config, config->output_dir, err);
    bool ok = output != NULL && read_publication(config, output, &found, err);
    *out = found.merged_manifest.whole;
    found.merged_manifest.whole = (zd_manifest){0};
    return ok;
}

bool zd_check_day_published(const zd_config *config, zd_storage *output, const zd_table *table,
                            int32_t day, bool *shown, zd_error *err)
{
    ZD_SCOPED(publication_free) publication found = {0};
    if (!read_publication(config, output, &found, err))
        return false;
    const zd_manifest *whole = &found.merged_manifest.whole;
    const zd_cluster_metadata *metadata = &found.metadata;
    *shown = zd_check_day_complete(whole, table, day, err);
    for (int shard = 0; *shown && shard < ZD_MAX(metadata->shards, 1); shard++) {
        zd_publisher publisher = {
            config, output, metadata->token ? zd_cluster_shard(metadata, shard) : ZD_ONLY_SHARD,
            NULL};
        const zd_manifest *part = metadata->token ? &found.merged_manifest.parts[shard] : whole;
        *shown = zd_folders_check_shown(&publisher, zd_manifest_table(part, table->name), err);
    }
    /* The folders are updated last, so they vouch for the Iceberg tables, if there are any. */
    const zd_table_listing *listing = zd_manifest_table(whole, table->name);
    if (*shown && listing->has_no_folders) {
        zd_iceberg *iceberg = zd_iceberg_new(config, output, metadata->token != 0);
        *shown = zd_iceberg_check_shown(iceberg, whole, listing, err);
        zd_iceberg_free(iceberg);
    }
    return true;
}
