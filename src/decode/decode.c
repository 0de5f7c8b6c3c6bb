/* Parses a message into a tree, reads an envelope from the tree, and converts the envelope to each
 * table's changes. */
#include "avro_decoder.h"
#include "changes.h"
#include "masked_message.h"
#include "mongodb.h"
#include "source_filter.h"
#include "stand_in.h"

#include "zipperd/base/text.h"

#include <assert.h>
#include <stdlib.h>

const char *const zd_skip_names[] = {"tombstone",   "heartbeat", "transaction", "ddl",
                                     "other_table", "control",   NULL};
const char *const zd_cause_names[] = {"syntax", "shape", "key", "value", "limit", "overlap", NULL};

static_assert((int)ZD_MESSAGE_PADDING >= (int)ZD_JSON_PADDING, "messages are parsed in place");

/* This bounds the memory that one message can use, as zd_json_nodes_max does. The size of the
 * message does not, since an Avro null takes no input bytes. */
enum { bytes_per_avro_value = 128 };

/* The buffers are freed after a message larger than this, since the next messages are probably
 * small. */
static const size_t kept_bytes_max = ZD_MIB;

/* The trees of the value and the key are needed at the same time, so each has its own parsers. */
typedef struct {
    zd_json_parser *json;
    zd_avro_decoder *avro;
    zd_mongodb_reader *mongodb;
} parsers;

struct zd_decoder {
    const zd_config *config;
    zd_registry *registry;
    parsers of_value, of_key;
    zd_source_filter filter;
    zd_changer *changer;

    const zd_message *message;
    bool learns_keys, key_is_read;
    zd_contents key;
    zd_change last_change, last_mark;
    zd_message_notes last_notes;
};

/* These grow to fit the largest message that they have met. */
static void make_buffers(zd_decoder *decoder)
{
    size_t nodes_max = zd_json_nodes_max(decoder->config);
    decoder->of_value.json = zd_json_parser_new(nodes_max);
    decoder->of_key.json = zd_json_parser_new(nodes_max);
    decoder->of_value.mongodb = zd_mongodb_reader_new(nodes_max);
    decoder->of_key.mongodb = zd_mongodb_reader_new(nodes_max);
    decoder->changer = zd_changer_new(nodes_max);
}

static void free_buffers(zd_decoder *decoder)
{
    zd_changer_free(decoder->changer);
    zd_mongodb_reader_free(decoder->of_key.mongodb);
    zd_mongodb_reader_free(decoder->of_value.mongodb);
    zd_json_parser_free(decoder->of_key.json);
    zd_json_parser_free(decoder->of_value.json);
}

zd_decoder *zd_decoder_new(const zd_config *config)
{
    size_t values_max = config->message_bytes_max / bytes_per_avro_value;
    zd_decoder *decoder = zd_alloc(1, sizeof *decoder);
    decoder->config = config;
    decoder->registry = zd_registry_new(&config->kafka.registry);
    decoder->of_value.avro = zd_avro_decoder_new(decoder->registry, values_max);
    decoder->of_key.avro = zd_avro_decoder_new(decoder->registry, values_max);
    make_buffers(decoder);
    return decoder;
}

void zd_decoder_free(zd_decoder *decoder)
{
    if (decoder == NULL)
        return;
    free_buffers(decoder);
    zd_avro_decoder_free(decoder->of_key.avro);
    zd_avro_decoder_free(decoder->of_value.avro);
    zd_registry_free(decoder->registry);
    free(decoder->last_notes.items);
    free(decoder);
}

static zd_outcome parse(parsers with, zd_slice bytes, zd_schema_id header_id, zd_contents *out,
                        zd_fault *fault)
{
    if (zd_is_avro(bytes, header_id))
        return zd_avro_decode(with.avro, bytes, header_id, out, fault);
    *out = (zd_contents){.payload = zd_json_parse(with.json, bytes, &fault->error)};
    if (out->payload != NULL)
        return ZD_READ;
    fault->cause = zd_json_passed_limit(with.json) ? ZD_CAUSE_LIMIT : ZD_CAUSE_SYNTAX;
    return ZD_REFUSED;
}

/* An unreadable Kafka key is not an error by itself. A row that needs it is rejected for its
 * missing key. */
static bool parse_key(zd_decoder *decoder, zd_fault *fault)
{
    const zd_message *message = decoder->message;
    zd_outcome outcome =
        parse(decoder->of_key, message->key, message->header_ids.key, &decoder->key, fault);
    if (outcome == ZD_READ)
        zd_contents_unwrap(&decoder->key);
    decoder->key_is_read = true;
    return outcome != ZD_UNAVAILABLE;
}

static zd_contents read_key(void *context, const zd_envelope *envelope)
{
    zd_decoder *decoder = context;
    zd_slice key = decoder->message->key;
    zd_fault unusable;
    if (!decoder->key_is_read && key.len > 0 && !zd_is_avro(key, decoder->message->header_ids.key))
        parse_key(decoder, &unusable);
    zd_contents contents = decoder->key;
    if (envelope->documents)
        zd_mongodb_expand_key(decoder->of_key.mongodb, &contents);
    return contents;
}

