#include "shard_task.h"

#include "shuffle_applier.h"

#include "request_server.h"
#include "shard_engine.h"
#include "shuffle_batch.h"

#include "zipperd/base/clock.h"

#include <poll.h>
#include <stdlib.h>

static const int64_t tick = 100 * ZD_MILLISECOND, fresh_for = 2 * ZD_SECOND,
                     finish_timeout = 10 * ZD_SECOND;

struct zd_shard_task {
    zd_shard_manager *manager;
    zd_cluster *cluster;
    int shard;
    pthread_t thread;
    int64_t assigned_at; /* uptime */
    _Atomic zd_stop_mode stop_mode;
    bool hand_over_failed;

    _Atomic int64_t applied, end;
    _Atomic int64_t waiting_since; /* no unapplied batch was sent before this time */

    /* Written under the shard manager's lock. */
    zd_engine *engine; /* NULL unless the shard is open */
    char *owner;
    bool failing;
    zd_error failure;
};

/* One claim, and what is open under it. */
typedef struct {
    zd_shard_task *task;
    zd_shard_claim claim;
    zd_shard_engine shard;
    zd_kafka *kafka;
    zd_applier applier;
    zd_request_server server;
    int64_t first_goal; /* the partition's end at the claim, or -1 once it is reached */
    uint64_t ends_seen;
} zd_ownership_epoch;

static void set_failure(zd_shard_task *task, const zd_error *failure)
{
    ZD_LOCK(&task->manager->lock);
    if (failure != NULL && (!task->failing || strcmp(failure->text, task->failure.text) != 0))
        zd_log(ZD_WARNING, "shard %d: %s", task->shard, failure->text);
    task->failing = failure != NULL;
    if (failure != NULL)
        task->failure = *failure;
}

static void keep_counts(zd_engine_stats *past, zd_engine *engine)
{
    ZD_SCOPED(zd_problems_free) zd_problems ended = {0};
    zd_engine_stats last = zd_engine_read_stats(engine, &ended);
    last.last_duration = last.unflushed_for = last.backed_up_at = 0;
    last.flush_failure = (zd_error){0};
    zd_engine_stats_add(past, &last);
}

static void set_engine(zd_shard_task *task, zd_engine *engine, const char *owner)
{
    ZD_LOCK(&task->manager->lock);
    if (task->engine != NULL)
        keep_counts(&task->manager->past, task->engine);
    task->engine = engine;
    free(task->owner);
    task->owner = owner ? zd_format("%s", owner) : NULL;
}

/* Counts ticks instead of reading the clock, so that time while the process is paused is left
 * out. */
static bool sleep_unless_stopped(const zd_shard_task *task, int64_t duration)
{
    for (; duration > 0 && task->stop_mode == ZD_KEEP_RUNNING; duration -= tick)
        poll(NULL, 0, tick / ZD_MILLISECOND);
    return task->stop_mode == ZD_KEEP_RUNNING;
}

static bool ask_offset(zd_shard_task *task, int64_t when, int64_t *out, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets offsets = {0};
    bool ok = zd_internal_topic_offsets(&task->cluster->topic, when, &offsets, err);
    *out = offsets.items[task->shard].offset;
    return ok;
}

static bool acquire(zd_shard_claim *claim, zd_error *err)
{
    ZD_SCOPED(zd_lock_release) zd_lock *lock = zd_cluster_metadata_lock(claim->metadata, err);
    return lock != NULL && zd_shard_claim_acquire(claim, err);
}

