/* Changes, in order, to versions.
 *
 *   changes     insert a     update b     delete       insert c
 *               |            |            |            |
 *   "close"     [---- a ----)[---- b ----)             [---- c ----> open
 *   "mark"      [---- a ----)[---- b ----)[- b, gone -)[---- c ----> open
 *   "ignore"    [---- a ----)[---------- b -----------)[---- c ----> open
 */
#include "grain.h"
#include "order.h"
#include "source_rows.h"

#include "zipperd/base/clock.h"
#include "zipperd/chain/body.h"
#include "zipperd/json/json.h"

#include <stdlib.h>

static const zd_slice null_cell = {(const char[]){ZD_CELL_NULL}, 1};
static const zd_slice absent_cell = {(const char[]){ZD_CELL_ABSENT}, 1};

typedef struct {
    zd_buf bytes;
    zd_slice *cells; /* into bytes */
} row;

/* What the changes so far have made of one key. */
typedef struct {
    bool has_state; /* merging goes on from fold->state */
    bool soft_deleted;
    enum { NO_VERSION, LIVE, MARKED } open;
    int64_t opened_at;
    int64_t happened, newest_time;
    const zd_change *last;
    zd_source_rows source_rows;
    zd_chain chain;
} progress;

struct zd_fold {
    const zd_schema *schema;
    const zd_table *table;
    zd_changes truncates; /* in order */
    zd_arena scratch;
    zd_grain grain;

    /* The change in hand: a cell for each column, then the deleted_when field. */
    zd_slice *sent, position;
    int *sent_ranks;
    zd_arena sent_bytes;
    bool *sent_as_json; /* by column: a change of this key has had JSON's type there */
    row state, next;
    zd_buf marked_row, text;
    progress key;
};

zd_fold *zd_fold_new(const zd_schema *schema, const zd_changes *truncates)
{
    zd_fold *fold = zd_alloc(1, sizeof *fold);
    fold->schema = schema;
    fold->table = schema->table;
    size_t columns = fold->table->columns.count;
    fold->sent = zd_alloc(columns + 1, sizeof(zd_slice));
    fold->sent_ranks = zd_alloc(columns + 1, sizeof(int));
    fold->sent_as_json = zd_alloc(columns + 1, sizeof(bool));
    fold->state.cells = zd_alloc(columns, sizeof(zd_slice));
    fold->next.cells = zd_alloc(columns, sizeof(zd_slice));

    if (fold->table->truncates_close) {
        zd_sequence sequence = zd_merge_repeats(truncates, &fold->scratch);
        zd_put_in_order(&sequence, &fold->scratch);
        ZD_EACH (truncate, sequence)
            ZD_PUSH(fold->truncates, *truncate->copies->change);
    }
    return fold;
}

void zd_fold_free(zd_fold *fold)
{
    if (fold == NULL)
        return;
    free(fold->truncates.items);
    zd_arena_free(&fold->scratch);
    zd_grain_free(&fold->grain);
    free(fold->sent);
    free(fold->sent_ranks);
    free(fold->sent_as_json);
    zd_arena_free(&fold->sent_bytes);
    zd_buf_free(&fold->state.bytes);
    free(fold->state.cells);
    zd_buf_free(&fold->next.bytes);
    free(fold->next.cells);
    zd_buf_free(&fold->marked_row);
    zd_buf_free(&fold->text);
    free(fold);
}

static zd_slice keep_text(zd_fold *fold)
{
    return (zd_slice){zd_arena_copy(&fold->sent_bytes, fold->text.data, fold->text.len),
                      fold->text.len};
}

/* Returns false if the column can't hold the value, which only damage brings about. */
static bool take_cell(zd_fold *fold, const zd_stored_cell *stored)
{
    const zd_table *table = fold->table;
    int index = stored->slot->column;
    if (index == ZD_NO_COLUMN || zd_cell_is_absent(stored->cell) ||
        (!zd_cell_is_absent(fold->sent[index]) && fold->sent_ranks[index] <= stored->slot->rank))
        return true;
    fold->sent[index] = stored->cell;
    fold->sent_ranks[index] = stored->slot->rank;
    if ((size_t)index == table->columns.count ||
        zd_widens_in_place(stored->type, table->columns.items[index].type))
        return true;
    fold->text.len = 0;
    if (!zd_cell_widen(&fold->text, stored->cell, stored->type, table->columns.items[index].type,
                       table->zone))
        return false;
    fold->sent[index] = keep_text(fold);
    return true;
}

/* Fills the cells of fold->sent that are still absent. Sets *is_complete if the copy says that the
 * row has every field of its source table. */
