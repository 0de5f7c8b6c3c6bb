/* Folds one key: first its stored versions, if it has any, and then its changes and its table's
 * truncates and snapshots, in order. key_state.c says what each of them does. */
#include "replacement.h"
#include "replays.h"

#include <stdlib.h>

int64_t zd_horizon_of(const zd_changes *table_events)
{
    int64_t horizon = ZD_NO_HORIZON;
    ZD_EACH (event, *table_events)
        if (event->op == ZD_HORIZON)
            horizon = ZD_MAX(horizon, event->log_time);
    return horizon;
}

static void take_truncates(zd_fold *fold, const zd_changes *table_events)
{
    zd_changes copies = {0};
    ZD_EACH (event, *table_events)
        if (event->op == ZD_TRUNCATE)
            ZD_PUSH(copies, *event);
    zd_sequence sequence = zd_merge_repeats(&copies, &fold->scratch);
    zd_put_in_order(&sequence, (zd_segment_start){0}, &fold->scratch);
    ZD_EACH (truncate, sequence)
        ZD_PUSH(fold->truncates, *truncate->copies->change);
    free(copies.items);
}

static uint64_t digest_of(const zd_changes *table_events)
{
    ZD_SCOPED(zd_buf_free) zd_buf bytes = {0};
    ZD_EACH (event, *table_events) {
        zd_change_put_tag(&bytes, event);
        zd_change_put_record(&bytes, event);
    }
    return zd_hash(zd_buf_slice(&bytes), 0);
}

zd_fold *zd_fold_new(const zd_schema *schema, const zd_changes *table_events)
{
    zd_fold *fold = zd_alloc(1, sizeof *fold);
    fold->table = schema->table;
    fold->horizon = zd_horizon_of(table_events);
    fold->events_digest = digest_of(table_events);
    size_t columns = fold->table->columns.count;
    fold->sent = zd_unpacker_new(schema);
    fold->stored = zd_unpacker_new(schema);
    fold->state.cells = zd_alloc(columns, sizeof(zd_slice));
    fold->next.cells = zd_alloc(columns, sizeof(zd_slice));
    if (fold->table->truncates_close)
        take_truncates(fold, table_events);
    if (fold->table->snapshots_replace)
        zd_take_snapshots(fold, table_events);
    return fold;
}

void zd_fold_free(zd_fold *fold)
{
    if (fold == NULL)
        return;
    free(fold->truncates.items);
    free(fold->snapshots.items);
    zd_arena_free(&fold->scratch);
    zd_grain_free(&fold->grain);
    zd_unpacker_free(&fold->sent);
    zd_unpacker_free(&fold->stored);
    zd_buf_free(&fold->state.bytes);
    free(fold->state.cells);
    zd_buf_free(&fold->next.bytes);
    free(fold->next.cells);
    zd_buf_free(&fold->marked_row);
    zd_buf_free(&fold->text);
    free(fold->known_events.items);
    free(fold);
}

/* The result holds until the next call. */
static zd_slice row_of(zd_fold *fold, const zd_slice *cells)
{
    fold->text.len = 0;
    for (size_t i = 0; i < fold->table->columns.count; i++)
        zd_put(&fold->text, zd_cell_is_absent(cells[i]) ? zd_null_cell : cells[i]);
    return zd_buf_slice(&fold->text);
}

static bool report(zd_fold *fold, const zd_slice *cells, zd_event event, zd_error *err)
{
    const zd_fold_sink *sink = fold->grain.sink;
    zd_chain *chain = &fold->key.chain;
    chain->newest_log_time = ZD_MAX(chain->newest_log_time, event.log_time);
    if (sink->event == NULL || event.log_time < fold->horizon)
        return true;
    event.row = row_of(fold, cells);
    return zd_take_known_event(fold, &event) || sink->event(sink->context, &event, err);
}

static bool report_recovered_events(zd_fold *fold, const zd_history *history, zd_error *err)
{
    const zd_fold_sink *sink = fold->grain.sink;
    fold->known_events.count = 0;
    if (sink->event == NULL || fold->parts.events.count == 0)
        return true;
    ZD_EACH (recovered, fold->parts.events) {
        const zd_change *stored = zd_record_of(recovered);
        if (stored->log_time < fold->horizon)
            continue;
        if (!zd_unpack(&fold->stored, history, recovered, err))
            return false;
        zd_event event = {row_of(fold, fold->stored.cells), fold->stored.position,
                          (zd_op)stored->version.number, stored->log_time};
        zd_add_known_event(fold, &event);
        if (!sink->event(sink->context, &event, err))
            return false;
    }
    zd_sort_known_events(fold);
    return true;
}

