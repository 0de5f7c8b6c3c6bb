/* Finds the partitions that a set of tables reads, and makes a feed for each. Live ingestion and
 * replays both use this. */
#include "input_problems.h"

#include "zipperd/base/log.h"

#include <stdlib.h>

static bool table_takes(const zd_partitions *partitions, const zd_mapping *table, const char *topic)
{
    if (partitions->only_topic != NULL && strcmp(partitions->only_topic, topic) != 0)
        return false;
    return partitions->any_table || zd_table_reads_topic(zd_mapping_schema(table)->table, topic);
}

static bool is_wanted(const void *context, const char *topic)
{
    const zd_partitions *partitions = context;
    ZD_EACH (table, partitions->tables)
        if (table_takes(partitions, *table, topic))
            return true;
    return false;
}

static void start_feed(zd_partitions *partitions, zd_ingestion_partition *partition,
                       const zd_partition_offset *partition_offset)
{
    size_t tables = partitions->tables.count;
    zd_feed *feed = &partition->feed;
    feed->name = partition_offset->topic;
    feed->partition = partition_offset->partition;
    feed->reader = partitions->any_table && tables == 1
                       ? zd_mapping_schema(partitions->tables.items[0])->table->name
                       : "";
    feed->last = partition->polled = -1;
    feed->tables = zd_arena_alloc(&partitions->arena, tables, sizeof(zd_mapping *));
    feed->routes = zd_arena_alloc(&partitions->arena, tables, sizeof(zd_route));
    feed->saved = partition->cursors =
        zd_arena_alloc(&partitions->arena, tables, sizeof(zd_cursor));
    ZD_EACH (table, partitions->tables)
        if (table_takes(partitions, *table, partition_offset->topic))
            feed->tables[feed->table_count++] = *table;
}

static bool find_offsets(zd_partitions *partitions, zd_kafka *kafka, int64_t when, int64_t timeout,
                         int64_t *out, zd_error *err)
{
    zd_partition_offsets *offsets = &partitions->offsets;
    if (!partitions->allows_unavailable)
        return zd_kafka_offsets(kafka, offsets, when, timeout, out, err);
    bool ok = zd_kafka_available_offsets(kafka, offsets, when, timeout, err);
    for (size_t i = 0; i < offsets->count; i++)
        out[i] = offsets->items[i].offset;
    return ok;
}

bool zd_find_saved_offsets(const zd_ingest_state *state, zd_kafka *kafka,
                           const zd_partition_offsets *offsets, zd_offset_map *out, zd_error *err)
{
    const zd_sources *sources = &state->sources;
    return (sources->refresh == NULL || sources->refresh(sources->context, kafka, offsets, err)) &&
           sources->list_cursors(sources->context, out, err);
}

bool zd_partitions_find(zd_partitions *partitions, zd_kafka *kafka, int64_t timeout, zd_error *err)
{
    zd_partition_offsets *offsets = &partitions->offsets;
    if (!zd_kafka_partitions(kafka, is_wanted, partitions, timeout, offsets, err) ||
        (partitions->state &&
         !zd_find_saved_offsets(partitions->state, kafka, offsets, &partitions->saved, err)))
        return false;
    int64_t *earliest = zd_arena_alloc(&partitions->arena, offsets->count, sizeof(int64_t));
    int64_t *ends = zd_arena_alloc(&partitions->arena, offsets->count, sizeof(int64_t));
    if (!find_offsets(partitions, kafka, ZD_EARLIEST, timeout, earliest, err) ||
        !find_offsets(partitions, kafka, ZD_LATEST, timeout, ends, err))
        return false;

    partitions->items =
        zd_arena_alloc(&partitions->arena, offsets->count, sizeof(zd_ingestion_partition));
    for (size_t i = 0; i < offsets->count; i++) {
        zd_ingestion_partition *partition = &partitions->items[partitions->count++];
        partition->earliest = earliest[i];
        partition->end = ends[i];
        offsets->items[i].offset =
            ends[i] == ZD_UNKNOWN_OFFSET || earliest[i] < ends[i] ? ends[i] : 0;
        start_feed(partitions, partition, &offsets->items[i]);
    }
    return true;
}

bool zd_partitions_find_recreated(zd_partitions *partitions, zd_kafka *kafka, int64_t timeout,
                                  zd_error *err)
{
    bool *recreated = zd_arena_alloc(&partitions->arena, partitions->count, sizeof(bool));
    if (!zd_find_recreated(partitions->state, kafka, &partitions->offsets, ZD_THOROUGH, timeout,
                           recreated, err))
        return false;
    for (size_t i = 0; i < partitions->count; i++)
        partitions->items[i].recreated = recreated[i];
    return true;
}

