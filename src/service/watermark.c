/* A table's watermark is the lowest, over its partitions, of the newest log time read from each. A
 * partition that is read to its end counts as the newest of them all. Each flush takes the times
 * from its own view of the cursors, so a watermark is never ahead of the files.
 *
 * A partition that is unavailable may have unread messages, so it does not count as read to its
 * end. While a topic is missing, the watermark does not rise at all. */
#include "watermark.h"

#include "zipperd/clock.h"
#include "zipperd/complete.h"

#include <stdlib.h>

static const int64_t request_timeout = 2 * ZD_SECOND;

struct zd_watermarks {
    const zd_config *config;
    zd_shard *shard;
    zd_pipeline *pipeline;

    pthread_mutex_t lock; /* guards the rest, and the documents of loads */
    zd_partition_offsets ends;
    const zd_table *only;
    zd_kafka *live;
};

void zd_watermarks_note_ends(zd_watermarks *watermarks, const zd_table *only,
                             const zd_partition_offsets *ends)
{
    ZD_LOCK(&watermarks->lock);
    watermarks->only = only;
    zd_partition_offsets_free(&watermarks->ends);
    watermarks->ends = zd_partition_offsets_copy(ends);
}

/* If the broker does not answer, the end offsets are cleared, so no watermark rises. The caller
 * holds the lock. */
static void ask_for_ends(zd_watermarks *watermarks)
{
    zd_error reported_by_the_watcher;
    if (!zd_kafka_available_offsets(watermarks->live, &watermarks->ends, ZD_LATEST, request_timeout,
                                    &reported_by_the_watcher))
        zd_partition_offsets_free(&watermarks->ends);
}

void zd_watermarks_start_live(zd_watermarks *watermarks, zd_kafka *kafka)
{
    ZD_LOCK(&watermarks->lock);
    watermarks->live = kafka;
}

void zd_watermarks_stop_live(zd_watermarks *watermarks, bool broker_is_up)
{
    ZD_LOCK(&watermarks->lock);
    if (broker_is_up)
        ask_for_ends(watermarks);
    else
        zd_partition_offsets_free(&watermarks->ends);
    watermarks->live = NULL;
}

char *zd_load_document(uint32_t table_id)
{
    return zd_format("loaded/%u", table_id);
}

