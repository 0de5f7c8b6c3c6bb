/* Drafts a config from a file of messages, with one table for each source table that has rows in
 * the file. */
#include "zipperd/define/define.h"

#include "evidence.h"
#include "trial.h"
#include "unknown_shapes.h"

#include "../decode/digest.h"
#include "../decode/image.h"
#include "../decode/mongodb.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/text.h"
#include "zipperd/input/input.h"

#include <inttypes.h>
#include <stdlib.h>

/* This is the service's message size limit at the default memory_mb. */
static const size_t message_bytes_max = 32 * ZD_MIB;

/* The evidence for the draft table at the same index. */
typedef struct {
    uint64_t source_table;
    zd_value_dialect producer;
    ZD_LIST(zd_evidence) fields; /* one for each column */
} table_evidence;

typedef struct {
    zd_json_parser *parser;
    zd_mongodb_reader *mongodb;
    zd_buf message;
    zd_draft draft;
    ZD_LIST(table_evidence) table_samples;
    zd_trial trial;
    bool has_events;
    zd_error first_fault;
    bool has_unread_events; /* if true, first_fault describes an unreadable event */
} sampler;

static void sampler_free(sampler *s)
{
    zd_json_parser_free(s->parser);
    zd_mongodb_reader_free(s->mongodb);
    zd_buf_free(&s->message);
    zd_draft_free(&s->draft);
    zd_trial_free(&s->trial);
    ZD_EACH (seen, s->table_samples)
        free(seen->fields.items);
    free(s->table_samples.items);
}

static const char *keep(sampler *s, zd_slice text)
{
    return text.len > 0 ? zd_arena_copy(&s->draft.arena, text.data, text.len) : NULL;
}

/* For rows that name no table. */
static zd_slice file_stem(const char *path)
{
    const char *name = basename(path);
    zd_slice stem = {name, strcspn(name, ".")};
    return stem.len > 0 && !zd_slice_is(stem, "-") && zd_json_is_utf8(stem) ? stem
                                                                            : zd_slice_of("rows");
}

/* NULL if the producer names a topic after each table. */
static const char *default_topic(const zd_envelope *envelope)
{
    if (envelope->producer == ZD_BY_DMS)
        return "kafka-default-topic";
    return envelope->producer == ZD_BY_ANYONE && !envelope->timed_by_row ? "maxwell" : NULL;
}

static size_t table_index(sampler *s, const zd_envelope *envelope)
{
    ZD_EACH (seen, s->table_samples)
        if (seen->source_table == envelope->change.source_table)
            return (size_t)(seen - s->table_samples.items);

    bool named = envelope->table.len > 0;
    zd_draft_table table = {
        .database = keep(s, envelope->schema.len > 0 ? envelope->schema : envelope->database),
        .source = keep(s, named ? envelope->table : file_stem(s->draft.file_name)),
        .any_source = !named,
        .topic = default_topic(envelope),
        .sampled = true,
        .plain_rows = envelope->producer == ZD_BY_ANYONE && envelope->timed_by_row,
        .needs_time = envelope->timed_by_row,
    };
    ZD_PUSH(s->draft.tables, table);
    ZD_PUSH(s->table_samples,
            (table_evidence){envelope->change.source_table, envelope->producer, {0}});
    return s->table_samples.count - 1;
}

static size_t column_index(sampler *s, size_t table_at, const zd_json *row, zd_slice field,
                           const zd_json *declared)
{
    zd_draft_table *table = &s->draft.tables.items[table_at];
    const zd_draft_column *known = zd_draft_find(table, field);
    /* Two fields of one row are two columns, even if their names differ only in case. */
    if (known != NULL && (zd_slice_is(field, known->field) || !zd_json_get(row, known->field)))
        return (size_t)(known - table->columns.items);
    const char *doc = keep(s, zd_json_text(zd_json_get(declared, "doc")));
    ZD_PUSH(table->columns, (zd_draft_column){.field = keep(s, field), .doc = doc});
    ZD_PUSH(s->table_samples.items[table_at].fields, (zd_evidence){0});
    return table->columns.count - 1;
}

