#include "grain.h"

#include "zipperd/base/clock.h"
#include "zipperd/schema/cell.h"

void zd_grain_start(zd_grain *grain, const zd_table *table, int64_t horizon,
                    const zd_fold_sink *sink)
{
    grain->table = table;
    grain->sink = sink;
    grain->horizon = horizon;
    grain->numbered = grain->shown = grain->expired = 0;
    grain->kept.present = grain->candidate.present = false;
}

/* It goes by the end that the files show, which may be a date, so that a version that is recovered
 * from them expires at the same time. */
static bool has_expired(const zd_grain *grain, const zd_version *version)
{
    return !version->open && grain->horizon != ZD_NO_HORIZON &&
           zd_bound_instant(grain->table, version->end) < grain->horizon;
}

static bool emit(zd_grain *grain, zd_version version, zd_error *err)
{
    version.number = ++grain->numbered;
    if (has_expired(grain, &version)) {
        grain->expired++;
        return true;
    }
    grain->shown++;
    return grain->sink->version == NULL ||
           grain->sink->version(grain->sink->context, &version, err);
}

/* The candidate is the last of its day, so the version before it now has its end. */
static bool keep_candidate(zd_grain *grain, zd_error *err)
{
    zd_held_version before = grain->kept;
    grain->kept = grain->candidate;
    grain->candidate = (zd_held_version){.row = before.row};
    if (!before.present)
        return true;
    if (!before.gap_follows)
        before.version.end = grain->kept.version.start;
    return emit(grain, before.version, err);
}

static int32_t starting_day(const zd_grain *grain, const zd_version *version)
{
    return zd_day_of(zd_zone_wall(grain->table->zone, version->start));
}

bool zd_grain_add(zd_grain *grain, zd_version version, bool gap_follows, zd_error *err)
{
    if (!grain->table->daily_grain)
        return emit(grain, version, err);

    zd_held_version *candidate = &grain->candidate;
    if (candidate->present &&
        starting_day(grain, &candidate->version) == starting_day(grain, &version))
        grain->kept.gap_follows |= candidate->gap_follows;
    else if (candidate->present && !keep_candidate(grain, err))
        return false;

    candidate->row.len = 0;
    zd_put(&candidate->row, version.row);
    version.row = zd_buf_slice(&candidate->row);
    *candidate = (zd_held_version){version, candidate->row, true, gap_follows};
    return true;
}

bool zd_grain_finish(zd_grain *grain, zd_error *err)
{
    return !grain->candidate.present ||
           (keep_candidate(grain, err) && emit(grain, grain->kept.version, err));
}

void zd_grain_free(zd_grain *grain)
{
    zd_buf_free(&grain->kept.row);
    zd_buf_free(&grain->candidate.row);
}
