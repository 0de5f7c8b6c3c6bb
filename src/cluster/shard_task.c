#include "shard_task.h"

#include "shard_engine.h"
#include "shuffle_batch.h"

#include "zipperd/base/clock.h"

#include <poll.h>
#include <stdlib.h>

static const int64_t tick = 100 * ZD_MILLISECOND, fresh_for = 2 * ZD_SECOND,
                     finish_timeout = 10 * ZD_SECOND;
/* A node whose last heartbeat is older than this is not waited for. */
static const int64_t silence_max = 2500 * ZD_MILLISECOND;
enum { hand_over_sessions_max = 6, progress_check_ms = 5 };

struct zd_shard_task {
    zd_shard_manager *manager;
    zd_cluster *cluster;
    int shard;
    pthread_t thread;
    _Atomic zd_stop_mode stop_mode;
    atomic_bool is_stopping, cancels_backup, is_overtaken, has_ended;
    bool hand_over_failed;

    _Atomic int64_t applied, end;
    _Atomic int64_t waiting_since; /* no unapplied batch was sent before this time */

    /* Written under the shard manager's lock. */
    uint64_t epoch;         /* 0 unless the shard is claimed */
    zd_shard_engine *open;  /* NULL unless the shard is open */
    uint64_t former_owners; /* a digest of what the other nodes say of their earlier epochs */
    bool failing;
    zd_error failure;
};

/* One claim, and what is open under it. */
typedef struct {
    zd_shard_task *task;
    zd_shard_claim claim;
    zd_shard_follower follower;
    zd_shard_engine shard;
    zd_kafka *kafka;
    zd_applier applier;
    zd_request_server server;
    /* The node's queue would not do, since a command that holds its turn there waits for these. */
    zd_command_queue queue;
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
    zd_wakeup_raise(&task->manager->member->changed);
}

static void keep_counts(zd_engine_stats *past, zd_engine *engine)
{
    ZD_SCOPED(zd_problems_free) zd_problems ended = {0};
    zd_engine_stats last = zd_engine_read_stats(engine, &ended);
    last.last_duration = last.unflushed_for = last.backed_up_at = 0;
    last.flush_failure = (zd_error){0};
    zd_engine_stats_add(past, &last);
}

static void set_open(zd_shard_task *task, uint64_t epoch, zd_shard_engine *open)
{
    ZD_LOCK(&task->manager->lock);
    if (task->open != NULL)
        keep_counts(&task->manager->past, task->open->engine);
    if (epoch != task->epoch) {
        task->is_overtaken = false;
        task->cancels_backup = task->stop_mode >= ZD_ABANDON;
    }
    task->epoch = epoch;
    task->open = open;
    zd_wakeup_raise(&task->manager->member->changed);
}

/* Counts ticks instead of reading the clock, so that time while the process is paused is left
 * out. */
static bool sleep_unless_stopped(const zd_shard_task *task, int64_t duration)
{
    for (; duration > 0 && !task->is_stopping; duration -= tick)
        poll(NULL, 0, tick / ZD_MILLISECOND);
    return !task->is_stopping;
}

static bool ask_offset(zd_shard_task *task, int64_t when, int64_t *out, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets offsets = {0};
    bool ok = zd_internal_topic_offsets(&task->cluster->topic, when, &offsets, err);
    *out = offsets.items[task->shard].offset;
    return ok;
}

static json_t *ask_committer(void *context, zd_show_options options, zd_error *err)
{
    zd_ownership_epoch *epoch = context;
    zd_background_console background = zd_background_console_new(&epoch->server.stopping);
    return zd_ask_committer(epoch->task->cluster, options, false, &background.console, err);
}