static bool open_shard(zd_ownership_epoch *epoch, zd_error *err)
{
    zd_shard_task *task = epoch->task;
    zd_shard_claim *claim = &epoch->claim;
    if (!acquire(claim, err))
        return false;
    set_engine(task, NULL, claim->owner);
    epoch->shard = (zd_shard_engine){claim, task->cluster->iceberg_committer,
                                     .trimmer = task->cluster->topic.kafka};
    int64_t earliest;
    if (!ask_offset(task, ZD_EARLIEST, &earliest, err) ||
        !ask_offset(task, ZD_LATEST, &epoch->first_goal, err) ||
        !zd_shard_claim_fetch_state(claim, earliest, epoch->first_goal, err) ||
        (epoch->kafka = zd_kafka_open(&claim->config, err)) == NULL ||
        !zd_shard_engine_open(&epoch->shard, err))
        return false;

    zd_engine *engine = epoch->shard.engine;
    zd_watermarks_start_live(zd_engine_watermarks(engine), epoch->kafka);
    zd_engine_start(engine, (zd_flush_hook){0});
    epoch->applier = (zd_applier){&claim->config, engine, .late = task->manager->late};
    bool ok = zd_applier_start(&epoch->applier, err);
    task->applied = epoch->applier.applied;
    set_engine(task, engine, claim->owner);
    epoch->server = (zd_request_server){task->cluster,
                                        engine,
                                        claim,
                                        &task->applied,
                                        .published = epoch->applier.published.next,
                                        .queue = ZD_COMMAND_QUEUE_INITIALIZER};
    zd_partition_offset start = {(char *)claim->metadata->topic, task->shard,
                                 ZD_MAX(epoch->applier.applied - 1, earliest)};
    return ok && (epoch->applier.published.next <= epoch->first_goal || zd_fail_topic_lost(err)) &&
           zd_kafka_assign(epoch->kafka, &(zd_partition_offsets){&start, 1, 1}, err);
}

static void pass_on_source_ends(zd_ownership_epoch *epoch)
{
    zd_cluster *cluster = epoch->task->cluster;
    ZD_LOCK(&cluster->ends.lock);
    if (epoch->ends_seen != cluster->ends.generation)
        zd_watermarks_note_ends(zd_engine_watermarks(epoch->shard.engine), cluster->ends.only,
                                &cluster->ends.partitions);
    epoch->ends_seen = cluster->ends.generation;
}

static bool run_periodic_work(zd_ownership_epoch *epoch, zd_error *err)
{
    zd_shard_task *task = epoch->task;
    if (!zd_shard_claim_is_held(&epoch->claim))
        return zd_fail(err, "another node has claimed it, so this one publishes nothing more");
    pass_on_source_ends(epoch);
    if (epoch->first_goal >= 0 && task->applied >= epoch->first_goal) {
        epoch->first_goal = -1;
        zd_engine_flush_soon(task->engine);
    }
    zd_request_server_work(&epoch->server);
    return true;
}

static bool read_some(zd_ownership_epoch *epoch, int64_t until, zd_error *err)
{
    zd_shard_task *task = epoch->task;
    zd_applier *applier = &epoch->applier;
    for (int64_t timeout = 0, now; (now = zd_uptime()) < until;) {
        zd_delivery delivery;
        if (!zd_kafka_poll(epoch->kafka, ZD_MIN(timeout, until - now + ZD_MILLISECOND), &delivery,
                           err))
            return false;
        if (delivery.kind == ZD_OUT_OF_RANGE)
            return zd_fail(err, "the internal topic no longer has the offset that its state is at");
        timeout = delivery.kind == ZD_MESSAGE ? 0 : tick;
        if (!(delivery.kind == ZD_MESSAGE ? zd_applier_take(applier, &delivery, err)
                                          : zd_applier_apply(applier, err)))
            return false;
        if (task->applied != applier->applied)
            task->waiting_since = applier->time;
        task->applied = applier->applied;
    }
    return true;
}

static bool serve(zd_ownership_epoch *epoch, zd_error *err)
{
    zd_shard_task *task = epoch->task;
    while (task->stop_mode == ZD_KEEP_RUNNING)
        if (!run_periodic_work(epoch, err) || !read_some(epoch, zd_uptime() + tick, err))
            return false;
    for (int64_t deadline = zd_uptime() + finish_timeout, goal = task->end;
         task->stop_mode == ZD_FINISH && task->applied < goal && zd_uptime() < deadline;)
        if (!read_some(epoch, zd_uptime() + tick, err))
            return false;
    return true;
}

/* Damage only causes a warning, since the shard's next owner reports it. */
static bool flush_and_back_up(zd_engine *engine, zd_error *err)
{
    zd_error damage;
    bool ok = zd_engine_finalize(engine, zd_terminal(), &damage, err);
    if (*damage.text != '\0')
        zd_log(ZD_WARNING, "%s", damage.text);
    return ok;
}

