/* What a node says of itself: its report, and the status in its heartbeats. */
#include "node.h"

static void start_report(zd_cluster *cluster, zd_report *out)
{
    zd_service_start_report(&cluster->service, out);
    out->running = false;
    out->kafka.up |= !out->has_kafka;
    out->has_kafka = true;
    out->placement =
        (zd_placement_report){cluster->config->cluster.shards, .topic = cluster->metadata.topic};
}

static void add_counts(zd_node *node, zd_report *out)
{
    zd_late_changes *late = &node->manager.late;
    ZD_LOCK(&late->lock);
    ZD_EACH (table, out->tables)
        table->counted.late = zd_tally_at(&late->tables, table->table->index)->late;
    if (node->earlier == NULL)
        return;
    ZD_SCOPED(zd_report_free) zd_report earlier = zd_report_from_json(out, node->earlier);
    zd_report_add_counts(out, &earlier);
}

/* The text is empty unless the node is outdated and can't reload. The caller holds the shard
 * manager's lock. */
static zd_error describe_refusal(const zd_node *node)
{
    zd_error refusal = {0};
    if (node->refused_generation > node->cluster->definitions.generation)
        zd_fail(&refusal,
                "the node %s waits for its config file to have the cluster's new tables: %s",
                node->manager.member->name, node->refusal.text);
    return refusal;
}

static void add_committer(zd_committer_task *committer, zd_report *out)
{
    zd_error failure = zd_committer_task_failure(committer);
    if (*failure.text == '\0')
        return;
    zd_problems_add(&out->problems, zd_flush_problem(&failure));
    zd_report_note(&out->engines.flush_failure, failure.text);
}

void zd_node_report(zd_node *node, zd_report *out)
{
    zd_shard_manager *manager = &node->manager;
    start_report(node->cluster, out);
    out->running = !manager->temporary;
    out->placement.node = zd_arena_text(&out->arena, manager->member->name);
    out->placement.node_id = manager->member->id;
    if (out->running)
        ZD_PUSH(out->placement.nodes, out->placement.node);
    add_counts(node, out);
    ZD_LOCK(&manager->lock);
    zd_report_kafka_down(out, node->kafka_error.text);
    zd_report_stall(out, describe_refusal(node).text);
    zd_report_stall(out, zd_definitions_failure(&node->cluster->definitions).text);
    zd_report_stall(out, node->unread_partition.text);
    if (!manager->member->is_admitted)
        zd_report_stall(out, "the node has not joined its group yet");
    zd_engine_stats_add(&out->engines, &manager->past);
    for (int shard = 0; shard < node->shards; shard++)
        if (node->tasks[shard] != NULL)
            zd_shard_task_report(node->tasks[shard], out);
    if (node->committer != NULL)
        add_committer(node->committer, out);
}

void zd_cluster_own_report(zd_cluster *cluster, zd_report *out)
{
    ZD_LOCK(&cluster->lock);
    if (cluster->node != NULL)
        zd_node_report(cluster->node, out);
    else
        start_report(cluster, out);
}

zd_node_status *zd_node_describe(zd_node *node)
{
    zd_cluster *cluster = node->cluster;
    zd_node_status *status = zd_node_status_new(node->shards);
    status->name = node->manager.member->name;
    status->id = node->manager.member->id;
    status->generation = cluster->definitions.generation;
    status->purged_revision = node->purged_revision;
    ZD_LOCK(&node->manager.lock);
    status->refused_generation = node->refused_generation;
    zd_error refusal = describe_refusal(node);
    for (int index = 0; index < node->shards; index++) {
        zd_shard_status *shard = &status->shards[index];
        if (node->tasks[index] != NULL)
            *shard = zd_shard_task_status(node->tasks[index], &status->arena);
        if (shard->is_held && *refusal.text != '\0')
            shard->problem = zd_arena_text(&status->arena, refusal.text);
        shard->lost_epoch = node->manager.member->lost_epochs[index];
        shard->has_copy =
            shard->is_open || zd_has_local_copy(&cluster->metadata, cluster->config, index);
    }
    if (node->committer != NULL)
        zd_committer_task_describe(node->committer, status);
    return status;
}
