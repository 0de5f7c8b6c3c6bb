/* A table's watermark is the lowest, over its partitions, of the newest log time read from each. A
 * partition that is read to its end counts as the newest of them all. Each flush takes the times
 * from its own view of the cursors, so a watermark is never ahead of the files.
 *
 * A partition that is unavailable may have unread messages, so it does not count as read to its
 * end. While a topic is missing, the watermark does not rise at all. */
#include "zipperd/engine/watermark.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"
#include "zipperd/commit_log/complete.h"

#include <stdlib.h>

static const int64_t request_timeout = 2 * ZD_SECOND;

/* The partitions that one reader takes, as indexes into the end offsets. */
typedef struct {
    bool is_known;
    ZD_LIST(size_t) indexes;
} own_partitions;

struct zd_watermarks {
    const zd_config *config;
    zd_catalog *catalog;
    zd_store *store;
    zd_commit_log *log;
    _Atomic int64_t *complete_until;

    pthread_mutex_t lock; /* guards the rest, and the stored times of loads */
    zd_partition_offsets ends;
    own_partitions *own; /* by reader; they spare each flush matching every topic again */
    const zd_table *only;
    zd_kafka *live;
};

static void forget_ends(zd_watermarks *watermarks)
{
    zd_partition_offsets_free(&watermarks->ends);
    ZD_EACH (reader, watermarks->config->tables) {
        free(watermarks->own[reader->index].indexes.items);
        watermarks->own[reader->index] = (own_partitions){0};
    }
}

void zd_watermarks_note_ends(zd_watermarks *watermarks, const zd_table *only,
                             const zd_partition_offsets *ends)
{
    ZD_LOCK(&watermarks->lock);
    watermarks->only = only ? only->reader : NULL;
    if (!zd_same_partitions(&watermarks->ends, ends))
        forget_ends(watermarks);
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
        forget_ends(watermarks);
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
        forget_ends(watermarks);
    watermarks->live = NULL;
}

bool zd_watermarks_note_load(zd_watermarks *watermarks, uint32_t table_id, int64_t logged,
                             zd_error *err)
{
    zd_store *store = watermarks->store;
    if (!zd_store_drain(store, err))
        return false;
    ZD_LOCK(&watermarks->lock);
    int64_t earlier;
    return zd_store_load_time(store, table_id, &earlier, err) &&
           (logged <= earlier || zd_store_set_load_time(store, table_id, logged, err));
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
                           const zd_offset_map *cursors)
{
    zd_names missing = {0};
    ZD_EACH (topic, schema->table->topics)
        if (topic->pattern == NULL)
            add_if_missing(&missing, topic->name, present);
    ZD_EACH (cursor, cursors->cursors)
        if (cursor->table_id == schema->id &&
            !zd_partition_offsets_have_topic(present, cursor->topic) &&
            zd_table_reads_topic(schema->table, cursor->topic))
            add_if_missing(&missing, cursor->topic, present);
    return missing;
}

static const own_partitions *partitions_of(const zd_watermarks *watermarks, const zd_table *reader)
{
    own_partitions *own = &watermarks->own[reader->index];
    for (size_t i = 0; !own->is_known && i < watermarks->ends.count; i++)
        if (zd_table_reads_topic(reader, watermarks->ends.items[i].topic))
            ZD_PUSH(own->indexes, i);
    own->is_known = true;
    return own;
}

/* A partition that has no cursor has not been read at all. */
static const zd_cursor *cursor_of(const zd_offset_map *cursors, const zd_schema *reader,
                                  const zd_partition_offset *partition)
{
    static const zd_cursor unread;
    const zd_cursor *cursor =
        zd_offset_map_find(cursors, &(zd_cursor){.table_id = reader->id,
                                                 .partition = partition->partition,
                                                 .topic = partition->topic});
    return cursor ? cursor : &unread;
}

