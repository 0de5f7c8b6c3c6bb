/* The two threads of a node that may wait: one for Kafka, and one for the storage. */
#include "node.h"
#include "shard_purge.h"

static const int64_t round_interval = ZD_SECOND, unread_sessions_max = 4;
/* The heartbeats tell of new records sooner, unless their writer died first. */
static const int64_t log_interval = 10 * ZD_SECOND;
/* A shard that comes back sooner, as in a rolling restart, may find its state still here. */
static const int64_t sweep_interval = 600 * ZD_SECOND;

bool zd_node_measure_lag(zd_node *node, zd_partition_offsets *ends)
{
    zd_error kafka_error;
    int64_t asked_at = zd_now();
    bool up = zd_internal_topic_offsets(&node->cluster->topic, ZD_LATEST, ends, &kafka_error) &&
              zd_control_topic_connect(node->cluster->requests.topic, &kafka_error);
    ZD_LOCK(&node->manager.lock);
    static zd_throttle throttle;
    if (!up && zd_throttle_allows(&throttle, 1))
        zd_log(ZD_WARNING, "%s. Still trying", kafka_error.text);
    if (up != node->up)
        zd_wakeup_raise(&node->manager.member->changed);
    node->up = up;
    node->kafka_error = up ? (zd_error){0} : kafka_error;
    ZD_EACH (end, *ends)
        if (up && node->tasks[end->partition] != NULL)
            zd_shard_task_note_end(node->tasks[end->partition], end->offset, asked_at);
    return up;
}

/* Fails if there is a source partition that no node of the cluster says it reads. */
static bool check_all_read(zd_cluster *cluster, zd_error *err)
{
    ZD_SCOPED(zd_nodes_free) zd_nodes nodes = zd_node_registry_read(&cluster->registry);
    /* A node that is outdated reads nothing, and says why. */
    ZD_EACH (node, nodes)
        if (node->status->generation < cluster->log.generation)
            return true;
    ZD_SCOPED(zd_reports_free)
    zd_reports reports = zd_reports_of(&nodes, &(zd_report){.config = cluster->config});
    ZD_LOCK(&cluster->ends.lock);
    ZD_EACH (position, cluster->ends.partitions)
        if (zd_reports_lag(&reports, position->topic, position->partition) == NULL)
            return zd_fail(err,
                           "no node of this cluster reads %s[%d]; check that all nodes share "
                           "output_dir, and that nothing else is in the group \"%s\"",
                           position->topic, position->partition, cluster->config->kafka.group);
    return true;
}

/* A rebalance also leaves partitions unread for a while, so warn only after several sessions. */
static void check_coverage(zd_node *node, bool up, int64_t *covered_at)
{
    zd_error unread_partition = {0};
    int64_t age = zd_uptime() - *covered_at, session = node->manager.member->session;
    if (age < session)
        return;
    if (!up || node->finishing || node->manager.temporary ||
        check_all_read(node->cluster, &unread_partition))
        *covered_at = zd_uptime();
    else if (age < unread_sessions_max * session)
        return;
    ZD_LOCK(&node->manager.lock);
    if (*unread_partition.text != '\0' && *node->unread_partition.text == '\0')
        zd_log(ZD_WARNING, "%s", unread_partition.text);
    node->unread_partition = unread_partition;
}

void *zd_node_monitor_lag(void *argument)
{
    zd_node *node = argument;
    int64_t covered_at = zd_uptime();
    do {
        ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets ends = {0};
        bool up = zd_node_measure_lag(node, &ends);
        if (up)
            zd_membership_subscribe(node->manager.member->membership, &ends);
        check_coverage(node, up, &covered_at);
        zd_internal_topic_discard_events(&node->cluster->topic);
    } while (!zd_wakeup_wait(&node->stops_lag_monitor, round_interval));
    return NULL;
}

/* Has the process stop, and fail with this error. */
static void give_up(zd_node *node, const zd_error *why)
{
    ZD_LOCK(&node->tasks_lock);
    node->failed = true;
    node->failure = *why;
    zd_request_stop();
}