static bool unpack_copy(zd_fold *fold, const zd_history *history, const zd_change *copy,
                        bool *is_complete, zd_error *err)
{
    zd_slice bytes = copy->body;
    if (bytes.data == NULL) {
        if (!history->fetch(history->context, copy, &bytes, err))
            return false;
        bytes.data = zd_arena_copy(&fold->sent_bytes, bytes.data, bytes.len);
    }
    if (copy->layout >= fold->schema->layouts.count)
        return zd_fail(err, "a stored change of %s has an unknown column list", fold->table->name);

    const zd_layout *layout = &fold->schema->layouts.items[copy->layout];
    zd_body body = zd_body_open(bytes, layout);
    fold->position = body.position;
    *is_complete |= body.is_complete;
    for (zd_stored_cell stored; zd_body_next(&body, &stored);)
        if (!take_cell(fold, &stored))
            zd_scan_break(&body.scan);
    while (!zd_scan_done(&body.scan)) {
        uint64_t slot = (uint64_t)zd_take_long(&body.scan);
        if (slot >= layout->count)
            zd_scan_break(&body.scan);
        else if (layout->items[slot].column != ZD_NO_COLUMN)
            fold->sent_as_json[layout->items[slot].column] = true;
    }
    return !body.scan.broken || zd_fail(err, "a stored change of %s is damaged", fold->table->name);
}

/* The source has dropped the fields that a complete row lacks, or has not added them yet. */
static void null_missing_fields(zd_fold *fold)
{
    for (zd_slice *cell = fold->sent; cell < fold->sent + fold->table->columns.count; cell++) {
        if (zd_cell_is_absent(*cell))
            *cell = null_cell;
        else if (cell->data[0] == ZD_CELL_UNCHANGED)
            *cell = absent_cell;
    }
}

/* Format 1 took a wall-clock `time` in the hour that repeats for the first of its two instants.
 * This reads it as decoding now does. */
static void correct_repeated_hour(zd_fold *fold, const zd_change *change)
{
    const zd_table *table = fold->table;
    if (table->time == ZD_NO_COLUMN || !zd_cell_has_value(fold->sent[table->time]))
        return;
    const zd_column *column = &table->columns.items[table->time];
    if (column->type.kind != ZD_TIMESTAMP || column->in_key)
        return;
    int64_t time = zd_cell_long(fold->sent[table->time]);
    if (time >= change->log_time || time < change->log_time - 2 * ZD_HOUR)
        return;
    int64_t nearest =
        zd_zone_instant_near(column->zone, zd_zone_wall(column->zone, time), change->log_time);
    if (nearest <= time)
        return;
    fold->text.len = 0;
    zd_cell_put_long(&fold->text, nearest);
    fold->sent[table->time] = keep_text(fold);
}

static bool unpack(zd_fold *fold, const zd_history *history, const zd_distinct *change,
                   zd_error *err)
{
    zd_arena_reset(&fold->sent_bytes);
    for (size_t i = 0; i <= fold->table->columns.count; i++)
        fold->sent[i] = absent_cell;
    bool is_complete = false;
    /* Copies that were read by one column list can't add to each other. */
    for (const zd_copy *copy = change->copies; copy < change->copies + change->copy_count; copy++)
        if ((copy == change->copies || copy->change->layout != copy[-1].change->layout) &&
            !unpack_copy(fold, history, copy->change, &is_complete, err))
            return false;
    if (is_complete)
        null_missing_fields(fold);
    if (change->copies->change->format_1)
        correct_repeated_hour(fold, change->copies->change);
    return true;
}

static zd_slice merged(const zd_column *column, zd_slice old, zd_slice sent)
{
    if (zd_cell_is_absent(sent))
        return old;
    if (column->merge == ZD_MERGE_LAST || !zd_cell_has_value(old))
        return sent;
    if (column->merge == ZD_MERGE_FIRST || !zd_cell_has_value(sent))
        return old;
    return column->merge == ZD_MERGE_MAX && zd_cell_compare(sent, old, column->type.kind) < 0
               ? old
               : sent;
}

/* Has the row own its cells. Most lie end to end already, and are copied together. */
static void gather(row *into, size_t columns, size_t len)
{
    into->bytes.len = 0;
    char *at = zd_buf_reserve(&into->bytes, len);
    into->bytes.len = len;
    for (zd_slice *cell = into->cells, *end = cell + columns; cell < end;) {
        zd_slice stretch = {cell->data, 0};
        for (; cell < end && cell->data == stretch.data + stretch.len; cell++) {
            cell->data = at + stretch.len;
            stretch.len += cell->len;
        }
        at = mempcpy(at, stretch.data, stretch.len);
    }
}

