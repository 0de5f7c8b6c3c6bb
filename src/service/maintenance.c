/* Runs flushes and backups, both on request and at regular intervals. */
#include "parts.h"

#include "zipperd/clock.h"

const double zd_flush_buckets[] = {0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120, 600};

static const int64_t flush_retry_delay = 5 * ZD_SECOND, backup_retry_delay = 60 * ZD_SECOND;
/* While ingestion is behind, the pause after a flush is at least this many times as long as the
 * flush took. */
static const int64_t ingestion_share = 4;

/* held_back means that a restored state has not caught up yet, and so may not flush. broken means
 * that the state accepts no more writes, which only a restart fixes. partial means that the flush
 * published everything except what damage in the state holds back. The error of a partial flush
 * names a key, so it stays out of the report, which takes that problem from the manifest. */
typedef enum { flushed, partial, held_back, failed, broken } flush_result;

static bool has_committed(flush_result result)
{
    return result == flushed || result == partial;
}

static void count_flush(zd_service *service, flush_result result, int64_t duration,
                        const zd_error *why)
{
    ZD_LOCK(&service->lock);
    zd_flush_stats *stats = &service->flushes;
    stats->failures += result != flushed && result != held_back;
    stats->failing = !has_committed(result);
    if (stats->failing) {
        stats->failure = *why;
        return;
    }
    zd_log(ZD_DEBUG, "flushed in %.3f s", (double)duration / ZD_SECOND);
    stats->count++;
    stats->total_duration += stats->last_duration = duration;
    for (size_t i = 0; i < ZD_COUNT(zd_flush_buckets); i++)
        stats->in_bucket[i] += (double)duration <= zd_flush_buckets[i] * ZD_SECOND;
}

/* Keeps a failure on the list of problems until a flush succeeds, even in a later process. */
static void save_result(zd_service *service, flush_result result, const zd_error *why)
{
    zd_saved_problems *saved = &service->saved_problems;
    zd_error err;
    if (!(has_committed(result) ? zd_problem_clear(saved, ZD_PROBLEM_FLUSH_FAILING, NULL, "", &err)
                                : zd_problem_save(saved, zd_flush_problem(why), "", &err)))
        zd_log(ZD_WARNING, "cannot save the result of the flush: %s", err.text);
}

static flush_result flush(zd_service *service, zd_console *console, zd_error *err)
{
    ZD_LOCK(&service->flushing);
    int64_t started = zd_uptime();
    zd_store *store = zd_shard_store(service->shard);
    bool catching_up = zd_shard_is_catching_up(service->shard, err);
    if (catching_up && zd_store_sync(store, err)) {
        count_flush(service, held_back, 0, err);
        return held_back;
    }
    zd_pipeline_flush_starts(service->pipeline);
    bool is_partial = false;
    bool ok = !catching_up && zd_service_review_sources(service, console, err) &&
              zd_shard_flush(service->shard, console, &is_partial, err);
    flush_result result = ok                          ? flushed
                          : is_partial                ? partial
                          : zd_store_sync(store, err) ? failed
                                                      : broken;
    if (result == partial && console != NULL && console != zd_terminal())
        zd_log(ZD_ERROR, "%s", err->text);
    if (result == flushed)
        zd_pipeline_flush_succeeded(service->pipeline);
    if (result == broken)
        zd_request_stop();
    else
        save_result(service, result, err);
    count_flush(service, result, zd_uptime() - started, err);
    return result;
}

static bool review_sources(zd_service *service, zd_console *console, zd_error *err)
{
    ZD_LOCK(&service->flushing);
    return zd_service_review_sources(service, console, err);
}

bool zd_service_flush(zd_service *service, zd_console *console, zd_error *err)
{
    zd_relay *relay = service->outlet.relay;
    if (relay != NULL)
        return review_sources(service, console, err) && relay->flush(relay, console, err);
    return flush(service, console, err) == flushed;
}

static bool back_up(zd_service *service, zd_error *err)
{
    if (service->config->backup.dir == NULL)
        return true;
    bool ok = zd_shard_back_up(service->shard, err);
    ZD_LOCK(&service->lock);
    service->backup_failures += !ok;
    if (ok)
        service->backed_up_at = zd_now();
    return ok;
}