/* It runs once the shard has all that was sent before it, and all that its files have. */
static json_t *execute_request(void *context, const json_t *request, zd_console *console,
                               zd_error *err)
{
    zd_ownership_epoch *epoch = context;
    zd_shard_task *task = epoch->task;
    while (task->applied <
               ZD_MAX(zd_member_long(request, "after"), epoch->applier.published.next) &&
           !console->interrupted(console))
        poll(NULL, 0, progress_check_ms);
    zd_definitions *definitions = &task->cluster->definitions;
    json_t *answer =
        (!console->interrupted(console) || zd_fail(err, "interrupted")) &&
                zd_definitions_reach(definitions, zd_member_unsigned(request, "revision"), err)
            ? zd_execute_request(task->cluster, epoch->shard.engine, &epoch->queue, request,
                                 console, err)
            : NULL;
    if (zd_commit_log_is_fenced(epoch->claim.log) ||
        !zd_definitions_check_current(definitions, &(zd_error){0}))
        err->kind = ZD_ERROR_FENCED;
    return answer;
}

/* A reshard that began between the first check and the claim finds its own claim lost. */
static bool acquire(zd_shard_task *task, zd_shard_claim *claim, zd_error *err)
{
    zd_cluster *cluster = task->cluster;
    if (!zd_shard_claim_acquire(claim, task->manager->member->name, err))
        return false;
    set_open(task, claim->epoch, NULL);
    return zd_metadata_log_check_reshard(&cluster->log, 0, err) &&
           zd_definitions_refresh(&cluster->definitions, err);
}

/* It reads the last applied batch again, to check its digest, unless a purge has deleted that. */
static bool seek(zd_ownership_epoch *epoch, zd_error *err)
{
    zd_shard_task *task = epoch->task;
    int64_t earliest, end, next = epoch->applier.applied_offset.next;
    if (!ask_offset(task, ZD_EARLIEST, &earliest, err) || !ask_offset(task, ZD_LATEST, &end, err))
        return false;
    if (next < earliest || next > end)
        return zd_engine_check_current(epoch->shard.engine, err) &&
               zd_fail(err, "the internal topic no longer has the offset that its state is at");
    zd_partition_offset start = {(char *)epoch->claim.metadata->topic, task->shard,
                                 ZD_MAX(next - 1, earliest)};
    return zd_kafka_assign(epoch->kafka, &(zd_partition_offsets){&start, 1, 1}, err);
}