static bool is_same_value(const zd_fold *fold, size_t index, zd_slice a, zd_slice b)
{
    if (zd_slice_equal(a, b))
        return true;
    const zd_column *column = &fold->table->columns.items[index];
    return (column->json || fold->sent_as_json[index]) && zd_cell_has_value(a) &&
           zd_cell_has_value(b) &&
           zd_json_equal_but_for_spacing(zd_cell_bytes(a), zd_cell_bytes(b));
}

/* Builds fold->next, and says whether a tracked column differs from the state. */
static bool merge(zd_fold *fold)
{
    const zd_column *columns = fold->table->columns.items;
    const zd_slice *state = fold->key.has_state ? fold->state.cells : NULL, *sent = fold->sent;
    zd_slice *next = fold->next.cells;
    size_t count = fold->table->columns.count, len = 0;
    bool differs = false;
    for (size_t i = 0; i < count; i++) {
        zd_slice old = state ? state[i] : null_cell;
        next[i] = merged(&columns[i], old, sent[i]);
        differs = differs || (columns[i].track && !is_same_value(fold, i, old, next[i]));
        len += next[i].len;
    }
    gather(&fold->next, count, len);
    return differs;
}

static void adopt_next(zd_fold *fold)
{
    row old = fold->state;
    fold->state = fold->next;
    fold->next = old;
    fold->key.has_state = true;
}

static bool instant_in(const zd_table *table, const zd_slice *cells, int column, int64_t near,
                       int64_t *out)
{
    if (column == ZD_NO_COLUMN || !zd_cell_has_value(cells[column]))
        return false;
    *out =
        zd_cell_instant(cells[column], table->columns.items[column].type.kind, table->zone, near);
    return true;
}

static void advance_clock(zd_fold *fold, const zd_change *change)
{
    progress *key = &fold->key;
    /* Decoding refuses a later log time, but 'open_end' may have been changed since. */
    int64_t latest = fold->table->open_end_null ? INT64_MAX : fold->table->open_end - 1;
    int64_t happens = ZD_MIN(change->log_time, latest), time;
    if (change->op != ZD_TRUNCATE &&
        instant_in(fold->table, fold->sent, fold->table->time, change->log_time, &time) &&
        time > key->newest_time && time <= ZD_MIN(change->log_time + ZD_DAY, latest)) {
        key->newest_time = time;
        if (change->op != ZD_DELETE)
            happens = time;
    }
    key->happened = ZD_MAX(key->happened, happens);
}

static zd_version open_version(const zd_fold *fold)
{
    bool marked = fold->key.open == MARKED;
    return (zd_version){.row = zd_buf_slice(marked ? &fold->marked_row : &fold->state.bytes),
                        .start = fold->key.opened_at,
                        .open = true,
                        .deleted = marked};
}

static bool end_version(zd_fold *fold, bool gap_follows, zd_error *err)
{
    if (fold->key.open == NO_VERSION)
        return true;
    zd_version version = open_version(fold);
    version.open = false;
    version.end = fold->key.opened_at = fold->key.happened;
    fold->key.open = NO_VERSION;
    return zd_grain_add(&fold->grain, version, gap_follows, err);
}

static void start_chain(zd_fold *fold)
{
    const zd_table *table = fold->table;
    progress *key = &fold->key;
    int64_t created = key->happened;
    instant_in(table, fold->state.cells, table->created, key->happened, &created);
    if (table->backdate_first)
        key->opened_at = ZD_MIN(key->opened_at, created);
    key->chain.exists = true;
    key->chain.day = zd_day_of(zd_zone_wall(table->zone, created));
}

static bool apply_upsert(zd_fold *fold, zd_error *err)
{
    progress *key = &fold->key;
    bool opens = merge(fold) || key->open != LIVE;
    if (opens && !end_version(fold, false, err))
        return false;
    adopt_next(fold);
    if (opens) {
        key->open = LIVE;
        key->opened_at = key->happened;
    }
    if (!key->chain.exists)
        start_chain(fold);
    return true;
}

/* A soft delete still carries a row, which later changes merge with. A hard one leaves nothing. */
static bool apply_delete(zd_fold *fold, bool soft, zd_error *err)
{
    progress *key = &fold->key;
    bool was_live = key->open == LIVE, marks = fold->table->deletes == ZD_DELETES_MARK;
    if (was_live && !end_version(fold, !marks, err))
        return false;
    if (soft) {
        merge(fold);
        adopt_next(fold);
    }
    if (was_live && marks) {
        key->open = MARKED;
        fold->marked_row.len = 0;
        zd_put(&fold->marked_row, zd_buf_slice(&fold->state.bytes));
    }
    key->has_state = soft;
    return true;
}

