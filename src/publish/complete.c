/* Decides which days are complete, and checks that the folders show the last commit. */
#include "zipperd/complete.h"

#include "layout.h"

#include "zipperd/clock.h"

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

/* Both lists are sorted. Files that are not ours do not count. */
static bool same_files(const zd_shard_context *shard_context, const zd_names *present,
                       zd_data_files wanted)
{
    size_t found = 0;
    ZD_EACH (path, *present)
        if (zd_commit_of_file(*path) != 0 && zd_shard_context_owns_file(shard_context, *path) &&
            (found == wanted.count || strcmp(wanted.items[found++].path, *path) != 0))
            return false;
    return found == wanted.count;
}

bool zd_check_folders_follow(const char *output_dir, const zd_shard_context *shard_context,
                             const zd_table_listing *table, zd_error *err)
{
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        ZD_SCOPED(zd_text_free)
        char *folder = zd_format("%s/%s/%s", output_dir, table->name, zd_output_names[output]);
        ZD_SCOPED(zd_names_free) zd_names present = {0};
        if (!zd_folder_list(folder, &present, err))
            return false;
        if (!same_files(shard_context, &present, table->outputs[output].files))
            return zd_fail(err,
                           "%s does not show the last commit; if no flush is under way, start the "
                           "service or run `zipperd verify --repair`",
                           folder);
    }
    return true;
}
