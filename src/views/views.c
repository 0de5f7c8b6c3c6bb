/* Brings the views up to the newest commit, and then deletes the files that no view needs. */
#include "folders.h"

#include "zipperd/base/clock.h"

/* A check of all links lists every folder, so the time between inspections is this many times the
 * duration of one. */
static const int64_t rest_per_inspection = 50;

struct zd_views {
    const zd_publisher *publisher;
    zd_follower tables;
    uint64_t shown; /* the last commit that readers can see in full */

    bool checks_all; /* the next update looks at every folder */
    int64_t next_inspection;
};

static bool is_pinned(void *context, const char *path, uint64_t replaced_by)
{
    const zd_views *views = context;
    return zd_catalog_follower_pins(views->tables.catalog, views->publisher->shard.index, path,
                                    replaced_by);
}

zd_views *zd_views_new(const zd_publisher *publisher, zd_follower tables)
{
    zd_views *views = zd_alloc(1, sizeof *views);
    *views = (zd_views){.publisher = publisher, .tables = tables, .checks_all = true};
    if (tables.catalog != NULL)
        zd_commit_log_keep_pinned(publisher->log, is_pinned, views);
    return views;
}

static bool show_folders(zd_views *views, const zd_manifest *manifest, zd_error *err)
{
    if (views->checks_all) {
        int64_t started = zd_uptime();
        views->checks_all = !zd_folders_show(views->publisher, manifest, err);
        views->next_inspection = started + rest_per_inspection * (zd_uptime() - started);
        return !views->checks_all;
    }
    ZD_EACH (folder, manifest->changed)
        if (manifest->number != views->shown &&
            !zd_folder_align(views->publisher, manifest, *folder, err))
            return false;
    return true;
}

static bool show(zd_views *views, zd_error *err)
{
    zd_commit_log *log = views->publisher->log;
    const zd_manifest *manifest = zd_commit_log_newest(log);
    /* The tables come before the folders, because `zipperd wait` watches the folders. */
    if (!views->tables.follow(views->tables.context, log, err) ||
        !show_folders(views, manifest, err))
        return false;
    views->shown = manifest->number;
    /* The catalog comes last, because Hive Metastore creates a partition's folder if it is missing.
     */
    const zd_follower *tables = &views->tables;
    return tables->catalog == NULL || tables->offer(tables->context, log, tables->catalog, err);
}

bool zd_views_update(zd_views *views, bool expire, zd_error *err)
{
    zd_commit_log *log = views->publisher->log;
    /* Another shard may be about to write into a folder that this one empties. */
    bool is_alone = views->publisher->shard.count == 1;
    bool ok = zd_commit_log_resolve(log, err);
    /* Expiring with each new commit lets one Iceberg version cover both. */
    if (expire || (views->shown != 0 && zd_commit_log_newest(log)->number != views->shown))
        zd_commit_log_find_expired(log, views->publisher->config->flush.retain_s * ZD_SECOND);
    if (ok && show(views, err))
        return zd_commit_log_delete_expired(log, is_alone, err);
    /* On a full disk, only deleting expired files lets the commit be shown. So they are deleted
     * despite the failure, unless readers can still see them. */
    zd_error later_failure;
    if (zd_commit_log_oldest(log) <= views->shown)
        zd_commit_log_delete_expired(log, is_alone, &later_failure);
    return false;
}

void zd_views_schedule_check(zd_views *views)
{
    views->checks_all |= zd_uptime() >= views->next_inspection;
}

bool zd_views_verify(zd_views *views, zd_console *console, zd_findings *out, zd_error *err)
{
    const zd_manifest *manifest = zd_commit_log_newest(views->publisher->log);
    return zd_folders_verify(views->publisher, manifest, console, out, err) &&
           (views->tables.verify == NULL ||
            views->tables.verify(views->tables.context, manifest, out, err));
}

bool zd_views_repair(zd_views *views, const zd_findings *findings, zd_error *err)
{
    views->checks_all = true;
    views->tables.forget(views->tables.context);
    ZD_EACH (finding, *findings)
        if (finding->kind == ZD_DAMAGED && finding->lost == NULL && !finding->is_metadata &&
            !finding->is_backup &&
            !zd_storage_remove(views->publisher->storage, finding->path, err))
            return false;
    return true;
}