static bool analyze_row(sampler *s, size_t table_at, const zd_envelope *envelope,
                        const zd_json *row, zd_error *err)
{
    if (!zd_json_is(row, ZD_JSON_OBJECT))
        return true;
    zd_member_finder types = {.parent = envelope->types};
    ZD_JSON_EACH (value, row) {
        bool nameable = value->key.len > 0 && !memchr(value->key.data, '\0', value->key.len);
        if (!nameable || (envelope->flattened && zd_is_added_field(value->key)))
            continue;
        const zd_json *declared = zd_member_finder_find(&types, value->key);
        size_t at = column_index(s, table_at, row, value->key, declared);
        if (at >= ZD_COLUMNS_MAX)
            return zd_fail(err, "%s has more fields than the %d columns that a table may have",
                           s->draft.file_name, ZD_COLUMNS_MAX);
        s->draft.tables.items[table_at].columns.items[at].unfit_for_key |=
            zd_json_is_nested(value) ||
            zd_slice_is(zd_json_text(zd_json_get(declared, "optional")), "true");
        zd_evidence_add(&s->table_samples.items[table_at].fields.items[at], envelope, value,
                        declared);
    }
    return true;
}

/* Canal's messages name the primary key, and those of Maxwell and GoldenGate can be configured
 * to. The last message that names a key wins. */
static void analyze_key(zd_draft *draft, zd_draft_table *table, const zd_json *message)
{
    const zd_json *names = zd_json_get(message, "pkNames");
    names = names ? names : zd_json_get(message, "primary_key_columns");
    names = names ? names : zd_json_get_as(message, "primary_keys", ZD_JSON_ARRAY);
    if (names == NULL || table->needs_time)
        return;
    if (names->span == 1) {
        if (table->key_basis == ZD_KEY_UNKNOWN)
            zd_draft_withdraw_key(draft, table, "its messages say that it has no primary key");
        return;
    }
    table->key.count = 0;
    table->key_basis = ZD_KEY_DECLARED;
    table->key_reason = "the primary key";
    ZD_JSON_EACH (name, names) {
        const zd_draft_column *column = zd_draft_find(table, name->text);
        if (column == NULL) {
            zd_draft_withdraw_key(draft, table, "its rows lack \"%.*s\", a part of its primary key",
                                  ZD_SHOW(name->text));
            return;
        }
        ZD_PUSH(table->key, (size_t)(column - table->columns.items));
    }
}

static bool analyze_message(sampler *s, const zd_contents *message, const zd_envelope *envelope,
                            zd_error *err)
{
    if (envelope->skipped || envelope->rows == NULL)
        return true;
    size_t at = table_index(s, envelope);
    if (envelope->rows->type == ZD_JSON_ARRAY) {
        ZD_JSON_EACH (row, envelope->rows)
            if (!analyze_row(s, at, envelope, row, err))
                return false;
    } else if (!analyze_row(s, at, envelope, envelope->rows, err)) {
        return false;
    }
    analyze_key(&s->draft, &s->draft.tables.items[at], message->payload);
    return true;
}

/* These producers send no Avro, and their `old` with one field could pass for a union's wrapper. */
static bool is_json_only_event(const zd_contents *message)
{
    return zd_canal_message.matches(message) || zd_maxwell_message.matches(message) ||
           zd_goldengate_message.matches(message) || zd_dms_message.matches(message);
}

static bool is_known_event(const zd_contents *message)
{
    return zd_debezium_event.matches(message) || zd_flattened_row.matches(message) ||
           is_json_only_event(message);
}

typedef enum { message_read, message_stray, message_unread_event } message_kind;

static message_kind read_message(sampler *s, zd_contents *message, zd_envelope *envelope,
                                 zd_error *err)
{
    memset(zd_buf_reserve(&s->message, ZD_JSON_PADDING), 0, ZD_JSON_PADDING);
    *message = (zd_contents){.payload = zd_json_parse(s->parser, zd_buf_slice(&s->message), err)};
    if (message->payload == NULL)
        return message_stray;
    zd_contents_unwrap(message);
    zd_mongodb_expand_event(s->mongodb, message);
    if (!is_json_only_event(message) && !zd_check_no_union_wrappers(message->payload, err))
        return message_unread_event;
    if (zd_envelope_read(message, ZD_AUTO, NULL, envelope, err)) {
        s->has_events |= !envelope->skipped;
        return message_read;
    }
    if (is_known_event(message) || !zd_check_no_envelope(message->payload, err))
        return message_unread_event;
    return zd_envelope_read(message, ZD_ROWS, NULL, envelope, err) ? message_read : message_stray;
}

/* Real topics contain stray messages, so an unreadable message is fatal only if no message is
 * readable. */
static void note_fault(sampler *s, message_kind kind, uint64_t line, const zd_error *fault)
{
    bool is_event = kind == message_unread_event;
    if (is_event ? !s->has_unread_events : s->first_fault.text[0] == '\0')
        zd_fail(&s->first_fault, "%s:%" PRIu64 ": %s%s", s->draft.file_name, line, fault->text,
                is_event ? "" : ". For a CREATE TABLE, use --ddl");
    s->has_unread_events |= is_event;
}

