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
#include "unpack.h"

#include "zipperd/base/clock.h"
#include "zipperd/json/json.h"

#include <stdlib.h>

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
    const zd_table *table;
    zd_changes truncates; /* in order */
    zd_arena scratch;
    zd_grain grain;

    zd_unpacker sent; /* the change in hand */
    row state, next;
    zd_buf marked_row, text;
    progress key;
};

zd_fold *zd_fold_new(const zd_schema *schema, const zd_changes *truncates)
{
    zd_fold *fold = zd_alloc(1, sizeof *fold);
    fold->table = schema->table;
    size_t columns = fold->table->columns.count;
    fold->sent = zd_unpacker_new(schema);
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
    zd_unpacker_free(&fold->sent);
    zd_buf_free(&fold->state.bytes);
    free(fold->state.cells);
    zd_buf_free(&fold->next.bytes);
    free(fold->next.cells);
    zd_buf_free(&fold->marked_row);
    zd_buf_free(&fold->text);
    free(fold);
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
    return (column->json || fold->sent.is_json[index]) && zd_cell_has_value(a) &&
           zd_cell_has_value(b) &&
           zd_json_equal_but_for_spacing(zd_cell_bytes(a), zd_cell_bytes(b));
}

/* Builds fold->next, and says whether a tracked column differs from the state. */
static bool merge(zd_fold *fold)
{
    const zd_column *columns = fold->table->columns.items;
    const zd_slice *state = fold->key.has_state ? fold->state.cells : NULL,
                   *sent = fold->sent.cells;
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
        instant_in(fold->table, fold->sent.cells, fold->table->time, change->log_time, &time) &&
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
    zd_slice field = fold->sent.cells[fold->table->columns.count];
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
        zd_put(&fold->text, zd_cell_is_absent(cells[i]) ? zd_null_cell : cells[i]);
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
    if (!zd_unpack(&fold->sent, history, next, err))
        return false;
    zd_event event = {
        .position = fold->sent.position, .op = change->op, .log_time = change->log_time};
    if (!report(fold, fold->sent.cells, event, err))
        return false;

    const zd_distinct *applied = zd_source_rows_take(&fold->key.source_rows, next);
    if (applied == NULL || applied == next)
        return applied == NULL || apply(fold, change, err);
    /* Another table's row takes the place of the deleted one, at the time of the delete. */
    advance_clock(fold, change);
    return zd_unpack(&fold->sent, history, applied, err) &&
           apply(fold, applied->copies->change, err);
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
    memset(fold->sent.is_json, 0, fold->table->columns.count * sizeof(bool));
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
