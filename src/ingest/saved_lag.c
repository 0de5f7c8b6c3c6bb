/* Computes lag and input problems from the saved offsets and the broker's current offsets. `status`
 * uses this when live ingestion is not running. It changes nothing. */
#include "input_problems.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

static const int64_t request_timeout = 3 * ZD_SECOND;

typedef struct {
    const zd_ingest_state *state;
    zd_offset_map saved;
    zd_partition_offsets earliest, ends; /* of the same partitions */
    bool *recreated;                     /* one for each partition */
} offset_status;

static void offset_status_free(offset_status *found)
{
    zd_offset_map_free(&found->saved);
    zd_partition_offsets_free(&found->earliest);
    zd_partition_offsets_free(&found->ends);
    free(found->recreated);
}

static bool ask_broker(offset_status *found, zd_kafka *kafka, zd_error *err)
{
    const zd_ingest_state *state = found->state;
    if (!zd_kafka_partitions(kafka, zd_config_reads_topic, state->config, request_timeout,
                             &found->earliest, err) ||
        !zd_find_saved_offsets(state, kafka, &found->earliest, &found->saved, err) ||
        !zd_kafka_available_offsets(kafka, &found->earliest, ZD_EARLIEST, request_timeout, err))
        return false;
    found->ends = zd_partition_offsets_copy(&found->earliest);
    found->recreated = zd_alloc(found->ends.count, sizeof *found->recreated);
    return zd_kafka_available_offsets(kafka, &found->ends, ZD_LATEST, request_timeout, err) &&
           zd_check_recreated(state, kafka, &found->ends, request_timeout, found->recreated, err);
}

/* -1 if the table has read nothing of the partition. */
static int64_t saved_offset(const offset_status *found, uint32_t table_id,
                            const zd_partition_offset *partition_offset)
{
    zd_cursor key = {table_id, partition_offset->partition, .topic = partition_offset->topic};
    const zd_cursor *cursor = zd_offset_map_find(&found->saved, &key);
    return cursor ? cursor->next : -1;
}

/* Returns where the table would go on reading, and adds what it has missed to the problems. */
static int64_t resume_offset(const offset_status *found, const zd_schema *schema, size_t index,
                             zd_problems *problems)
{
    const zd_partition_offset *end = &found->ends.items[index];
    int64_t next = saved_offset(found, schema->id, end),
            earliest = ZD_MAX(found->earliest.items[index].offset, 0);
    if (next < 0 || end->offset == ZD_UNKNOWN_OFFSET)
        return ZD_MAX(next, earliest);
    bool recreated = found->recreated[index] || next > end->offset;
    if (!recreated && next >= earliest)
        return next;
    zd_add_missed(problems, &(zd_missed){schema->table, end->topic, end->partition, recreated, next,
                                         earliest});
    return earliest;
}

static void describe(const offset_status *found, zd_kafka_status *out, zd_problems *problems)
{
    const zd_ingest_state *state = found->state;
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets unavailable = {0};
    for (size_t i = 0; i < found->ends.count; i++) {
        const zd_partition_offset *end = &found->ends.items[i];
        int64_t lowest = INT64_MAX;
        ZD_EACH (table, state->config->tables) {
            const zd_schema *schema = zd_catalog_schema(state->catalog, table);
            if (schema == NULL || !zd_table_reads_topic(table, end->topic))
                continue;
            int64_t offset = resume_offset(found, schema, i, problems);
            lowest = ZD_MIN(lowest, offset);
        }
        zd_kafka_status_add(out, (zd_lag){end->topic, end->partition, lowest, end->offset, -1});
        if (end->offset == ZD_UNKNOWN_OFFSET)
            zd_partition_offsets_add(&unavailable, end->topic, end->partition, 0);
    }
    zd_add_waiting_partitions(problems, state->config, &unavailable, ZD_WAITS_FOR_LEADER);
    zd_add_missing_topics(problems, state, &found->ends, &found->saved);
}

void zd_measure_saved_lag(const zd_ingest_state *state, zd_kafka_status *out, zd_problems *problems)
{
    ZD_SCOPED(offset_status_free) offset_status found = {.state = state};
    zd_error err;
    zd_kafka *kafka = zd_kafka_open(state->config, &err);
    out->up = kafka != NULL && ask_broker(&found, kafka, &err);
    zd_kafka_close(kafka);
    if (out->up) {
        describe(&found, out, problems);
    } else {
        out->problem = err;
        zd_add_kafka_down(problems, err.text);
    }
}