/* Here and below, a time of 0 means no time.  */
static int64_t lowest_of_partitions(const zd_watermarks *watermarks, const zd_schema *schema,
                                    const zd_offset_map *cursors)
{
    if (cursors->cursors.count == 0 ||
        (watermarks->only != NULL && watermarks->only != schema->table->reader))
        return 0;
    ZD_SCOPED(zd_names_free)
    zd_names missing = zd_missing_topics(schema, &watermarks->ends, cursors);
    if (missing.count > 0)
        return 0;
    int64_t newest = 0, lowest = INT64_MAX;
    const own_partitions *own = partitions_of(watermarks, schema->table);
    ZD_EACH (index, own->indexes) {
        const zd_partition_offset *end = &watermarks->ends.items[*index];
        const zd_cursor *cursor = cursor_of(cursors, schema, end);
        newest = ZD_MAX(newest, cursor->logged);
        if (end->offset == ZD_UNKNOWN_OFFSET || cursor->next < end->offset)
            lowest = ZD_MIN(lowest, cursor->logged);
    }
    return ZD_MIN(lowest, newest);
}

static int64_t published_watermark(const zd_watermarks *watermarks, const zd_table *table)
{
    const zd_table_listing *listing =
        zd_manifest_table(zd_commit_log_newest(watermarks->log), table->name);
    return listing ? listing->watermark : ZD_NO_WATERMARK;
}

void zd_watermarks_fetch_ends(zd_watermarks *watermarks)
{
    ZD_LOCK(&watermarks->lock);
    if (watermarks->live != NULL)
        ask_for_ends(watermarks);
}

/* End offsets from before a message was sent say nothing about what was sent just ahead of it. */
static bool ends_include(const zd_watermarks *watermarks, const zd_offset_map *cursors,
                         zd_origin origin)
{
    const zd_cursor *partition = NULL;
    ZD_EACH (cursor, cursors->cursors)
        partition = cursor->source == origin.source ? cursor : partition;
    ZD_EACH (end, watermarks->ends)
        if (partition != NULL && end->partition == partition->partition &&
            strcmp(end->topic, partition->topic) == 0)
            return end->offset > (int64_t)origin.place;
    return true;
}

bool zd_watermarks_have_passed(zd_watermarks *watermarks, const zd_table *table,
                               const zd_offset_map *cursors, zd_origin origin, int64_t log_time)
{
    ZD_LOCK(&watermarks->lock);
    const zd_schema *reader = zd_catalog_schema(watermarks->catalog, table->reader);
    if (reader == NULL || table->reader->topics.count == 0)
        return reader != NULL;
    ZD_SCOPED(zd_names_free)
    zd_names missing = zd_missing_topics(reader, &watermarks->ends, cursors);
    if (missing.count > 0 || watermarks->ends.count == 0 ||
        (watermarks->only != NULL && watermarks->only != table->reader))
        return published_watermark(watermarks, table) > log_time;

    bool has_recent_ends = ends_include(watermarks, cursors, origin);
    const own_partitions *own = partitions_of(watermarks, table->reader);
    ZD_EACH (index, own->indexes) {
        const zd_partition_offset *end = &watermarks->ends.items[*index];
        const zd_cursor *cursor = cursor_of(cursors, reader, end);
        bool is_at_end =
            has_recent_ends && end->offset != ZD_UNKNOWN_OFFSET && cursor->next >= end->offset;
        if (!is_at_end && cursor->logged <= log_time)
            return false;
    }
    return true;
}

/* Fills `reached`, by the index of each reader, with the watermark that it has reached or 0. */
static bool measure(const zd_watermarks *watermarks, zd_view *view, const zd_offset_map *cursors,
                    int64_t *reached, zd_error *err)
{
    ZD_EACH (reader, watermarks->config->tables) {
        const zd_schema *schema = zd_catalog_schema(watermarks->catalog, reader);
        if (schema != NULL && reader->topics.count > 0)
            reached[reader->index] = lowest_of_partitions(watermarks, schema, cursors);
        else if (schema != NULL &&
                 !zd_view_load_time(view, schema->id, &reached[reader->index], err))
            return false;
    }
    return true;
}

static bool is_rise(const zd_watermarks *watermarks, const zd_table *table, int64_t watermark)
{
    return watermark != 0 && watermark > published_watermark(watermarks, table) &&
           !zd_is_in_future(watermark, zd_now());
}

