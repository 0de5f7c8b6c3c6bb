/* A purge, top to bottom:
 *
 *   1. Flush, and make one more commit, which replaces nothing.
 *   2. Expire all earlier commits, with their files and their Iceberg snapshots.
 *   3. Rewrite the state's files.
 *   4. Make a backup, and delete the older ones.
 *   5. Delete what else a restore could have used.
 *
 * No step depends on what an earlier purge has done, so one that failed is simply run again. */
#include "internal.h"

#include "zipperd/base/clock.h"
#include "zipperd/store/backup.h"

static const char due_name[] = "purge_due";
static const int64_t retry_delay = 600 * ZD_SECOND;

bool zd_read_purge_due(zd_engine *engine, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *mark = NULL;
    bool ok = zd_store_get(engine->store, due_name, &mark, err);
    engine->is_purge_due = mark != NULL;
    return ok;
}

bool zd_set_purge_due(zd_engine *engine, bool is_due, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *mark = is_due ? json_object() : NULL;
    return atomic_exchange(&engine->is_purge_due, is_due) == is_due ||
           zd_store_put(engine->store, due_name, mark, err);
}

/* The Iceberg snapshot of a commit lists the files that it replaced, with their bounds. Another
 * snapshot needs another commit. */
static bool commit_nothing(zd_engine *engine, zd_console *console, zd_error *err)
{
    zd_commit *commit = zd_commit_begin(&engine->setup.publisher, engine->pairing.pair, NULL);
    zd_commit_force(commit);
    ZD_SCOPED(zd_ingested_free)
    zd_ingested ingested = zd_ingested_copy(&zd_commit_log_newest(engine->log)->ingested);
    bool ok = zd_engine_commit(engine, commit, &ingested, console, err);
    zd_commit_free(commit);
    return ok;
}

static bool purge_output(zd_engine *engine, zd_console *console, zd_error *err)
{
    ZD_LOCK(&engine->publishing);
    if (!zd_engine_publish(engine, NULL, console, err) || !zd_check_written(engine, NULL, err) ||
        !commit_nothing(engine, console, err))
        return false;
    console->progress(console, "deleting the replaced files");
    bool ok = zd_views_purge(engine->views, err);
    zd_save_unwritable(engine);
    return ok && zd_check_written(engine, NULL, err) &&
           zd_remove_unlisted(&engine->setup.publisher, err);
}

/* A backup keeps RocksDB from deleting files. */
static bool purge_state(zd_engine *engine, zd_console *console, zd_error *err)
{
    ZD_LOCK(&engine->backing_up);
    return zd_store_purge(engine->store, console, err);
}

static bool purge_backups(zd_engine *engine, zd_console *console, zd_error *err)
{
    const zd_engine_setup *setup = &engine->setup;
    const char *dir = engine->config->backup.dir;
    if (dir == NULL)
        return true;
    console->progress(console, "making a new backup");
    if (!zd_engine_back_up(engine, err))
        return zd_fail_within(err, "the older backups stay until a new one has been made");
    ZD_LOCK(&engine->backing_up);
    return zd_backups_keep_only_newest(setup->backups, dir, setup->backup_writer, err) &&
           (setup->recovery.finish_purge == NULL ||
            setup->recovery.finish_purge(setup->recovery.context, console, err));
}

bool zd_engine_purge(zd_engine *engine, zd_console *console, zd_error *err)
{
    assert(!engine->setup.is_hidden);
    if (console == NULL)
        console = zd_terminal();
    if (!purge_output(engine, console, err) || !purge_state(engine, console, err))
        return false;
    /* The new backup must not have the mark, or each restore of it would purge again. */
    bool was_due = engine->is_purge_due;
    if (zd_set_purge_due(engine, false, err) && purge_backups(engine, console, err))
        return true;
    zd_set_purge_due(engine, was_due, &(zd_error){0}); /* a failed store reports itself */
    return false;
}

bool zd_has_unfinished_erasure(zd_engine *engine)
{
    ZD_LOCK(&engine->lock);
    return engine->erasure_problems.count > 0;
}

void zd_purge_if_due(zd_engine *engine, zd_console *console)
{
    /* The command that finishes an erasure makes the purge itself, once all shards are ready. */
    if (!engine->is_purge_due || engine->setup.is_hidden || zd_uptime() < engine->next_purge ||
        zd_has_unfinished_erasure(engine))
        return;
    engine->next_purge = zd_uptime() + retry_delay;
    zd_error err;
    if (!zd_engine_purge(engine, console, &err))
        zd_console_log(console ? console : zd_terminal(), ZD_ERROR,
                       "erased values may still be in old files or backups, until a later flush "
                       "has deleted those: %s",
                       err.text);
}
