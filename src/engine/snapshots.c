/* Folds a whole table into the rows that were live at the end of some days. */
#include "internal.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

typedef struct {
    int32_t day;
    int64_t end;
} snapshot_day;

typedef struct {
    zd_fold *fold;
    zd_fold_task *task;
    zd_slice key;
    ZD_LIST(snapshot_day) days; /* in order */
    uint64_t keys, rows;
    zd_progress progress;
} snapshot;

static bool take_if_live(void *context, const zd_version *version, zd_error *err)
{
    snapshot *work = context;
    ZD_EACH (each, work->days) {
        if (version->deleted || (!version->open && version->end < each->end))
            break;
        if (version->start >= each->end)
            continue;
        work->rows++;
        if (!zd_fold_task_snapshot_row(work->task, each->day, work->key, version->row, err))
            return false;
    }
    return true;
}

static bool fold_for_snapshot(void *context, const zd_stored_key *stored, zd_error *err)
{
    snapshot *work = context;
    if (++work->keys % 1024 == 0)
        zd_progress_show(&work->progress, work->keys, -1);
    work->key = stored->key;
    zd_chain chain;
    return zd_fold_key(work->fold, stored->history,
                       &(zd_fold_sink){.context = work, .version = take_if_live}, &chain, err);
}

static void add_day(snapshot *work, const zd_table *table, zd_table_update *table_update,
                    int32_t day)
{
    ZD_PUSH(work->days, (snapshot_day){day, zd_zone_instant(table->zone, (day + 1) * ZD_DAY)});
    zd_table_update_start_snapshot(table_update, day);
}

/* It frees the days. */
static bool fold_days(snapshot *work, zd_view *view, const zd_schema *schema,
                      zd_table_update *table_update, zd_console *console, zd_error *err)
{
    work->progress = zd_progress_start(console, "folding", "chains");
    work->task = zd_table_update_new_task(table_update);
    work->fold = zd_view_new_fold(view, schema, err);
    zd_walk walk = {schema->id, ZD_ALL_KEYS, .context = work, .take = fold_for_snapshot};
    bool ok = work->fold != NULL && zd_view_walk(view, &walk, err) &&
              zd_fold_task_finish(work->task, err);
    zd_fold_free(work->fold);
    free(work->days.items);
    return ok;
}

bool zd_fold_snapshot(zd_view *view, const zd_schema *schema, int32_t day,
                      zd_table_update *table_update, zd_console *console, uint64_t *rows,
                      zd_error *err)
{
    snapshot work = {0};
    add_day(&work, schema->table, table_update, day);
    bool ok = fold_days(&work, view, schema, table_update, console, err);
    *rows = work.rows;
    return ok;
}

bool zd_refold_snapshots(zd_view *view, const zd_schema *schema, const zd_table_listing *listing,
                         int64_t horizon, zd_table_update *table_update, zd_console *console,
                         zd_error *err)
{
    snapshot work = {0};
    ZD_EACH (file, listing->outputs[ZD_SNAPSHOT].files) {
        int32_t day = zd_days_of_path(file->path).first;
        bool is_added = work.days.count > 0 && work.days.items[work.days.count - 1].day == day;
        if (!is_added && zd_zone_instant(schema->table->zone, (day + 1) * ZD_DAY) >= horizon)
            add_day(&work, schema->table, table_update, day);
    }
    return work.days.count == 0 || fold_days(&work, view, schema, table_update, console, err);
}