/* A registry failure must be detected before anything reaches the sink, so an Avro key is parsed in
 * advance. It is needed to learn a table's key, and for a delete with no before-image. */
static bool needs_avro_key(const zd_decoder *decoder, const zd_json *event)
{
    const zd_message *message = decoder->message;
    return zd_is_avro(message->key, message->header_ids.key) &&
           (decoder->learns_keys || (zd_slice_is(zd_json_text(zd_json_get(event, "op")), "d") &&
                                     !zd_json_get_as(event, "before", ZD_JSON_OBJECT)));
}

/* Such a message is the row itself, whatever its fields are called. */
static bool is_row(const zd_message *message)
{
    return message->csv_row || message->import.len > 0;
}

static bool read_envelope(const zd_message *message, const zd_contents *value,
                          const zd_table *table, zd_envelope *out, zd_error *err)
{
    if (!is_row(message) && message->dumped_at == NULL)
        return zd_envelope_read(value, table->format, table->log_zone, out, err);
    *out = (zd_envelope){.notation = message->csv_row ? &message->notation : NULL,
                         .message = value->payload};
    bool is_read = zd_plain_row.read(value, out, err);
    if (message->dumped_at != NULL) {
        out->timed_by_row = false;
        out->change.log_time = *message->dumped_at;
        out->change.before = message->notation.has_vague_null;
    }
    return is_read;
}

static void note_mark(zd_decoder *decoder, const zd_envelope *envelope)
{
    zd_change mark = envelope->change;
    if (envelope->timed_by_row && !mark.has_capture)
        return;
    if (envelope->timed_by_row)
        mark.log_time = mark.captured;
    if (envelope->requested_table != 0)
        mark = (zd_change){.log_time = mark.log_time,
                           .family = mark.family,
                           .source_table = envelope->requested_table,
                           .row = zd_hash(zd_json_text(zd_json_get(envelope->rows, "id")), 0)};
    mark.origin = decoder->message->origin;
    decoder->last_mark = zd_mark_of(mark, envelope->mark);
}

static bool have_same_envelopes(const zd_table *a, const zd_table *b)
{
    return a->format == b->format && a->log_zone == b->log_zone;
}

static void deliver(zd_decoder *decoder, const zd_parsed_message *parsed, const zd_mapping *mapping)
{
    zd_value_notes notes = zd_changer_deliver(decoder->changer, parsed, mapping);
    if (notes.replaced > 0 || notes.notations != 0)
        ZD_PUSH(decoder->last_notes, (zd_table_notes){mapping->schema->table, notes});
}

/* `fault` is NULL unless the envelope could not be read. Returns false if the rows are not the
 * table's. */
static bool offer_to_table(zd_decoder *decoder, const zd_parsed_message *parsed,
                           const zd_mapping *mapping, const zd_error *fault)
{
    const zd_decode_sink *sink = parsed->sink;
    if (!zd_source_matches(&decoder->filter, mapping->schema->table, parsed->envelope))
        return false;
    if (fault == NULL)
        deliver(decoder, parsed, mapping);
    else
        sink->reject(sink->context, mapping->schema, ZD_ANY_ROW, ZD_CAUSE_SHAPE, fault->text);
    return true;
}

/* Two databases may take the same source table. *last_id keeps its table from getting the rows
 * twice. */
static bool offer_to_database(zd_decoder *decoder, const zd_parsed_message *parsed,
                              const zd_mapping *database, const zd_error *fault, uint32_t *last_id)
{
    const zd_decode_sink *sink = parsed->sink;
    const zd_envelope *envelope = parsed->envelope;
    if (fault != NULL && envelope->table.len > 0 &&
        !zd_table_takes_source(database->schema->table, zd_envelope_source(envelope)))
        return false;
    zd_mapping *mapping = NULL;
    zd_error refusal;
    if (fault != NULL || !zd_database_find(database->database, envelope, &mapping, &refusal)) {
        sink->reject(sink->context, NULL, ZD_ANY_ROW, ZD_CAUSE_SHAPE,
                     fault ? fault->text : refusal.text);
        return true;
    }
    if (mapping != NULL && mapping->schema->id != *last_id) {
        *last_id = mapping->schema->id;
        deliver(decoder, parsed, mapping);
    }
    return mapping != NULL;
}

static void decode_for_tables(zd_decoder *decoder, const zd_contents *value,
                              zd_mapping *const *tables, size_t table_count,
                              const zd_decode_sink *sink)
{
    zd_envelope envelope;
    zd_error fault;
    zd_parsed_message parsed = {
        decoder->message, &envelope, sink,
        read_key,         decoder,   decoder->config->masked_tables.count > 0};
    zd_skip skip = ZD_SKIP_OTHER_TABLE;
    bool read = false, used = false;
    uint32_t last = 0;

    for (size_t i = 0; i < table_count; i++) {
        const zd_table *table = tables[i]->schema->table;
        if (i == 0 || !have_same_envelopes(table, tables[i - 1]->schema->table))
            read = read_envelope(decoder->message, value, table, &envelope, &fault);
        if (read && envelope.mark != ZD_NO_MARK)
            note_mark(decoder, &envelope);
        if (envelope.skipped)
            skip = envelope.skip;
        else if (read)
            decoder->last_change = envelope.change;
        if (envelope.skipped)
            continue;
        const zd_error *unread = read ? NULL : &fault;
        used |= table->is_database ? offer_to_database(decoder, &parsed, tables[i], unread, &last)
                                   : offer_to_table(decoder, &parsed, tables[i], unread);
    }
    if (!used)
        sink->skip(sink->context, skip);
}

