#include "node.h"

#include <poll.h>
#include <stdlib.h>

static const int64_t heartbeat_interval = ZD_SECOND;
static const int stop_check_ms = 5;

/* The caller of this function and of the next four holds tasks_lock. */
static void set_shard_task(zd_node *node, int shard, zd_shard_task *task)
{
    ZD_LOCK(&node->manager.lock);
    if (node->tasks[shard] != NULL)
        zd_shard_task_free(node->tasks[shard]);
    node->tasks[shard] = task;
    node->recently_held[shard] = node->has_committed = true;
}

static void set_committer(zd_node *node, zd_committer_task *task)
{
    ZD_LOCK(&node->manager.lock);
    zd_committer_task_free(node->committer);
    node->committer = task;
}

static void end_shard_task(zd_node *node, int shard)
{
    zd_error err;
    bool ok = zd_shard_task_wait(node->tasks[shard], &err);
    zd_stop_mode stop_mode = zd_shard_task_stop_mode(node->tasks[shard]);
    if (!ok && stop_mode == ZD_FINISH && !node->failed) {
        node->failed = true;
        node->failure = err;
    }
    set_shard_task(node, shard, NULL);
    zd_log(node->manager.temporary || stop_mode == ZD_SUSPEND ? ZD_DEBUG : ZD_INFO, "%s shard %d",
           stop_mode == ZD_ABANDON ? "lost" : "gave up", shard);
}

static void steer_shard(zd_node *node, int shard, bool is_lost)
{
    if (node->tasks[shard] != NULL && is_lost)
        zd_shard_task_request_stop(node->tasks[shard], ZD_ABANDON);
    if (node->tasks[shard] != NULL && zd_shard_task_has_ended(node->tasks[shard]))
        end_shard_task(node, shard);
    if (node->finishing)
        return;
    bool is_assigned = zd_member_has_shard(node->manager.member, &node->cluster->log, shard);
    if (node->tasks[shard] == NULL && is_assigned)
        set_shard_task(node, shard, zd_shard_task_start(&node->manager, shard));
    else if (node->tasks[shard] != NULL && !is_assigned)
        zd_shard_task_request_stop(node->tasks[shard], ZD_HAND_OVER);
}

/* It does not depend on the state of shard 0, so that one damaged shard holds up no other. */
static void steer_committer(zd_node *node)
{
    zd_member *member = node->manager.member;
    if (node->committer != NULL && zd_committer_task_has_ended(node->committer)) {
        zd_committer_task_wait(node->committer, &(zd_error){0}); /* it has logged any failure */
        set_committer(node, NULL);
    }
    bool is_assigned = zd_member_has_shard(member, &node->cluster->log, 0);
    if (node->committer == NULL && is_assigned && !node->finishing)
        set_committer(node, zd_committer_task_start(node->cluster, &member->changed));
    else if (node->committer != NULL && !is_assigned)
        zd_committer_task_request_stop(node->committer, false);
}

static void steer_tasks(zd_node *node)
{
    ZD_LOCK(&node->tasks_lock);
    uint64_t losses = node->manager.member->losses;
    for (int shard = 0; shard < node->shards; shard++)
        steer_shard(node, shard, losses != node->losses);
    node->losses = losses;
    steer_committer(node);
}

static void observe_nodes(zd_node *node)
{
    ZD_SCOPED(zd_nodes_free) zd_nodes nodes = zd_node_registry_read(&node->cluster->registry);
    ZD_LOCK(&node->manager.lock);
    for (int shard = 0; shard < node->shards; shard++)
        if (node->tasks[shard] != NULL)
            zd_shard_task_observe(node->tasks[shard], &nodes);
}

static void post_status(const zd_cluster *cluster, const zd_node_status *status)
{
    ZD_SCOPED(zd_buf_free) zd_buf body = {0};
    zd_node_status_put(&body, status);
    zd_control_topic_post(cluster->requests.topic,
                          &(zd_control_record){ZD_HEARTBEAT, .revision = cluster->log.revision,
                                               .body = zd_buf_slice(&body)});
}

static void send_heartbeat(zd_node *node)
{
    ZD_SCOPED(zd_report_free) zd_report report;
    zd_node_report(node, &report);
    ZD_SCOPED(zd_document_free) json_t *json = zd_report_to_json(&report);
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_document_print(&text, json, JSON_COMPACT);
    ZD_SCOPED(zd_node_status_release) zd_node_status *status = zd_node_describe(node);
    status->report = zd_buf_slice(&text);
    post_status(node->cluster, status);
}

static void *supervise(void *argument)
{
    zd_node *node = argument;
    do {
        steer_tasks(node);
        observe_nodes(node);
        send_heartbeat(node);
        zd_wakeup_wait(&node->manager.member->changed, heartbeat_interval);
    } while (!node->stopping);
    return NULL;
}

/* It takes the member and the report. */
static zd_node *node_start(zd_cluster *cluster, zd_member *member, bool temporary, json_t *earlier)
{
    size_t shards = (size_t)cluster->metadata.shards;
    zd_node *node = zd_alloc(1, sizeof *node);
    *node = (zd_node){
        .manager = {cluster, member, temporary, .late.lock = PTHREAD_MUTEX_INITIALIZER,
                    .lock = PTHREAD_MUTEX_INITIALIZER},
        .cluster = cluster,
        .shards = (int)shards,
        .stops_lag_monitor = ZD_WAKEUP_INITIALIZER,
        .earlier = earlier,
        .tasks_lock = PTHREAD_MUTEX_INITIALIZER,
        .recently_held = zd_alloc(shards, sizeof(bool)),
        .losses = member->losses,
        .tasks = zd_alloc(shards, sizeof(zd_shard_task *)),
    };
    zd_fail(&node->kafka_error, "Kafka at %s has not answered yet", cluster->config->kafka.brokers);
    node->supervisor = zd_thread_start("node", supervise, node);
    node->lag_monitor = zd_thread_start("lag", zd_node_monitor_lag, node);
    node->housekeeper = zd_thread_start("housekeeping", zd_node_keep_house, node);
    return node;
}