static bool deletes_softly(const zd_fold *fold)
{
    zd_slice field = fold->sent[fold->table->columns.count];
    if (zd_cell_is_absent(field))
        return fold->key.soft_deleted;
    return zd_cell_has_value(field) &&
           zd_values_include(fold->table->deleted_values, zd_cell_bytes(field));
}

static bool apply(zd_fold *fold, const zd_change *change, zd_error *err)
{
    bool hard = change->op == ZD_DELETE || change->op == ZD_TRUNCATE;
    bool soft = !hard && deletes_softly(fold);
    fold->key.last = change;
    if ((hard || soft) && fold->table->deletes == ZD_DELETES_IGNORE)
        return true;
    fold->key.soft_deleted = soft;
    advance_clock(fold, change);
    return hard || soft ? apply_delete(fold, soft, err) : apply_upsert(fold, err);
}

static bool report(zd_fold *fold, const zd_slice *cells, zd_event event, zd_error *err)
{
    const zd_fold_sink *sink = fold->grain.sink;
    if (sink->event == NULL)
        return true;
    fold->text.len = 0;
    for (size_t i = 0; i < fold->table->columns.count; i++)
        zd_put(&fold->text, zd_cell_is_absent(cells[i]) ? null_cell : cells[i]);
    event.row = zd_buf_slice(&fold->text);
    return sink->event(sink->context, &event, err);
}

/* Applies the truncates from *next on that come before `change`, or all that are left if it is
 * NULL. */
static bool apply_truncates(zd_fold *fold, size_t *next, const zd_change *change, zd_error *err)
{
    for (; *next < fold->truncates.count; ++*next) {
        const zd_change *truncate = &fold->truncates.items[*next], *last = fold->key.last;
        if (change != NULL && !zd_precedes(truncate, change))
            break;
        if (!fold->key.has_state || last->source_table != truncate->source_table ||
            last->op == ZD_DELETE || last->op == ZD_TRUNCATE)
            continue;
        zd_event event = {.op = ZD_DELETE, .log_time = truncate->log_time};
        fold->key.source_rows.count = 0;
        if (!report(fold, fold->state.cells, event, err) || !apply(fold, truncate, err))
            return false;
    }
    return true;
}

static bool take(zd_fold *fold, const zd_history *history, const zd_distinct *next, zd_error *err)
{
    const zd_change *change = next->copies->change;
    if (!unpack(fold, history, next, err))
        return false;
    zd_event event = {.position = fold->position, .op = change->op, .log_time = change->log_time};
    if (!report(fold, fold->sent, event, err))
        return false;

    const zd_distinct *applied = zd_source_rows_take(&fold->key.source_rows, next);
    if (applied == NULL || applied == next)
        return applied == NULL || apply(fold, change, err);
    /* Another table's row takes the place of the deleted one, at the time of the delete. */
    advance_clock(fold, change);
    return unpack(fold, history, applied, err) && apply(fold, applied->copies->change, err);
}

static bool meets_closed_when(zd_fold *fold)
{
    const zd_table *table = fold->table;
    if (table->closed_column == ZD_NO_COLUMN ||
        !zd_cell_has_value(fold->state.cells[table->closed_column]))
        return false;
    fold->text.len = 0;
    zd_cell_print(&fold->text, fold->state.cells[table->closed_column],
                  table->columns.items[table->closed_column].type, table->zone);
    return zd_values_include(table->closed_values, zd_buf_slice(&fold->text));
}

bool zd_fold_key(zd_fold *fold, const zd_history *history, const zd_fold_sink *sink, zd_chain *out,
                 zd_error *err)
{
    zd_arena_reset(&fold->scratch);
    zd_sequence sequence = zd_merge_repeats(&history->changes, &fold->scratch);
    zd_put_in_order(&sequence, &fold->scratch);

    progress *key = &fold->key;
    *key = (progress){.happened = INT64_MIN, .newest_time = INT64_MIN};
    memset(fold->sent_as_json, 0, fold->table->columns.count * sizeof(bool));
    zd_grain_start(&fold->grain, fold->table, sink);
    size_t truncate = 0;
    ZD_EACH (next, sequence)
        if (!apply_truncates(fold, &truncate, next->copies->change, err) ||
            !take(fold, history, next, err))
            return false;
    if (!apply_truncates(fold, &truncate, NULL, err) ||
        (key->open != NO_VERSION && !zd_grain_add(&fold->grain, open_version(fold), false, err)))
        return false;

    *out = key->chain;
    out->key_conflicts = key->source_rows.conflicts;
    out->resnapshot_time = key->source_rows.resnapshot_time;
    out->live = key->open == LIVE;
    out->closed = !out->live || meets_closed_when(fold);
    out->latest = zd_buf_slice(&fold->state.bytes);
    return zd_grain_finish(&fold->grain, err);
}
