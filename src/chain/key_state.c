/* Applies one change to what the earlier ones have made of a key.
 *
 *   changes     insert a     update b     delete       insert c
 *               |            |            |            |
 *   "close"     [---- a ----)[---- b ----)             [---- c ----> open
 *   "mark"      [---- a ----)[---- b ----)[- b, gone -)[---- c ----> open
 *   "ignore"    [---- a ----)[---------- b -----------)[---- c ----> open
 */
#include "key_state.h"

#include "zipperd/base/clock.h"
#include "zipperd/json/json.h"

static inline zd_slice merged(const zd_column *column, zd_slice old, zd_slice sent)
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

zd_slice zd_merged_cell(const zd_column *column, zd_slice old, zd_slice sent)
{
    return merged(column, old, sent);
}

/* Has the row own its cells. Most lie end to end already, and are copied together. */
static void gather(zd_row *into, size_t columns, size_t len)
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
    return (column->json || fold->sent.is_json[index]) && zd_cell_has_value(a) &&
           zd_cell_has_value(b) &&
           zd_json_equal_but_for_spacing(zd_cell_bytes(a), zd_cell_bytes(b));
}

/* Builds fold->next, and says whether a tracked column differs from the state. */
static bool merge(zd_fold *fold, const zd_slice *sent)
{
    const zd_column *columns = fold->table->columns.items;
    const zd_slice *state = fold->key.has_state ? fold->state.cells : NULL;
    zd_slice *next = fold->next.cells;
    size_t count = fold->table->columns.count, len = 0;
    bool differs = false;
    for (size_t i = 0; i < count; i++) {
        zd_slice old = state ? state[i] : zd_null_cell;
        next[i] = merged(&columns[i], old, sent[i]);
        differs = differs || (columns[i].track && !is_same_value(fold, i, old, next[i]));
        len += next[i].len;
    }
    gather(&fold->next, count, len);
    return differs;
}

bool zd_alters_row(const zd_fold *fold, const zd_slice *row, const zd_slice *sent)
{
    for (size_t i = 0; i < fold->table->columns.count; i++) {
        const zd_column *column = &fold->table->columns.items[i];
        zd_slice old = zd_cell_is_absent(row[i]) ? zd_null_cell : row[i];
        if (column->track && !is_same_value(fold, i, old, merged(column, old, sent[i])))
            return true;
    }
    return false;
}

static void adopt_next(zd_fold *fold)
{
    zd_row old = fold->state;
    fold->state = fold->next;
    fold->next = old;
    fold->key.has_state = true;
}

bool zd_instant_in(const zd_table *table, const zd_slice *cells, int column, int64_t near,
                   int64_t *out)
{
    if (column == ZD_NO_COLUMN || !zd_cell_has_value(cells[column]))
        return false;
    *out =
        zd_cell_instant(cells[column], table->columns.items[column].type.kind, table->zone, near);
    return true;
}

void zd_advance_clock(zd_fold *fold, const zd_change *change)
{
    zd_key_state *key = &fold->key;
    /* Decoding refuses a later log time, but 'open_end' may have been changed since. */
    int64_t latest = fold->table->open_end_null ? INT64_MAX : fold->table->open_end - 1;
    int64_t happens = ZD_MIN(change->log_time, latest), time;
    if (change->op != ZD_TRUNCATE &&
        zd_instant_in(fold->table, fold->sent.cells, fold->table->time, change->log_time, &time) &&
        time > key->newest_time && time <= ZD_MIN(change->log_time + ZD_DAY, latest)) {
        key->newest_time = time;
        if (change->op != ZD_DELETE && !change->is_correction)
            happens = time;
    }
    key->happened = ZD_MAX(key->happened, happens);
}

static zd_version open_version(const zd_fold *fold)
{
    bool marked = fold->key.open == ZD_MARKED;
    return (zd_version){.row = zd_buf_slice(marked ? &fold->marked_row : &fold->state.bytes),
                        .start = fold->key.opened_at,
                        .open = true,
                        .deleted = marked};
}

static bool end_version(zd_fold *fold, bool gap_follows, zd_error *err)
{
    if (fold->key.open == ZD_NO_VERSION)
        return true;
    zd_version version = open_version(fold);
    version.open = false;
    version.end = fold->key.opened_at = fold->key.happened;
    fold->key.open = ZD_NO_VERSION;
    return zd_grain_add(&fold->grain, version, gap_follows, err);
}

static void start_chain(zd_fold *fold, bool may_backdate)
{
    const zd_table *table = fold->table;
    zd_key_state *key = &fold->key;
    int64_t created = key->happened;
    zd_instant_in(table, fold->state.cells, table->created, key->happened, &created);
    if (table->backdate_first && may_backdate)
        key->opened_at = ZD_MIN(key->opened_at, created);
    key->chain.exists = true;
    key->chain.day = zd_day_of(zd_zone_wall(table->zone, created));
}

