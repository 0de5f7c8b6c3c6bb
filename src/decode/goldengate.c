/* The messages of Oracle GoldenGate's JSON formatter: one operation each. */
#include "envelope.h"

#include "zipperd/base/text.h"

/* A position is the number of a trail file, then this many digits of the offset in that file. */
enum { offset_digits = 10 };

static bool is_goldengate(const zd_contents *message)
{
    const zd_json *root = message->payload, *type = zd_json_get_as(root, "op_type", ZD_JSON_STRING);
    if (type == NULL)
        return false;
    if (zd_json_get_as(root, "after", ZD_JSON_OBJECT) ||
        zd_json_get_as(root, "before", ZD_JSON_OBJECT))
        return true;
    /* A truncate has no image, so it needs more fields to be told from a plain row. */
    return zd_slice_is(type->text, "T") && zd_json_get_as(root, "table", ZD_JSON_STRING) &&
           zd_json_get(root, "op_ts") &&
           (zd_json_get(root, "pos") || zd_json_get(root, "current_ts"));
}

/* Removes the last part of a dotted name, and returns that part. */
static zd_slice take_last_part(zd_slice *name)
{
    const char *dot = memrchr(name->data, '.', name->len);
    zd_slice part = zd_slice_from(*name, dot != NULL ? (size_t)(dot - name->data) + 1 : 0);
    name->len -= part.len + (dot != NULL);
    return part;
}

/* Written as SCHEMA.TABLE, or as CATALOG.SCHEMA.TABLE. */
static void read_names(const zd_json *root, zd_envelope *out)
{
    zd_slice name = zd_json_text(zd_json_get(root, "table"));
    out->table = take_last_part(&name);
    out->schema = take_last_part(&name);
    out->database = name;
}

static bool read_position(const zd_json *root, zd_envelope *out, zd_error *err)
{
    const zd_json *pos = zd_json_get(root, "pos");
    zd_slice text = zd_json_text(pos);
    if (text.len == 0)
        return true;
    /* A negative position is in no trail, so such an insert is a row of an initial load. */
    if (memchr(text.data, '-', text.len) != NULL && out->change.op == ZD_INSERT) {
        out->change.op = ZD_SNAPSHOT_ROW;
        out->change.full_snapshot = true;
        return true;
    }

    zd_position *position = &out->change.position;
    size_t file_digits = text.len - ZD_MIN(text.len, offset_digits);
    if (!zd_parse_row_number((zd_slice){text.data, file_digits}, &position->file) ||
        position->file == UINT32_MAX ||
        !zd_parse_unsigned(zd_slice_from(text, file_digits), &position->offset))
        return zd_fail(err, "its pos, %s, is not a position in a trail", zd_show(pos).text);
    /* To the ordering rules, file 0 means a log that has no files, and row 0 means that several
     * changes may share the position. Neither is true of a trail. */
    position->file++;
    position->row = 1;
    out->change.has_position = true;
    out->position[0] = text;
    return true;
}

static bool read_images(const zd_json *root, zd_envelope *out, zd_error *err)
{
    zd_op op = out->change.op;
    const char *image = op == ZD_DELETE ? "before" : "after";
    out->rows = zd_json_get_as(root, image, ZD_JSON_OBJECT);
    out->old = op == ZD_UPDATE ? zd_json_get_as(root, "before", ZD_JSON_OBJECT) : NULL;
    return out->rows != NULL || zd_fail(err, "its \"%s\" is not an object, so the %s has no row",
                                        image, zd_op_names[op]);
}

static bool read_goldengate(const zd_contents *message, zd_envelope *out, zd_error *err)
{
    static const char *const names[] = {"I", "U", "D", NULL, "T"};
    const zd_json *root = message->payload, *type = zd_json_get(root, "op_type");
    read_names(root, out);
    int op = zd_envelope_op(zd_json_text(type), names);
    if (op < 0)
        return zd_fail(err,
                       "its op_type, %s, is none of I, U, D and T; leave the formatter's "
                       "operation keys at their defaults",
                       zd_show(type).text);

    out->producer = ZD_BY_GOLDENGATE;
    out->change = (zd_change){.op = op, .family = ZD_IN_ORDER};
    out->key_names = zd_json_get(root, "primary_keys");
    if (zd_json_get(root, "op_ts") == NULL)
        return zd_fail(err, "it has no op_ts, so its time in the log is unknown; add "
                            "${timestamp[op_ts]} to the formatter's metaColumnsTemplate");
    return zd_envelope_time_text(zd_json_get(root, "op_ts"), out->log_zone, "op_ts",
                                 &out->change.log_time, err) &&
           read_position(root, out, err) && (op == ZD_TRUNCATE || read_images(root, out, err));
}

const zd_shape zd_goldengate_message = {is_goldengate, read_goldengate};
