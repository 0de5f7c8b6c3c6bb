/* Decodes a sample of each topic with the config's tables. */
#include "zipperd/ingest/sample.h"

#include "sample_notes.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

static const int64_t request_timeout = 5 * ZD_SECOND;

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

static bool take(void *context, const zd_delivery *delivery, zd_error *err)
{
    sampling *work = context;
    const zd_ingestion_partition *partition = zd_partition_of_delivery(&work->partitions, delivery);
    return zd_note_message(&work->notes, &partition->feed, delivery, err);
}

static bool read_topics(sampling *work, zd_error *err)
{
    work->kafka = zd_kafka_open(work->config, err);
    if (work->kafka == NULL ||
        !zd_partitions_find(&work->partitions, work->kafka, request_timeout, err))
        return false;
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets starts = {0}, ends = {0};
    ZD_EACH (partition, work->partitions) {
        const zd_feed *feed = &partition->feed;
        zd_note_partition(&work->notes, partition);
        zd_partition_offsets_add(&starts, feed->name, feed->partition, partition->earliest);
        zd_partition_offsets_add(&ends, feed->name, feed->partition, partition->end);
    }
    return zd_kafka_sample(work->kafka, &starts, &ends, ZD_SAMPLE_MESSAGES, take, work, err);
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
