/*   imported   [---- a ----)      [---- b ----)[---- c ----> open
 *   logged                               | update d
 *   chain      [---- a ----)      [- b -)[---- d ----------> open
 *
 * Imported versions count up to whatever else the key has: its first logged change, or its first
 * version of another kind. */
#include "boundaries.h"

#include "zipperd/base/clock.h"

/* Whether an imported version shows the key at `time` or later, and before the change was logged.
 * The change's `time` is then one that the source did not update. */
static bool find_if_stale(zd_fold *fold, const zd_history *history, const zd_change *change,
                          int64_t time, bool *out, zd_error *err)
{
    const zd_distinct *last = NULL;
    ZD_EACH (version, fold->parts.imported)
        if (zd_record_of(version)->log_time < change->log_time)
            last = version;
    *out = last != NULL && zd_record_of(last)->log_time >= time;
    if (last == NULL || *out)
        return true;
    if (!zd_unpack(&fold->stored, history, last, err))
        return false;
    int64_t own;
    *out = zd_instant_in(fold->table, fold->stored.cells, fold->table->time, time, &own) &&
           own >= time && own < change->log_time;
    return true;
}

/* A snapshot row says what the key held when it was read, however old its `time` is. */
static bool find_start(zd_fold *fold, const zd_history *history, const zd_distinct *first_logged,
                       int64_t *out, zd_error *err)
{
    const zd_change *change = zd_record_of(first_logged);
    *out = change->log_time;
    if (zd_is_snapshot_row(change))
        return true;
    if (!zd_unpack(&fold->sent, history, first_logged, err))
        return false;
    zd_advance_clock(fold, change);
    int64_t time = fold->key.happened;
    fold->key.happened = fold->key.newest_time = INT64_MIN;
    bool is_stale = false;
    if (time < change->log_time && !find_if_stale(fold, history, change, time, &is_stale, err))
        return false;
    *out = is_stale ? change->log_time : time;
    return true;
}

static void add_versions(zd_boundaries *out, zd_sequence versions, int64_t until)
{
    ZD_EACH (version, versions) {
        const zd_change *stored = zd_record_of(version);
        if (stored->log_time >= until)
            return;
        out->items[out->count++] = (zd_boundary){version, .start = stored->log_time};
        bool is_last = version + 1 == versions.items + versions.count;
        int64_t end = zd_end_of(stored);
        if (end < until && (is_last || zd_record_of(version + 1)->log_time != end))
            out->items[out->count++] = (zd_boundary){.start = end};
    }
}

/* The first version's number is above 1 if the earlier ones have expired. */
static void take_numbering(zd_fold *fold)
{
    const zd_boundaries *boundaries = &fold->boundaries;
    const zd_change *first = boundaries->first;
    fold->grain.numbered = ZD_MAX(first->version.number, 1) - 1;
    if (fold->grain.numbered > 0 && first->version.days == 1) {
        fold->key.chain.exists = true;
        fold->key.chain.day = first->version.first_day;
    }
}

bool zd_find_boundaries(zd_fold *fold, const zd_history *history, const zd_distinct *first_logged,
                        zd_error *err)
{
    const zd_history_parts *parts = &fold->parts;
    zd_boundaries *out = &fold->boundaries;
    *out = (zd_boundaries){.truncates_from = INT64_MIN, .first = parts->expired};
    zd_sequence imported = parts->imported;
    if (imported.count + parts->numbered.count == 0 && parts->expired == NULL)
        return true;

    int64_t imported_until = INT64_MAX;
    const zd_change *numbered = parts->numbered.count ? zd_record_of(parts->numbered.items) : NULL;
    if (numbered != NULL)
        imported_until = numbered->version.number > 1 ? INT64_MIN : numbered->log_time;
    else if (imported.count > 0 && first_logged != NULL &&
             !find_start(fold, history, first_logged, &imported_until, err))
        return false;
    out->items = zd_arena_alloc(&fold->scratch, 2 * (imported.count + parts->numbered.count),
                                sizeof(zd_boundary));
    add_versions(out, imported, imported_until);
    add_versions(out, parts->numbered, INT64_MAX);
    if (out->first == NULL && out->count == 0)
        return true;
    if (out->first == NULL)
        out->first = zd_record_of(out->items[0].version);
    take_numbering(fold);

    int64_t covered = (numbered ? numbered : out->first)->version.covers_until;
    int64_t last_start = out->count > 0 ? out->items[out->count - 1].start : INT64_MIN;
    fold->key.chain.newest_log_time = covered;
    out->covers_until = ZD_MAX(covered, last_start);
    out->truncates_from = ZD_MAX(covered, last_start == INT64_MAX ? last_start : last_start + 1);
    out->times_before = numbered ? ZD_MIN(out->covers_until, ZD_TIME_MAX) + ZD_DAY : imported_until;
    /* A change can't have happened before the imported versions that it follows. */
    if (numbered == NULL)
        fold->key.newest_time = last_start;
    out->may_be_replayed = numbered != NULL && numbered->version.kind == ZD_RECOVERED;
    return true;
}

/* A partition of a month does not tell the day, so the chain keeps its own if that is in it. */
static void keep_partition(zd_chain *chain, const zd_stored_version *version)
{
    int64_t days_in = (int64_t)chain->day - version->first_day;
    if (version->days > 0 && (days_in < 0 || days_in >= version->days))
        chain->day = version->first_day;
}

static bool pass_version(zd_fold *fold, const zd_history *history, const zd_distinct *version,
                         zd_error *err)
{
    zd_key_state *key = &fold->key;
    const zd_change *stored = zd_record_of(version);
    if (!zd_unpack(&fold->stored, history, version, err))
        return false;
    /* The late change has already made the difference that opened this version. */
    bool continues = fold->boundaries.follows_late_change && key->open == ZD_LIVE &&
                     !zd_alters_row(fold, fold->state.cells, fold->stored.cells);
    bool starts_chain = !key->chain.exists;
    if (!zd_apply_version(fold, stored, continues, err))
        return false;
    if (starts_chain)
        keep_partition(&key->chain, &stored->version);
    int64_t time;
    if (zd_instant_in(fold->table, fold->stored.cells, fold->table->time, stored->log_time,
                      &time) &&
        time < fold->boundaries.times_before)
        key->newest_time = ZD_MAX(key->newest_time, time);
    return true;
}

bool zd_pass_boundaries(zd_fold *fold, const zd_history *history, size_t end, zd_error *err)
{
    for (zd_boundaries *boundaries = &fold->boundaries; boundaries->next < end;) {
        const zd_boundary *next = &boundaries->items[boundaries->next++];
        fold->key.happened = next->start;
        if (!(next->version ? pass_version(fold, history, next->version, err)
                            : zd_apply_gap(fold, err)))
            return false;
        boundaries->follows_late_change = false;
    }
    return true;
}
