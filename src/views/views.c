/* Brings the views up to the newest commit, and then deletes the files that no view needs. */
#include "folders.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

/* A check of all links lists every folder, so the time between inspections is this many times the
 * duration of one. */
static const int64_t rest_per_inspection = 50;
/* On a remote storage, a copy can arrive long after it was sent, and bring back a replaced file.
 * The folders are inspected at this interval, and at every flush while that is likely. */
static const int64_t remote_inspection_interval = 900 * ZD_SECOND;

/* A table whose views a fault has kept from following the commits. */
typedef struct {
    char *name;
    uint64_t shown; /* the last commit that they showed in full, or 0 if that is not known */
} lagging_table;

struct zd_views {
    const zd_publisher *publisher;
    zd_follower tables;
    uint64_t shown; /* the last commit that readers can see in full, apart from these tables */
    ZD_LIST(lagging_table) lagging;

    bool is_catalog_current; /* it is known to name no file that was replaced */
    bool checks_all;         /* the next update looks at every folder */
    int64_t next_inspection, inspected_at;
    int64_t
        late_copies_until; /* an uptime; those of a writer that was killed may arrive until then */
};

static const lagging_table *find_lagging(const zd_views *views, const char *name)
{
    ZD_EACH (table, views->lagging)
        if (strcmp(table->name, name) == 0)
            return table;
    return NULL;
}

static bool is_pinned(void *context, const char *path, uint64_t replaced_by)
{
    const zd_views *views = context;
    ZD_SCOPED(zd_text_free) char *name = zd_table_of_path(path);
    const lagging_table *table = find_lagging(views, name);
    return (table != NULL && replaced_by > table->shown) ||
           (views->tables.pins != NULL && !views->is_catalog_current &&
            views->tables.pins(views->tables.context, path, replaced_by));
}

zd_views *zd_views_new(const zd_publisher *publisher, zd_follower tables)
{
    zd_views *views = zd_alloc(1, sizeof *views);
    *views = (zd_views){.publisher = publisher, .tables = tables, .checks_all = true};
    zd_commit_log_keep_pinned(publisher->log, is_pinned, views);
    return views;
}

void zd_views_free(zd_views *views)
{
    ZD_EACH (table, views->lagging)
        free(table->name);
    free(views->lagging.items);
    free(views);
}

static void note_lagging(zd_views *views)
{
    ZD_EACH (fault, zd_commit_log_faults(views->publisher->log)->list)
        if (find_lagging(views, fault->table) == NULL)
            ZD_PUSH(views->lagging, (lagging_table){zd_format("%s", fault->table), views->shown});
}

/* Their folders may have missed any number of commits. */
static bool catch_up_lagging(zd_views *views, const zd_manifest *manifest, zd_error *err)
{
    zd_table_faults *faults = zd_commit_log_faults(views->publisher->log);
    for (size_t i = views->lagging.count; i-- > 0;) {
        lagging_table *table = &views->lagging.items[i];
        if (!zd_folders_inspect_table(views->publisher, manifest, table->name, err))
            return false;
        if (zd_table_faults_have(faults, table->name))
            continue;
        free(table->name);
        *table = views->lagging.items[--views->lagging.count];
    }
    return true;
}

static bool inspect_folders(zd_views *views, const zd_manifest *manifest, zd_error *err)
{
    int64_t started = views->inspected_at = zd_uptime();
    bool lacked_files = false;
    views->checks_all = !zd_folders_inspect(views->publisher, manifest, &lacked_files, err);
    views->next_inspection = started + rest_per_inspection * (zd_uptime() - started);
    if (lacked_files && views->shown == 0)
        views->late_copies_until = started + remote_inspection_interval;
    return !views->checks_all;
}

static bool is_remote_inspection_due(const zd_views *views)
{
    zd_storage *storage = views->publisher->storage;
    int64_t now = zd_uptime();
    return zd_storage_is_remote(storage) &&
           (!zd_storage_is_settled(storage) || now < views->late_copies_until ||
            now >= views->inspected_at + remote_inspection_interval);
}

