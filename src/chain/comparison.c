/* A key that has not changed since the dump began still has the state that it had then, untracked
 * columns included. It differs from its row if applying that row as a change would alter it. */
#include "zipperd/chain/comparison.h"

#include "key_state.h"

#include "zipperd/base/clock.h"
#include "zipperd/chain/body.h"
#include "zipperd/json/json.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

const char *const zd_verdict_names[] = {"missing",       "extra", "differing", "duplicate", "equal",
                                        "changed_later", "kept",  "deleted",   NULL};

void zd_dump_row_put(zd_buf *out, const zd_dump_row *row)
{
    zd_put_sized(out, row->key);
    zd_put_long(out,
                4 * (int64_t)row->layout + (row->has_vague_null ? 2 : 0) + row->is_contradicted);
    zd_put_sized(out, row->body);
}

zd_dump_row zd_dump_row_take(zd_scan *scan)
{
    zd_slice key = zd_take_sized(scan);
    uint64_t number = (uint64_t)zd_take_long(scan);
    return (zd_dump_row){key, zd_take_sized(scan), (uint32_t)(number / 4), number & 2, number & 1};
}

void zd_comparison_free(zd_comparison *comparison)
{
    free(comparison->differs);
    free(comparison->is_compared);
    zd_buf_free(&comparison->body);
}

bool zd_column_describes_log(const zd_column *column)
{
    ZD_EACH (name, column->from)
        if (**name == '$' && zd_name_index(zd_metadata_names, *name) >= ZD_FROM_LOG_TIME)
            return true;
    return false;
}

static bool has_later_change(const zd_history *history, int64_t at)
{
    ZD_EACH (change, history->changes)
        if (change->op != ZD_STORED_VERSION && zd_may_be_after(change, at))
            return true;
    return false;
}

/* Whether the state still rests on recovered versions that may show changes from after `at`. */
static bool is_recovered_after(const zd_fold *fold, int64_t at)
{
    const zd_sequence *numbered = &fold->parts.numbered;
    return numbered->count > 0 && zd_record_of(numbered->items)->version.kind == ZD_RECOVERED &&
           fold->boundaries.covers_until > at;
}

/* Finds what the key's own changes do not show: stored versions, truncates and the `time` column.
 */
static bool has_later_version(const zd_fold *fold, int64_t at)
{
    const zd_key_state *key = &fold->key;
    if (key->last != NULL && key->last->op == ZD_TRUNCATE && zd_may_be_after(key->last, at))
        return true;
    bool is_whole_day = zd_bound_kind(fold->table) == ZD_DATE && is_recovered_after(fold, at);
    return key->happened > at - (is_whole_day ? ZD_DAY : 0);
}

/* The table need not have read a change that was made while the dump ran. A time far ahead of the
 * clock is no evidence of one. */
static bool was_written_later(const zd_fold *fold, const zd_comparison *comparison)
{
    int64_t time;
    return zd_instant_in(fold->table, fold->sent.cells, fold->table->time, comparison->at, &time) &&
           time > comparison->at && time <= comparison->now + ZD_DAY;
}

static bool is_nested_json(zd_slice text)
{
    text = zd_trim(text);
    return text.len > 1 && ((text.data[0] == '{' && text.data[text.len - 1] == '}') ||
                            (text.data[0] == '[' && text.data[text.len - 1] == ']'));
}

/* Some producers widen a FLOAT, so that 3.14 becomes 3.140000104904175. */
static bool is_widened(double wide, double narrow)
{
    return fabs(narrow) <= FLT_MAX && wide == (double)(float)narrow;
}

/* Whether a log and a dump may write one value of the source in these two ways. */
static bool is_same_in_source(const zd_fold *fold, size_t index, const zd_dump_row *row)
{
    const zd_column *column = &fold->table->columns.items[index];
    zd_slice stored = fold->state.cells[index], dumped = fold->sent.cells[index];
    if (!zd_cell_has_value(stored))
        return false;
    if (column->type.kind == ZD_DOUBLE && zd_cell_has_value(dumped))
        return is_widened(zd_cell_double(stored), zd_cell_double(dumped)) ||
               is_widened(zd_cell_double(dumped), zd_cell_double(stored));
    if (column->type.kind != ZD_STRING && column->type.kind != ZD_BYTES)
        return false;
    zd_slice text = zd_cell_bytes(stored);
    if (!zd_cell_has_value(dumped))
        return row->has_vague_null && (text.len == 0 || zd_slice_is(text, "NULL"));
    bool is_json = column->json || fold->sent.is_json[index] ||
                   (column->type.kind == ZD_STRING && is_nested_json(text));
    return is_json && zd_json_equal_but_for_spacing(text, zd_cell_bytes(dumped));
}