static zd_outcome read_value(zd_decoder *decoder, zd_contents *value, zd_fault *fault)
{
    const zd_message *message = decoder->message;
    size_t size = ZD_MAX(message->size, message->value.len);
    if (size > decoder->config->message_bytes_max) {
        ZD_REFUSE(fault, ZD_CAUSE_LIMIT,
                  "the message has %zu bytes, past the limit of %zu, a sixteenth of memory_mb; "
                  "raise memory_mb",
                  size, decoder->config->message_bytes_max);
        return ZD_REFUSED;
    }
    zd_outcome outcome =
        parse(decoder->of_value, message->value, message->header_ids.value, value, fault);
    if (outcome != ZD_READ || is_row(message))
        return outcome;
    zd_contents_unwrap(value);
    zd_mongodb_expand_event(decoder->of_value.mongodb, value);
    return needs_avro_key(decoder, value->payload) && !parse_key(decoder, fault) ? ZD_UNAVAILABLE
                                                                                 : ZD_READ;
}

static bool is_tombstone(const zd_message *message)
{
    /* Avro with no prefix may consist of the same bytes as blank text. */
    if (message->header_ids.value.kind != ZD_NO_SCHEMA_ID)
        return false;
    zd_slice text = zd_trim(message->value);
    return message->size <= message->value.len && (text.len == 0 || zd_slice_is(text, "null"));
}

bool zd_decode(zd_decoder *decoder, const zd_message *message, zd_mapping *const *tables,
               size_t table_count, const zd_decode_sink *sink, zd_error *err)
{
    decoder->last_change = (zd_change){0};
    decoder->last_mark.layout = 0;
    decoder->last_notes.count = 0;
    if (is_tombstone(message)) {
        sink->skip(sink->context, ZD_SKIP_TOMBSTONE);
        return true;
    }
    decoder->message = message;
    decoder->learns_keys = decoder->key_is_read = false;
    for (size_t i = 0; i < table_count; i++)
        decoder->learns_keys |= tables[i]->schema->table->learns_key;
    decoder->key = (zd_contents){0};

    zd_contents value;
    zd_fault fault;
    zd_outcome outcome = read_value(decoder, &value, &fault);
    if (outcome == ZD_READ)
        decode_for_tables(decoder, &value, tables, table_count, sink);
    else if (outcome == ZD_REFUSED)
        sink->reject(sink->context, NULL, ZD_ANY_ROW, fault.cause, fault.error.text);
    else
        *err = fault.error;

    if (message->value.len + message->key.len > kept_bytes_max) {
        free_buffers(decoder);
        make_buffers(decoder);
    }
    return outcome != ZD_UNAVAILABLE;
}

bool zd_mask_message(zd_decoder *decoder, const zd_rejection *rejection, zd_masked_message *out,
                     zd_error *err)
{
    const zd_message *message = rejection->message;
    if (zd_slice_starts(message->value, zd_slice_of(ZD_STAND_IN)) ||
        !zd_may_be_masked(decoder->config, rejection))
        return true;
    decoder->message = message;
    decoder->learns_keys = decoder->key_is_read = false;
    decoder->key = (zd_contents){0};
    zd_contents value;
    zd_fault fault;
    zd_outcome outcome = rejection->unusable || message->value.len == 0
                             ? ZD_REFUSED
                             : read_value(decoder, &value, &fault);
    if (outcome == ZD_UNAVAILABLE || (outcome == ZD_READ && message->key.len > 0 &&
                                      !decoder->key_is_read && !parse_key(decoder, &fault))) {
        *err = fault.error;
        return false;
    }
    zd_contents documents_key = decoder->key;
    zd_mongodb_expand_key(decoder->of_key.mongodb, &documents_key);
    zd_mask_contents(decoder->config, rejection, outcome == ZD_READ ? value : (zd_contents){0},
                     decoder->key, documents_key, out);
    return true;
}

void zd_masked_message_free(zd_masked_message *masked)
{
    zd_buf_free(&masked->value);
    zd_buf_free(&masked->key);
}

const zd_change *zd_decoder_last_change(const zd_decoder *decoder)
{
    return &decoder->last_change;
}

const zd_change *zd_decoder_last_mark(const zd_decoder *decoder)
{
    return zd_mark_kind_of(&decoder->last_mark) != ZD_NO_MARK ? &decoder->last_mark : NULL;
}

const zd_message_notes *zd_decoder_last_notes(const zd_decoder *decoder)
{
    return &decoder->last_notes;
}