static bool show_folders(zd_views *views, const zd_manifest *manifest, zd_error *err)
{
    if (views->checks_all)
        return inspect_folders(views, manifest, err);
    return manifest->number == views->shown || zd_folders_follow(views->publisher, manifest, err);
}

static bool show(zd_views *views, zd_error *err)
{
    zd_commit_log *log = views->publisher->log;
    const zd_manifest *manifest = zd_commit_log_newest(log);
    /* One machine's tables come before the folders, because `zipperd wait` watches the folders. */
    if (!views->tables.follow(views->tables.context, log, err) ||
        !show_folders(views, manifest, err) || !catch_up_lagging(views, manifest, err))
        return false;
    note_lagging(views);
    views->shown = manifest->number;
    /* The catalog comes last, because Hive Metastore creates a partition's folder if it is missing.
     */
    const zd_follower *tables = &views->tables;
    return tables->offer == NULL || tables->offer(tables->context, log, err);
}

bool zd_views_update(zd_views *views, bool expire, zd_error *err)
{
    zd_commit_log *log = views->publisher->log;
    /* Another shard may be about to write into a folder that this one empties. */
    bool is_alone = views->publisher->shard.count == 1;
    views->checks_all |= expire && is_remote_inspection_due(views);
    /* A writer that another has overtaken would put its old files back into the folders. */
    bool ok = zd_commit_log_resolve(log, err) &&
              (!views->checks_all || zd_commit_log_check_current(log, err));
    /* Expiring with each new commit lets one Iceberg version cover both. */
    if (expire || (views->shown != 0 && zd_commit_log_newest(log)->number != views->shown))
        zd_commit_log_find_expired(log, views->publisher->config->flush.retain_s * ZD_SECOND);
    bool is_shown = ok && show(views, err);
    /* On a full disk, only deleting expired files lets the commit be shown. So they are deleted
     * despite the failure, unless readers can still see them. */
    zd_error later_failure;
    bool is_deleted = (is_shown || zd_commit_log_oldest(log) <= views->shown) &&
                      zd_commit_log_delete_expired(log, is_alone, is_shown ? err : &later_failure);
    note_lagging(views);
    return is_shown && is_deleted;
}

bool zd_views_purge(zd_views *views, zd_error *err)
{
    /* A commit may seem to lie in the future, if the clock has been set back. */
    static const int64_t no_retention = INT64_MIN / 2;
    zd_commit_log *log = views->publisher->log;
    zd_commit_log_find_expired(log, no_retention);
    if (zd_commit_log_oldest(log) < zd_commit_log_newest(log)->number)
        return zd_fail(err, "cannot read the older manifests in %s",
                       views->publisher->config->output_dir);
    views->checks_all = true;
    views->tables.start_purge(views->tables.context);
    if (!zd_views_update(views, false, err))
        return false;
    if (views->tables.await == NULL)
        return true;
    if (!views->tables.await(views->tables.context, err))
        return zd_fail_within(err, "the %s the old files",
                              views->publisher->config->catalog.uri ? "catalog still names"
                                                                    : "Iceberg tables still name");
    views->is_catalog_current = true;
    bool ok = zd_views_update(views, false, err);
    views->is_catalog_current = false;
    return ok;
}

void zd_views_check_all(zd_views *views)
{
    views->checks_all = true;
}

void zd_views_schedule_check(zd_views *views)
{
    views->checks_all |=
        !zd_storage_is_remote(views->publisher->storage) && zd_uptime() >= views->next_inspection;
}

static bool verify_segments(const zd_publisher *publisher, zd_findings *out, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names faulty = {0};
    if (!zd_commit_log_verify(publisher->log, &faulty, err))
        return false;
    zd_findings_add_metadata(out, publisher->storage, &faulty);
    return true;
}

bool zd_views_verify(zd_views *views, zd_console *console, zd_findings *out, zd_error *err)
{
    const zd_manifest *manifest = zd_commit_log_newest(views->publisher->log);
    return verify_segments(views->publisher, out, err) &&
           zd_folders_verify(views->publisher, manifest, console, out, err) &&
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
