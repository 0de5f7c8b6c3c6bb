/* Reads the operation, the times and the log position from Debezium's source metadata. */
#include "debezium_source.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/text.h"

#include <stddef.h>

#define FIELD(name)                                                   \
    {                                                                 \
        {#name, sizeof #name - 1}, offsetof(zd_debezium_source, name) \
    }

static const struct {
    zd_slice name;
    size_t offset;
} fields[] = {
    FIELD(ts_ms),      FIELD(snapshot),   FIELD(db),
    FIELD(schema),     FIELD(table),      FIELD(name),
    FIELD(server_id),  FIELD(gtid),       FIELD(file),
    FIELD(pos),        FIELD(row),        FIELD(lsn),
    FIELD(commit_lsn), FIELD(change_lsn), FIELD(event_serial_no),
    FIELD(commit_scn), FIELD(scn),        FIELD(ssn),
    FIELD(ord),        FIELD(sequence),   FIELD(version),
};

void zd_debezium_source_set(zd_debezium_source *source, zd_slice name, const zd_json *value)
{
    /* Unrolled, each comparison is with a constant, and most are decided by the length. */
#pragma GCC unroll 32
    for (size_t i = 0; i < ZD_COUNT(fields); i++)
        if (name.len == fields[i].name.len && memcmp(name.data, fields[i].name.data, name.len) == 0)
            *(const zd_json **)((char *)source + fields[i].offset) = value;
}

static bool read_binlog_position(const zd_debezium_source *source, zd_envelope *out, zd_error *err)
{
    zd_slice file = zd_json_text(source->file), row = zd_json_text(source->row);
    if (file.len == 0) {
        /* Some snapshot rows name no binlog file. They sort before every change in the log. */
        out->change.has_position = out->change.op == ZD_SNAPSHOT_ROW;
        return true;
    }
    if (!zd_envelope_offset(out, source->pos, err))
        return false;
    if (!out->change.has_position)
        return true;

    zd_position *position = &out->change.position;
    if (!zd_parse_binlog_name(file, &position->file) || !zd_parse_row_number(row, &position->row))
        return zd_fail(err, "its file %s and row %s are not a position in the log",
                       zd_show(source->file).text, zd_show(source->row).text);
    out->position[1] = out->position[0];
    out->position[0] = file;
    out->position[2] = row;
    return true;
}

static void set_position(zd_envelope *out, zd_position position, const zd_json *first,
                         const zd_json *second, const zd_json *third)
{
    out->change.has_position = true;
    out->change.position = position;
    out->position[0] = zd_json_text(first);
    out->position[1] = zd_json_text(second);
    out->position[2] = zd_json_text(third);
}

/* `sequence` is a text such as ["23203600","23203248"]. Its first number is the LSN of the last
 * commit that the connector has sent, or null. */
static bool read_postgres_position(const zd_debezium_source *source, zd_envelope *out,
                                   zd_error *err)
{
    if (!zd_envelope_offset(out, source->lsn, err))
        return false;
    zd_position *position = &out->change.position;
    zd_scan sequence = zd_scan_of(zd_json_text(source->sequence));
    if (!out->change.has_position || !zd_take_text(&sequence, "[\""))
        return true;
    zd_slice rest = zd_scan_rest(&sequence);
    const char *quote = memchr(rest.data, '"', rest.len);
    uint64_t last_commit;
    if (quote != NULL &&
        zd_parse_unsigned((zd_slice){rest.data, (size_t)(quote - rest.data)}, &last_commit) &&
        last_commit > position->offset)
        position->overtaken_by = (uint32_t)ZD_MIN(last_commit - position->offset, UINT32_MAX);
    return true;
}

/* SQL Server's log sequence number, written as 0000002a:000001f0:0010. */
typedef struct {
    uint32_t file;
    uint64_t block_and_slot;
} sql_server_lsn;

static bool parse_lsn(zd_slice text, sql_server_lsn *out)
{
    ZD_SCOPED(zd_buf_free) zd_buf bytes = {0};
    if (text.len != 22 || text.data[8] != ':' || text.data[17] != ':' ||
        !zd_put_from_hex(&bytes, (zd_slice){text.data, 8}) ||
        !zd_put_from_hex(&bytes, zd_slice_of("0000")) ||
        !zd_put_from_hex(&bytes, (zd_slice){text.data + 9, 8}) ||
        !zd_put_from_hex(&bytes, zd_slice_from(text, 18)))
        return false;
    zd_scan scan = zd_scan_of(zd_buf_slice(&bytes));
    out->file = zd_take_u32(&scan);
    out->block_and_slot = zd_take_u64(&scan);
    return true;
}

/* Db2 and Informix send other forms under the same names, and those are read as no position. */
static void read_sql_server_position(const zd_debezium_source *source, zd_envelope *out)
{
    sql_server_lsn commit, change;
    zd_position position = {0};
    if (!parse_lsn(zd_json_text(source->commit_lsn), &commit) ||
        !parse_lsn(zd_json_text(source->change_lsn), &change) ||
        !zd_parse_row_number(zd_json_text(source->event_serial_no), &position.row))
        return;
    position.file = commit.file;
    position.offset = commit.block_and_slot;
    /* A change lies in its commit's file or one shortly before, so 16 bits of that distance order
     * the changes of one transaction. */
    uint64_t file = (uint16_t)(change.file - commit.file - 1);
    position.step = file << 48 | change.block_and_slot;
    set_position(out, position, source->commit_lsn, source->change_lsn, source->event_serial_no);
}

static void read_oracle_position(const zd_debezium_source *source, zd_envelope *out)
{
    const zd_json *commit =
        zd_json_text(source->commit_scn).len > 0 ? source->commit_scn : source->scn;
    zd_position position = {0};
    if (zd_parse_unsigned(zd_json_text(commit), &position.offset) &&
        zd_parse_unsigned(zd_json_text(source->scn), &position.step) &&
        zd_parse_row_number(zd_json_text(source->ssn), &position.row))
        set_position(out, position, commit, source->scn, source->ssn);
}

/* `ord` counts the operations within one second of the cluster's clock. */
static void read_mongodb_position(const zd_debezium_source *source, zd_envelope *out)
{
    zd_position position = {0};
    if (!zd_parse_unsigned(zd_json_text(source->ts_ms), &position.offset) ||
        !zd_parse_unsigned(zd_json_text(source->ord), &position.step))
        return;
    position.file = (uint32_t)(position.offset / 1000);
    set_position(out, position, source->ts_ms, source->ord, NULL);
}

static bool read_position(const zd_debezium_source *source, zd_envelope *out, zd_error *err)
{
    if (source->file != NULL)
        return read_binlog_position(source, out, err);
    if (zd_json_text(source->lsn).len > 0)
        return read_postgres_position(source, out, err);
    /* For the other connectors, a snapshot row's position is not the position at which the row was
     * read. */
    if (out->change.op == ZD_SNAPSHOT_ROW)
        return true;
    if (source->commit_lsn != NULL)
        read_sql_server_position(source, out);
    else if (source->scn != NULL)
        read_oracle_position(source, out);
    else if (source->ord != NULL)
        read_mongodb_position(source, out);
    return true;
}

static bool read_op(const zd_debezium_source *source, zd_change *change, zd_error *err)
{
    static const char *const names[] = {"c", "u", "d", "r", "t"};
    int op = zd_envelope_op(zd_json_text(source->op), names);
    if (op < 0)
        return zd_fail(err, "its op, %s, is none of c, u, d, r and t", zd_show(source->op).text);

    /* Old releases send a snapshot as inserts. */
    zd_slice snapshot = zd_json_text(source->snapshot);
    bool in_snapshot = (snapshot.len > 0 && !zd_slice_is(snapshot, "false")) ||
                       zd_slice_is(zd_json_text(source->ts_ms), "0");
    change->op = op == ZD_INSERT && in_snapshot ? ZD_SNAPSHOT_ROW : op;
    change->full_snapshot =
        change->op == ZD_SNAPSHOT_ROW && in_snapshot && !zd_is_word(snapshot, "incremental");
    return true;
}

/* Since release 2.0, the connectors of relational databases mark the first row of each table. */
static bool marks_starts(const zd_debezium_source *source)
{
    zd_slice version = zd_json_text(source->version);
    return source->ord == NULL && version.len > 1 && zd_is_digit(version.data[0]) &&
           (version.data[0] >= '2' || zd_is_digit(version.data[1]));
}

static zd_mark_kind mark_of(const zd_debezium_source *source)
{
    zd_slice snapshot = zd_json_text(source->snapshot);
    if (zd_is_word(snapshot, "true"))
        return marks_starts(source) ? ZD_MARK_LATER_ROW : ZD_MARK_ROW;
    if (zd_is_word(snapshot, "first") || zd_is_word(snapshot, "first_in_data_collection"))
        return ZD_MARK_START;
    if (zd_is_word(snapshot, "last_in_data_collection"))
        return ZD_MARK_END;
    return zd_is_word(snapshot, "last") ? ZD_MARK_LAST : ZD_NO_MARK;
}

static bool read_times(const zd_debezium_source *source, zd_change *change, zd_error *err)
{
    if (!zd_envelope_time(source->ts_ms, ZD_MILLISECOND, "source.ts_ms", &change->log_time, err))
        return false;
    change->has_capture = zd_json_text(source->captured).len > 0;
    if (!change->has_capture)
        return true;
    if (!zd_envelope_time(source->captured, ZD_MILLISECOND, "ts_ms", &change->captured, err))
        return false;
    /* A snapshot's own time can be a wall clock taken for UTC, and so lie hours ahead. */
    if (change->log_time == 0 ||
        (change->op == ZD_SNAPSHOT_ROW && change->log_time > change->captured))
        change->log_time = change->captured;
    return true;
}

/* A row that is timed by its own column can do without a capture time, which a transform may have
 * turned into text. */
static void read_optional_capture(const zd_debezium_source *source, zd_change *change)
{
    int64_t captured;
    zd_error ignored;
    change->has_capture =
        zd_envelope_time(source->captured, ZD_MILLISECOND, "ts_ms", &captured, &ignored);
    change->captured = change->has_capture ? captured : 0;
}

bool zd_debezium_read_source(const zd_debezium_source *source, zd_envelope *out, zd_error *err)
{
    out->database = zd_json_text(source->db);
    out->schema = zd_json_text(source->schema);
    out->table = zd_json_text(source->table);
    out->producer = ZD_BY_DEBEZIUM;
    out->change.family = ZD_CAPTURED;
    /* A connector keeps its name through a failover, and a snapshot row has no server id. */
    bool is_named = zd_json_text(source->name).len > 0;
    out->change.server = zd_envelope_identifier(is_named ? source->name : source->server_id);
    out->change.transaction = zd_envelope_identifier(source->gtid);
    if (out->timed_by_row)
        read_optional_capture(source, &out->change);
    if (!read_op(source, &out->change, err))
        return false;
    out->mark = out->change.full_snapshot ? mark_of(source) : ZD_NO_MARK;
    return (out->timed_by_row || read_times(source, &out->change, err)) &&
           read_position(source, out, err);
}
