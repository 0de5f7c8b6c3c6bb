/* Decodes the sampled messages, and records the results. */
#include "sample_notes.h"

#include "zipperd/chain/body.h"

#include <inttypes.h>
#include <stdlib.h>

zd_sample_notes zd_sample_notes_new(const zd_config *config, zd_sample *sample)
{
    return (zd_sample_notes){config, sample, zd_decoder_new(config),
                             .identifier = zd_identifier_new(config)};
}

void zd_sample_notes_free(zd_sample_notes *notes)
{
    zd_decoder_free(notes->decoder);
    zd_identifier_free(notes->identifier);
    zd_buf_free(&notes->origin);
    zd_buf_free(&notes->padded);
}

void zd_sample_free(zd_sample *sample)
{
    ZD_EACH (topic, sample->topics) {
        free(topic->formats.items);
        free(topic->sources.items);
        free(topic->skipped.items);
        free(topic->rejected.items);
        zd_names_free(&topic->rejections);
    }
    ZD_EACH (table, sample->tables) {
        zd_names_free(&table->missing_topics);
        zd_names_free(&table->warnings);
        free(table->rows.items);
    }
    free(sample->topics.items);
    free(sample->tables.items);
    zd_arena_free(&sample->arena);
}

static void count(zd_sample_notes *notes, zd_named_counts *counts, const char *name)
{
    ZD_EACH (each, *counts) {
        if (strcmp(each->name, name) == 0) {
            each->count++;
            return;
        }
    }
    ZD_PUSH(*counts, (zd_named_count){zd_arena_text(&notes->sample->arena, name), 1});
}

zd_sampled_topic *zd_noted_topic(zd_sample_notes *notes, const char *name)
{
    ZD_EACH (topic, notes->sample->topics)
        if (strcmp(topic->name, name) == 0)
            return topic;
    return ZD_PUSH(notes->sample->topics,
                   (zd_sampled_topic){.name = zd_arena_text(&notes->sample->arena, name)});
}

static zd_sampled_table *noted_table(const zd_sample_notes *notes, const zd_table *table)
{
    while (notes->sample->tables.count <= table->index)
        ZD_PUSH(notes->sample->tables, (zd_sampled_table){0});
    notes->sample->tables.items[table->index].table = table;
    return &notes->sample->tables.items[table->index];
}

void zd_note_partition(zd_sample_notes *notes, const zd_ingestion_partition *partition)
{
    zd_sampled_topic *topic = zd_noted_topic(notes, partition->feed.name);
    topic->partitions++;
    topic->messages += (uint64_t)(partition->end - partition->earliest);
}

static void put_row(zd_buf *out, const zd_schema *schema, const zd_change *change)
{
    const zd_table *table = schema->table;
    zd_body body = zd_body_open(change->body, &schema->layouts.items[change->layout]);
    zd_stored_cell stored;
    ZD_EACH (column, table->columns)
        if (zd_body_next(&body, &stored))
            zd_cell_widen(out, stored.cell, stored.type, column->type, table->zone);
}

static void note_change(void *context, const zd_schema *schema, zd_slice key,
                        const zd_change *change)
{
    (void)key;
    zd_sample_notes *notes = context;
    zd_arena *arena = &notes->sample->arena;
    if (zd_table_is_discovered(schema->table))
        noted_table(notes, schema->table->reader)->changes++;
    zd_sampled_table *noted = noted_table(notes, schema->table);
    noted->changes++;
    if (change->op == ZD_TRUNCATE || noted->rows.count == ZD_SAMPLE_ROWS)
        return;
    ZD_SCOPED(zd_buf_free) zd_buf cells = {0};
    put_row(&cells, schema, change);
    ZD_PUSH(noted->rows,
            (zd_sampled_row){zd_arena_text(arena, zd_buf_text(&notes->origin)),
                             change->op,
                             change->log_time,
                             schema->table,
                             {zd_arena_copy(arena, cells.data, cells.len), cells.len}});
}

