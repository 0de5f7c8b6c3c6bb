#include "shard_task.h"

#include "applier.h"
#include "report_totals.h"
#include "request_server.h"
#include "shard_claim.h"
#include "shuffle_batch.h"

#include "zipperd/clock.h"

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
    zd_service *service; /* NULL unless the shard is open */
    char *owner;
    bool failing;
    zd_error failure;
};

/* One claim, and what is open under it. */
typedef struct {
    zd_shard_task *task;
    zd_shard_claim shard_claim;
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

static void set_service(zd_shard_task *task, zd_service *service, const char *owner)
{
    ZD_LOCK(&task->manager->lock);
    if (task->service != NULL) {
        ZD_SCOPED(zd_document_free) json_t *last = zd_service_report(task->service);
        zd_report_add_counts(task->manager->past, last);
    }
    task->service = service;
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

static bool update_iceberg(void *context, zd_error *err)
{
    return zd_iceberg_committer_update(
        ((zd_ownership_epoch *)context)->task->cluster->iceberg_committer, err);
}

static void trim(void *context, int64_t offset)
{
    const zd_shard_task *task = ((zd_ownership_epoch *)context)->task;
    zd_cluster *cluster = task->cluster;
    zd_error err;
    /* Keep the last batch, so that the next owner can check its digest. */
    zd_partition_offset trim_before = {(char *)cluster->metadata.topic, task->shard, offset - 1};
    if (offset > 1 && !zd_kafka_trim(cluster->topic.kafka, trim_before, &err))
        zd_log(ZD_WARNING, "%s. The next backup will try again", err.text);
}

static bool ask_offset(zd_shard_task *task, int64_t when, int64_t *out, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets offsets = {0};
    bool ok = zd_topic_offsets(&task->cluster->topic, when, &offsets, err);
    *out = offsets.items[task->shard].offset;
    return ok;
}

static bool claim(zd_shard_claim *shard_claim, zd_error *err)
{
    ZD_SCOPED(zd_fd_close) int metadata_lock = -1;
    return zd_cluster_metadata_lock(shard_claim->metadata, &metadata_lock, err) &&
           zd_shard_claim_acquire(shard_claim, err);
}

static bool open_shard(zd_ownership_epoch *epoch, zd_error *err)
{
    zd_shard_task *task = epoch->task;
    zd_shard_claim *shard_claim = &epoch->shard_claim;
    shard_claim->shard_context.context = epoch;
    shard_claim->shard_context.update_iceberg = update_iceberg;
    shard_claim->shard_context.backed_up = trim;
    if (!claim(shard_claim, err))
        return false;
    set_service(task, NULL, shard_claim->owner);
    int64_t earliest;
    if (!ask_offset(task, ZD_EARLIEST, &earliest, err) ||
        !ask_offset(task, ZD_LATEST, &epoch->first_goal, err) ||
        !zd_shard_claim_fetch_state(shard_claim, earliest, epoch->first_goal, err) ||
        (epoch->kafka = zd_kafka_open(&shard_claim->config, err)) == NULL)
        return false;

    zd_service *service = zd_service_open(
        &shard_claim->config,
        (zd_shard_mode){.writer = true, .serving = true, .takes_over_output = true}, err);
    if (service == NULL)
        return false;
    zd_service_follow_ends(service, epoch->kafka);
    epoch->applier = (zd_applier){&shard_claim->config, service, .late = task->manager->late};
    bool ok = zd_applier_start(&epoch->applier, err);
    task->applied = epoch->applier.applied;
    set_service(task, service, shard_claim->owner);
    epoch->server = (zd_request_server){task->cluster, service, &shard_claim->shard_context,
                                        &task->applied, .published = epoch->applier.published.next};
    zd_partition_offset start = {(char *)shard_claim->metadata->topic, task->shard,
                                 ZD_MAX(epoch->applier.applied - 1, earliest)};
    return ok && (epoch->applier.published.next <= epoch->first_goal || zd_fail_topic_lost(err)) &&
           zd_kafka_assign(epoch->kafka, &(zd_partition_offsets){&start, 1, 1}, err);
}

static void pass_on_source_ends(zd_ownership_epoch *epoch)
{
    zd_cluster *cluster = epoch->task->cluster;
    ZD_LOCK(&cluster->ends.lock);
    if (epoch->ends_seen != cluster->ends.generation)
        zd_service_note_ends(epoch->task->service, cluster->ends.only, &cluster->ends.partitions);
    epoch->ends_seen = cluster->ends.generation;
}

static bool run_periodic_work(zd_ownership_epoch *epoch, zd_error *err)
{
    zd_shard_task *task = epoch->task;
    if (!zd_shard_claim_is_held(&epoch->shard_claim))
        return zd_fail(err, "another node has claimed it, so this one publishes nothing more");
    pass_on_source_ends(epoch);
    if (epoch->first_goal >= 0 && task->applied >= epoch->first_goal) {
        epoch->first_goal = -1;
        zd_service_flush_soon(task->service);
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

static bool hand_over(zd_ownership_epoch *epoch, zd_error *err)
{
    zd_service *service = epoch->task->service;
    pass_on_source_ends(epoch);
    if (!zd_applier_apply(&epoch->applier, err))
        return false;
    /* A state that is behind the files has nothing to add to them, or to the backups. */
    return epoch->applier.applied < epoch->applier.published.next ||
           !zd_shard_claim_is_held(&epoch->shard_claim) ||
           zd_service_finalize(service, zd_terminal(), err);
}

static void serve_one_epoch(zd_shard_task *task)
{
    zd_cluster *cluster = task->cluster;
    zd_ownership_epoch epoch = {.task = task};
    zd_shard_claim_init(&epoch.shard_claim, cluster->config, &cluster->metadata, task->shard);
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

    zd_service *service = task->service;
    set_service(task, NULL, NULL);
    zd_applier_free(&epoch.applier);
    zd_service_close(service);
    zd_kafka_close(epoch.kafka);
    zd_shard_claim_free(&epoch.shard_claim);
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

void zd_shard_task_report(const zd_shard_task *task, json_t *report)
{
    if (task->service != NULL) {
        ZD_SCOPED(zd_document_free) json_t *own = zd_service_report(task->service);
        zd_report_add_shard(report, own);
    }
    json_t *entry =
        zd_partition_report(task->cluster->metadata.topic, task->shard, task->applied, task->end,
                            (double)ZD_MAX(zd_now() - task->waiting_since, 0) / ZD_SECOND);
    zd_report_add_shard_task(report, entry, task->owner, task->service != NULL,
                             task->failing ? task->failure.text : NULL);
}