static bool open_shard(zd_ownership_epoch *epoch, zd_error *err)
{
    zd_shard_task *task = epoch->task;
    zd_cluster *cluster = task->cluster;
    zd_shard_claim *claim = &epoch->claim;
    epoch->follower =
        (zd_shard_follower){task->shard, epoch, ask_committer, &task->manager->member->changed,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    epoch->shard = (zd_shard_engine){claim,
                                     &cluster->definitions,
                                     &epoch->follower,
                                     cluster->topic.kafka,
                                     &cluster->registry,
                                     .cancels_backup = &task->cancels_backup};
    int64_t earliest;
    if (!zd_internal_topic_ensure(&cluster->topic, err) || !acquire(task, claim, err) ||
        !ask_offset(task, ZD_EARLIEST, &earliest, err) ||
        !ask_offset(task, ZD_LATEST, &epoch->first_goal, err) ||
        !zd_shard_claim_fetch_state(claim, earliest, epoch->first_goal, &task->is_stopping, err) ||
        (epoch->kafka = zd_kafka_open_reader(
             &claim->config, zd_internal_topic_message_bytes_max(cluster->config), err)) == NULL ||
        !zd_shard_engine_open(&epoch->shard, err))
        return false;

    zd_engine *engine = epoch->shard.engine;
    epoch->applier = (zd_applier){&cluster->definitions, engine, .late = &task->manager->late};
    if (!zd_applier_start(&epoch->applier, err))
        return false;
    task->applied = epoch->applier.applied;
    epoch->server =
        (zd_request_server){task->shard, claim->epoch, epoch, .execute = execute_request};
    zd_request_server_start(&epoch->server, &cluster->requests);
    zd_watermarks_start_live(zd_engine_watermarks(engine), cluster->topic.kafka);
    zd_engine_start(engine, (zd_flush_hook){0});
    set_open(task, claim->epoch, &epoch->shard);
    return (epoch->applier.published.next <= epoch->first_goal || zd_fail_topic_lost(err)) &&
           seek(epoch, err);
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

static bool is_lost(const zd_ownership_epoch *epoch)
{
    return epoch->task->is_overtaken || zd_commit_log_is_fenced(epoch->claim.log);
}

static bool run_periodic_work(zd_ownership_epoch *epoch, zd_error *err)
{
    zd_shard_task *task = epoch->task;
    if (is_lost(epoch))
        return zd_fail(err, "another node has claimed it, so this one publishes nothing more");
    pass_on_source_ends(epoch);
    if (epoch->first_goal >= 0 && task->applied >= epoch->first_goal) {
        epoch->first_goal = -1;
        zd_engine_flush_soon(epoch->shard.engine);
    }
    return zd_definitions_check_current(&task->cluster->definitions, err);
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
        if (delivery.kind == ZD_OUT_OF_RANGE && !seek(epoch, err))
            return false;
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
    return epoch->applier.applied < epoch->applier.published.next || is_lost(epoch) ||
           flush_and_back_up(epoch->shard.engine, err);
}

static void serve_one_epoch(zd_shard_task *task)
{
    zd_cluster *cluster = task->cluster;
    zd_ownership_epoch epoch = {
        task, zd_shard_claim_new(cluster->config, &cluster->metadata, task->shard),
        .queue = ZD_COMMAND_QUEUE_INITIALIZER};
    zd_error err;
    bool was_open = open_shard(&epoch, &err);
    if (was_open) {
        zd_log(task->manager->temporary ? ZD_DEBUG : ZD_INFO, "took shard %d", task->shard);
        set_failure(task, NULL);
    }
    bool ok = was_open && serve(&epoch, &err);
    zd_request_server_stop(&epoch.server);
    if (ok && task->stop_mode < ZD_ABANDON) {
        ok = hand_over(&epoch, &err);
        task->hand_over_failed = !ok;
    }
    /* The node says why it is outdated, and a restore that was cancelled is no failure. */
    bool is_current = zd_definitions_check_current(&cluster->definitions, &(zd_error){0});
    if (!ok && (task->hand_over_failed || (is_current && (was_open || !task->is_stopping))))
        set_failure(task, &err);

    task->cancels_backup = true;
    set_open(task, task->epoch, NULL);
    zd_applier_free(&epoch.applier);
    zd_shard_engine_close(&epoch.shard);
    zd_shard_follower_free(&epoch.follower);
    zd_kafka_close(epoch.kafka);
    if (epoch.claim.epoch != 0 && (task->stop_mode == ZD_ABANDON || is_lost(&epoch)))
        task->manager->member->lost_epochs[task->shard] = epoch.claim.epoch;
    zd_shard_claim_free(&epoch.claim);
    set_open(task, 0, NULL);
}

static bool is_held_elsewhere(const zd_shard_task *task)
{
    ZD_SCOPED(zd_nodes_free) zd_nodes nodes = zd_node_registry_read(&task->cluster->registry);
    ZD_EACH (node, nodes)
        if (node->age < silence_max && node->status->shards[task->shard].epoch != 0 &&
            node->status->id != task->manager->member->id)
            return true;
    return false;
}

/* The former owner may be making the backup that this node will restore. Returns false if this
 * process was paused meanwhile. */
static bool await_hand_over(const zd_shard_task *task)
{
    for (int64_t left = hand_over_sessions_max * task->manager->member->session;
         left > 0 && is_held_elsewhere(task); left -= tick) {
        int64_t since = zd_uptime();
        if (!sleep_unless_stopped(task, tick) || zd_uptime() - since > fresh_for)
            return false;
    }
    return true;
}

static bool settle_placement(zd_shard_task *task, zd_error *err)
{
    zd_cluster *cluster = task->cluster;
    zd_member *member = task->manager->member;
    ZD_SCOPED(zd_nodes_free) zd_nodes nodes = zd_node_registry_read(&cluster->registry);
    bool ok =
        zd_metadata_log_check_reshard(&cluster->log, 0, err) &&
        zd_member_prefer_copy(member, &cluster->log, cluster->config, &nodes, task->shard, err);
    zd_wakeup_raise(&member->changed);
    return ok;
}

static bool may_claim(zd_shard_task *task)
{
    zd_cluster *cluster = task->cluster;
    zd_error err;
    if (!settle_placement(task, &err)) {
        set_failure(task, &err);
        return false;
    }
    return await_hand_over(task) &&
           zd_member_has_shard(task->manager->member, &cluster->log, task->shard) &&
           zd_definitions_check_current(&cluster->definitions, &err) && !task->is_stopping;
}

/* A node that was paused or disconnected may have lost the shard without knowing it. Its claim
 * would damage no data, but would fence the rightful owner. So after a failure, the task first
 * waits one session, which is the time that the group needs to revoke the shard. */
static void *run_task(void *argument)
{
    zd_shard_task *task = argument;
    do {
        if (may_claim(task))
            serve_one_epoch(task);
    } while (sleep_unless_stopped(task, task->manager->member->session));
    task->has_ended = true;
    zd_wakeup_raise(&task->manager->member->changed);
    return NULL;
}

zd_shard_task *zd_shard_task_start(zd_shard_manager *manager, int shard)
{
    zd_shard_task *task = zd_alloc(1, sizeof *task);
    *task = (zd_shard_task){.manager = manager,
                            .cluster = manager->cluster,
                            .shard = shard,
                            .applied = -1,
                            .waiting_since = zd_now()};
    task->thread = zd_thread_start("shard", run_task, task);
    return task;
}

void zd_shard_task_request_stop(zd_shard_task *task, zd_stop_mode stop_mode)
{
    if (stop_mode > task->stop_mode)
        task->stop_mode = stop_mode;
    if (stop_mode >= ZD_ABANDON)
        task->cancels_backup = true;
    task->is_stopping = true;
}

bool zd_shard_task_has_ended(const zd_shard_task *task)
{
    return task->has_ended;
}

zd_stop_mode zd_shard_task_stop_mode(const zd_shard_task *task)
{
    return task->stop_mode;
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

void zd_shard_task_observe(zd_shard_task *task, const zd_nodes *nodes)
{
    uint64_t former_owners = 0;
    ZD_EACH (node, *nodes) {
        const zd_shard_status *theirs = &node->status->shards[task->shard];
        uint64_t epochs[] = {theirs->epoch, theirs->lost_epoch};
        if (node->status->id != task->manager->member->id &&
            (theirs->epoch != 0 || theirs->lost_epoch != 0))
            former_owners +=
                zd_hash((zd_slice){(const void *)epochs, sizeof epochs}, node->status->id);
        if (task->epoch != 0 && theirs->epoch > task->epoch)
            task->is_overtaken = task->cancels_backup = true;
    }
    bool has_changed = former_owners != task->former_owners;
    task->former_owners = former_owners;
    if (task->open == NULL)
        return;
    /* What a former owner wrote before it noticed its loss is there once it has let go, or died. */
    if (has_changed)
        zd_engine_note_former_writer(task->open->engine);
    const zd_node_status *committer = zd_nodes_committer(nodes);
    zd_shard_follower_note_released(task->open->follower, committer ? committer->released : NULL);
}

zd_shard_status zd_shard_task_status(const zd_shard_task *task, zd_arena *arena)
{
    return (zd_shard_status){.is_held = true,
                             .is_open = task->open != NULL,
                             .epoch = task->epoch,
                             .commit = task->open ? task->open->follower->commit : 0,
                             .problem =
                                 task->failing ? zd_arena_text(arena, task->failure.text) : NULL};
}

void zd_shard_task_report(const zd_shard_task *task, zd_report *report)
{
    const char *problem = zd_shard_task_status(task, &report->arena).problem;
    ZD_PUSH(report->placement.shards,
            (zd_shard_report){task->shard, task->open != NULL, report->placement.node, problem,
                              task->epoch});
    if (task->open != NULL) {
        zd_report_add_engine(report, task->open->engine);
        zd_kafka_status_add(
            &report->kafka,
            (zd_lag){task->cluster->metadata.topic, task->shard, task->applied, task->end,
                     (double)ZD_MAX(zd_now() - task->waiting_since, 0) / ZD_SECOND});
    }
    ZD_SCOPED(zd_text_free)
    char *text = zd_format("shard %d: %s", task->shard, problem ? problem : "it is not open yet");
    if (problem != NULL)
        zd_report_stall(report, text);
    else if (task->open == NULL)
        zd_report_note(&report->other_problem, text);
}
