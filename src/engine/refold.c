/* Step 3 of a flush, for one table: threads fold its keys, a range at a time. */
#include "internal.h"

#include "zipperd/base/text.h"
#include "zipperd/schema/cell.h"

#include <stdlib.h>

/* There are more ranges than threads, so that no thread idles for long at the end. Each range
 * leaves partly filled blocks, though, so there should not be too many. */
enum { ranges_per_thread = 8, keys_per_report = 1024, key_bytes_shown = 200 };

typedef struct {
    zd_store *store;
    zd_view *view;
    const zd_schema *schema;
    zd_changes events;
    zd_walks walks;
    ZD_LIST(zd_fold_task *) tasks; /* one for each walk */

    pthread_mutex_t lock; /* guards the rest */
    zd_progress progress;
    uint64_t folded, ranges_done;
    zd_damage *damage;
} refolding;

typedef struct {
    refolding *whole;
    zd_fold_task *task;
    zd_fold *fold;
    zd_staging staging;
    zd_buf placed;
    uint64_t folded;
} range;

static void report(refolding *work, uint64_t keys, bool ends_range)
{
    ZD_LOCK(&work->lock);
    work->folded += keys;
    work->ranges_done += ends_range;
    zd_progress_show(&work->progress, work->folded,
                     work->ranges_done ? (double)work->ranges_done / (double)work->walks.count
                                       : -1);
}

static bool stage(range *work, const zd_stored_key *stored, zd_error *err)
{
    return zd_slice_equal(stored->placed, zd_buf_slice(&work->placed)) ||
           zd_stage_placement(&work->staging, work->whole->schema->id, stored->key,
                              zd_buf_slice(&work->placed), err);
}

static void count_damaged(refolding *work, const zd_error *cause)
{
    ZD_LOCK(&work->lock);
    if (work->damage->keys++ == 0)
        work->damage->cause = *cause;
}

/* The key's rows stay as they are, and the next flush tries it again. err has the cause. */
static bool skip_damaged_key(void *context, const zd_stored_key *stored, zd_error *err)
{
    range *work = context;
    refolding *whole = work->whole;
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    zd_key_print(&key, stored->key, whole->schema->table);
    zd_fail_as(err, ZD_ERROR_CORRUPT, "key %.*s: %s",
               ZD_SHOW(zd_clip(zd_buf_slice(&key), key_bytes_shown)), err->text);
    if (!zd_fold_task_keep_chain(work->task, stored->key, stored->placed, &work->placed))
        return false;
    count_damaged(whole, err);
    return zd_view_defer_key(whole->view, whole->schema->id, stored->key, err) &&
           stage(work, stored, err);
}

static bool ignore_version(void *context, const zd_version *version, zd_error *err)
{
    (void)context, (void)version, (void)err;
    return true;
}

static bool ignore_event(void *context, const zd_event *event, zd_error *err)
{
    (void)context, (void)event, (void)err;
    return true;
}

/* A fold also fails if its rows can't be written. The key's changes are damaged only if the fold
 * fails again with a sink that writes nothing. */
static bool is_damaged(range *work, const zd_stored_key *stored)
{
    const zd_table *table = work->whole->schema->table;
    zd_fold_sink sink = {.version = table->outputs[ZD_ZIPPER] ? ignore_version : NULL,
                         .event = table->outputs[ZD_CHANGES] ? ignore_event : NULL};
    return !zd_history_read_again(stored->reader, ZD_READ_WHOLE, &(zd_error){0}) ||
           !zd_fold_key(work->fold, stored->history, &sink, &(zd_chain){0}, &(zd_error){0});
}

static bool refold_key(void *context, const zd_stored_key *stored, zd_error *err)
{
    range *work = context;
    if (++work->folded % keys_per_report == 0)
        report(work->whole, keys_per_report, false);
    if (zd_fold_task_chain(work->task, work->fold, stored, &work->placed, err))
        return stage(work, stored, err);
    return is_damaged(work, stored) && skip_damaged_key(work, stored, err);
}

static bool refold_range(void *context, size_t index, zd_error *err)
{
    refolding *whole = context;
    range work = {.whole = whole,
                  .task = whole->tasks.items[index],
                  .fold = zd_fold_new(whole->schema, &whole->events),
                  .staging.store = whole->store};
    zd_walk walk = whole->walks.items[index];
    walk.context = &work;
    bool ok = zd_view_walk(whole->view, &walk, err) && zd_staging_write(&work.staging, err) &&
              zd_fold_task_finish(work.task, err);
    report(whole, work.folded % keys_per_report, true);
    zd_fold_free(work.fold);
    zd_staging_free(&work.staging);
    zd_buf_free(&work.placed);
    return ok;
}

bool zd_engine_refold(zd_engine *engine, zd_view *view, const zd_schema *schema, bool all,
                      zd_table_update *table_update, zd_damage *damage, zd_console *console,
                      zd_error *err)
{
    refolding work = {.store = engine->store,
                      .view = view,
                      .schema = schema,
                      .damage = damage,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .progress = zd_progress_start(console, "folding", "chains")};
    zd_walk whole = {.table_id = schema->id,
                     .which = all ? ZD_ALL_KEYS : ZD_DIRTY_KEYS,
                     .take = refold_key,
                     .take_damaged = skip_damaged_key,
                     .extent = zd_table_update_extent(table_update)};
    size_t threads = zd_flush_threads(engine->config);
    bool ok = zd_view_table_events(view, schema->id, &work.events, err) &&
              zd_view_split(view, &whole, threads * ranges_per_thread, &work.walks, err);
    while (work.tasks.count < work.walks.count)
        ZD_PUSH(work.tasks, zd_table_update_new_task(table_update));
    ok = ok && zd_run_parallel(work.walks.count, threads, refold_range, &work, err);

    free(work.events.items);
    free(work.walks.items);
    free(work.tasks.items);
    return ok;
}