static bool read_cursors(const zd_partitions *partitions, zd_ingestion_partition *partition,
                         bool new_incarnation, zd_error *err)
{
    const zd_sources *sources = &partitions->state->sources;
    zd_feed *feed = &partition->feed;
    if (!sources->partition_source(sources->context, feed->name, feed->partition, new_incarnation,
                                   &feed->source, err))
        return false;
    for (size_t i = 0; i < feed->table_count; i++) {
        zd_mapping *table = feed->tables[i];
        zd_cursor cursor = {.table_id = zd_mapping_schema(table)->id,
                            .partition = feed->partition,
                            .topic = feed->name,
                            .source = feed->source};
        zd_offset_map_resume(&partitions->saved, &cursor);
        size_t at = i;
        for (; at > 0 && partition->cursors[at - 1].next > cursor.next; at--) {
            partition->cursors[at] = partition->cursors[at - 1];
            feed->tables[at] = feed->tables[at - 1];
        }
        partition->cursors[at] = cursor;
        feed->tables[at] = table;
    }
    return true;
}

bool zd_partition_read_cursors(const zd_partitions *partitions, zd_ingestion_partition *partition,
                               bool may_renew, zd_error *err)
{
    const zd_feed *feed = &partition->feed;
    if (!read_cursors(partitions, partition, false, err))
        return false;
    bool has_shrunk = partition->cursors[feed->table_count - 1].next > partition->end;
    if (!may_renew || !(has_shrunk || partition->recreated))
        return true;
    zd_log(ZD_WARNING,
           "%s[%d] is not the partition that was read before, so it is read from its start",
           feed->name, feed->partition);
    for (size_t i = 0; i < feed->table_count; i++) {
        const zd_table *table = zd_mapping_schema(feed->tables[i])->table;
        zd_missed missed = {table, feed->name, feed->partition, .recreated = true};
        if ((partition->cursors[i].next >= 0 && !zd_save_missed(partitions->state, &missed, err)) ||
            !zd_input_log_note_gap(partitions->state->input_log, table->name, feed->name,
                                   feed->partition, 0, err))
            return false;
    }
    return read_cursors(partitions, partition, true, err);
}

bool zd_partitions_assign(zd_partitions *partitions, zd_kafka *kafka, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets starts = {0};
    ZD_EACH (partition, *partitions)
        if (!partition->finished)
            zd_partition_offsets_add(&starts, partition->feed.name, partition->feed.partition,
                                     partition->start);
    return zd_kafka_assign(kafka, &starts, err);
}

static int compare_to_delivery(const void *key, const void *item)
{
    const zd_delivery *delivery = key;
    const zd_feed *feed = &((const zd_ingestion_partition *)item)->feed;
    int order = strcmp(delivery->topic, feed->name);
    return order ? order : ZD_COMPARE(delivery->partition, feed->partition);
}

zd_ingestion_partition *zd_partition_of_delivery(zd_partitions *partitions,
                                                 const zd_delivery *delivery)
{
    if (delivery->kind == ZD_NOTHING || partitions->count == 0)
        return NULL;
    if (partitions->recent == NULL || compare_to_delivery(delivery, partitions->recent) != 0)
        partitions->recent = bsearch(delivery, partitions->items, partitions->count,
                                     sizeof(zd_ingestion_partition), compare_to_delivery);
    return partitions->recent;
}

bool zd_partition_take(zd_ingestion_partition *partition, const zd_delivery *delivery, zd_job *job,
                       zd_error *err)
{
    zd_feed *feed = &partition->feed;
    bool is_message = delivery->kind == ZD_MESSAGE;
    int64_t next = delivery->offset + is_message;
    if (next <= partition->polled || next < feed->routes[0].from + is_message)
        return true;
    if (is_message && feed->applied >= partition->polled)
        feed->next_time = delivery->time;
    partition->polled = next;
    zd_entry entry = {.feed = feed,
                      .kind = is_message ? ZD_ENTRY_MESSAGE : ZD_ENTRY_END,
                      .offset = next - 1,
                      .time = delivery->time,
                      .value = delivery->value,
                      .key = delivery->key,
                      .header_ids = delivery->header_ids};
    return zd_job_add(job, &entry, err);
}

const char *zd_partitions_missing_topic(const zd_partitions *partitions)
{
    if (partitions->only_topic != NULL)
        return zd_partition_offsets_have_topic(&partitions->offsets, partitions->only_topic)
                   ? NULL
                   : partitions->only_topic;
    ZD_EACH (table, partitions->tables)
        ZD_EACH (topic, zd_mapping_schema(*table)->table->topics)
            if (topic->pattern == NULL &&
                !zd_partition_offsets_have_topic(&partitions->offsets, topic->name))
                return topic->name;
    return NULL;
}

void zd_partitions_free(zd_partitions *partitions)
{
    zd_partition_offsets_free(&partitions->offsets);
    zd_offset_map_free(&partitions->saved);
    zd_arena_free(&partitions->arena);
    partitions->items = partitions->recent = NULL;
    partitions->count = 0;
}
