/* A node is a member of the shards' consumer group. It starts and stops shard tasks as the group
 * assigns and revokes shards. A monitor thread measures their lag, sends the heartbeat, and
 * saves the problems that decoding has found. */

#include "shard_purge.h"
#include "shard_task.h"

#include "zipperd/base/clock.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static const int64_t round_interval = ZD_SECOND, unread_sessions_max = 4;
/* A shard that comes back sooner, as in a rolling restart, may find its state still here. */
static const int64_t sweep_interval = 600 * ZD_SECOND;

struct zd_node {
    zd_shard_manager manager;
    int shards, lock_fd;
    char *name;
    zd_membership *membership;
    pthread_t monitor;
    uint64_t *purged;      /* for each shard, the last purge that the monitor has dealt with */
    atomic_bool admitted;  /* the group has sent an assignment */
    atomic_bool finishing; /* the node takes no more shards */

    pthread_mutex_t tasks_lock; /* held while tasks start or stop; guards the next three */
    bool *recently_held;        /* for each shard: whether it was held since the last sweep */
    bool failed;
    zd_error failure;

    /* The shard manager's lock guards the rest. */
    pthread_cond_t wakes_monitor;
    bool stopping;
    zd_shard_task **tasks; /* for each shard; NULL unless it is this node's */
    bool up;
    zd_error kafka_error;      /* why Kafka is down, unless `up` is set */
    zd_error unread_partition; /* names a source partition that no node reads, or has empty text */
};

static void set_shard_task(zd_node *node, int shard, zd_shard_task *task)
{
    ZD_LOCK(&node->manager.lock);
    if (node->tasks[shard] != NULL)
        zd_shard_task_free(node->tasks[shard]);
    node->tasks[shard] = task;
    node->recently_held[shard] = true;
}

static void on_assign(void *context, const zd_partition_offsets *partitions)
{
    zd_node *node = context;
    ZD_LOCK(&node->tasks_lock);
    node->admitted = true;
    ZD_EACH (assigned, *partitions)
        if (!node->finishing && assigned->partition < node->shards &&
            node->tasks[assigned->partition] == NULL)
            set_shard_task(node, assigned->partition,
                           zd_shard_task_start(&node->manager, assigned->partition));
}

/* Stops the tasks of the given shards or, if `partitions` is NULL, of all shards. */
static void end_shard_tasks(zd_node *node, const zd_partition_offsets *partitions,
                            zd_stop_mode stop_mode)
{
    const char *topic = node->manager.cluster->metadata.topic;
    ZD_LOCK(&node->tasks_lock);
    ZD_LIST(int) leaving = {0};
    for (int shard = 0; shard < node->shards; shard++)
        if (node->tasks[shard] != NULL &&
            (partitions == NULL || zd_partition_offsets_find(partitions, topic, shard)))
            zd_shard_task_request_stop(node->tasks[*ZD_PUSH(leaving, shard)], stop_mode);
    ZD_EACH (shard, leaving) {
        zd_error err;
        if (!zd_shard_task_wait(node->tasks[*shard], &err) && stop_mode == ZD_FINISH &&
            !node->failed) {
            node->failed = true;
            node->failure = err;
        }
        set_shard_task(node, *shard, NULL);
        zd_log(node->manager.temporary ? ZD_DEBUG : ZD_INFO, "%s shard %d",
               stop_mode == ZD_ABANDON ? "lost" : "gave up", *shard);
    }
    free(leaving.items);
}

static void on_revoke(void *context, const zd_partition_offsets *partitions, bool orderly)
{
    end_shard_tasks(context, partitions, orderly ? ZD_HAND_OVER : ZD_ABANDON);
}

static bool measure_lag(zd_node *node, zd_partition_offsets *ends)
{
    zd_error kafka_error;
    int64_t asked_at = zd_now();
    bool up =
        zd_internal_topic_offsets(&node->manager.cluster->topic, ZD_LATEST, ends, &kafka_error);
    ZD_LOCK(&node->manager.lock);
    static zd_throttle throttle;
    if (!up && zd_throttle_allows(&throttle, 1))
        zd_log(ZD_WARNING, "%s. Still trying", kafka_error.text);
    node->up = up;
    node->kafka_error = up ? (zd_error){0} : kafka_error;
    ZD_EACH (end, *ends)
        if (up && node->tasks[end->partition] != NULL)
            zd_shard_task_note_end(node->tasks[end->partition], end->offset, asked_at);
    return up;
}

/* A rebalance also leaves partitions unread for a while, so warn only after several sessions. */
static void check_coverage(zd_node *node, bool up, int64_t *covered_at)
{
    zd_error unread_partition = {0};
    int64_t age = zd_uptime() - *covered_at;
    if (age < node->manager.session)
        return;
    if (!up || node->finishing || node->manager.temporary ||
        zd_source_offsets_check_covered(node->manager.cluster, &unread_partition))
        *covered_at = zd_uptime();
    else if (age < unread_sessions_max * node->manager.session)
        return;
    ZD_LOCK(&node->manager.lock);
    if (*unread_partition.text != '\0' && *node->unread_partition.text == '\0')
        zd_log(ZD_WARNING, "%s", unread_partition.text);
    node->unread_partition = unread_partition;
}

