/* Reads both ends of each topic. It commits no offset, so the consumer group never knows. */
#include "zipperd/ingest/sample.h"

#include "sample_notes.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

static const int64_t request_timeout = 5 * ZD_SECOND, silence_max = 15 * ZD_SECOND;

typedef struct {
    const zd_config *config;
    zd_kafka *kafka;
    zd_partitions partitions;
    zd_sample_notes notes;
} sampling;

static void sampling_free(sampling *work)
{
    zd_sample_notes_free(&work->notes);
    zd_kafka_close(work->kafka);
    zd_partitions_free(&work->partitions);
    ZD_EACH (mapping, work->partitions.tables)
        zd_mapping_free(*mapping);
    free(work->partitions.tables.items);
}

/* If a state exists, the mappings use it to tell which of the source's fields are new. */
static bool map_tables(const zd_ingest_state *state, zd_mappings *out, zd_error *err)
{
    ZD_EACH (table, state->config->tables) {
        const zd_schema *schema = zd_catalog_schema(state->catalog, table);
        zd_mapping *mapping = zd_new_mapping(state, schema, err);
        if (mapping == NULL)
            return false;
        ZD_PUSH(*out, mapping);
    }
    return true;
}

/* Sets the range to read in each partition, and returns how many ranges are not empty. The range of
 * the newest messages never overlaps that of the oldest. */
static size_t plan(sampling *work, bool newest)
{
    size_t unfinished = 0;
    ZD_EACH (partition, work->partitions) {
        const zd_sampled_topic *topic = zd_noted_topic(&work->notes, partition->feed.name);
        int64_t share = ZD_MAX(ZD_SAMPLE_MESSAGES / (int64_t)topic->partitions, 1);
        partition->start =
            newest ? ZD_MAX(partition->stop, partition->end - share) : partition->earliest;
        partition->stop = ZD_MIN(partition->start + share, partition->end);
        partition->finished = partition->start >= partition->stop;
        unfinished += !partition->finished;
    }
    return unfinished;
}

static bool take(sampling *work, zd_ingestion_partition *partition, const zd_delivery *delivery,
                 zd_error *err)
{
    bool is_message = delivery->kind == ZD_MESSAGE;
    partition->finished = !is_message || delivery->offset + 1 >= partition->stop;
    return !is_message || delivery->offset >= partition->stop ||
           zd_note_message(&work->notes, &partition->feed, delivery, err);
}

static bool read_end(sampling *work, bool newest, zd_error *err)
{
    size_t unfinished = plan(work, newest);
    if (!zd_partitions_assign(&work->partitions, work->kafka, err))
        return false;
    for (int64_t heard = zd_uptime(); unfinished > 0;) {
        if (zd_uptime() - heard > silence_max)
            return zd_fail(err, "Kafka at %s lists the topics, but does not send their messages",
                           work->config->kafka.brokers);
        zd_delivery delivery;
        if (!zd_kafka_poll(work->kafka, ZD_SECOND, &delivery, err))
            return false;
        zd_ingestion_partition *partition = zd_partition_of_delivery(&work->partitions, &delivery);
        if (partition == NULL || partition->finished)
            continue;
        if (!take(work, partition, &delivery, err))
            return false;
        heard = zd_uptime();
        unfinished -= partition->finished;
    }
    return zd_kafka_assign(work->kafka, &(zd_partition_offsets){0}, err);
}

static bool read_topics(sampling *work, zd_error *err)
{
    work->kafka = zd_kafka_open(work->config, err);
    if (work->kafka == NULL ||
        !zd_partitions_find(&work->partitions, work->kafka, request_timeout, err))
        return false;
    ZD_EACH (partition, work->partitions)
        zd_note_partition(&work->notes, partition);
    return read_end(work, false, err) && read_end(work, true, err);
}

static void note_tables(sampling *work, zd_mapping *mapping)
{
    zd_mappings tables = {0};
    if (zd_mapping_schema(mapping)->table->is_database)
        ZD_PUSH(tables, mapping);
    zd_mapping_list_tables(mapping, &tables);
    ZD_EACH (table, tables)
        zd_note_table(&work->notes, *table, &work->partitions.offsets);
    free(tables.items);
}

bool zd_take_sample(const zd_ingest_state *state, zd_sample *out, zd_error *err)
{
    const zd_config *config = state->config;
    ZD_SCOPED(sampling_free) sampling work = {config, .notes = zd_sample_notes_new(config, out)};
    if (!map_tables(state, &work.partitions.tables, err) ||
        (zd_config_has_topics(config) && !read_topics(&work, err)))
        return false;
    ZD_EACH (mapping, work.partitions.tables)
        note_tables(&work, *mapping);
    return true;
}