static void node_free(zd_node *node)
{
    json_decref(node->earlier);
    free(node->manager.late.tables.items);
    free(node->recently_held);
    free(node->tasks);
    free(node);
}

bool zd_cluster_start_node(zd_cluster *cluster, bool temporary, zd_error *err)
{
    ZD_LOCK(&cluster->lock);
    if (cluster->node != NULL)
        return true;
    zd_member *member = zd_metadata_log_check_reshard(&cluster->log, 0, err) &&
                                zd_cluster_probe_storages(cluster->output, cluster->config, err)
                            ? zd_member_start(cluster->config, &cluster->metadata, err)
                            : NULL;
    if (member == NULL)
        return false;
    zd_raise_file_limit(); /* each shard's store keeps many files open */
    zd_sweep_other_states(cluster->config, &cluster->metadata);
    cluster->node = node_start(cluster, member, temporary, NULL);
    return true;
}

/* Returns the previous node. */
static zd_node *set_node(zd_cluster *cluster, zd_node *node)
{
    ZD_LOCK(&cluster->lock);
    zd_node *previous = cluster->node;
    cluster->node = node;
    return previous;
}

/* Returns whether any task is left. */
static bool request_stops(zd_node *node, zd_stop_mode stop_mode)
{
    ZD_LOCK(&node->tasks_lock);
    bool found = false;
    for (int shard = 0; shard < node->shards; shard++) {
        if (node->tasks[shard] != NULL)
            zd_shard_task_request_stop(node->tasks[shard], stop_mode);
        found |= node->tasks[shard] != NULL;
    }
    return found;
}

/* The heartbeats go on while the shards close, so that their next owners wait. */
static void stop_threads(zd_node *node, zd_stop_mode stop_mode)
{
    node->finishing = true;
    while (request_stops(node, stop_mode))
        poll(NULL, 0, stop_check_ms);
    node->stopping = true;
    zd_wakeup_raise(&node->manager.member->changed);
    zd_wakeup_raise(&node->stops_lag_monitor);
    zd_wakeup_raise(&node->cluster->has_new_revision);
    pthread_join(node->supervisor, NULL);
    pthread_join(node->lag_monitor, NULL);
    pthread_join(node->housekeeper, NULL);
}

static bool stop_committer(zd_node *node, bool shows_all, zd_error *err)
{
    zd_committer_task_request_stop(node->committer, shows_all);
    bool ok = zd_committer_task_wait(node->committer, err);
    set_committer(node, NULL);
    return ok;
}

static bool show_without_committer(const zd_cluster *cluster, zd_error *err)
{
    zd_iceberg_committer *committer =
        zd_iceberg_committer_new(cluster->config, &cluster->metadata, err);
    bool ok = committer != NULL && zd_iceberg_committer_show(committer, (zd_show_options){0}, err);
    zd_iceberg_committer_free(committer);
    return ok || zd_fail_within(err, "cannot commit the Iceberg tables");
}

/* When all nodes stop, the committer may be gone before this one's last flush. */
static bool show_last_commits(zd_node *node, zd_error *err)
{
    if (node->committer != NULL && !zd_committer_task_is_stopping(node->committer))
        return stop_committer(node, true, err);
    if (node->committer != NULL)
        stop_committer(node, false, err);
    if (!node->has_committed)
        return true;
    static const atomic_bool never;
    zd_background_console background = zd_background_console_new(&never);
    ZD_SCOPED(zd_document_free)
    json_t *released = node->up ? zd_ask_committer(node->cluster, (zd_show_options){0}, true,
                                                   &background.console, err)
                                : NULL;
    return released != NULL || show_without_committer(node->cluster, err);
}

static void withdraw(const zd_node *node)
{
    ZD_SCOPED(zd_node_status_release) zd_node_status *status = zd_node_status_new(node->shards);
    status->name = node->manager.member->name;
    status->id = node->manager.member->id;
    status->has_stopped = true;
    if (node->up)
        post_status(node->cluster, status);
}

static bool is_up(zd_node *node)
{
    ZD_LOCK(&node->manager.lock);
    return node->up;
}

bool zd_cluster_stop_node(zd_cluster *cluster, zd_error *err)
{
    zd_node *node = set_node(cluster, NULL);
    if (node == NULL)
        return true;
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets ends = {0};
    if (is_up(node))
        zd_node_measure_lag(node, &ends);
    /* Stop the tasks before leaving the group, so that the next owners find finished backups. */
    stop_threads(node, ZD_FINISH);
    withdraw(node);
    bool ok = show_last_commits(node, err);
    zd_member_stop(node->manager.member);
    if (node->failed)
        ok = zd_fail(err, "%s", node->failure.text);
    node_free(node);
    return ok;
}

void zd_cluster_move_node(zd_cluster *from, zd_cluster *to)
{
    zd_node *node = set_node(from, NULL);
    stop_threads(node, ZD_SUSPEND);
    if (node->committer != NULL)
        stop_committer(node, false, &(zd_error){0}); /* the next one commits all the same */
    ZD_SCOPED(zd_report_free) zd_report counts;
    zd_node_report(node, &counts);
    set_node(to, node_start(to, node->manager.member, false, zd_report_to_json(&counts)));
    node_free(node);
}
