/* A table's watermark is the lowest, over its partitions, of the newest log time read from each. A
 * partition that is read to its end counts as the newest of them all. Each flush takes the times
 * from its own view of the cursors, so a watermark is never ahead of the files. */
#include "watermark.h"

#include "zipperd/clock.h"
#include "zipperd/complete.h"

#include <stdlib.h>

static const int64_t question_timeout = 2 * ZD_SECOND;

struct zd_watermarks {
    const zd_config *config;
    zd_shard *shard;
    zd_pipeline *pipeline;

    pthread_mutex_t lock; /* guards the rest, and the documents of loads */
    zd_places ends;
    const zd_table *only;
    zd_kafka *live;
};

void zd_watermarks_note_ends(zd_watermarks *marks, const zd_table *only, const zd_places *ends)
{
    ZD_LOCK(&marks->lock);
    marks->only = only;
    zd_places_free(&marks->ends);
    marks->ends = zd_places_copy(ends);
}

/* With no answer, no partition is known, and no watermark rises. The caller holds the lock. */
static void ask_for_ends(zd_watermarks *marks)
{
    int64_t *ends = zd_alloc(marks->ends.count, sizeof *ends);
    zd_error told_by_the_watcher;
    if (!zd_kafka_offsets(marks->live, &marks->ends, ZD_LATEST, question_timeout, ends,
                          &told_by_the_watcher))
        zd_places_free(&marks->ends);
    for (size_t i = 0; i < marks->ends.count; i++)
        marks->ends.items[i].offset = ends[i];
    free(ends);
}

void zd_watermarks_start_live(zd_watermarks *marks, zd_kafka *kafka)
{
    ZD_LOCK(&marks->lock);
    marks->live = kafka;
}

void zd_watermarks_stop_live(zd_watermarks *marks, bool broker_is_up)
{
    ZD_LOCK(&marks->lock);
    if (broker_is_up)
        ask_for_ends(marks);
    else
        zd_places_free(&marks->ends);
    marks->live = NULL;
}

char *zd_load_document(uint32_t table_id)
{
    return zd_format("loaded/%u", table_id);
}

bool zd_watermarks_note_load(zd_watermarks *marks, uint32_t table_id, int64_t logged, zd_error *err)
{
    ZD_LOCK(&marks->lock);
    zd_store *store = zd_shard_store(marks->shard);
    ZD_SCOPED(zd_text_free) char *name = zd_load_document(table_id);
    ZD_SCOPED(zd_document_free)
    json_t *earlier = NULL, *now = json_pack("{sI}", "logged", (json_int_t)logged);
    return zd_store_get(store, name, &earlier, err) &&
           (logged <= zd_member_long(earlier, "logged") || zd_store_put(store, name, now, err));
}

static int compare_cursors(const void *left, const void *right)
{
    const zd_cursor *a = left, *b = right;
    if (a->table_id != b->table_id)
        return ZD_COMPARE(a->table_id, b->table_id);
    return a->partition != b->partition ? ZD_COMPARE(a->partition, b->partition)
                                        : strcmp(a->topic, b->topic);
}

/* Here and below, a time of 0 is none. The cursors are in the store's order. */
static int64_t lowest_of_partitions(const zd_watermarks *marks, const zd_schema *schema,
                                    const zd_cursors *cursors)
{
    if (cursors->count == 0 || (marks->only != NULL && marks->only != schema->table))
        return 0;
    int64_t newest = 0, lowest = INT64_MAX;
    ZD_EACH (end, marks->ends) {
        if (!zd_table_reads_topic(schema->table, end->topic))
            continue;
        zd_cursor unread = {
            .table_id = schema->id, .partition = end->partition, .topic = end->topic};
        const zd_cursor *cursor =
            bsearch(&unread, cursors->items, cursors->count, sizeof unread, compare_cursors);
        cursor = cursor ? cursor : &unread;
        newest = ZD_MAX(newest, cursor->logged);
        if (cursor->next < end->offset)
            lowest = ZD_MIN(lowest, cursor->logged);
    }
    return ZD_MIN(lowest, newest);
}

static int64_t watermark_in(const zd_manifest *manifest, const zd_table *table)
{
    const zd_table_listing *listing = zd_manifest_table(manifest, table->name);
    return listing ? listing->watermark : ZD_NO_WATERMARK;
}

static int64_t measure_topics(zd_watermarks *marks, const zd_schema *schema,
                              const zd_cursors *cursors, int64_t published)
{
    ZD_LOCK(&marks->lock);
    const zd_table *table = schema->table;
    int64_t watermark = lowest_of_partitions(marks, schema, cursors);
    /* The ends are up to a second old. That won't do to call a day complete. */
    if (marks->live == NULL || watermark == 0 ||
        zd_last_complete_day(table, watermark) <= zd_last_complete_day(table, published))
        return watermark;
    ask_for_ends(marks);
    return lowest_of_partitions(marks, schema, cursors);
}

static bool measure_loads(zd_view *view, const zd_schema *schema, int64_t *watermark, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = zd_load_document(schema->id);
    ZD_SCOPED(zd_document_free) json_t *loaded = NULL;
    bool ok = zd_view_get(view, name, &loaded, err);
    *watermark = zd_member_long(loaded, "logged");
    return ok;
}

static void count_late_from(zd_watermarks *marks, const zd_table *table, int64_t watermark)
{
    if (watermark != ZD_NO_WATERMARK)
        zd_pipeline_set_complete(
            marks->pipeline, table,
            zd_zone_instant(table->zone, (zd_last_complete_day(table, watermark) + 1) * ZD_DAY));
}

static bool raise_watermark(zd_watermarks *marks, const zd_schema *schema, zd_view *view,
                            const zd_cursors *cursors, zd_commit *commit, zd_error *err)
{
    const zd_table *table = schema->table;
    int64_t published =
                watermark_in(zd_publisher_manifest(zd_shard_publisher(marks->shard)), table),
            watermark = 0;
    if (table->topics.count > 0)
        watermark = measure_topics(marks, schema, cursors, published);
    else if (!measure_loads(view, schema, &watermark, err))
        return false;
    if (watermark != 0 && watermark > published) {
        zd_commit_set_watermark(commit, table->name, watermark);
        /* Already now, since whatever comes has missed this commit. */
        count_late_from(marks, table, watermark);
    }
    return true;
}

static bool raise_watermarks(void *context, zd_view *view, zd_commit *commit, zd_error *err)
{
    zd_watermarks *marks = context;
    zd_cursors cursors = {0};
    bool ok = zd_view_cursors(view, &cursors, err);
    ZD_EACH (table, marks->config->tables) {
        const zd_schema *schema = zd_shard_schema(marks->shard, table);
        ok = ok && (schema == NULL || raise_watermark(marks, schema, view, &cursors, commit, err));
    }
    free(cursors.items);
    return ok;
}

zd_watermarks *zd_watermarks_new(const zd_config *config, zd_shard *shard, zd_pipeline *pipeline)
{
    zd_watermarks *marks = zd_alloc(1, sizeof *marks);
    *marks = (zd_watermarks){
        .config = config, .shard = shard, .pipeline = pipeline, .lock = PTHREAD_MUTEX_INITIALIZER};
    ZD_EACH (table, config->tables)
        count_late_from(marks, table,
                        watermark_in(zd_publisher_manifest(zd_shard_publisher(shard)), table));
    zd_shard_on_flush(shard, (zd_flush_hook){marks, raise_watermarks});
    return marks;
}

void zd_watermarks_free(zd_watermarks *marks)
{
    if (marks == NULL)
        return;
    zd_places_free(&marks->ends);
    free(marks);
}
