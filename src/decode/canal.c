/* Canal's flat messages, and TiCDC's canal-json. */
#include "envelope.h"

#include "zipperd/base/clock.h"

static const struct {
    const char *type;
    zd_skip kind;
} markers[] = {
    {"QUERY", ZD_SKIP_DDL},
    {"CREATE", ZD_SKIP_DDL},
    {"ALTER", ZD_SKIP_DDL},
    {"ERASE", ZD_SKIP_DDL},
    {"RENAME", ZD_SKIP_DDL},
    {"CINDEX", ZD_SKIP_DDL},
    {"DINDEX", ZD_SKIP_DDL},
    {"GTID", ZD_SKIP_TRANSACTION},
    {"XACOMMIT", ZD_SKIP_TRANSACTION},
    {"XAROLLBACK", ZD_SKIP_TRANSACTION},
    {"MHEARTBEAT", ZD_SKIP_HEARTBEAT},
    {"TIDB_WATERMARK", ZD_SKIP_CONTROL},
};

static bool is_canal(const zd_contents *message)
{
    const zd_json *root = message->payload;
    return zd_json_get_as(root, "type", ZD_JSON_STRING) &&
           (zd_json_get(root, "isDdl") ||
            (zd_json_get(root, "es") && (zd_json_get_as(root, "data", ZD_JSON_ARRAY) ||
                                         zd_json_get_as(root, "old", ZD_JSON_ARRAY))));
}

static bool is_true(const zd_json *node)
{
    return zd_slice_is(zd_json_text(node), "true");
}

static bool read_marker(const zd_json *root, zd_envelope *out, zd_error *err)
{
    const zd_json *type = zd_json_get(root, "type");
    for (size_t i = 0; i < ZD_COUNT(markers); i++)
        if (zd_slice_is(zd_json_text(type), markers[i].type))
            return zd_envelope_skip(out, markers[i].kind);
    if (is_true(zd_json_get(root, "isDdl")))
        return zd_envelope_skip(out, ZD_SKIP_DDL);
    return zd_fail(err, "its type, %s, is not one that Canal sends", zd_show(type).text);
}

static bool read_rows(const zd_json *root, zd_envelope *out, zd_error *err)
{
    const zd_json *tidb = zd_json_get(root, "_tidb");
    if (is_true(zd_json_get(tidb, "onlyHandleKey")) ||
        zd_json_text(zd_json_get(tidb, "claimCheckLocation")).len > 0)
        return zd_fail(err, "TiCDC cut the row down to its key; raise its max-message-bytes");

    const zd_json *old = zd_json_get_as(root, "old", ZD_JSON_ARRAY);
    out->rows = zd_json_get_as(root, "data", ZD_JSON_ARRAY);
    out->old = out->change.op == ZD_UPDATE ? old : NULL;
    /* Flink CDC's Kafka sink and early TiCDC put the rows of a delete in "old". */
    if (out->change.op == ZD_DELETE && old != NULL && zd_json_element(out->rows, 0) == NULL)
        out->rows = old;
    out->types = zd_json_get_as(root, "mysqlType", ZD_JSON_OBJECT);
    out->key_names = zd_json_get(root, "pkNames");
    if (out->rows == NULL)
        return zd_fail(err, "its \"data\" is not an array of rows; the database must log with "
                            "binlog_format = ROW");
    return out->rows->span > 1 || zd_envelope_skip(out, ZD_SKIP_CONTROL);
}

static bool read_canal(const zd_contents *message, zd_envelope *out, zd_error *err)
{
    static const char *const names[] = {"INSERT", "UPDATE", "DELETE", "INIT", "TRUNCATE"};
    const zd_json *root = message->payload;
    out->database = zd_json_text(zd_json_get(root, "database"));
    out->table = zd_json_text(zd_json_get(root, "table"));
    int op = zd_envelope_op(zd_json_text(zd_json_get(root, "type")), names);
    if (op < 0)
        return read_marker(root, out, err);

    out->producer = ZD_BY_CANAL;
    out->change =
        (zd_change){.op = op, .family = ZD_IN_ORDER, .full_snapshot = op == ZD_SNAPSHOT_ROW};
    const zd_json *commit = zd_json_get(zd_json_get(root, "_tidb"), "commitTs");
    return zd_envelope_time(zd_json_get(root, "es"), ZD_MILLISECOND, "es", &out->change.log_time,
                            err) &&
           zd_envelope_offset(out, commit, err) && (op == ZD_TRUNCATE || read_rows(root, out, err));
}

const zd_shape zd_canal_message = {is_canal, read_canal};
