#include "merged_manifest.h"

#include "zipperd/cluster/cluster.h"
#include "zipperd/commit_log/complete.h"
#include "zipperd/schema/source_type.h"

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

static bool have_same_columns(zd_fields a, zd_fields b)
{
    bool same = a.count == b.count;
    for (size_t i = 0; same && i < a.count; i++)
        same = a.items[i].id == b.items[i].id && strcmp(a.items[i].name, b.items[i].name) == 0 &&
               zd_types_equal(a.items[i].type, b.items[i].type) &&
               a.items[i].partition == b.items[i].partition;
    return same;
}

/* A snapshot keeps the columns that it was written with, so that output is left out. */
static bool can_merge(const zd_table_listing *a, const zd_table_listing *b)
{
    bool same = a->id == b->id;
    for (int output = 0; output < ZD_SNAPSHOT; output++)
        same = same && have_same_columns(a->outputs[output].columns, b->outputs[output].columns);
    return same;
}

static bool is_mixed(const zd_merged_manifest *merged_manifest, const char *table)
{
    const zd_table_listing *first = NULL;
    for (int shard = 0; shard < merged_manifest->metadata->shards; shard++) {
        const zd_table_listing *listing = zd_manifest_table(&merged_manifest->parts[shard], table);
        if (listing == NULL || listing->id == ZD_NO_TABLE_ID)
            continue;
        if (first != NULL && !can_merge(first, listing))
            return true;
        first = first ? first : listing;
    }
    return false;
}

static void add_lowest_offsets(zd_merged_manifest *merged_manifest)
{
    ZD_EACH (offset, merged_manifest->parts[0].ingested.offsets) {
        const zd_cursor *lowest = &offset->cursor;
        for (int shard = 1; lowest != NULL && shard < merged_manifest->metadata->shards; shard++) {
            const zd_cursor *other =
                zd_ingested_find(&merged_manifest->parts[shard].ingested, offset->table,
                                 lowest->topic, lowest->partition);
            lowest = other == NULL || other->source != lowest->source ? NULL
                     : other->next < lowest->next                     ? other
                                                                      : lowest;
        }
        if (lowest != NULL)
            zd_ingested_add(&merged_manifest->whole.ingested, offset->table, lowest);
    }
}

static int compare_newest_definitions_first(const void *a, const void *b)
{
    const zd_manifest *left = *(const zd_manifest *const *)a,
                      *right = *(const zd_manifest *const *)b;
    int order = ZD_COMPARE(right->ingested.revision, left->ingested.revision);
    return order != 0 ? order : ZD_COMPARE(left, right);
}

static void absorb_parts(zd_merged_manifest *merged_manifest)
{
    const zd_cluster_metadata *metadata = merged_manifest->metadata;
    zd_manifest *whole = &merged_manifest->whole;
    ZD_LIST(const zd_manifest *) parts = {0};
    for (int shard = 0; shard < metadata->shards; shard++) {
        const zd_manifest *part = &merged_manifest->parts[shard];
        ZD_PUSH(whole->shard_commits, part->number);
        if (part->number != 0)
            ZD_PUSH(parts, part);
    }
    ZD_SORT(parts, compare_newest_definitions_first);
    ZD_EACH (part, parts) {
        whole->number = ZD_MAX(whole->number, metadata->base) + (*part)->number - metadata->base;
        whole->time = ZD_MAX(whole->time, (*part)->time);
        zd_manifest_absorb(whole, *part);
    }
    free(parts.items);
}

static void join_parts(zd_merged_manifest *merged_manifest, uint64_t token)
{
    zd_manifest *whole = &merged_manifest->whole;
    ZD_SCOPED(zd_manifest_free) zd_manifest former = *whole;
    *whole = (zd_manifest){.pair = merged_manifest->metadata->pair, .token = token};
    ZD_EACH (table, former.tables)
        zd_manifest_add_table(whole, table->name);
    absorb_parts(merged_manifest);
    zd_manifest_sort(whole);
    add_lowest_offsets(merged_manifest);
    zd_names_free(&merged_manifest->mixed);
    ZD_EACH (table, whole->tables) {
        table->watermark = lowest_watermark(merged_manifest, table->name);
        if (is_mixed(merged_manifest, table->name))
            ZD_PUSH(merged_manifest->mixed, zd_format("%s", table->name));
    }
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
    zd_names_free(&merged_manifest->mixed);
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
        out->metadata =
            zd_cluster_metadata_of(output, config->output_dir, &out->merged_manifest.whole);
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
    ZD_EACH (name, found.merged_manifest.mixed)
        if (*shown && strcmp(*name, table->name) == 0)
            *shown =
                zd_fail(err, "\"%s\" has changed, and some shards have yet to publish that", *name);
    for (int shard = 0; *shown && shard < ZD_MAX(metadata->shards, 1); shard++) {
        zd_publisher publisher = {
            config, output, metadata->token ? zd_cluster_shard(metadata, shard) : ZD_ONLY_SHARD,
            NULL};
        const zd_manifest *part = metadata->token ? &found.merged_manifest.parts[shard] : whole;
        *shown = zd_folders_check_shown(&publisher, zd_manifest_table(part, table->name), err);
    }
    /* One machine updates its folders last, so they vouch for the Iceberg tables. */
    const zd_table_listing *listing = zd_manifest_table(whole, table->name);
    if (*shown && (listing->has_no_folders || metadata->token != 0)) {
        zd_iceberg *iceberg = zd_iceberg_new(config, output, metadata->token != 0);
        *shown = zd_iceberg_check_shown(iceberg, whole, listing, err);
        zd_iceberg_free(iceberg);
    }
    return true;
}