/* An imported or recovered version does not say which source table it came from. Nor does the
 * correction that brought a key. */
static bool is_emptied_by(const zd_key_state *key, const zd_change *truncate)
{
    const zd_change *last = key->last;
    return key->has_state && last->op != ZD_DELETE && last->op != ZD_TRUNCATE &&
           (last->source_table == truncate->source_table ||
            ((last->op == ZD_STORED_VERSION || last->is_correction) && last->source_table == 0));
}

static bool is_in_stored_versions(const zd_fold *fold, const zd_change *table_event)
{
    return table_event->log_time < fold->boundaries.truncates_from ||
           fold->taken < fold->boundaries.old_changes;
}

/* The truncate may be the very last event that recovered versions cover. If the key's changes were
 * replayed with it, they say whether it was for this key's source table. */
static bool is_replayed_for_another_table(const zd_fold *fold, const zd_change *truncate)
{
    if (!fold->boundaries.may_be_replayed || fold->taken == 0 ||
        truncate->log_time > fold->boundaries.covers_until)
        return false;
    return zd_record_of(&fold->logged.items[fold->taken - 1])->source_table !=
           truncate->source_table;
}

static bool close_key(zd_fold *fold, const zd_change *truncate, zd_error *err)
{
    zd_event event = {.op = ZD_DELETE, .log_time = truncate->log_time};
    fold->key.source_rows.count = 0;
    return report(fold, fold->state.cells, event, err) && zd_apply_change(fold, truncate, err);
}

/* Applies the snapshots that began before `until` and that come before `change`, which may be NULL.
 */
static bool apply_snapshots(zd_fold *fold, const zd_history *history, const zd_change *change,
                            int64_t until, zd_error *err)
{
    for (size_t *next = &fold->key.passed_snapshots; *next < fold->snapshots.count; ++*next) {
        const zd_snapshot *snapshot = &fold->snapshots.items[*next];
        if (snapshot->start.log_time >= until ||
            (change != NULL && !zd_follows_snapshot(change, snapshot)))
            break;
        if (is_in_stored_versions(fold, &snapshot->start))
            continue;
        if (!zd_pass_all_boundaries(fold, history, err))
            return false;
        if (!zd_snapshot_closes_key(fold, history, snapshot))
            continue;
        fold->boundaries.may_be_replayed = false;
        if (!close_key(fold, &snapshot->start, err))
            return false;
    }
    return true;
}

/* Does the same for the truncates, and for the snapshots among them. */
static bool apply_table_events(zd_fold *fold, const zd_history *history, const zd_change *change,
                               int64_t until, zd_error *err)
{
    for (size_t *next = &fold->key.passed_truncates; *next < fold->truncates.count; ++*next) {
        const zd_change *truncate = &fold->truncates.items[*next];
        if (truncate->log_time >= until || (change != NULL && !zd_precedes(truncate, change)))
            break;
        if (is_in_stored_versions(fold, truncate) || is_replayed_for_another_table(fold, truncate))
            continue;
        if (!apply_snapshots(fold, history, change, truncate->log_time, err) ||
            !zd_pass_all_boundaries(fold, history, err))
            return false;
        fold->boundaries.may_be_replayed = false;
        if (is_emptied_by(&fold->key, truncate) && !close_key(fold, truncate, err))
            return false;
    }
    return apply_snapshots(fold, history, change, until, err);
}

/* It was made for the key as the stored versions show it, so it is never a replay. */
static bool apply_correction(zd_fold *fold, const zd_history *history, const zd_change *correction,
                             zd_error *err)
{
    if (fold->taken < fold->boundaries.old_changes)
        return true;
    fold->boundaries.may_be_replayed = false;
    fold->key.source_rows.count = 0;
    return zd_pass_all_boundaries(fold, history, err) && zd_apply_change(fold, correction, err);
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
    if (change->is_correction)
        return apply_correction(fold, history, change, err);

    const zd_distinct *applied = zd_source_rows_take(&fold->key.source_rows, next);
    if (applied == NULL)
        return true;
    if (fold->boundaries.may_be_replayed) {
        /* A replayed delete that left another row in its place has no gap to be known by. */
        if (applied != next && change->log_time <= fold->boundaries.covers_until)
            return true;
        bool is_new;
        if (!zd_take_if_old(fold, history, change, &is_new, err))
            return false;
        if (!is_new)
            return true;
    }
    if (applied == next)
        return zd_apply_change(fold, change, err);
    /* Another table's row takes the place of the deleted one, at the time of the delete. */
    zd_advance_clock(fold, change);
    return zd_unpack(&fold->sent, history, applied, err) &&
           zd_apply_change(fold, applied->copies->change, err);
}

