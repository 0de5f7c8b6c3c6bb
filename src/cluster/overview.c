#include "overview.h"

#include "zipperd/cluster.h"
#include "zipperd/complete.h"

#include <stdlib.h>

static bool read_part(zd_overview *overview, int shard, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_charter_shard_folder(overview->charter, shard);
    zd_manifest *part = &overview->parts[shard];
    uint64_t oldest, newest;
    if (!zd_manifest_range(folder, &oldest, &newest, err))
        return false;
    if (newest == part->number)
        return true;
    zd_manifest_free(part);
    if (zd_manifest_read_newest(folder, part, err))
        return true;
    zd_manifest_free(part);
    return false;
}

static int64_t lowest_watermark(const zd_overview *overview, const char *table)
{
    int64_t lowest = INT64_MAX;
    for (int shard = 0; shard < overview->charter->shards; shard++) {
        const zd_table_listing *listing = zd_manifest_table(&overview->parts[shard], table);
        lowest = ZD_MIN(lowest, listing ? listing->watermark : ZD_NO_WATERMARK);
    }
    return lowest;
}

static void join_parts(zd_overview *overview, uint64_t token)
{
    const zd_charter *charter = overview->charter;
    zd_manifest *whole = &overview->whole;
    zd_manifest_free(whole);
    *whole = (zd_manifest){.pair = charter->pair, .token = token};
    for (const zd_manifest *part = overview->parts; part < overview->parts + charter->shards;
         part++) {
        if (part->number == 0)
            continue;
        whole->number = ZD_MAX(whole->number, charter->base) + part->number - charter->base;
        whole->time = ZD_MAX(whole->time, part->time);
        zd_manifest_absorb(whole, part);
    }
    zd_manifest_sort(whole);
    ZD_EACH (table, whole->tables)
        table->watermark = lowest_watermark(overview, table->name);
}

static bool gather(zd_overview *overview, zd_error *err)
{
    const zd_charter *charter = overview->charter;
    if (overview->parts == NULL)
        overview->parts = zd_alloc((size_t)charter->shards, sizeof(zd_manifest));
    uint64_t token = charter->token;
    for (int shard = 0; shard < charter->shards; shard++) {
        if (!read_part(overview, shard, err))
            return false;
        token = zd_hash(zd_slice_of(charter->name), token + overview->parts[shard].token);
    }
    if (token != overview->whole.token)
        join_parts(overview, token);
    return true;
}

bool zd_overview_refresh(zd_overview *overview, zd_error *err)
{
    /* Afterwards, since a reshard deletes the shards' folders once it has replaced the charter. */
    bool gathered = gather(overview, err);
    return zd_charter_check_in_force(overview->charter, err) && gathered;
}

void zd_overview_free(zd_overview *overview)
{
    for (int shard = 0; overview->parts != NULL && shard < overview->charter->shards; shard++)
        zd_manifest_free(&overview->parts[shard]);
    free(overview->parts);
    zd_manifest_free(&overview->whole);
    *overview = (zd_overview){0};
}

/* What an output directory has published. One machine's has no parts. */
typedef struct {
    zd_charter charter;
    zd_overview overview;
} publication;

static void publication_free(publication *found)
{
    zd_overview_free(&found->overview);
    zd_charter_free(&found->charter);
}

static bool read_publication(const char *output_dir, publication *out, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(output_dir);
    do {
        publication_free(out);
        out->overview.charter = &out->charter;
        if (!zd_manifest_read_newest(folder, &out->overview.whole, err))
            return false;
        out->charter = zd_charter_of(output_dir, &out->overview.whole);
        if (out->charter.token == 0 || zd_overview_refresh(&out->overview, err))
            return true;
    } while (err->busy);
    return false;
}

bool zd_read_published(const char *output_dir, zd_manifest *out, zd_error *err)
{
    ZD_SCOPED(publication_free) publication found = {0};
    bool ok = read_publication(output_dir, &found, err);
    *out = found.overview.whole;
    found.overview.whole = (zd_manifest){0};
    return ok;
}

bool zd_look_for_day(const char *output_dir, const zd_table *table, int32_t day, bool *shown,
                     zd_error *err)
{
    ZD_SCOPED(publication_free) publication found = {0};
    if (!read_publication(output_dir, &found, err))
        return false;
    const zd_manifest *whole = &found.overview.whole;
    *shown =
        zd_check_day_complete(whole, table, day, err) &&
        (found.charter.token != 0 ||
         zd_check_folders_follow(output_dir, NULL, zd_manifest_table(whole, table->name), err));
    for (int shard = 0; *shown && shard < found.charter.shards; shard++) {
        zd_seat seat = zd_charter_seat(&found.charter, shard);
        *shown = zd_check_folders_follow(
            output_dir, &seat, zd_manifest_table(&found.overview.parts[shard], table->name), err);
    }
    return true;
}