static bool take_message(void *context, const zd_record *record, zd_error *err)
{
    sampler *s = context;
    s->message.len = 0;
    zd_put(&s->message, record->value);
    zd_contents message;
    zd_envelope envelope;
    zd_error fault;
    message_kind kind = read_message(s, &message, &envelope, &fault);
    /* A delete with no image needs the Kafka key, which a sample lacks. */
    if (kind != message_read || envelope.rows != NULL || envelope.change.op != ZD_DELETE)
        zd_trial_add(&s->trial, zd_buf_slice(&s->message), record->line);
    if (kind != message_read)
        note_fault(s, kind, record->line, &fault);
    return kind != message_read || analyze_message(s, &message, &envelope, err);
}

static bool ignore_progress(void *context, uint64_t bytes, bool drained, zd_error *err)
{
    (void)context, (void)bytes, (void)drained, (void)err;
    return true;
}

static void guess_timezone(zd_draft *draft, zd_draft_table *table, const table_evidence *seen)
{
    const zd_draft_column *time = table->time.column;
    if (time == NULL || time->as.type.kind != ZD_DATETIME)
        return;
    const zd_evidence *evidence = &seen->fields.items[time - table->columns.items];
    if (!evidence->has_clock_offset)
        return;
    /* GoldenGate's log time names no zone. If it equals the rows' time, neither shows the zone. */
    if (seen->producer == ZD_BY_GOLDENGATE) {
        table->log_is_utc = evidence->clock_offset != 0;
        if (!table->log_is_utc)
            return;
    }
    if (draft->timezone == NULL)
        draft->timezone = zd_offset_zone_name(&draft->arena, evidence->clock_offset);
}

static bool finish_table(sampler *s, zd_draft_table *table, const table_evidence *seen,
                         zd_error *err)
{
    ZD_EACH (column, table->columns)
        column->as = zd_evidence_infer_type(&seen->fields.items[column - table->columns.items],
                                            column->field, seen->producer);
    zd_draft_guess(table);
    guess_timezone(&s->draft, table, seen);
    return table->time.column != NULL || !table->needs_time ||
           zd_fail(err,
                   "%s holds bare rows, which need a field with the time of the change, such as "
                   "\"2024-10-04 12:17:24\"; none of theirs looks like one",
                   s->draft.file_name);
}

/* Among events, an object of no known shape is a stray, not a plain row. */
static void drop_stray_tables(sampler *s)
{
    size_t kept = 0;
    for (size_t i = 0; i < s->draft.tables.count; i++) {
        zd_draft_table *table = &s->draft.tables.items[i];
        if (table->columns.count > 0 &&
            !(table->plain_rows && (s->has_events || s->has_unread_events))) {
            s->draft.tables.items[kept] = *table;
            s->table_samples.items[kept++] = s->table_samples.items[i];
        } else {
            free(table->columns.items);
            free(table->key.items);
            free(s->table_samples.items[i].fields.items);
        }
    }
    s->draft.tables.count = s->table_samples.count = kept;
}

bool zd_config_from_sample(const char *file_name, int fd, zd_console *console, zd_buf *out,
                           zd_error *err)
{
    ZD_SCOPED(sampler_free)
    sampler s = {.draft = {.file_name = file_name, .console = console},
                 .parser = zd_json_parser_new(message_bytes_max / sizeof(zd_json)),
                 .mongodb = zd_mongodb_reader_new(message_bytes_max / sizeof(zd_json))};
    zd_reading reading = {.fd = fd,
                          .name = file_name,
                          .record_bytes_max = message_bytes_max,
                          .console = console,
                          .context = &s,
                          .take = take_message,
                          .progress = ignore_progress};
    if (!zd_read_lines(&reading, err))
        return false;

    drop_stray_tables(&s);
    if (s.draft.tables.count == 0)
        return s.first_fault.text[0]
                   ? zd_fail(err, "%s", s.first_fault.text)
                   : zd_fail(err, "%s has no message with a row in it", file_name);
    for (size_t i = 0; i < s.draft.tables.count; i++)
        if (!finish_table(&s, &s.draft.tables.items[i], &s.table_samples.items[i], err))
            return false;
    zd_draft_name(&s.draft);
    return zd_trial_run(&s.trial, &s.draft, err) && zd_draft_print(&s.draft, out, err);
}