bool zd_start_key(zd_fold *fold, const zd_history *history, int64_t until, const zd_fold_sink *sink,
                  zd_error *err)
{
    zd_arena_reset(&fold->scratch);
    if (!zd_split_history(history, &fold->stored, &fold->scratch, &fold->parts, err))
        return false;
    fold->logged = zd_merge_repeats(&fold->parts.logged, &fold->scratch);
    zd_put_in_order_with_corrections(&fold->logged, (zd_segment_start){0}, &fold->scratch);
    fold->taken = 0;

    fold->key = (zd_key_state){.happened = INT64_MIN, .newest_time = INT64_MIN};
    memset(fold->sent.is_json, 0, fold->table->columns.count * sizeof(bool));
    zd_grain_start(&fold->grain, fold->table, fold->horizon, sink);
    bool takes_any = fold->logged.count > 0 && zd_record_of(fold->logged.items)->log_time < until;
    if (!zd_find_boundaries(fold, history, takes_any ? fold->logged.items : NULL, err) ||
        !report_recovered_events(fold, history, err))
        return false;
    return takes_any && fold->boundaries.may_be_replayed
               ? zd_find_old_changes(fold, history, err)
               : zd_pass_all_boundaries(fold, history, err);
}

bool zd_take_logged(zd_fold *fold, const zd_history *history, int64_t until, zd_error *err)
{
    for (; fold->taken < fold->logged.count; fold->taken++) {
        const zd_distinct *next = &fold->logged.items[fold->taken];
        if (!apply_table_events(fold, history, zd_record_of(next), until, err))
            return false;
        if (zd_record_of(next)->log_time >= until)
            break;
        if (!take(fold, history, next, err))
            return false;
    }
    return true;
}

bool zd_end_key(zd_fold *fold, const zd_history *history, int64_t until, zd_chain *out,
                zd_error *err)
{
    if (fold->key.source_rows.resnapshot_time != 0 && zd_has_replaced_rows(fold))
        fold->key.source_rows.resnapshot_time = 0;
    return (fold->taken < fold->logged.count ||
            apply_table_events(fold, history, NULL, until, err)) &&
           zd_pass_all_boundaries(fold, history, err) && zd_finish_chain(fold, out, err);
}

bool zd_fold_until(zd_fold *fold, const zd_history *history, int64_t until,
                   const zd_fold_sink *sink, zd_chain *out, zd_error *err)
{
    return zd_start_key(fold, history, until, sink, err) &&
           zd_take_logged(fold, history, until, err) && zd_end_key(fold, history, until, out, err);
}

bool zd_fold_key(zd_fold *fold, const zd_history *history, const zd_fold_sink *sink, zd_chain *out,
                 zd_error *err)
{
    return zd_fold_until(fold, history, INT64_MAX, sink, out, err);
}

static zd_version bounds_of(const zd_distinct *version)
{
    const zd_change *stored = zd_record_of(version);
    return (zd_version){
        .start = stored->log_time, .end = stored->version.end, .open = stored->version.open};
}

bool zd_fold_overlaps(zd_fold *fold, const zd_history *history,
                      bool (*take_overlap)(void *context, const zd_overlap *overlap, zd_error *err),
                      void *context, zd_error *err)
{
    zd_arena_reset(&fold->scratch);
    if (!zd_split_history(history, &fold->stored, &fold->scratch, &fold->parts, err))
        return false;
    ZD_EACH (pair, fold->parts.overlaps) {
        const zd_distinct *version = pair->version;
        if (!zd_unpack(&fold->stored, history, version, err))
            return false;
        zd_overlap overlap = {
            bounds_of(version), bounds_of(pair->other),
            .copies.items = zd_arena_alloc(&fold->scratch, version->copy_count, sizeof(zd_change))};
        overlap.version.row = row_of(fold, fold->stored.cells);
        for (; overlap.copies.count < version->copy_count; overlap.copies.count++)
            overlap.copies.items[overlap.copies.count] =
                *version->copies[overlap.copies.count].change;
        if (!take_overlap(context, &overlap, err))
            return false;
    }
    return true;
}