static void follow_log(zd_node *node, int64_t *read_at)
{
    static zd_throttle throttle;
    zd_cluster *cluster = node->cluster;
    zd_definitions *definitions = &cluster->definitions;
    zd_error err;
    bool is_due = zd_uptime() - *read_at >= log_interval,
         is_current = zd_definitions_check_current(definitions, &err);
    if (!is_due && cluster->announced_revision <= cluster->log.revision &&
        !(is_current && definitions->revision < cluster->log.revision))
        return;
    if (is_due)
        *read_at = zd_uptime();
    uint64_t revision = cluster->log.revision;
    bool ok = (!is_due || zd_cluster_metadata_check_current(&cluster->metadata, &err)) &&
              zd_definitions_refresh(definitions, &err);
    if (revision != cluster->log.revision)
        zd_wakeup_raise(&node->manager.member->changed);
    if (!ok && err.kind == ZD_ERROR_FENCED)
        give_up(node, &err);
    else if (!ok && err.kind != ZD_ERROR_RETRY && zd_throttle_allows(&throttle, 1))
        zd_log(ZD_WARNING, "%s", err.text);
}

static void review(zd_node *node, int64_t *reviewed_at)
{
    static zd_throttle throttle;
    const zd_cluster *cluster = node->cluster;
    if (zd_uptime() - *reviewed_at < cluster->config->flush.interval_s * ZD_SECOND)
        return;
    *reviewed_at = zd_uptime();
    zd_error err;
    if (!zd_ingest_review(cluster->service.ingest, NULL, &err) && zd_throttle_allows(&throttle, 2))
        zd_log(ZD_ERROR, "cannot save the list of problems: %s", err.text);
}

/* `purged` has, for each shard, the last purge that has been dealt with. Returns false if a task
 * that is not the shard's owner may still have an old copy open. */
static bool drop_purged_states(zd_node *node, const json_t *document, uint64_t *purged)
{
    static zd_throttle throttle;
    zd_cluster *cluster = node->cluster;
    ZD_LOCK(&node->tasks_lock);
    bool is_done = true;
    for (int shard = 0; shard < node->shards; shard++) {
        uint64_t commit = zd_purged_commit(document, shard);
        zd_error err;
        if (commit <= purged[shard])
            continue;
        if (node->tasks[shard] != NULL) {
            is_done &= zd_member_has_shard(node->manager.member, &cluster->log, shard);
        } else if (zd_drop_state_before(cluster->config, &cluster->metadata, shard, commit, &err)) {
            purged[shard] = commit;
        } else {
            is_done = false;
            if (zd_throttle_allows(&throttle, 1))
                zd_log(ZD_ERROR, "cannot delete an old copy of a shard: %s", err.text);
        }
    }
    return is_done;
}

static void follow_purges(zd_node *node, uint64_t *purged)
{
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(&node->cluster->log);
    uint64_t revision = zd_member_unsigned(document, "revision");
    if (drop_purged_states(node, document, purged) &&
        atomic_exchange(&node->purged_revision, revision) != revision)
        zd_wakeup_raise(&node->manager.member->changed);
}

/* Deletes the local copies of the shards that other nodes have had open since the last sweep. */
static void sweep(zd_node *node)
{
    zd_cluster *cluster = node->cluster;
    ZD_SCOPED(zd_nodes_free) zd_nodes nodes = zd_node_registry_read(&cluster->registry);
    ZD_LOCK(&node->tasks_lock);
    for (int shard = 0; shard < node->shards; shard++) {
        const zd_node_status *owner = zd_nodes_owner(&nodes, shard);
        zd_error err;
        if (node->tasks[shard] == NULL && !node->recently_held[shard] && owner != NULL &&
            owner->shards[shard].is_open &&
            !zd_drop_state_before(cluster->config, &cluster->metadata, shard, UINT64_MAX, &err))
            zd_log(ZD_WARNING, "%s", err.text);
        node->recently_held[shard] = false;
    }
}

void *zd_node_keep_house(void *argument)
{
    zd_node *node = argument;
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    uint64_t *purged = zd_arena_alloc(&arena, (size_t)node->shards, sizeof *purged);
    int64_t swept_at = zd_uptime(), read_at = swept_at, reviewed_at = swept_at;
    do {
        follow_log(node, &read_at);
        follow_purges(node, purged);
        review(node, &reviewed_at);
        if (zd_uptime() - swept_at > sweep_interval) {
            sweep(node);
            swept_at = zd_uptime();
        }
        zd_wakeup_wait(&node->cluster->has_new_revision, round_interval);
    } while (!node->stopping);
    return NULL;
}