static void sweep(zd_node *node)
{
    const zd_cluster *cluster = node->manager.cluster;
    zd_sweep_heartbeats(&cluster->metadata);
    ZD_LOCK(&node->tasks_lock);
    for (int shard = 0; shard < node->shards; shard++) {
        if (node->tasks[shard] == NULL && !node->recently_held[shard])
            zd_sweep_local_state(cluster, shard);
        node->recently_held[shard] = false;
    }
}

static bool drop_purged_states(zd_node *node, zd_error *err)
{
    const zd_cluster *cluster = node->manager.cluster;
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    uint64_t *marks = zd_arena_alloc(&arena, (size_t)node->shards, sizeof *marks);
    bool ok = zd_read_purge_marks(&cluster->metadata, marks, err);
    /* A task that is stopping may hold the lock for long, and the heartbeat must not wait. */
    if (pthread_mutex_trylock(&node->tasks_lock) != 0)
        return ok;
    for (int shard = 0; ok && shard < node->shards; shard++) {
        if (node->tasks[shard] != NULL || marks[shard] <= node->purged[shard])
            continue;
        ok = zd_drop_state_before(cluster->config, &cluster->metadata, shard, marks[shard], err);
        if (ok)
            node->purged[shard] = marks[shard];
    }
    pthread_mutex_unlock(&node->tasks_lock);
    return ok;
}

static void follow_purges(zd_node *node)
{
    static zd_throttle throttle;
    zd_error err;
    if (!drop_purged_states(node, &err) && zd_throttle_allows(&throttle, 1))
        zd_log(ZD_ERROR, "cannot delete an old copy of a shard: %s", err.text);
}

static void give_up(zd_node *node, const zd_error *why)
{
    ZD_LOCK(&node->tasks_lock);
    node->failed = true;
    node->failure = *why;
    zd_request_stop();
}

static void start_report(zd_cluster *cluster, zd_report *out)
{
    zd_service_start_report(&cluster->service, out);
    out->running = false;
    out->kafka.up |= !out->has_kafka;
    out->has_kafka = true;
    out->placement =
        (zd_placement_report){cluster->config->cluster.shards, .topic = cluster->metadata.topic};
}

static void report_node(zd_node *node, zd_report *out)
{
    zd_shard_manager *manager = &node->manager;
    start_report(manager->cluster, out);
    out->running = !manager->temporary;
    out->placement.node = zd_arena_text(&out->arena, node->name);
    if (out->running)
        ZD_PUSH(out->placement.nodes, out->placement.node);
    for (size_t i = 0; i < out->tables.count; i++)
        out->tables.items[i].counted.late = manager->late[i];
    ZD_LOCK(&manager->lock);
    zd_report_kafka_down(out, node->kafka_error.text);
    zd_report_stall(out, node->unread_partition.text);
    if (!node->admitted)
        zd_report_stall(out, "the node has not joined its group yet");
    zd_engine_stats_add(&out->engines, &manager->past);
    for (int shard = 0; shard < node->shards; shard++)
        if (node->tasks[shard] != NULL)
            zd_shard_task_report(node->tasks[shard], out);
}

void zd_cluster_own_report(zd_cluster *cluster, zd_report *out)
{
    ZD_LOCK(&cluster->lock);
    if (cluster->node != NULL)
        report_node(cluster->node, out);
    else
        start_report(cluster, out);
}

static void review(zd_node *node, int64_t *reviewed_at)
{
    static zd_throttle throttle;
    const zd_cluster *cluster = node->manager.cluster;
    if (zd_uptime() - *reviewed_at < cluster->config->flush.interval_s * ZD_SECOND)
        return;
    *reviewed_at = zd_uptime();
    zd_error err;
    if (!zd_ingest_review(cluster->service.ingest, NULL, &err) && zd_throttle_allows(&throttle, 2))
        zd_log(ZD_ERROR, "cannot save the list of problems: %s", err.text);
}

/* Returns false if a reshard has replaced the cluster, so that the node must stop. */
static bool send_heartbeat(zd_node *node)
{
    static zd_throttle throttle;
    const zd_cluster_metadata *metadata = &node->manager.cluster->metadata;
    ZD_SCOPED(zd_report_free) zd_report report;
    report_node(node, &report);
    zd_error err;
    if (zd_cluster_metadata_check_current(metadata, &err) &&
        zd_node_registry_send_heartbeat(metadata, &report, node->purged, &err))
        return true;
    if (err.kind == ZD_ERROR_FENCED)
        give_up(node, &err);
    else if (zd_throttle_allows(&throttle, 1))
        zd_log(ZD_WARNING, "%s", err.text);
    return err.kind != ZD_ERROR_FENCED;
}