static bool hand_over(zd_ownership_epoch *epoch, zd_error *err)
{

    pass_on_source_ends(epoch);
    if (!zd_applier_apply(&epoch->applier, err))
        return false;
    /* A state that is behind the files has nothing to add to them, or to the backups. */
    return epoch->applier.applied < epoch->applier.published.next ||
           !zd_shard_claim_is_held(&epoch->claim) || flush_and_back_up(epoch->shard.engine, err);
}

static void serve_one_epoch(zd_shard_task *task)
{
    zd_cluster *cluster = task->cluster;
    zd_ownership_epoch epoch = {
        task, .claim = zd_shard_claim_new(cluster->config, &cluster->metadata, task->shard)};
    zd_error err;
    bool ok = open_shard(&epoch, &err);
    if (ok) {
        zd_log(task->manager->temporary ? ZD_DEBUG : ZD_INFO, "took shard %d", task->shard);
        set_failure(task, NULL);
    }
    ok = ok && serve(&epoch, &err);
    zd_request_server_stop(&epoch.server);
    if (ok && task->stop_mode != ZD_ABANDON) {
        ok = hand_over(&epoch, &err);
        task->hand_over_failed = !ok;
    }
    if (!ok)
        set_failure(task, &err);

    set_engine(task, NULL, NULL);
    zd_applier_free(&epoch.applier);
    zd_shard_engine_close(&epoch.shard);
    zd_kafka_close(epoch.kafka);
    zd_shard_claim_free(&epoch.claim);
}

/* A node that was paused or disconnected may have lost the shard without knowing it. Its claim
 * would damage no data, but would fence the rightful owner. So unless the assignment is very
 * recent, the task first waits one session, which is the time that the group needs to revoke the
 * shard. */
static void *run_task(void *argument)
{
    zd_shard_task *task = argument;
    if (zd_uptime() - task->assigned_at < fresh_for)
        serve_one_epoch(task);
    while (sleep_unless_stopped(task, task->manager->session))
        serve_one_epoch(task);
    return NULL;
}

zd_shard_task *zd_shard_task_start(zd_shard_manager *manager, int shard)
{
    zd_shard_task *task = zd_alloc(1, sizeof *task);
    *task = (zd_shard_task){.manager = manager,
                            .cluster = manager->cluster,
                            .shard = shard,
                            .assigned_at = zd_uptime(),
                            .applied = -1,
                            .waiting_since = zd_now()};
    task->thread = zd_thread_start("shard", run_task, task);
    return task;
}

void zd_shard_task_request_stop(zd_shard_task *task, zd_stop_mode stop_mode)
{
    task->stop_mode = stop_mode;
}

bool zd_shard_task_wait(zd_shard_task *task, zd_error *err)
{
    pthread_join(task->thread, NULL);
    return !task->hand_over_failed || zd_fail(err, "shard %d: %s", task->shard, task->failure.text);
}

void zd_shard_task_free(zd_shard_task *task)
{
    free(task);
}

void zd_shard_task_note_end(zd_shard_task *task, int64_t end, int64_t asked_at)
{
    task->end = end;
    if (task->applied >= end)
        task->waiting_since = asked_at;
}

void zd_shard_task_report(const zd_shard_task *task, zd_report *report)
{
    const char *problem = task->failing ? zd_arena_text(&report->arena, task->failure.text) : NULL;
    ZD_PUSH(report->placement.shards,
            (zd_shard_report){task->shard, task->engine != NULL, report->placement.node, problem,
                              task->owner ? zd_arena_text(&report->arena, task->owner) : NULL});
    if (task->engine != NULL) {
        zd_report_add_engine(report, task->engine);
        zd_kafka_status_add(
            &report->kafka,
            (zd_lag){task->cluster->metadata.topic, task->shard, task->applied, task->end,
                     (double)ZD_MAX(zd_now() - task->waiting_since, 0) / ZD_SECOND});
    }
    ZD_SCOPED(zd_text_free)
    char *text = zd_format("shard %d: %s", task->shard, problem ? problem : "it is not open yet");
    if (problem != NULL)
        zd_report_stall(report, text);
    else if (task->engine == NULL)
        zd_report_note(&report->other_problem, text);
}