static bool apply_upsert(zd_fold *fold, zd_error *err)
{
    zd_key_state *key = &fold->key;
    bool opens = merge(fold, fold->sent.cells) || key->open != ZD_LIVE;
    if (opens && !end_version(fold, false, err))
        return false;
    adopt_next(fold);
    if (opens) {
        key->open = ZD_LIVE;
        key->opened_at = key->happened;
    }
    if (!key->chain.exists)
        start_chain(fold, true);
    return true;
}

static void mark(zd_fold *fold)
{
    fold->key.open = ZD_MARKED;
    zd_buf_set(&fold->marked_row, zd_buf_slice(&fold->state.bytes));
}

/* A soft delete still carries a row, which later changes merge with. A hard one leaves nothing. */
static bool apply_delete(zd_fold *fold, bool soft, zd_error *err)
{
    zd_key_state *key = &fold->key;
    bool was_live = key->open == ZD_LIVE, marks = fold->table->deletes == ZD_DELETES_MARK;
    if (was_live && !end_version(fold, !marks, err))
        return false;
    if (soft) {
        merge(fold, fold->sent.cells);
        adopt_next(fold);
    }
    if (was_live && marks)
        mark(fold);
    key->has_state = soft;
    return true;
}

static bool meets_deleted_when(const zd_table *table, const zd_slice *cells)
{
    zd_slice field = cells[table->columns.count];
    return zd_cell_has_value(field) &&
           zd_values_include(table->deleted_values, zd_cell_bytes(field));
}

static bool is_hard_delete(const zd_change *change)
{
    return change->op == ZD_DELETE || change->op == ZD_TRUNCATE;
}

bool zd_deletes_key(const zd_fold *fold, const zd_change *change)
{
    if (is_hard_delete(change))
        return true;
    return zd_cell_is_absent(fold->sent.cells[fold->table->columns.count])
               ? fold->key.soft_deleted
               : meets_deleted_when(fold->table, fold->sent.cells);
}

bool zd_apply_change_now(zd_fold *fold, const zd_change *change, zd_error *err)
{
    bool deletes = zd_deletes_key(fold, change);
    fold->key.last = change;
    fold->key.soft_deleted = deletes && !is_hard_delete(change);
    return deletes ? apply_delete(fold, fold->key.soft_deleted, err) : apply_upsert(fold, err);
}

bool zd_apply_change(zd_fold *fold, const zd_change *change, zd_error *err)
{
    fold->key.last = change;
    if (fold->table->deletes == ZD_DELETES_IGNORE && zd_deletes_key(fold, change))
        return true;
    zd_advance_clock(fold, change);
    return zd_apply_change_now(fold, change, err);
}

void zd_update_in_place(zd_fold *fold)
{
    merge(fold, fold->sent.cells);
    adopt_next(fold);
}

bool zd_apply_gap(zd_fold *fold, zd_error *err)
{
    if (fold->table->deletes == ZD_DELETES_IGNORE)
        return true;
    /* A gap does not show which kind of delete made it. Only a soft one can be followed by a row
     * that lacks the field. */
    fold->key.soft_deleted = fold->table->deleted_field != NULL;
    return apply_delete(fold, false, err);
}

bool zd_apply_version(zd_fold *fold, const zd_change *stored, bool continues, zd_error *err)
{
    const zd_table *table = fold->table;
    zd_key_state *key = &fold->key;
    bool deleted = stored->version.deleted || meets_deleted_when(table, fold->stored.cells);
    if (deleted && table->deletes != ZD_DELETES_MARK)
        return zd_apply_gap(fold, err);
    if (deleted || !continues) {
        if (!end_version(fold, false, err))
            return false;
        key->opened_at = key->happened;
    }
    key->has_state = false;
    merge(fold, fold->stored.cells);
    adopt_next(fold);
    key->open = ZD_LIVE;
    if (deleted)
        mark(fold);
    key->last = stored;
    key->soft_deleted = deleted && table->deleted_field != NULL;
    key->has_state = !deleted || key->soft_deleted;
    if (!key->chain.exists)
        start_chain(fold, false);
    return true;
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

bool zd_finish_chain(zd_fold *fold, zd_chain *out, zd_error *err)
{
    const zd_key_state *key = &fold->key;
    if ((key->open != ZD_NO_VERSION &&
         !zd_grain_add(&fold->grain, open_version(fold), false, err)) ||
        !zd_grain_finish(&fold->grain, err))
        return false;
    *out = key->chain;
    out->exists = fold->grain.shown > 0;
    out->key_conflicts = key->source_rows.conflicts;
    out->resnapshot_time = key->source_rows.resnapshot_time;
    out->live = key->open == ZD_LIVE;
    out->closed = !out->live || meets_closed_when(fold);
    out->latest = zd_buf_slice(&fold->state.bytes);
    return true;
}