/* False once it is time to stop. */
static bool wait_for_round(zd_node *node)
{
    ZD_LOCK(&node->manager.lock);
    if (!node->stopping)
        zd_wait_for(&node->wakes_monitor, &node->manager.lock, round_interval);
    return !node->stopping;
}

static void *run_monitor(void *argument)
{
    zd_node *node = argument;
    int64_t swept_at = zd_uptime(), covered_at = swept_at, reviewed_at = swept_at;
    do {
        ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets ends = {0};
        bool up = measure_lag(node, &ends);
        if (up)
            zd_membership_subscribe(node->membership, &ends);
        check_coverage(node, up, &covered_at);
        review(node, &reviewed_at);
        follow_purges(node);
        zd_internal_topic_discard_events(&node->manager.cluster->topic);
        if (zd_uptime() - swept_at > sweep_interval) {
            sweep(node);
            swept_at = zd_uptime();
        }
    } while (send_heartbeat(node) && wait_for_round(node));
    return NULL;
}

static char *node_name(void)
{
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, sizeof host - 1);
    /* The name goes into a metric's label and a file's name. */
    host[strspn(host, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.")] = '\0';
    return zd_format("%s:%d", host, (int)getpid());
}

static void node_free(zd_node *node)
{
    zd_fd_close(&node->lock_fd);

    free(node->manager.late);
    free(node->name);
    free(node->purged);
    free(node->recently_held);
    free(node->tasks);
    free(node);
}

static zd_node *start_node(zd_cluster *cluster, bool temporary, zd_error *err)
{
    const zd_config *config = cluster->config;
    size_t shards = (size_t)cluster->metadata.shards;
    zd_node *node = zd_alloc(1, sizeof *node);
    *node = (zd_node){
        .manager = {cluster, temporary, .late = zd_alloc(config->tables.count, sizeof(uint64_t)),
                    .lock = PTHREAD_MUTEX_INITIALIZER},
        .shards = (int)shards,
        .lock_fd = -1,
        .name = node_name(),
        .purged = zd_alloc(shards, sizeof(uint64_t)),
        .tasks_lock = PTHREAD_MUTEX_INITIALIZER,
        .recently_held = zd_alloc(shards, sizeof(bool)),
        .wakes_monitor = PTHREAD_COND_INITIALIZER,
        .tasks = zd_alloc(shards, sizeof(zd_shard_task *)),
    };
    zd_fail(&node->kafka_error, "Kafka at %s has not answered yet", config->kafka.brokers);
    zd_membership_settings settings = {cluster->metadata.topic, true, node, on_assign, on_revoke};
    ZD_SCOPED(zd_lock_release)
    zd_lock *metadata_lock = zd_cluster_metadata_lock(&cluster->metadata, err);
    if (metadata_lock == NULL || !zd_lock_state(config, &node->lock_fd, err) ||
        (node->membership = zd_membership_start(config, settings, err)) == NULL) {
        node_free(node);
        return NULL;
    }
    zd_raise_file_limit(); /* each shard's store may keep 256 open */
    zd_sweep_other_states(config, &cluster->metadata);
    node->manager.session = zd_membership_session(node->membership);
    node->monitor = zd_thread_start("monitor", run_monitor, node);
    return node;
}

bool zd_cluster_start_node(zd_cluster *cluster, bool temporary, zd_error *err)
{
    ZD_LOCK(&cluster->lock);
    if (cluster->node == NULL)
        cluster->node = start_node(cluster, temporary, err);
    return cluster->node != NULL;
}

static zd_node *take_node(zd_cluster *cluster)
{
    ZD_LOCK(&cluster->lock);
    zd_node *node = cluster->node;
    cluster->node = NULL;
    return node;
}

static bool is_up(zd_node *node)
{
    ZD_LOCK(&node->manager.lock);
    return node->up;
}

static void stop_monitor(zd_node *node)
{
    ZD_LOCK(&node->manager.lock);
    node->stopping = true;
    pthread_cond_signal(&node->wakes_monitor);
}

bool zd_cluster_stop_node(zd_cluster *cluster, zd_error *err)
{
    zd_node *node = take_node(cluster);
    if (node == NULL)
        return true;
    node->finishing = true;
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets ends = {0};
    if (is_up(node))
        measure_lag(node, &ends);
    /* Stop the tasks before leaving the group, so that the next owners find finished backups. */
    end_shard_tasks(node, NULL, ZD_FINISH);
    stop_monitor(node);
    pthread_join(node->monitor, NULL);
    zd_membership_stop(node->membership);
    zd_node_registry_withdraw(&node->manager.cluster->metadata, node->name);
    bool ok = !node->failed || zd_fail(err, "%s", node->failure.text);
    node_free(node);
    return ok;
}
