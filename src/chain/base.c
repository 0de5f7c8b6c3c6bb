/* A base lies where a segment starts (see order.h), so the changes on its two sides are ordered
 * apart in any case. Repeats are found by reading each source in order, so the changes after the
 * base should also lie behind the others there. One that does not is interleaved. That is harmless
 * if the key has no repeats, or if it has them only before the base, which took that change into
 * account. */
#include "zipperd/chain/base.h"

#include "base_record.h"
#include "streams.h"

#include <assert.h>
#include <stdlib.h>

static_assert((int)ZD_BASE_CHANGES_MIN == 2 * ZD_SEGMENT_MIN,
              "a base has a segment on either side");

static void limits_free(zd_base_limits *limits)
{
    free(limits->last_origins.items);
}

/* Files count as one source, in the order of their loads, so that the list stays short. */
static zd_origin *last_origin_of(const zd_base_limits *limits, uint64_t source)
{
    ZD_EACH (origin, limits->last_origins)
        if (origin->source == source ||
            (!zd_is_partition(origin->source) && !zd_is_partition(source)))
            return origin;
    return NULL;
}

static bool comes_after(const zd_change *change, const zd_origin *origin)
{
    return origin == NULL || zd_compare_origins(change, &(zd_change){.origin = *origin}) > 0;
}

static void add_origin(zd_base_limits *limits, const zd_change *change)
{
    zd_origin *last = last_origin_of(limits, change->origin.source);
    if (last == NULL)
        ZD_PUSH(limits->last_origins, change->origin);
    else if (comes_after(change, last))
        *last = change->origin;
}

/* Stored versions and corrections find their own places in a chain, and a snapshot's row decides
 * what that snapshot did to the key. */
static bool may_follow_base(const zd_fold *fold, const zd_base_limits *limits,
                            const zd_change *change)
{
    return change->op != ZD_STORED_VERSION && !change->is_correction &&
           !(zd_is_snapshot_row(change) && fold->snapshots.count > 0) &&
           change->log_time > limits->start.previous->log_time &&
           !zd_was_sent_after(limits->start.last_sent, change);
}

/* Returns false if the changes can't follow a base with these limits, whatever it took into
 * account. Otherwise sets the digest of those that are interleaved. */
static bool may_all_follow_base(const zd_fold *fold, const zd_base_limits *limits,
                                zd_changes changes, uint64_t *interleaved)
{
    *interleaved = 0;
    ZD_EACH (change, changes) {
        if (!may_follow_base(fold, limits, change))
            return false;
        uint64_t parts[] = {change->origin.source, change->origin.place, change->row};
        if (!comes_after(change, last_origin_of(limits, change->origin.source)))
            *interleaved += zd_hash((zd_slice){(const char *)parts, sizeof parts}, 0) | 1;
    }
    return *interleaved == 0 || !zd_has_equal_effects(&changes);
}

static zd_sequence merge_logged(zd_changes changes, zd_arena *scratch)
{
    zd_sequence logged = zd_merge_repeats(&changes, scratch);
    size_t kept = 0;
    ZD_EACH (change, logged)
        if (zd_record_of(change)->op != ZD_STORED_VERSION && !zd_record_of(change)->is_correction)
            logged.items[kept++] = *change;
    logged.count = kept;
    return logged;
}

/* Gives the fold the state of the base. Returns false if these changes can't follow that. */
static bool restore(zd_fold *fold, const zd_history *history, const zd_fold_sink *sink,
                    const zd_base *base, zd_base_limits *limits)
{
    zd_arena_reset(&fold->scratch);
    fold->parts = (zd_history_parts){0};
    fold->boundaries = (zd_boundaries){.truncates_from = INT64_MIN};
    fold->known_events.count = 0;
    fold->key = (zd_key_state){0};
    zd_grain_start(&fold->grain, fold->table, fold->horizon, sink);
    uint64_t interleaved;
    return history->changes.count > 0 &&
           zd_base_record_take(zd_buf_slice(&base->record), fold, limits) &&
           may_all_follow_base(fold, limits, history->changes, &interleaved) &&
           (!limits->has_repeats || interleaved == limits->interleaved);
}

/* Does for a restored fold what zd_start_key does. Returns false if the first change turns out not
 * to start a segment. */