static void note_rejection(void *context, const zd_schema *schema, int row, zd_cause cause,
                           const char *reason)
{
    (void)row;
    zd_sample_notes *notes = context;
    count(notes, &notes->topic->rejected, zd_cause_names[cause]);
    if (notes->topic->rejections.count < ZD_SAMPLE_REJECTIONS)
        ZD_PUSH(notes->topic->rejections,
                zd_format("%s%s%s: %s", zd_buf_text(&notes->origin), schema ? " for " : "",
                          schema ? schema->table->name : "", reason));
}

static void note_skip(void *context, zd_skip kind)
{
    zd_sample_notes *notes = context;
    count(notes, &notes->topic->skipped, zd_skip_names[kind]);
}

static void note_identity(zd_sample_notes *notes, const zd_message *message)
{
    zd_identity identity = zd_identify(notes->identifier, message);
    if (identity.shape == NULL)
        return;
    ZD_SCOPED(zd_text_free) char *format = zd_format("%s %s", identity.shape, identity.encoding);
    count(notes, &notes->topic->formats, format);
    notes->topic->has_whole_seconds |= identity.precision == ZD_WHOLE_SECOND;
    notes->topic->has_subseconds |= identity.precision == ZD_SUBSECOND;

    ZD_SCOPED(zd_buf_free) zd_buf source = {0};
    for (size_t i = 0; i < ZD_COUNT(identity.source); i++)
        if (identity.source[i].len > 0)
            zd_buf_printf(&source, "%s%.*s", source.len ? "." : "", ZD_SHOW(identity.source[i]));
    if (source.len > 0)
        count(notes, &notes->topic->sources, zd_buf_text(&source));
}

/* The key and the value end to end, with the padding that the parser reads into. */
static zd_message padded_message(zd_buf *room, const zd_delivery *delivery)
{
    room->len = 0;
    zd_put(room, delivery->key);
    zd_put(room, delivery->value);
    memset(zd_buf_reserve(room, ZD_MESSAGE_PADDING), 0, ZD_MESSAGE_PADDING);
    return (zd_message){.key = {room->data, delivery->key.len},
                        .value = {room->data + delivery->key.len, delivery->value.len},
                        .header_ids = delivery->header_ids,
                        .size = delivery->value.len,
                        .origin.place = (uint64_t)delivery->offset,
                        .only_row = ZD_ANY_ROW};
}

bool zd_note_message(zd_sample_notes *notes, const zd_feed *feed, const zd_delivery *delivery,
                     zd_error *err)
{
    notes->topic = zd_noted_topic(notes, feed->name);
    notes->origin.len = 0;
    zd_buf_printf(&notes->origin, "%s[%d]@%" PRId64, feed->name, feed->partition, delivery->offset);
    notes->topic->sampled++;

    zd_message message = padded_message(&notes->padded, delivery);
    zd_decode_sink sink = {notes, note_change, note_rejection, note_skip, NULL};
    if (!zd_decode(notes->decoder, &message, feed->tables, feed->table_count, &sink, err))
        return false;
    note_identity(notes, &message);
    return true;
}

static bool is_among(const zd_topic *topic, const zd_partition_offsets *offsets)
{
    ZD_EACH (partition_offset, *offsets)
        if (topic->pattern ? regexec(topic->pattern, partition_offset->topic, 0, NULL, 0) == 0
                           : strcmp(topic->name, partition_offset->topic) == 0)
            return true;
    return false;
}

void zd_note_table(zd_sample_notes *notes, zd_mapping *mapping, const zd_partition_offsets *offsets)
{
    const zd_table *table = zd_mapping_schema(mapping)->table;
    zd_sampled_table *noted = noted_table(notes, table);
    ZD_EACH (topic, table->topics)
        if (!zd_table_is_discovered(table) && !is_among(topic, offsets))
            ZD_PUSH(noted->missing_topics, zd_format("%s", topic->name));

    ZD_SCOPED(zd_review_free) zd_review review = zd_mapping_review(mapping);
    ZD_EACH (warning, review.warnings)
        ZD_PUSH(noted->warnings, zd_format("%s", *warning));
}
