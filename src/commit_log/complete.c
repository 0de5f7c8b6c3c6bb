/* Decides which days are complete. */
#include "zipperd/commit_log/complete.h"

#include "zipperd/base/clock.h"

/* This allows for clock skew. There is a limit because a watermark never falls, so one wrong time
 * would be permanent. */
static const int64_t clock_skew_max = 300 * ZD_SECOND;

bool zd_is_in_future(int64_t log_time, int64_t now)
{
    return log_time > now + clock_skew_max;
}

int32_t zd_last_complete_day(const zd_table *table, int64_t watermark)
{
    if (watermark == ZD_NO_WATERMARK)
        return ZD_NO_DAY;
    int64_t settled = watermark - table->complete_after_s * ZD_SECOND;
    return zd_day_of(zd_zone_wall(table->zone, settled)) - 1;
}

static zd_time_text clock_reading(const zd_table *table, int64_t instant)
{
    return zd_wall_text(zd_zone_wall(table->zone, instant - instant % ZD_SECOND));
}

bool zd_check_day_complete(const zd_manifest *manifest, const zd_table *table, int32_t day,
                           zd_error *err)
{
    const zd_table_listing *listing = zd_manifest_table(manifest, table->name);
    if (listing == NULL || listing->watermark == ZD_NO_WATERMARK)
        return zd_fail(err, "%s is not complete: %s has no watermark yet", zd_day_text(day).text,
                       table->name);
    if (day <= zd_last_complete_day(table, listing->watermark))
        return true;
    int64_t needed =
        zd_zone_instant(table->zone, (day + 1) * ZD_DAY) + table->complete_after_s * ZD_SECOND;
    return zd_fail(err, "%s is not complete: the watermark of %s is at %s (%s), and must reach %s",
                   zd_day_text(day).text, table->name,
                   clock_reading(table, listing->watermark).text, zd_zone_name(table->zone),
                   clock_reading(table, needed).text);
}
