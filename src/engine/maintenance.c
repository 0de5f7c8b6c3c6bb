/* Runs flushes and backups, both on request and at regular intervals. */
#include "internal.h"

#include "zipperd/base/clock.h"

const double zd_flush_buckets[] = {0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120, 600};

static const int64_t flush_retry_delay = 5 * ZD_SECOND, backup_retry_delay = 60 * ZD_SECOND;
/* While ingestion is behind, the pause after a flush is at least this many times as long as the
 * flush took. */
static const int64_t ingestion_share = 4;

/* catching_up means that the state has not caught up yet, and so may not flush. broken means
 * that the state accepts no more writes, which only a restart fixes, or that another writer has
 * taken over the output. partial means that the flush published everything except what damage in
 * the state or a table's fault holds back. The error of a partial flush may name a key, so it stays
 * out of the report, which has a problem for each such table. */
typedef enum { flushed, partial, catching_up, failed, broken } flush_result;

static bool has_committed(flush_result result)
{
    return result == flushed || result == partial;
}

static void count_flush(zd_engine *engine, flush_result result, int64_t duration,
                        const zd_error *why)
{
    ZD_LOCK(&engine->lock);
    zd_engine_stats *stats = &engine->stats;
    stats->flush_failures += result != flushed && result != catching_up;
    stats->flush_failure = has_committed(result) ? (zd_error){0} : *why;
    if (result == flushed)
        engine->unflushed_since = engine->untaken_since;
    if (!has_committed(result))
        return;
    zd_log(ZD_DEBUG, "flushed in %.3f s", (double)duration / ZD_SECOND);
    stats->flushes++;
    stats->total_duration += stats->last_duration = duration;
    for (size_t i = 0; i < ZD_COUNT(zd_flush_buckets); i++)
        stats->in_bucket[i] += (double)duration <= zd_flush_buckets[i] * ZD_SECOND;
}

/* Keeps a failure on the list of problems until a flush succeeds, even in a later process. */
static void save_result(zd_engine *engine, flush_result result, const zd_error *why)
{
    zd_documents *saved = engine->documents;
    zd_error err;
    if (!(has_committed(result) ? zd_problem_clear(saved, ZD_PROBLEM_FLUSH_FAILING, NULL, "", &err)
                                : zd_problem_save(saved, zd_flush_problem(why), "", &err)))
        zd_log(ZD_WARNING, "cannot save the result of the flush: %s", err.text);
}

bool zd_engine_check_caught_up(zd_engine *engine, zd_error *err)
{
    ZD_LOCK(&engine->publishing);
    return engine->setup.recovery.check_caught_up(engine->setup.recovery.context, err);
}

static bool is_catching_up(zd_engine *engine, zd_error *why)
{
    return !zd_engine_check_caught_up(engine, why) && why->kind == ZD_ERROR_RETRY;
}

static void note_flush_starts(zd_engine *engine)
{
    ZD_LOCK(&engine->lock);
    engine->untaken_since = 0;
}

static flush_result publish(zd_engine *engine, zd_console *console, zd_error *err)
{
    ZD_LOCK(&engine->publishing);
    bool ok = zd_engine_publish(engine, NULL, console, err);
    zd_error later_failure;
    if (!zd_engine_expire(engine, ok ? err : &later_failure) || !ok)
        return failed;
    return zd_check_published(engine, NULL, err) ? flushed : partial;
}

static flush_result flush_once(zd_engine *engine, zd_console *console, zd_error *err)
{
    ZD_LOCK(&engine->flushing);
    int64_t started = zd_uptime();
    flush_result result = catching_up;
    if (!is_catching_up(engine, err)) {
        note_flush_starts(engine);
        bool is_ready =
            engine->hook.run == NULL || engine->hook.run(engine->hook.context, console, err);
        result = is_ready ? publish(engine, console, err) : failed;
        if (result == flushed && !zd_engine_finish_masks(engine, console, err))
            result = failed;
    }
    if (!has_committed(result) &&
        (!zd_store_sync(engine->store, err) || zd_commit_log_is_fenced(engine->log)))
        result = broken;
    if (result == partial && console != NULL && console != zd_terminal())
        zd_log(ZD_ERROR, "%s", err->text);
    bool has_moved = engine->setup.has_peers && zd_commit_log_is_fenced(engine->log);
    if (result == broken && !has_moved)
        zd_request_stop();
    else if (result != broken && result != catching_up)
        save_result(engine, result, err);
    count_flush(engine, result, zd_uptime() - started, err);
    return result;
}

