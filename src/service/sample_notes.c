/* Decodes the sampled messages, and records the results as JSON. */
#include "sample_notes.h"

#include "zipperd/cell.h"
#include "zipperd/clock.h"

#include <inttypes.h>

enum { rows_listed = 2, rejections_listed = 5 };

zd_sample_notes zd_sample_notes_new(const zd_config *config)
{
    zd_sample_notes notes = {.topics = json_object(),
                             .tables = json_object(),
                             .decoder = zd_decoder_new(config),
                             .identifier = zd_identifier_new(config)};
    ZD_EACH (table, config->tables)
        json_object_set_new(
            notes.tables, table->name,
            json_pack("{si s[] s[] s[]}", "changes", 0, "missing_topics", "warnings", "rows"));
    return notes;
}

void zd_sample_notes_free(zd_sample_notes *notes)
{
    json_decref(notes->topics);
    json_decref(notes->tables);
    zd_decoder_free(notes->decoder);
    zd_identifier_free(notes->identifier);
    zd_buf_free(&notes->origin);
    zd_buf_free(&notes->padded);
}

static void add(json_t *counts, const char *name, int64_t amount)
{
    json_object_set_new(counts, name, json_integer(zd_member_long(counts, name) + amount));
}

static void append_text(json_t *object, const char *list, const char *text)
{
    json_array_append_new(json_object_get(object, list), zd_document_text(text));
}

void zd_note_partition(zd_sample_notes *notes, const zd_ingestion_partition *partition)
{
    const char *name = partition->feed.name;
    if (json_object_get(notes->topics, name) == NULL)
        json_object_set_new(notes->topics, name,
                            json_pack("{s{} s{} s{} s{} s[]}", "formats", "sources", "skipped",
                                      "rejected", "rejections"));
    add(json_object_get(notes->topics, name), "partitions", 1);
    add(json_object_get(notes->topics, name), "messages", partition->end - partition->earliest);
}

static json_t *values_of(const zd_table *table, const zd_change *change)
{
    json_t *values = json_object();
    zd_scan body = zd_scan_of(change->body);
    zd_take_sized(&body); /* the position */
    ZD_EACH (column, table->columns) {
        zd_slice cell = zd_cell_take(&body, column->type.kind);
        ZD_SCOPED(zd_buf_free) zd_buf text = {0};
        if (zd_cell_has_value(cell))
            zd_cell_print(&text, cell, column->type, table->zone);
        if (!zd_cell_is_absent(cell))
            json_object_set_new(values, column->name,
                                zd_cell_has_value(cell) ? json_stringn(zd_buf_text(&text), text.len)
                                                        : json_null());
    }
    return values;
}

static void note_change(void *context, const zd_schema *schema, zd_slice key,
                        const zd_change *change)
{
    (void)key;
    zd_sample_notes *notes = context;
    const zd_table *table = schema->table;
    json_t *noted = json_object_get(notes->tables, table->name),
           *rows = json_object_get(noted, "rows");
    add(noted, "changes", 1);
    if (change->op != ZD_TRUNCATE && json_array_size(rows) < rows_listed)
        json_array_append_new(
            rows, json_pack("{ss ss ss so}", "op", zd_op_names[change->op], "origin",
                            zd_buf_text(&notes->origin), "log_time",
                            zd_wall_text(zd_zone_wall(table->zone, change->log_time)).text,
                            "values", values_of(table, change)));
}

static void note_rejection(void *context, const zd_schema *schema, int row, zd_cause cause,
                           const char *reason)
{
    (void)row;
    zd_sample_notes *notes = context;
    add(json_object_get(notes->topic, "rejected"), zd_cause_names[cause], 1);
    if (json_array_size(json_object_get(notes->topic, "rejections")) == rejections_listed)
        return;
    ZD_SCOPED(zd_text_free)
    char *text = zd_format("%s%s%s: %s", zd_buf_text(&notes->origin), schema ? " for " : "",
                           schema ? schema->table->name : "", reason);
    append_text(notes->topic, "rejections", text);
}

static void note_skip(void *context, zd_skip kind)
{
    const zd_sample_notes *notes = context;
    add(json_object_get(notes->topic, "skipped"), zd_skip_names[kind], 1);
}

static void note_identity(zd_sample_notes *notes, zd_slice value)
{
    zd_identity identity = zd_identify(notes->identifier, value);
    if (identity.shape == NULL)
        return;
    ZD_SCOPED(zd_text_free) char *format = zd_format("%s %s", identity.shape, identity.encoding);
    add(json_object_get(notes->topic, "formats"), format, 1);

    ZD_SCOPED(zd_buf_free) zd_buf source = {0};
    for (size_t i = 0; i < ZD_COUNT(identity.source); i++)
        if (identity.source[i].len > 0)
            zd_buf_printf(&source, "%s%.*s", source.len ? "." : "", ZD_SHOW(identity.source[i]));
    if (source.len > 0)
        add(json_object_get(notes->topic, "sources"), zd_buf_text(&source), 1);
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
                        .size = delivery->value.len,
                        .origin.place = (uint64_t)delivery->offset,
                        .only_row = ZD_ANY_ROW};
}

bool zd_note_message(zd_sample_notes *notes, const zd_feed *feed, const zd_delivery *delivery,
                     zd_error *err)
{
    notes->topic = json_object_get(notes->topics, feed->name);
    notes->origin.len = 0;
    zd_buf_printf(&notes->origin, "%s[%d]@%" PRId64, feed->name, feed->partition, delivery->offset);
    add(notes->topic, "sampled", 1);

    zd_message message = padded_message(&notes->padded, delivery);
    zd_decode_sink sink = {notes, note_change, note_rejection, note_skip};
    if (!zd_decode(notes->decoder, &message, feed->tables, feed->table_count, &sink, err))
        return false;
    note_identity(notes, message.value);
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
    json_t *noted = json_object_get(notes->tables, table->name);
    ZD_EACH (topic, table->topics)
        if (!is_among(topic, offsets))
            append_text(noted, "missing_topics", topic->name);

    ZD_SCOPED(zd_review_free) zd_review review = zd_mapping_review(mapping);
    ZD_EACH (warning, review.warnings)
        append_text(noted, "warnings", *warning);
}