bool zd_service_finalize(zd_service *service, zd_console *console, zd_error *err)
{
    if (service->outlet.relay != NULL)
        return zd_service_flush(service, console, err) ||
               zd_fail_within(err,
                              "the shards have not confirmed what was sent, so run this again");
    flush_result result = flush(service, console, err);
    if (result == broken)
        return false;
    if (result == failed)
        return zd_fail_within(
            err, "the changes are stored, but the flush failed; the next one will publish them");
    /* In a cluster, the shard is handed over despite the damage, and its next owner reports it. */
    bool fails = result == partial && service->config->shard_context == NULL;
    if (result != flushed && !fails)
        zd_console_log(console, ZD_WARNING, "%s", err->text);
    zd_error damage = fails ? *err : (zd_error){0};
    if (!back_up(service, err))
        return zd_fail_within(err, "the changes are stored and flushed, but the backup failed");
    return !fails || zd_fail(err, "the changes are stored, but %s", damage.text);
}

/* Waits until the uptime reaches `moment`, or *wanted is set. Returns false once the service is
 * closing. */
static bool wait_until(zd_service *service, int64_t moment, bool *wanted)
{
    ZD_LOCK(&service->lock);
    while (!service->closing && !*wanted && zd_uptime() < moment)
        zd_wait_for(&service->wakes_maintenance, &service->lock, moment - zd_uptime());
    *wanted = false;
    return !service->closing;
}

static void *flush_regularly(void *argument)
{
    zd_service *service = argument;
    int64_t interval = service->config->flush.interval_s * ZD_SECOND;
    zd_throttle throttle = {0};
    for (int64_t next = zd_uptime() + interval;
         wait_until(service, next, &service->flush_wanted);) {
        int64_t started = zd_uptime();
        zd_error err;
        flush_result result = flush(service, NULL, &err);
        if (result == failed && zd_throttle_allows(&throttle, 2))
            zd_log(ZD_ERROR, "the flush failed, and will be tried again: %s", err.text);
        if ((result == partial || result == held_back) && zd_throttle_allows(&throttle, 1))
            zd_log(result == partial ? ZD_ERROR : ZD_WARNING, "%s", err.text);

        int64_t ended = zd_uptime();
        next = has_committed(result) ? started + interval
                                     : ended + ZD_MIN(interval, flush_retry_delay);
        if (zd_pipeline_is_behind(service->pipeline))
            next = ZD_MAX(next, ended + ingestion_share * (ended - started));
    }
    return NULL;
}

static void *back_up_regularly(void *argument)
{
    zd_service *service = argument;
    int64_t interval = service->config->backup.interval_s * ZD_SECOND;
    zd_throttle throttle = {0};
    for (int64_t delay = zd_shard_backup_is_failing(service->shard) ? 0 : interval;
         wait_until(service, zd_uptime() + delay, &(bool){false});) {
        zd_error err;
        bool ok = back_up(service, &err);
        if (!ok && zd_throttle_allows(&throttle, 2))
            zd_log(ZD_ERROR, "the backup failed, and will be tried again: %s", err.text);
        delay = ok ? interval : ZD_MIN(interval, backup_retry_delay);
    }
    return NULL;
}

/* A service with a relay has no state to flush or back up, so this is its only maintenance. */
static void *review_regularly(void *argument)
{
    zd_service *service = argument;
    int64_t interval = service->config->flush.interval_s * ZD_SECOND;
    zd_throttle throttle = {0};
    zd_error err;
    while (wait_until(service, zd_uptime() + interval, &service->flush_wanted))
        if (!review_sources(service, NULL, &err) && zd_throttle_allows(&throttle, 2))
            zd_log(ZD_ERROR, "cannot save the list of problems: %s", err.text);
    return NULL;
}

void zd_maintenance_start(zd_service *service)
{
    if (service->outlet.relay != NULL) {
        service->flusher = zd_thread_start("review", review_regularly, service);
        return;
    }
    service->flusher = zd_thread_start("flush", flush_regularly, service);
    service->backup_thread = zd_thread_start("backup", back_up_regularly, service);
}

static void wake(zd_service *service, bool *reason)
{
    ZD_LOCK(&service->lock);
    *reason = true;
    pthread_cond_broadcast(&service->wakes_maintenance);
}

void zd_service_flush_soon(zd_service *service)
{
    wake(service, &service->flush_wanted);
}

void zd_maintenance_stop(zd_service *service)
{
    wake(service, &service->closing);
    pthread_join(service->flusher, NULL);
    if (service->outlet.relay == NULL)
        pthread_join(service->backup_thread, NULL);
}