static flush_result flush(zd_engine *engine, zd_console *console, zd_error *err)
{
    flush_result result = flush_once(engine, console, err);
    if (has_committed(result))
        zd_purge_if_due(engine, console);
    return result;
}

bool zd_engine_flush(zd_engine *engine, zd_console *console, zd_error *err)
{
    return flush(engine, console, err) == flushed;
}

static bool raise_horizons(zd_engine *engine, int64_t step, bool *raised, zd_error *err)
{
    ZD_LOCK(&engine->publishing);
    return zd_raise_due_horizons(engine, step, raised, err);
}

bool zd_engine_expire_history(zd_engine *engine, zd_console *console, zd_error *err)
{
    bool raised = false;
    return raise_horizons(engine, ZD_MILLISECOND, &raised, err) &&
           (!raised ||
            (zd_engine_flush(engine, console, err) && zd_engine_await_catalog(engine, err)));
}

bool zd_engine_flush_undamaged(zd_engine *engine, zd_error *err)
{
    return has_committed(flush(engine, NULL, err));
}

bool zd_engine_await_catalog(zd_engine *engine, zd_error *err)
{
    const zd_follower *tables = &engine->setup.follower;
    if (tables->await == NULL)
        return true;
    if (!tables->await(tables->context, err))
        return zd_fail_within(err, "the files are current, but the %s not show them yet",
                              engine->config->catalog.uri ? "catalog does" : "Iceberg tables do");
    /* The catalog has now let go of the files that it pinned during the flush. */
    ZD_LOCK(&engine->publishing);
    return zd_finalize_commit(engine, err);
}

bool zd_engine_finalize(zd_engine *engine, zd_console *console, zd_error *damage, zd_error *err)
{
    flush_result result = flush(engine, console, err);
    *damage = result == partial ? *err : (zd_error){0};
    if (result == broken)
        return false;
    if (result == failed)
        return zd_fail_within(
            err, "the changes are stored, but the flush failed; the next one will publish them");
    if (result == catching_up)
        zd_console_log(console, ZD_WARNING, "%s", err->text);
    return zd_engine_back_up(engine, err) ||
           zd_fail_within(err, "the changes are stored%s, but the backup failed",
                          result == catching_up ? "" : " and flushed");
}

/* A flush failure is also saved in the state. This adds it from memory, because the state itself
 * may have failed. */
zd_engine_stats zd_engine_read_stats(zd_engine *engine, zd_problems *problems)
{
    /* A reader has tried no flush, so it asks what would keep one back. */
    zd_error why;
    bool would_wait = !engine->setup.writer && is_catching_up(engine, &why);
    ZD_LOCK(&engine->lock);
    zd_engine_stats stats = engine->stats;
    stats.unflushed_for = engine->unflushed_since ? zd_uptime() - engine->unflushed_since : 0;
    if (would_wait)
        stats.flush_failure = why;
    if (*stats.flush_failure.text != '\0')
        zd_problems_add(problems, zd_flush_problem(&stats.flush_failure));
    zd_add_backup_problems(engine, problems);
    return stats;
}

zd_engine_progress zd_engine_read_progress(zd_engine *engine)
{
    ZD_LOCK(&engine->lock);
    return (zd_engine_progress){engine->stats, engine->unflushed_since, engine->backup_due};
}

void zd_engine_set_progress(zd_engine *engine, const zd_engine_progress *progress)
{
    ZD_LOCK(&engine->lock);
    engine->stats = progress->stats;
    engine->untaken_since = engine->unflushed_since = progress->unflushed_since;
    engine->backup_due = progress->backup_due;
}

static bool is_behind(zd_engine *engine)
{
    ZD_LOCK(&engine->lock);
    return zd_uptime() < engine->behind_until;
}

/* Waits until the uptime reaches `moment`, or *wanted is set. Returns false once the engine is
 * stopping. */
