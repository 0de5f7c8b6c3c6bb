/* Files keep neither positions nor before-images, so a change is known by its times and its values:
 *
 *   recovered   [---- a ----)[---------- b ----------)[---- c ----> open
 *   logged                   | b      | b     | x     | c   | d
 *                            replay   replay  late    replay  new
 *
 * The changes up to the one that made the last boundary are old. An old change whose values some
 * version has is a replay, and any other came late. */
#include "replays.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

/* The times of the change in hand, as a file's bounds would have them. */
typedef struct {
    int64_t logged, time; /* the second is the first if the change has no `time` */
    bool deletes;
} moment;

static moment moment_of(const zd_fold *fold, const zd_change *change)
{
    const zd_table *table = fold->table;
    int64_t time;
    if (change->op == ZD_DELETE ||
        !zd_instant_in(table, fold->sent.cells, table->time, change->log_time, &time) ||
        time > change->log_time + ZD_DAY)
        time = change->log_time;
    return (moment){zd_bound_instant(table, change->log_time), zd_bound_instant(table, time),
                    zd_deletes_key(fold, change)};
}

static int compare_with(moment at, const zd_boundary *boundary)
{
    return ZD_COMPARE(boundary->by_time ? at.time : at.logged, boundary->start);
}

static bool is_delete(const zd_boundary *boundary)
{
    return boundary->version == NULL || zd_record_of(boundary->version)->version.deleted;
}

/* Whether the boundary is what the change in hand would make. */
static bool fits(zd_fold *fold, const zd_history *history, moment at, const zd_boundary *boundary,
                 bool *out, zd_error *err)
{
    *out = at.deletes && is_delete(boundary);
    if (at.deletes || is_delete(boundary))
        return true;
    if (!zd_unpack(&fold->stored, history, boundary->version, err))
        return false;
    *out = !zd_alters_row(fold, fold->stored.cells, fold->sent.cells);
    return true;
}

/* A row that lacks the field of `deleted_when` does not end a soft delete. */
static bool may_stay_deleted(const zd_fold *fold)
{
    const zd_table *table = fold->table;
    return table->deleted_field != NULL &&
           zd_cell_is_absent(fold->sent.cells[table->columns.count]);
}

/* Whether the versions may show the change in hand. A delete need not leave a gap, and a table with
 * a daily grain keeps only some versions. The search starts where the last one ended. */
static bool may_be_shown(zd_fold *fold, const zd_history *history, moment at, bool *out,
                         zd_error *err)
{
    zd_boundaries *boundaries = &fold->boundaries;
    *out = at.deletes || may_stay_deleted(fold) || fold->table->daily_grain;
    for (size_t tried = 0; !*out && tried < boundaries->count; tried++) {
        if (!fits(fold, history, at, &boundaries->items[boundaries->last_match], out, err))
            return false;
        boundaries->last_match = (boundaries->last_match + !*out) % boundaries->count;
    }
    return true;
}

/* At the instant of the last boundary, a change is old if it made an earlier one of that instant.
 * So is an update where a hard delete has left no row. */
static bool made_earlier_boundary(zd_fold *fold, const zd_history *history, const zd_change *change,
                                  moment at, bool *out, zd_error *err)
{
    const zd_boundary *first = fold->boundaries.items, *last = first + fold->boundaries.count - 1;
    *out = is_delete(last) && change->op == ZD_UPDATE && fold->table->deleted_field == NULL;
    for (const zd_boundary *boundary = last;
         !*out && boundary > first && compare_with(at, --boundary) <= 0;)
        if (!fits(fold, history, at, boundary, out, err))
            return false;
    return true;
}

/* A file that is loaded again may end anywhere, so older values that it brings back would stay. A
 * topic is read on to its end. */
static bool is_earlier_in_a_file(const zd_fold *fold, const zd_change *change)
{
    return !zd_is_partition(change->origin.source) &&
           change->log_time + ZD_MILLISECOND <= fold->boundaries.covers_until;
}

