/* Messages that are the row itself: plain rows, and those that Debezium has flattened. */
#include "debezium_source.h"

#include "zipperd/base/text.h"

static bool is_plain(const zd_contents *message)
{
    return message->payload->type == ZD_JSON_OBJECT;
}

static bool read_plain(const zd_contents *message, zd_envelope *out, zd_error *err)
{
    (void)err;
    out->producer = ZD_BY_ANYONE;
    out->change = (zd_change){.op = ZD_SNAPSHOT_ROW, .family = ZD_PLAIN};
    out->timed_by_row = true;
    out->rows = message->payload;
    out->types = zd_json_get_as(message->schema, "fields", ZD_JSON_ARRAY);
    out->types_serial = message->schema_serial;
    return true;
}

const zd_shape zd_plain_row = {is_plain, read_plain};

static bool has_added_field(const zd_json *row)
{
    static const char *const marker_fields[] = {"__op", "__deleted", "__ts_ms", "__table",
                                                "__db", "__lsn",     "__file"};
    ZD_JSON_EACH (field, row) {
        if (!zd_slice_starts(field->key, zd_slice_of("__")))
            continue;
        if (zd_slice_starts(field->key, zd_slice_of("__source_")))
            return true;
        for (size_t i = 0; i < ZD_COUNT(marker_fields); i++)
            if (zd_slice_is(field->key, marker_fields[i]))
                return true;
    }
    return false;
}

/* Debezium names a row's schema "server.database.table.Value". */
static bool has_row_schema(const zd_contents *message)
{
    zd_slice name = zd_json_text(zd_json_get(message->schema, "name"));
    zd_slice suffix = zd_slice_of(".Value");
    return name.len > suffix.len &&
           zd_slice_equal(zd_slice_from(name, name.len - suffix.len), suffix);
}

static bool is_flattened(const zd_contents *message)
{
    return is_plain(message) && (has_added_field(message->payload) || has_row_schema(message));
}

static const zd_json *flattened_op(const zd_json *row)
{
    static const zd_json update = {.text = {"u", 1}, .span = 1, .type = ZD_JSON_STRING},
                         removal = {.text = {"d", 1}, .span = 1, .type = ZD_JSON_STRING};
    if (zd_slice_is(zd_json_text(zd_json_get(row, "__deleted")), "true"))
        return &removal;
    const zd_json *op = zd_json_get_as(row, "__op", ZD_JSON_STRING);
    return op != NULL ? op : &update;
}

/* add.fields names a field of `source` as "__lsn" or "__source_lsn", as it was asked for. */
static zd_debezium_source added_fields(const zd_json *row)
{
    zd_debezium_source source = {.op = flattened_op(row)};
    ZD_JSON_EACH (field, row) {
        zd_scan name = zd_scan_of(field->key);
        if (zd_slice_is(field->key, "__ts_ms"))
            source.captured = field;
        else if (zd_take_text(&name, "__source_") || zd_take_text(&name, "__"))
            zd_debezium_source_set(&source, zd_scan_rest(&name), field);
    }
    return source;
}

static bool read_flattened(const zd_contents *message, zd_envelope *out, zd_error *err)
{
    const zd_json *row = message->payload;
    out->flattened = true;
    out->rows = row;
    out->types = zd_json_get_as(message->schema, "fields", ZD_JSON_ARRAY);
    out->types_serial = message->schema_serial;

    zd_debezium_source source = added_fields(row);
    /* Old Debezium releases give a snapshot row the time 0. Only the capture time can replace
     * it. */
    zd_slice log_time = zd_json_text(source.ts_ms);
    out->timed_by_row =
        log_time.len == 0 || (zd_slice_is(log_time, "0") && source.captured == NULL);
    if (!zd_debezium_read_source(&source, out, err))
        return false;
    if (out->timed_by_row && out->change.op == ZD_TRUNCATE)
        return zd_fail(err, "it is a truncate with no __source_ts_ms");
    /* With no log position and no before-image, only the message's offset can tell a return to an
     * earlier value from a duplicate. */
    if (!out->change.has_position)
        out->change.family = ZD_PLAIN;
    return true;
}

const zd_shape zd_flattened_row = {is_flattened, read_flattened};
