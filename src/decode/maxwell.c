/* Maxwell's messages: one row each. */
#include "envelope.h"

#include "zipperd/base/clock.h"

static bool is_ddl(zd_slice type)
{
    return zd_slice_starts(type, zd_slice_of("table-")) ||
           zd_slice_starts(type, zd_slice_of("database-"));
}

static bool is_maxwell(const zd_contents *message)
{
    const zd_json *root = message->payload, *type = zd_json_get_as(root, "type", ZD_JSON_STRING);
    return type != NULL && zd_json_get(root, "database") &&
           (is_ddl(type->text) || (zd_json_get(root, "table") && zd_json_get(root, "data")));
}

static bool read_bootstrap_marker(zd_mark_kind kind, zd_envelope *out)
{
    out->change.family = ZD_IN_ORDER;
    zd_error closes_nothing;
    if (zd_envelope_time(zd_json_get(out->message, "ts"), ZD_SECOND, "ts", &out->change.log_time,
                         &closes_nothing))
        out->mark = kind;
    return zd_envelope_skip(out, ZD_SKIP_CONTROL);
}

/* A bootstrap's own messages do not tell whether it has a WHERE clause. Only the insert into
 * Maxwell's table `bootstrap` does, which Maxwell sends like any other. */
static void read_bootstrap_request(zd_envelope *out)
{
    zd_slice database = zd_json_text(zd_json_get(out->rows, "database_name")),
             table = zd_json_text(zd_json_get(out->rows, "table_name"));
    if (database.len == 0 || table.len == 0)
        return;
    bool is_partial = zd_json_text(zd_json_get(out->rows, "where_clause")).len > 0;
    out->mark = is_partial ? ZD_MARK_PARTIAL_REQUEST : ZD_MARK_REQUEST;
    out->requested_table = zd_digest_source(database, zd_slice_of(""), table);
}

static bool read_marker(const zd_json *type, zd_envelope *out, zd_error *err)
{
    zd_slice name = zd_json_text(type);
    if (is_ddl(name))
        return zd_envelope_skip(out, ZD_SKIP_DDL);
    if (zd_slice_is(name, "bootstrap-start"))
        return read_bootstrap_marker(ZD_MARK_START, out);
    if (zd_slice_is(name, "bootstrap-complete"))
        return read_bootstrap_marker(ZD_MARK_END, out);
    return zd_fail(err, "its type, %s, is not one that Maxwell sends", zd_show(type).text);
}

/* Written as "mysql-bin.000006:800911". The last row of a transaction has no xoffset. */
static bool read_position(const zd_json *root, zd_envelope *out, zd_error *err)
{
    const zd_json *binlog_position = zd_json_get(root, "position"),
                  *row = zd_json_get(root, "xoffset");
    zd_slice text = zd_json_text(binlog_position);
    if (text.len == 0 || out->change.op == ZD_SNAPSHOT_ROW)
        return true;

    zd_position *position = &out->change.position;
    const char *colon = memrchr(text.data, ':', text.len);
    size_t name_len = colon != NULL ? (size_t)(colon - text.data) : 0;
    if (colon == NULL || !zd_parse_binlog_name((zd_slice){text.data, name_len}, &position->file) ||
        !zd_parse_unsigned(zd_slice_from(text, name_len + 1), &position->offset) ||
        !zd_parse_row_number(zd_json_text(row), &position->row))
        return zd_fail(err, "its position %s and xoffset %s are not a position in the log",
                       zd_show(binlog_position).text, zd_show(row).text);
    if (row == NULL && zd_slice_is(zd_json_text(zd_json_get(root, "commit")), "true"))
        position->row = UINT32_MAX;
    out->change.has_position = true;
    out->change.server = zd_envelope_identifier(zd_json_get(root, "server_id"));
    out->change.transaction = zd_envelope_identifier(zd_json_get(root, "gtid"));
    out->position[0] = text;
    return true;
}

static bool read_maxwell(const zd_contents *message, zd_envelope *out, zd_error *err)
{
    static const char *const names[] = {"insert", "update", "delete", "bootstrap-insert", NULL};
    const zd_json *root = message->payload, *type = zd_json_get(root, "type");
    out->database = zd_json_text(zd_json_get(root, "database"));
    out->table = zd_json_text(zd_json_get(root, "table"));
    int op = zd_envelope_op(zd_json_text(type), names);
    if (op < 0)
        return read_marker(type, out, err);

    out->producer = ZD_BY_ANYONE;
    out->change =
        (zd_change){.op = op, .family = ZD_IN_ORDER, .full_snapshot = op == ZD_SNAPSHOT_ROW};
    out->rows = zd_json_get_as(root, "data", ZD_JSON_OBJECT);
    out->old = op == ZD_UPDATE ? zd_json_get_as(root, "old", ZD_JSON_OBJECT) : NULL;
    out->key_names = zd_json_get(root, "primary_key_columns");
    if (out->rows == NULL)
        return zd_fail(err, "its \"data\" is not an object, so the %s has no row", zd_op_names[op]);
    if (op == ZD_INSERT && zd_slice_is(out->table, "bootstrap"))
        read_bootstrap_request(out);
    return zd_envelope_time(zd_json_get(root, "ts"), ZD_SECOND, "ts", &out->change.log_time, err) &&
           read_position(root, out, err);
}

const zd_shape zd_maxwell_message = {is_maxwell, read_maxwell};
