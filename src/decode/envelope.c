/* Selects the shape that matches a message, and has the parsing helpers that the shapes share. */
#include "envelope.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/text.h"

#define SHAPES(...) ((const zd_shape *const[]){__VA_ARGS__, NULL})

/* A flattened row may have any other shape's fields, so it is tried early. */
static const struct {
    const zd_shape *const *shapes;
    const char *mismatch;
} formats[] = {
    [ZD_AUTO] = {SHAPES(&zd_debezium_event, &zd_flattened_row, &zd_canal_message,
                        &zd_maxwell_message, &zd_debezium_marker, &zd_goldengate_message,
                        &zd_dms_message),
                 "it is not a Debezium, Canal, Maxwell, GoldenGate or DMS message; if it is a "
                 "plain row, set format = \"rows\""},
    [ZD_DEBEZIUM] = {SHAPES(&zd_debezium_event, &zd_flattened_row, &zd_debezium_marker),
                     "it is not a Debezium message; check the table's 'format'"},
    [ZD_CANAL] = {SHAPES(&zd_canal_message),
                  "it is not a Canal flat message; check the table's 'format'"},
    [ZD_MAXWELL] = {SHAPES(&zd_maxwell_message),
                    "it is not a Maxwell message; check the table's 'format'"},
    [ZD_OGG] = {SHAPES(&zd_goldengate_message),
                "it is not a GoldenGate message with an op_type and a before or after image; check "
                "the table's 'format', and that the handler's format is json and not json_row"},
    [ZD_DMS] = {SHAPES(&zd_dms_message), "it is not a DMS message; check the table's 'format'"},
    [ZD_ROWS] = {SHAPES(&zd_flattened_row, &zd_plain_row), "a row must be a JSON object"},
};

void zd_contents_unwrap(zd_contents *contents)
{
    const zd_json *root = contents->payload, *payload = zd_json_get(root, "payload");
    const zd_json *schema = payload ? zd_json_get(root, "schema") : NULL;
    if (payload != NULL && root->span == 1 + payload->span + (schema ? schema->span : 0))
        *contents = (zd_contents){.payload = payload, .schema = schema};
}

bool zd_envelope_read(const zd_contents *message, zd_message_format format, const zd_zone *log_zone,
                      zd_envelope *out, zd_error *err)
{
    *out = (zd_envelope){.log_zone = log_zone, .message = message->payload};
    if (message->payload->type == ZD_JSON_NULL)
        return zd_envelope_skip(out, ZD_SKIP_TOMBSTONE);

    const zd_shape *const *shape = formats[format].shapes;
    while (*shape != NULL && !(*shape)->matches(message))
        shape++;
    if (*shape == NULL) {
        /* Find the source table anyway, since a message in another format is not an error if it
         * belongs to another table. */
        if (format != ZD_AUTO)
            zd_envelope_read(message, ZD_AUTO, log_zone, out, err);
        out->skipped = false;
        return zd_fail(err, "%s", formats[format].mismatch);
    }

    bool read = (*shape)->read(message, out, err);
    out->change.source_table = zd_digest_source(out->database, out->schema, out->table);
    return read;
}

bool zd_envelope_skip(zd_envelope *envelope, zd_skip kind)
{
    envelope->skipped = true;
    envelope->skip = kind;
    return true;
}

bool zd_envelope_time(const zd_json *count, int64_t unit, const char *name, int64_t *out,
                      zd_error *err)
{
    zd_slice text = zd_json_text(count);
    if (text.len == 0)
        return zd_fail(err, "it has no %s, so its time in the log is unknown", name);
    if (!zd_parse_long(text, out) || __builtin_mul_overflow(*out, unit, out) ||
        *out < ZD_TIME_MIN || *out > ZD_TIME_MAX)
        return zd_fail(err, "its %s, %s, is not a time in %s since 1970", name, zd_show(count).text,
                       unit == ZD_SECOND ? "seconds" : "milliseconds");
    return true;
}

bool zd_envelope_time_text(const zd_json *text, const zd_zone *zone, const char *name, int64_t *out,
                           zd_error *err)
{
    if (zd_json_text(text).len == 0)
        return zd_fail(err, "it has no %s, so its time in the log is unknown", name);
    zd_written_time written;
    if (!zd_time_parse_cutting(text->text, &written, err))
        return zd_fail_within(err, "its %s, %s", name, zd_show(text).text);
    *out = written.zoned || zone == NULL ? written.wall - written.offset
                                         : zd_zone_instant(zone, written.wall);
    return (*out >= ZD_TIME_MIN && *out <= ZD_TIME_MAX) ||
           zd_fail(err, "its %s, %s, is outside the years 1 to 9999", name, zd_show(text).text);
}

bool zd_envelope_offset(zd_envelope *envelope, const zd_json *offset, zd_error *err)
{
    if (offset == NULL || offset->type == ZD_JSON_NULL)
        return true;
    if (!zd_parse_unsigned(offset->text, &envelope->change.position.offset))
        return zd_fail(err, "its %.*s, %s, is not a position in the log", ZD_SHOW(offset->key),
                       zd_show(offset).text);
    envelope->change.has_position = true;
    envelope->position[0] = offset->text;
    return true;
}

int zd_envelope_op(zd_slice name, const char *const names[ZD_TRUNCATE + 1])
{
    for (int op = 0; op <= ZD_TRUNCATE; op++)
        if (names[op] != NULL && zd_equal_ignoring_case(name, zd_slice_of(names[op])))
            return op;
    return -1;
}

uint32_t zd_envelope_identifier(const zd_json *value)
{
    zd_slice text = zd_json_text(value);
    return text.len == 0 || zd_slice_is(text, "0") ? 0 : (uint32_t)zd_hash(text, 0) | 1;
}

bool zd_parse_row_number(zd_slice text, uint32_t *out)
{
    int64_t number = 0;
    if (text.len > 0 && !zd_parse_long(text, &number))
        return false;
    *out = (uint32_t)number;
    return number == *out;
}

bool zd_parse_binlog_name(zd_slice name, uint32_t *out)
{
    size_t start = name.len;
    while (start > 0 && zd_is_digit(name.data[start - 1]))
        start--;
    return zd_parse_row_number(zd_slice_from(name, start), out);
}

bool zd_is_mongodb_source(const zd_json *source)
{
    return zd_json_get(source, "collection") != NULL ||
           zd_slice_is(zd_json_text(zd_json_get(source, "connector")), "mongodb");
}
