/* Debezium's change events, and the messages without rows that it sends beside them. */
#include "debezium_source.h"

static bool is_event(const zd_contents *message)
{
    const zd_json *event = message->payload;
    return zd_json_get_as(event, "op", ZD_JSON_STRING) &&
           (zd_json_get_as(event, "source", ZD_JSON_OBJECT) ||
            zd_json_get_as(event, "after", ZD_JSON_OBJECT) ||
            zd_json_get_as(event, "before", ZD_JSON_OBJECT));
}

/* Both images have the same fields. */
static const zd_json *row_fields(const zd_json *schema)
{
    const zd_json *parts = zd_json_get_as(schema, "fields", ZD_JSON_ARRAY);
    if (parts != NULL)
        ZD_JSON_EACH (part, parts) {
            zd_slice name = zd_json_text(zd_json_get(part, "field"));
            if (zd_slice_is(name, "before") || zd_slice_is(name, "after"))
                return zd_json_get_as(part, "fields", ZD_JSON_ARRAY);
        }
    return NULL;
}

static bool read_images(const zd_contents *message, zd_envelope *out, zd_error *err)
{
    zd_op op = out->change.op;
    const zd_json *before = zd_json_get_as(message->payload, "before", ZD_JSON_OBJECT);
    const zd_json *after = zd_json_get_as(message->payload, "after", ZD_JSON_OBJECT);
    out->rows = op == ZD_DELETE ? before : after;
    out->old = op == ZD_UPDATE ? before : NULL;
    out->types = row_fields(message->schema);
    out->types_serial = message->schema_serial;
    if (after != NULL || op == ZD_DELETE || op == ZD_TRUNCATE)
        return true;
    if (out->documents)
        return zd_fail(err,
                       "its \"after\" is not a document, so the %s has no row; set the connector's "
                       "capture.mode to change_streams_update_full",
                       zd_op_names[op]);
    return zd_fail(err, "its \"after\" is not an object, so the %s has no row", zd_op_names[op]);
}

static bool read_event(const zd_contents *message, zd_envelope *out, zd_error *err)
{
    const zd_json *event = message->payload, *source = zd_json_get(event, "source");
    zd_debezium_source metadata = {.op = zd_json_get(event, "op"),
                                   .captured = zd_json_get(event, "ts_ms")};
    if (zd_slice_is(zd_json_text(metadata.op), "m"))
        return zd_envelope_skip(out, ZD_SKIP_CONTROL);
    if (zd_json_is(source, ZD_JSON_OBJECT))
        ZD_JSON_EACH (field, source)
            zd_debezium_source_set(&metadata, field->key, field);
    /* Only a numeric lsn is PostgreSQL's. Other connectors send text in this field. */
    if (!zd_json_is(metadata.lsn, ZD_JSON_NUMBER))
        metadata.lsn = NULL;
    out->documents = metadata.file == NULL && metadata.lsn == NULL && zd_is_mongodb_source(source);
    if (out->documents && metadata.table == NULL)
        metadata.table = zd_json_get(source, "collection");

    if (!zd_debezium_read_source(&metadata, out, err))
        return false;
    /* A document's values are as MongoDB writes them, with none of Debezium's encodings. */
    if (out->documents)
        out->producer = ZD_BY_ANYONE;
    return read_images(message, out, err);
}

const zd_shape zd_debezium_event = {is_event, read_event};

static bool is_heartbeat(const zd_json *marker)
{
    size_t clocks = (zd_json_get(marker, "ts_us") != NULL) + (zd_json_get(marker, "ts_ns") != NULL);
    return zd_json_get(marker, "ts_ms") && zd_json_count(marker) == 1 + clocks;
}

static bool is_transaction(const zd_json *marker)
{
    zd_slice status = zd_json_text(zd_json_get(marker, "status"));
    return (zd_slice_is(status, "BEGIN") || zd_slice_is(status, "END")) &&
           zd_json_get(marker, "id") && zd_json_get(marker, "event_count");
}

static bool is_schema_change(const zd_json *marker)
{
    return zd_json_get(marker, "ddl") && zd_json_get(marker, "databaseName");
}

static bool is_marker(const zd_contents *message)
{
    const zd_json *marker = message->payload;
    return is_heartbeat(marker) || is_transaction(marker) || is_schema_change(marker);
}

static bool read_marker(const zd_contents *message, zd_envelope *out, zd_error *err)
{
    (void)err;
    return zd_envelope_skip(out, is_heartbeat(message->payload)     ? ZD_SKIP_HEARTBEAT
                                 : is_transaction(message->payload) ? ZD_SKIP_TRANSACTION
                                                                    : ZD_SKIP_DDL);
}

const zd_shape zd_debezium_marker = {is_marker, read_marker};