/* Gives the dump's row the table's spelling of each value that they agree on. */
static bool find_differing_columns(zd_fold *fold, const zd_dump_row *row, zd_comparison *comparison)
{
    /* An update in place leaves no time in the files. */
    bool only_tracked = is_recovered_after(fold, comparison->at), differs = false;
    for (size_t i = 0; i < fold->table->columns.count; i++) {
        const zd_column *column = &fold->table->columns.items[i];
        zd_slice stored = fold->state.cells[i], *dumped = &fold->sent.cells[i];
        if (zd_slice_equal(stored, zd_merged_cell(column, stored, *dumped)) ||
            zd_column_describes_log(column))
            continue;
        if ((only_tracked && !column->track) || is_same_in_source(fold, i, row))
            *dumped = stored;
        else
            differs = comparison->differs[i] = true;
    }
    return differs;
}

static zd_verdict judge(zd_fold *fold, const zd_dump_row *row, const zd_change *as_change,
                        zd_comparison *comparison)
{
    bool is_live = fold->key.open == ZD_LIVE;
    if (row != NULL && row->is_contradicted)
        return ZD_KEY_DUPLICATE;
    if (row == NULL || zd_deletes_key(fold, as_change))
        return !is_live                                    ? ZD_KEY_DELETED
               : fold->table->deletes == ZD_DELETES_IGNORE ? ZD_KEY_KEPT
                                                           : ZD_KEY_EXTRA;
    if (!is_live)
        return ZD_KEY_MISSING;
    return find_differing_columns(fold, row, comparison) ? ZD_KEY_DIFFERING : ZD_KEY_EQUAL;
}

/* It has the whole row, so that a change that arrives late can't alter what the dump showed. */
static void make_correction(const zd_fold *fold, zd_comparison *comparison)
{
    const zd_schema *schema = fold->sent.schema;
    const zd_slice *cells = comparison->in_dump ? comparison->in_dump : comparison->in_table;
    size_t columns = fold->table->columns.count, layout = schema->layouts.count - 1;
    zd_buf *body = &comparison->body;
    body->len = 0;
    zd_put_sized(body, zd_slice_of(""));
    if (schema->layouts.items[layout].is_extensible)
        zd_body_put_header(body, columns, false);
    for (size_t i = 0; cells != NULL && i < columns; i++)
        zd_put(body, cells[i]);
    if (comparison->in_dump != NULL)
        zd_put(body, comparison->in_dump[columns]);
    else
        zd_put_byte(body, ZD_CELL_ABSENT);

    const zd_change *last = fold->key.last;
    comparison->correction = (zd_change){
        .op = comparison->in_dump == NULL             ? ZD_DELETE
              : comparison->verdict == ZD_KEY_MISSING ? ZD_INSERT
                                                      : ZD_UPDATE,
        .log_time = comparison->at,
        .family = ZD_PLAIN,
        .is_correction = true,
        /* The row stays one of its source table, for that table's truncates and snapshots. */
        .source_table = last ? last->source_table : 0,
        .server = last ? last->server : 0,
        .layout = (uint32_t)layout,
        .body = zd_buf_slice(body),
    };
}

bool zd_fold_compare(zd_fold *fold, const zd_history *history, const zd_dump_row *row,
                     zd_comparison *comparison, zd_error *err)
{
    size_t columns = fold->table->columns.count;
    if (comparison->differs == NULL) {
        comparison->differs = zd_alloc(columns, sizeof(bool));
        comparison->is_compared = zd_alloc(columns, sizeof(bool));
    }
    comparison->verdict = ZD_KEY_CHANGED_LATER;
    if (has_later_change(history, comparison->at))
        return true;
    static const zd_fold_sink no_sink = {0};
    if (!zd_fold_key(fold, history, &no_sink, &(zd_chain){0}, err))
        return false;
    if (has_later_version(fold, comparison->at))
        return true;

    zd_change as_change = {.op = ZD_UPDATE};
    if (row != NULL) {
        as_change.layout = row->layout;
        as_change.body = row->body;
        if (!zd_unpack(&fold->sent, history, &(zd_distinct){&(zd_copy){.change = &as_change}, 1},
                       err))
            return false;
        for (size_t i = 0; i < columns; i++)
            comparison->is_compared[i] |= !zd_cell_is_absent(fold->sent.cells[i]);
    }
    memset(comparison->differs, 0, columns * sizeof(bool));
    zd_verdict verdict = judge(fold, row, &as_change, comparison);
    bool is_difference = (int)verdict < ZD_DIFFERENCES;
    if (is_difference && row != NULL && was_written_later(fold, comparison))
        return true;
    comparison->verdict = verdict;
    comparison->in_table = fold->key.open == ZD_LIVE ? fold->state.cells : NULL;
    comparison->in_dump = row ? fold->sent.cells : NULL;
    if (is_difference)
        make_correction(fold, comparison);
    return true;
}