static bool order_after_base(zd_fold *fold, const zd_history *history, zd_segment_start start)
{
    fold->logged = zd_merge_repeats(&history->changes, &fold->scratch);
    fold->taken = 0;
    zd_sort_by_time(&fold->logged);
    if (!zd_may_start_segment(&start, zd_record_of(fold->logged.items)))
        return false;
    zd_put_in_order(&fold->logged, start, &fold->scratch);
    return true;
}

/* The start of the last segment that is not short, or `first`. */
static zd_segment_start find_next_start(zd_changes changes, zd_segment_start first)
{
    ZD_SCOPED(zd_arena_free) zd_arena scratch = {0};
    zd_sequence logged = merge_logged(changes, &scratch);
    zd_segment_starts starts = zd_find_segments(&logged, first, &scratch);
    while (starts.count > 1 && logged.count - starts.items[starts.count - 1].place < ZD_SEGMENT_MIN)
        starts.count--;
    return starts.items[starts.count - 1];
}

/* A base has no room for the stored versions, nor for the rows of a snapshot that is to come. */
static bool is_settled(const zd_fold *fold, int64_t time)
{
    for (size_t i = fold->key.passed_truncates; i < fold->truncates.count; i++)
        if (fold->truncates.items[i].log_time <= time)
            return false;
    const zd_boundaries *boundaries = &fold->boundaries;
    return boundaries->next == boundaries->count && !boundaries->may_be_replayed &&
           (boundaries->first == NULL || boundaries->covers_until <= time) &&
           fold->key.last != NULL && fold->key.passed_snapshots == fold->snapshots.count;
}

static bool take_logged_until(zd_fold *fold, const zd_history *history, int64_t time, zd_error *err)
{
    while (zd_record_of(&fold->logged.items[fold->logged.count - 1])->log_time > time)
        fold->logged.count--;
    return zd_take_logged(fold, history, INT64_MAX, err);
}

bool zd_fold_to_base(zd_fold *fold, const zd_history *history, const zd_fold_sink *sink,
                     zd_base *base, zd_base_outcome *outcome, zd_error *err)
{
    ZD_SCOPED(limits_free) zd_base_limits limits = {0};
    bool resumes = base->record.len > 0;
    *outcome = ZD_BASE_REFUSED;
    if (resumes && !restore(fold, history, sink, base, &limits))
        return true;

    zd_segment_start old_start = limits.start;
    limits.start = find_next_start(history->changes, old_start);
    *outcome = ZD_BASE_KEPT;
    if (limits.start.place == 0)
        return true;
    int64_t time = limits.start.previous->log_time;
    zd_changes after = history->changes;
    for (; after.items->log_time <= time; after.items++, after.count--)
        add_origin(&limits, after.items);
    if (!may_all_follow_base(fold, &limits, after, &limits.interleaved))
        return true;
    limits.has_repeats = limits.has_repeats || zd_has_equal_effects(&history->changes);

    *outcome = ZD_BASE_REFUSED;
    if (resumes && !order_after_base(fold, history, old_start))
        return true;
    if ((!resumes && !zd_start_key(fold, history, INT64_MAX, sink, err)) ||
        !take_logged_until(fold, history, time, err))
        return false;
    if (!is_settled(fold, time))
        return true;

    /* The fold still borrows from the old record. */
    ZD_SCOPED(zd_buf_free) zd_buf record = {0};
    if (!zd_base_record_put(&record, fold, history, &limits, err))
        return false;
    zd_buf_set(&base->record, zd_buf_slice(&record));
    base->time = time;
    *outcome = ZD_BASE_MOVED;
    return true;
}

bool zd_fold_from_base(zd_fold *fold, const zd_history *history, const zd_fold_sink *sink,
                       const zd_base *base, zd_chain *out, zd_base_outcome *outcome, zd_error *err)
{
    *outcome = ZD_BASE_KEPT;
    if (base->record.len == 0)
        return zd_fold_key(fold, history, sink, out, err);
    ZD_SCOPED(limits_free) zd_base_limits limits = {0};
    if (restore(fold, history, sink, base, &limits) &&
        order_after_base(fold, history, limits.start))
        return zd_take_logged(fold, history, INT64_MAX, err) &&
               zd_end_key(fold, history, INT64_MAX, out, err);
    *outcome = ZD_BASE_REFUSED;
    return true;
}
