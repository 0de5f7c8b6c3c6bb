/* The data records and control records of AWS Database Migration Service (DMS). */
#include "envelope.h"

#include "zipperd/base/text.h"

static const zd_json *metadata_of(const zd_contents *message)
{
    return zd_json_get(message->payload, "metadata");
}

static bool is_dms(const zd_contents *message)
{
    zd_slice type = zd_json_text(zd_json_get(metadata_of(message), "record-type"));
    return zd_slice_is(type, "data") || zd_slice_is(type, "control");
}

/* Older editions of the user guide have the second list of names. */
static int op_named(zd_slice name)
{
    static const char *const names[] = {"insert", "update", "delete", "load", "truncate-table"};
    static const char *const other_names[] = {"create", NULL, NULL, "read", "TruncateTable"};
    int op = zd_envelope_op(name, names);
    return op >= 0 ? op : zd_envelope_op(name, other_names);
}

/* `timestamp` is when DMS built the message. It orders the rows of a full load against the changes
 * that DMS held back meanwhile, which have earlier commit times and may be in other partitions. */
static bool read_times(const zd_json *metadata, zd_change *change, zd_error *err)
{
    if (!zd_envelope_time_text(zd_json_get(metadata, "timestamp"), NULL, "metadata.timestamp",
                               &change->captured, err))
        return false;
    change->has_capture = true;
    change->log_time = change->captured;
    const zd_json *commit = zd_json_get(metadata, "commit-timestamp");
    return change->op == ZD_SNAPSHOT_ROW || zd_json_text(commit).len == 0 ||
           zd_envelope_time_text(commit, NULL, "metadata.commit-timestamp", &change->log_time, err);
}

/* The form of `stream-position` depends on the source's engine and is not documented, so it orders
 * nothing. Without a position, only a change's place in its transaction tells a resend from a value
 * that came back. As `before` it keeps equal rows apart, and as `transaction` it makes every equal
 * message a resend. */
static void read_identity(const zd_json *metadata, zd_envelope *out)
{
    zd_slice transaction = zd_json_text(zd_json_get(metadata, "transaction-id"));
    zd_slice record = zd_json_text(zd_json_get(metadata, "transaction-record-id"));
    if (record.len == 0)
        return;
    /* The digests 0 and 1 have other meanings. */
    out->identity = zd_hash(record, zd_hash(transaction, 0)) | 2;
    out->change.transaction = (uint32_t)out->identity;
}

/* The task's settings choose the name of the before-image. */
static const zd_json *find_before_image(const zd_json *root)
{
    ZD_JSON_EACH (member, root)
        if (member->type == ZD_JSON_OBJECT && !zd_slice_is(member->key, "data") &&
            !zd_slice_is(member->key, "metadata"))
            return member;
    return NULL;
}

static bool read_row(const zd_contents *message, zd_envelope *out, zd_error *err)
{
    zd_op op = out->change.op;
    out->rows = zd_json_get_as(message->payload, "data", ZD_JSON_OBJECT);
    if (out->rows == NULL)
        return zd_fail(err, "its \"data\" is not an object, so the %s has no row", zd_op_names[op]);
    out->old = op == ZD_UPDATE ? find_before_image(message->payload) : NULL;
    out->old_prefix = out->old == NULL ? "BI_" : NULL;
    if (op != ZD_SNAPSHOT_ROW)
        read_identity(metadata_of(message), out);
    return true;
}

static bool read_dms(const zd_contents *message, zd_envelope *out, zd_error *err)
{
    const zd_json *metadata = metadata_of(message), *operation = zd_json_get(metadata, "operation");
    out->schema = zd_json_text(zd_json_get(metadata, "schema-name"));
    out->table = zd_json_text(zd_json_get(metadata, "table-name"));
    bool is_control = zd_slice_is(zd_json_text(zd_json_get(metadata, "record-type")), "control");
    int op = op_named(zd_json_text(operation));
    /* DMS keeps its own status in tables with this prefix. */
    if (zd_slice_starts(out->table, zd_slice_of("awsdms_")) || (is_control && out->table.len == 0))
        return zd_envelope_skip(out, ZD_SKIP_CONTROL);
    if (is_control && op != ZD_TRUNCATE)
        return zd_envelope_skip(out, ZD_SKIP_DDL);
    if (op < 0)
        return zd_fail(err, "its operation, %s, is none of load, insert, update and delete",
                       zd_show(operation).text);

    out->producer = ZD_BY_DMS;
    out->change =
        (zd_change){.op = op, .family = ZD_CAPTURED, .full_snapshot = op == ZD_SNAPSHOT_ROW};
    out->position[0] = zd_json_text(zd_json_get(metadata, "stream-position"));
    return read_times(metadata, &out->change, err) &&
           (op == ZD_TRUNCATE || read_row(message, out, err));
}

const zd_shape zd_dms_message = {is_dms, read_dms};