bool zd_watermarks_note_load(zd_watermarks *watermarks, uint32_t table_id, int64_t logged,
                             zd_error *err)
{
    ZD_LOCK(&watermarks->lock);
    zd_store *store = zd_shard_store(watermarks->shard);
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

static void add_if_missing(zd_names *missing, const char *topic,
                           const zd_partition_offsets *present)
{
    if (zd_partition_offsets_have_topic(present, topic))
        return;
    ZD_EACH (listed, *missing)
        if (strcmp(*listed, topic) == 0)
            return;
    ZD_PUSH(*missing, zd_format("%s", topic));
}

zd_names zd_missing_topics(const zd_schema *schema, const zd_partition_offsets *present,
                           const zd_cursors *cursors)
{
    zd_names missing = {0};
    ZD_EACH (topic, schema->table->topics)
        if (topic->pattern == NULL)
            add_if_missing(&missing, topic->name, present);
    ZD_EACH (cursor, *cursors)
        if (cursor->table_id == schema->id && zd_table_reads_topic(schema->table, cursor->topic))
            add_if_missing(&missing, cursor->topic, present);
    return missing;
}

/* Here and below, a time of 0 means no time. The cursors are in the store's order. */
static int64_t lowest_of_partitions(const zd_watermarks *watermarks, const zd_schema *schema,
                                    const zd_cursors *cursors)
{
    if (cursors->count == 0 || (watermarks->only != NULL && watermarks->only != schema->table))
        return 0;
    ZD_SCOPED(zd_names_free)
    zd_names missing = zd_missing_topics(schema, &watermarks->ends, cursors);
    if (missing.count > 0)
        return 0;
    int64_t newest = 0, lowest = INT64_MAX;
    ZD_EACH (end, watermarks->ends) {
        if (!zd_table_reads_topic(schema->table, end->topic))
            continue;
        zd_cursor unread = {
            .table_id = schema->id, .partition = end->partition, .topic = end->topic};
        const zd_cursor *cursor =
            bsearch(&unread, cursors->items, cursors->count, sizeof unread, compare_cursors);
        cursor = cursor ? cursor : &unread;
        newest = ZD_MAX(newest, cursor->logged);
        if (end->offset == ZD_UNKNOWN_OFFSET || cursor->next < end->offset)
            lowest = ZD_MIN(lowest, cursor->logged);
    }
    return ZD_MIN(lowest, newest);
}

static int64_t published_watermark(const zd_watermarks *watermarks, const zd_table *table)
{
    const zd_table_listing *listing = zd_manifest_table(
        zd_publisher_manifest(zd_shard_publisher(watermarks->shard)), table->name);
    return listing ? listing->watermark : ZD_NO_WATERMARK;
}

static bool would_complete_a_day(const zd_watermarks *watermarks, const zd_cursors *cursors)
{
    ZD_EACH (table, watermarks->config->tables) {
        const zd_schema *schema = zd_shard_schema(watermarks->shard, table);
        int64_t watermark = schema ? lowest_of_partitions(watermarks, schema, cursors) : 0;
        if (watermark != 0 &&
            zd_last_complete_day(table, watermark) >
                zd_last_complete_day(table, published_watermark(watermarks, table)))
            return true;
    }
    return false;
}

static bool measure_loads(zd_view *view, const zd_schema *schema, int64_t *watermark, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = zd_load_document(schema->id);
    ZD_SCOPED(zd_document_free) json_t *loaded = NULL;
    bool ok = zd_view_get(view, name, &loaded, err);
    *watermark = zd_member_long(loaded, "logged");
    return ok;
}

static void count_late_from(zd_watermarks *watermarks, const zd_table *table, int64_t watermark)
{
    if (watermark != ZD_NO_WATERMARK)
        zd_pipeline_set_complete(
            watermarks->pipeline, table,
            zd_zone_instant(table->zone, (zd_last_complete_day(table, watermark) + 1) * ZD_DAY));
}

static bool raise_watermark(zd_watermarks *watermarks, const zd_schema *schema, zd_view *view,
                            const zd_cursors *cursors, zd_commit *commit, zd_error *err)
{
    const zd_table *table = schema->table;
    int64_t watermark = 0;
    if (table->topics.count > 0)
        watermark = lowest_of_partitions(watermarks, schema, cursors);
    else if (!measure_loads(view, schema, &watermark, err))
        return false;
    if (watermark != 0 && watermark > published_watermark(watermarks, table) &&
        !zd_is_in_future(watermark, zd_now())) {
        zd_commit_set_watermark(commit, table->name, watermark);
        /* Count from now, before the commit ends, since any later change has missed this commit. */
        count_late_from(watermarks, table, watermark);
    }
    return true;
}

static bool raise_watermarks(void *context, zd_view *view, zd_commit *commit, zd_error *err)
{
    zd_watermarks *watermarks = context;
    zd_cursors cursors = {0};
    bool ok = zd_view_cursors(view, &cursors, err);
    ZD_LOCK(&watermarks->lock);
    /* The end offsets may be a second old, which is too old to declare a day complete. */
    if (ok && watermarks->live != NULL && would_complete_a_day(watermarks, &cursors))
        ask_for_ends(watermarks);
    ZD_EACH (table, watermarks->config->tables) {
        const zd_schema *schema = zd_shard_schema(watermarks->shard, table);
        ok = ok &&
             (schema == NULL || raise_watermark(watermarks, schema, view, &cursors, commit, err));
    }
    free(cursors.items);
    return ok;
}

static bool forget_future_cursor_times(zd_store *store, zd_error *err)
{
    zd_view *view = zd_store_view(store);
    zd_writes *writes = zd_writes_new(store);
    zd_cursors cursors = {0};
    bool ok = zd_view_cursors(view, &cursors, err), changed = false;
    ZD_EACH (cursor, cursors) {
        if (zd_is_in_future(cursor->logged, zd_now())) {
            cursor->logged = 0;
            zd_writes_set_cursor(writes, cursor);
            changed = true;
        }
    }
    ok = ok && (!changed || zd_writes_apply(writes, false, err));
    free(cursors.items);
    zd_writes_free(writes);
    zd_view_free(view);
    return ok;
}

static bool forget_future_load_time(zd_store *store, uint32_t table_id, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = zd_load_document(table_id);
    ZD_SCOPED(zd_document_free) json_t *loaded = NULL, *none = json_pack("{si}", "logged", 0);
    return zd_store_get(store, name, &loaded, err) &&
           (!zd_is_in_future(zd_member_long(loaded, "logged"), zd_now()) ||
            zd_store_put(store, name, none, err));
}

bool zd_forget_future_times(const zd_config *config, zd_shard *shard, zd_error *err)
{
    zd_store *store = zd_shard_store(shard);
    ZD_EACH (table, config->tables) {
        const zd_schema *schema = zd_shard_schema(shard, table);
        if (schema != NULL && !forget_future_load_time(store, schema->id, err))
            return false;
    }
    return forget_future_cursor_times(store, err);
}

zd_watermarks *zd_watermarks_new(const zd_config *config, zd_shard *shard, zd_pipeline *pipeline)
{
    zd_watermarks *watermarks = zd_alloc(1, sizeof *watermarks);
    *watermarks = (zd_watermarks){
        .config = config, .shard = shard, .pipeline = pipeline, .lock = PTHREAD_MUTEX_INITIALIZER};
    ZD_EACH (table, config->tables)
        count_late_from(watermarks, table, published_watermark(watermarks, table));
    zd_shard_on_flush(shard, (zd_flush_hook){watermarks, raise_watermarks});
    return watermarks;
}

void zd_watermarks_free(zd_watermarks *watermarks)
{
    if (watermarks == NULL)
        return;
    zd_partition_offsets_free(&watermarks->ends);
    free(watermarks);
}