static bool is_old(zd_fold *fold, const zd_history *history, const zd_change *change, bool *out,
                   zd_error *err)
{
    const zd_boundary *last = &fold->boundaries.items[fold->boundaries.count - 1];
    moment at = moment_of(fold, change);
    /* A row of the `latest` output may have no start to compare with. */
    *out = last->start == ZD_TIME_MIN && is_earlier_in_a_file(fold, change);
    if (*out || ZD_MIN(at.time, at.logged) > last->start ||
        (at.deletes && fold->table->deletes == ZD_DELETES_IGNORE))
        return true;
    if (!fits(fold, history, at, last, out, err))
        return false;
    int order = compare_with(at, last);
    if (*out || order > 0)
        return true;
    if (order == 0)
        return made_earlier_boundary(fold, history, change, at, out, err);
    /* A new change may set the `time` column back. */
    *out = at.logged < last->start;
    return *out || may_be_shown(fold, history, at, out, err);
}

static bool find_kinds_of_start(zd_fold *fold, const zd_history *history, zd_error *err)
{
    const zd_table *table = fold->table;
    int64_t newest = INT64_MIN, time;
    ZD_EACH (boundary, fold->boundaries) {
        if (boundary->version == NULL || table->time == ZD_NO_COLUMN)
            continue;
        if (!zd_unpack(&fold->stored, history, boundary->version, err))
            return false;
        boundary->by_time =
            zd_instant_in(table, fold->stored.cells, table->time, boundary->start, &time) &&
            time > newest && time < fold->boundaries.times_before;
        if (boundary->by_time)
            newest = time;
    }
    return true;
}

/* A backdated start does not tell when the key's only version was made, and deletes may have come
 * before that. Those that the history begins with are old if the first is the key's insert, or if
 * the change after them would make the version. */
static bool find_deletes_before_backdated_version(zd_fold *fold, const zd_history *history,
                                                  zd_error *err)
{
    zd_boundaries *boundaries = &fold->boundaries;
    if (!fold->table->backdate_first || boundaries->count != 1 || fold->grain.numbered > 0)
        return true;
    bool are_old = zd_record_of(fold->logged.items)->op == ZD_INSERT;
    size_t deletes = 0;
    for (; deletes < fold->logged.count; deletes++) {
        const zd_distinct *next = &fold->logged.items[deletes];
        if (zd_record_of(next)->log_time > boundaries->covers_until ||
            zd_record_of(next)->is_correction)
            break;
        if (!zd_unpack(&fold->sent, history, next, err))
            return false;
        moment at = moment_of(fold, zd_record_of(next));
        if (at.deletes || (deletes > 0 && may_stay_deleted(fold)))
            continue;
        if (!are_old && !fits(fold, history, at, boundaries->items, &are_old, err))
            return false;
        break;
    }
    if (are_old)
        boundaries->old_changes = ZD_MAX(boundaries->old_changes, deletes);
    return true;
}

bool zd_find_old_changes(zd_fold *fold, const zd_history *history, zd_error *err)
{
    zd_boundaries *boundaries = &fold->boundaries;
    if (!find_kinds_of_start(fold, history, err))
        return false;
    for (size_t count = fold->logged.count; count > 0 && boundaries->old_changes == 0; count--) {
        const zd_distinct *change = &fold->logged.items[count - 1];
        bool found = false;
        if (zd_record_of(change)->log_time <= boundaries->covers_until &&
            !zd_record_of(change)->is_correction &&
            !(zd_unpack(&fold->sent, history, change, err) &&
              is_old(fold, history, zd_record_of(change), &found, err)))
            return false;
        boundaries->old_changes = found ? count : 0;
    }
    return find_deletes_before_backdated_version(fold, history, err);
}

