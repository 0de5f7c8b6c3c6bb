/* One list of the members serves both directions, so that they can't differ. */
#include "base_record.h"

/* It writes if it has a buffer, and otherwise reads. */
typedef struct {
    zd_fold *fold;
    zd_buf *out;
    zd_scan in;

    const zd_history *history;
    zd_error *err;
    bool has_failed;
} codec;

static int64_t code_long(codec *io, int64_t value)
{
    if (io->out == NULL)
        return zd_take_long(&io->in);
    zd_put_long(io->out, value);
    return value;
}

#define CODE(io, member) ((member) = (__typeof__(member))code_long(io, (int64_t)(member)))

static size_t code_count(codec *io, size_t count, size_t most)
{
    if (CODE(io, count) <= most || io->out != NULL)
        return count;
    zd_scan_break(&io->in);
    return 0;
}

static void code_bytes(codec *io, zd_buf *bytes)
{
    if (io->out != NULL)
        zd_put_sized(io->out, zd_buf_slice(bytes));
    else
        zd_buf_set(bytes, zd_take_sized(&io->in));
}

static void put_change(codec *io, const zd_change *change, bool with_body)
{
    ZD_SCOPED(zd_buf_free) zd_buf record = {0};
    zd_change copy = *change;
    if (!with_body)
        copy.body = zd_slice_of("");
    else if (copy.body.data == NULL &&
             !io->history->fetch(io->history->context, change, &copy.body, io->err))
        io->has_failed = true;
    if (io->has_failed)
        return;
    zd_change_put_tag(io->out, &copy);
    zd_change_put_record(&record, &copy);
    code_bytes(io, &record);
}

static const zd_change *take_change(codec *io)
{
    zd_change *taken = zd_arena_alloc(&io->fold->scratch, 1, sizeof *taken);
    zd_slice tag = zd_take(&io->in, ZD_CHANGE_TAG_BYTES);
    if (!zd_change_read(tag, zd_take_sized(&io->in), taken))
        zd_scan_break(&io->in);
    return taken;
}

static const zd_change *code_change(codec *io, const zd_change *change)
{
    if (io->out == NULL)
        return take_change(io);
    put_change(io, change, false);
    return change;
}

static void code_optional_change(codec *io, const zd_change **change)
{
    if (code_long(io, *change != NULL))
        *change = code_change(io, *change);
}

/* Its values are needed again if its row takes the place of a deleted one. */
static const zd_distinct *code_distinct(codec *io, const zd_distinct *change)
{
    if (io->out != NULL) {
        code_long(io, change->copy_count);
        for (uint32_t i = 0; i < change->copy_count; i++)
            put_change(io, change->copies[i].change, true);
        return change;
    }
    size_t count = code_count(io, 0, zd_scan_rest(&io->in).len);
    if (count == 0)
        zd_scan_break(&io->in);
    zd_copy *copies = zd_arena_alloc(&io->fold->scratch, count, sizeof *copies);
    for (size_t i = 0; i < count; i++)
        copies[i].change = take_change(io);
    zd_distinct *taken = zd_arena_alloc(&io->fold->scratch, 1, sizeof *taken);
    *taken = (zd_distinct){copies, (uint32_t)count};
    return taken;
}

static void code_source_rows(codec *io, zd_source_rows *rows)
{
    rows->count = code_count(io, rows->count, ZD_SOURCE_ROWS_MAX);
    for (zd_source_row *row = rows->items; row < rows->items + rows->count; row++) {
        code_optional_change(io, &row->insert);
        row->last = code_distinct(io, row->last);
        CODE(io, row->since);
        CODE(io, row->conflicts);
    }
    CODE(io, rows->conflicts);
    code_optional_change(io, &rows->newest_by_connector);
    CODE(io, rows->had_bootstrap);
    CODE(io, rows->resnapshot_time);
}

static void code_key(codec *io, zd_key_state *key)
{
    CODE(io, key->has_state);
    CODE(io, key->soft_deleted);
    CODE(io, key->open);
    CODE(io, key->opened_at);
    CODE(io, key->happened);
    CODE(io, key->newest_time);
    key->last = code_change(io, key->last);
    CODE(io, key->passed_truncates);
    CODE(io, key->passed_snapshots);
    code_source_rows(io, &key->source_rows);
    CODE(io, key->chain.exists);
    CODE(io, key->chain.day);
    CODE(io, key->chain.newest_log_time);
}

/* The fold's buffers may still hold another key's rows, which must not be stored with this one. */
static void code_row_if(codec *io, bool is_used, zd_buf *row)
{
    if (is_used)
        code_bytes(io, row);
    else
        row->len = 0;
}

static void code_rows(codec *io, zd_fold *fold)
{
    code_row_if(io, fold->key.has_state, &fold->state.bytes);
    code_row_if(io, fold->key.open == ZD_MARKED, &fold->marked_row);
    zd_scan cells = zd_scan_of(zd_buf_slice(&fold->state.bytes));
    for (size_t i = 0; i < fold->table->columns.count; i++) {
        CODE(io, fold->sent.is_json[i]);
        if (fold->key.has_state)
            fold->state.cells[i] = zd_cell_take(&cells, fold->table->columns.items[i].type.kind);
    }
    if (cells.broken || !zd_scan_done(&cells) ||
        (fold->key.open == ZD_LIVE && !fold->key.has_state))
        zd_scan_break(&io->in);
}

static void code_held_version(codec *io, zd_held_version *held)
{
    if (!CODE(io, held->present))
        return;
    CODE(io, held->gap_follows);
    CODE(io, held->version.start);
    CODE(io, held->version.end);
    CODE(io, held->version.open);
    CODE(io, held->version.deleted);
    code_bytes(io, &held->row);
    held->version.row = zd_buf_slice(&held->row);
}

static void code_grain(codec *io, zd_grain *grain)
{
    CODE(io, grain->numbered);
    CODE(io, grain->shown);
    CODE(io, grain->expired);
    code_held_version(io, &grain->kept);
    code_held_version(io, &grain->candidate);
}

static void code_limits(codec *io, zd_base_limits *limits)
{
    limits->start.previous = code_change(io, limits->start.previous);
    limits->start.last_sent = code_change(io, limits->start.last_sent);
    CODE(io, limits->has_repeats);
    CODE(io, limits->interleaved);
    size_t count = code_count(io, limits->last_origins.count, zd_scan_rest(&io->in).len);
    while (limits->last_origins.count < count)
        ZD_PUSH(limits->last_origins, (zd_origin){0});
    ZD_EACH (origin, limits->last_origins) {
        CODE(io, origin->source);
        CODE(io, origin->place);
        CODE(io, origin->index);
    }
}

static void code_base(codec *io, zd_base_limits *limits)
{
    zd_fold *fold = io->fold;
    if ((uint64_t)code_long(io, (int64_t)fold->events_digest) != fold->events_digest)
        zd_scan_break(&io->in);
    code_limits(io, limits);
    code_key(io, &fold->key);
    code_rows(io, fold);
    code_grain(io, &fold->grain);
}

bool zd_base_record_put(zd_buf *out, zd_fold *fold, const zd_history *history,
                        zd_base_limits *limits, zd_error *err)
{
    codec io = {fold, out, .history = history, .err = err};
    code_base(&io, limits);
    return !io.has_failed;
}

bool zd_base_record_take(zd_slice record, zd_fold *fold, zd_base_limits *limits)
{
    codec io = {fold, .in = zd_scan_of(record)};
    code_base(&io, limits);
    return !io.in.broken && zd_scan_done(&io.in);
}