static bool wait_until(zd_engine *engine, int64_t moment, bool *wanted)
{
    ZD_LOCK(&engine->lock);
    while (!engine->stopping && !*wanted && zd_uptime() < moment)
        zd_wait_for(&engine->wakes_maintenance, &engine->lock, moment - zd_uptime());
    *wanted = false;
    return !engine->stopping;
}

static int64_t next_flush_after(const zd_engine *engine, int64_t started)
{
    int64_t interval = engine->config->flush.interval_s * ZD_SECOND;
    if (!engine->setup.has_peers)
        return started + interval;
    /* This is the multiple of the interval that is nearest to that. */
    int64_t latest = started + interval + interval / 2;
    return latest - (latest + zd_now() - zd_uptime()) % interval;
}

static void *flush_regularly(void *argument)
{
    zd_engine *engine = argument;
    int64_t interval = engine->config->flush.interval_s * ZD_SECOND;
    zd_throttle throttle = {0};
    for (int64_t next = next_flush_after(engine, zd_uptime());
         wait_until(engine, next, &engine->flush_wanted);) {
        int64_t started = zd_uptime();
        zd_error err;
        if (!raise_horizons(engine, ZD_DAY, &(bool){false}, &err) &&
            zd_throttle_allows(&throttle, 2))
            zd_log(ZD_ERROR, "old history can't be removed yet: %s", err.text);
        flush_result result = flush(engine, NULL, &err);
        if (result == failed && zd_throttle_allows(&throttle, 2))
            zd_log(ZD_ERROR, "the flush failed, and will be tried again: %s", err.text);
        if ((result == partial || result == catching_up) && zd_throttle_allows(&throttle, 1))
            zd_log(result == partial ? ZD_ERROR : ZD_WARNING, "%s", err.text);

        int64_t ended = zd_uptime();
        next = has_committed(result) ? next_flush_after(engine, started)
                                     : ended + ZD_MIN(interval, flush_retry_delay);
        if (is_behind(engine))
            next = ZD_MAX(next, ended + ingestion_share * (ended - started));
    }
    return NULL;
}

static void *back_up_regularly(void *argument)
{
    zd_engine *engine = argument;
    int64_t interval = engine->config->backup.interval_s * ZD_SECOND;
    zd_throttle throttle = {0};
    /* A reload does not put the next backup off, or frequent ones would prevent all backups. */
    if (engine->backup_due == 0 || engine->backup_due > zd_uptime() + interval)
        engine->backup_due = zd_uptime() + interval;
    while (wait_until(engine, engine->backup_due, &engine->backup_wanted)) {
        zd_error err;
        bool ok = zd_engine_back_up(engine, &err);
        if (!ok && !zd_is_backup_cancelled(engine) && zd_throttle_allows(&throttle, 2))
            zd_log(ZD_ERROR, "the backup failed, and will be tried again: %s", err.text);
        engine->backup_due = zd_uptime() + (ok ? interval : ZD_MIN(interval, backup_retry_delay));
    }
    return NULL;
}

void zd_engine_start(zd_engine *engine, zd_flush_hook hook)
{
    ZD_LOCK(&engine->flushing);
    engine->hook = hook;
    engine->is_started = true;
    engine->stopping = false;
    engine->flusher = zd_thread_start("flush", flush_regularly, engine);
    engine->backup_thread = zd_thread_start("backup", back_up_regularly, engine);
}

static void wake(zd_engine *engine, bool *reason)
{
    ZD_LOCK(&engine->lock);
    *reason = true;
    pthread_cond_broadcast(&engine->wakes_maintenance);
}

void zd_engine_flush_soon(zd_engine *engine)
{
    wake(engine, &engine->flush_wanted);
    if (zd_backup_is_failing(engine))
        wake(engine, &engine->backup_wanted);
}

void zd_engine_await_backup(zd_engine *engine)
{
    ZD_LOCK(&engine->backing_up);
}

void zd_engine_stop(zd_engine *engine)
{
    if (!engine->is_started)
        return;
    wake(engine, &engine->stopping);
    pthread_join(engine->flusher, NULL);
    pthread_join(engine->backup_thread, NULL);
    engine->is_started = false;
}