static bool take_late_change(zd_fold *fold, const zd_history *history, const zd_change *change,
                             moment at, zd_error *err)
{
    zd_key_state *key = &fold->key;
    zd_boundaries *boundaries = &fold->boundaries;
    size_t end = boundaries->next;
    while (end + 1 < boundaries->count && compare_with(at, &boundaries->items[end]) >= 0)
        end++;
    if (end == 0 && fold->grain.numbered > 0)
        return true; /* It belongs among the versions that have expired. */
    if (!zd_pass_boundaries(fold, history, end, err))
        return false;
    int64_t happens = ZD_MAX(at.time > key->newest_time ? at.time : at.logged, key->happened);
    key->happened = ZD_MIN(happens, boundaries->items[end].start);
    boundaries->follows_late_change = true;
    return zd_apply_change_now(fold, change, err);
}

/* The files may lack a change that made no version. */
static void take_untracked_values(zd_fold *fold, const zd_change *change)
{
    const zd_table *table = fold->table;
    int64_t sent = INT64_MAX, present = INT64_MIN;
    zd_instant_in(table, fold->sent.cells, table->time, change->log_time, &sent);
    zd_instant_in(table, fold->state.cells, table->time, change->log_time, &present);
    bool is_older = (sent < present && present < fold->boundaries.times_before) ||
                    is_earlier_in_a_file(fold, change);
    if (is_older && !fold->boundaries.is_updated)
        return;
    fold->boundaries.is_updated = true;
    zd_update_in_place(fold);
    if (sent <= change->log_time + ZD_DAY)
        fold->key.newest_time = ZD_MAX(fold->key.newest_time, sent);
}

bool zd_take_if_old(zd_fold *fold, const zd_history *history, const zd_change *change, bool *is_new,
                    zd_error *err)
{
    zd_boundaries *boundaries = &fold->boundaries;
    moment at = moment_of(fold, change);
    bool is_old_change = fold->taken < boundaries->old_changes, is_shown = true;
    *is_new = false;
    if (is_old_change && !may_be_shown(fold, history, at, &is_shown, err))
        return false;
    if (!is_shown)
        return take_late_change(fold, history, change, at, err);
    if (fold->taken + 1 < boundaries->old_changes)
        return true;
    if (!zd_pass_all_boundaries(fold, history, err))
        return false;

    bool is_live = fold->key.open == ZD_LIVE;
    bool alters = at.deletes ? is_live && fold->table->deletes != ZD_DELETES_IGNORE
                             : !is_live || zd_alters_row(fold, fold->state.cells, fold->sent.cells);
    *is_new = !is_old_change && (alters || change->log_time > boundaries->covers_until);
    boundaries->may_be_replayed = !*is_new;
    if (!*is_new && !alters && !at.deletes)
        take_untracked_values(fold, change);
    return true;
}

static uint64_t digest_of(const zd_event *event)
{
    return zd_hash(event->row,
                   zd_hash(event->position, (uint64_t)event->log_time * ZD_OPS + event->op));
}

void zd_add_known_event(zd_fold *fold, const zd_event *event)
{
    ZD_PUSH(fold->known_events, (zd_known_event){digest_of(event), 1});
}

static int compare_known_events(const void *a, const void *b)
{
    return ZD_COMPARE(((const zd_known_event *)a)->digest, ((const zd_known_event *)b)->digest);
}

void zd_sort_known_events(zd_fold *fold)
{
    ZD_SORT(fold->known_events, compare_known_events);
    size_t distinct = 0;
    zd_known_event *events = fold->known_events.items;
    ZD_EACH (event, fold->known_events) {
        if (distinct > 0 && events[distinct - 1].digest == event->digest)
            events[distinct - 1].unmatched++;
        else
            events[distinct++] = *event;
    }
    fold->known_events.count = distinct;
}

bool zd_take_known_event(zd_fold *fold, const zd_event *event)
{
    if (fold->known_events.count == 0)
        return false;
    zd_known_event *known =
        bsearch(&(zd_known_event){.digest = digest_of(event)}, fold->known_events.items,
                fold->known_events.count, sizeof *known, compare_known_events);
    if (known == NULL || known->unmatched == 0)
        return false;
    known->unmatched--;
    return true;
}