static bool would_any_rise(const zd_watermarks *watermarks, zd_tables tables,
                           const int64_t *reached)
{
    ZD_EACH (table, tables)
        if ((*table)->topics.count > 0 &&
            is_rise(watermarks, *table, reached[(*table)->reader->index]))
            return true;
    return false;
}

static void count_late_from(zd_watermarks *watermarks, const zd_table *table, int64_t watermark)
{
    if (watermark != ZD_NO_WATERMARK)
        watermarks->complete_until[table->reader->index] =
            zd_zone_instant(table->zone, (zd_last_complete_day(table, watermark) + 1) * ZD_DAY);
}

const _Atomic int64_t *zd_watermarks_complete_until(const zd_watermarks *watermarks)
{
    return watermarks->complete_until;
}

static void raise_watermark(zd_watermarks *watermarks, const zd_table *table, int64_t watermark,
                            zd_commit *commit)
{
    if (!is_rise(watermarks, table, watermark))
        return;
    zd_commit_set_watermark(commit, table->name, watermark);
    /* Count from now, before the commit ends, since any later change has missed this commit. */
    count_late_from(watermarks, table, watermark);
}

bool zd_watermarks_raise(zd_watermarks *watermarks, zd_tables tables, zd_view *view,
                         const zd_offset_map *cursors, zd_commit *commit, zd_error *err)
{
    ZD_LOCK(&watermarks->lock);
    int64_t *reached = zd_alloc(watermarks->config->tables.count, sizeof *reached);
    bool ok = measure(watermarks, view, cursors, reached, err);
    /* Only end offsets from after the view was taken show that a partition has nothing unread that
     * was sent before the view's newest message. */
    if (ok && watermarks->live != NULL && would_any_rise(watermarks, tables, reached)) {
        ask_for_ends(watermarks);
        ok = measure(watermarks, view, cursors, reached, err);
    }
    for (size_t i = 0; ok && i < tables.count; i++)
        raise_watermark(watermarks, tables.items[i], reached[tables.items[i]->reader->index],
                        commit);
    free(reached);
    return ok;
}

static bool forget_future_cursor_times(zd_store *store, zd_error *err)
{
    zd_writes *writes = zd_writes_new();
    ZD_SCOPED(zd_offset_map_free) zd_offset_map saved = {0};
    bool ok = zd_store_cursors(store, &saved, err);
    ZD_EACH (cursor, saved.cursors) {
        if (zd_is_in_future(cursor->logged, zd_now())) {
            cursor->logged = 0;
            zd_writes_set_cursor(writes, cursor);
        }
    }
    ok = ok && (zd_writes_size(writes) == 0 || zd_store_write(store, writes, false, err));
    zd_writes_free(writes);
    return ok;
}

bool zd_watermarks_forget_future(zd_watermarks *watermarks, zd_error *err)
{
    zd_store *store = watermarks->store;
    ZD_EACH (table, watermarks->config->tables) {
        const zd_schema *schema = zd_catalog_schema(watermarks->catalog, table);
        int64_t logged = 0;
        if ((schema != NULL && !zd_store_load_time(store, schema->id, &logged, err)) ||
            (schema != NULL && zd_is_in_future(logged, zd_now()) &&
             !zd_store_set_load_time(store, schema->id, 0, err)))
            return false;
    }
    return forget_future_cursor_times(store, err);
}

zd_watermarks *zd_watermarks_new(const zd_config *config, zd_catalog *catalog, zd_store *store,
                                 zd_commit_log *log)
{
    zd_watermarks *watermarks = zd_alloc(1, sizeof *watermarks);
    *watermarks = (zd_watermarks){config,
                                  catalog,
                                  store,
                                  log,
                                  zd_alloc(config->tables.count, sizeof(int64_t)),
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .own = zd_alloc(config->tables.count, sizeof(own_partitions))};
    ZD_EACH (reader, config->tables)
        watermarks->complete_until[reader->index] = INT64_MIN;
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(catalog);
    ZD_EACH (table, tables)
        count_late_from(watermarks, *table, published_watermark(watermarks, *table));
    return watermarks;
}

void zd_watermarks_free(zd_watermarks *watermarks)
{
    if (watermarks == NULL)
        return;
    forget_ends(watermarks);
    free(watermarks->own);
    free(watermarks->complete_until);
    free(watermarks);
}
