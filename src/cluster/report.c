/* Builds the reports that users see: for this node, and for the whole cluster, which is the sum of
 * the nodes' reports. The lag of each shard is listed with that of the source partitions. */
#include "internal.h"

#include "zipperd/engine/erasure.h"

#include <stdlib.h>

/* The offsets that were queried from the broker, if any. */
typedef struct {
    zd_kafka_status sources;
    zd_problems problems;
    zd_partition_offsets shard_ends;
} broker_offsets;

static void broker_offsets_free(broker_offsets *asked)
{
    zd_kafka_status_free(&asked->sources);
    zd_problems_free(&asked->problems);
    zd_partition_offsets_free(&asked->shard_ends);
}

/* The source topics are queried before the internal topic, so that a change which moves between
 * them meanwhile is still counted as lag. */
static void ask_broker(zd_cluster *cluster, broker_offsets *out)
{
    zd_kafka_status *sources = &out->sources;
    zd_measure_saved_lag(&cluster->service.state, sources, &out->problems);
    zd_error err;
    if (cluster->metadata.token != 0 && sources->up &&
        !(zd_internal_topic_offsets(&cluster->topic, ZD_LATEST, &out->shard_ends, &err) &&
          zd_control_topic_connect(cluster->requests.topic, &err))) {
        sources->up = false;
        sources->problem = err;
    }
}

zd_reports zd_reports_of(const zd_nodes *nodes, const zd_report *model)
{
    zd_reports reports = {0};
    ZD_EACH (node, *nodes) {
        if (node->status->id == model->placement.node_id)
            continue;
        ZD_SCOPED(zd_document_free)
        json_t *json = zd_document_parse(node->status->report, "a heartbeat", &(zd_error){0});
        if (json_is_string(json_object_get(json_object_get(json, "cluster"), "node")))
            ZD_PUSH(reports, zd_report_from_json(model, json));
    }
    return reports;
}

void zd_reports_free(zd_reports *reports)
{
    ZD_EACH (report, *reports)
        zd_report_free(report);
    free(reports->items);
}

const zd_lag *zd_reports_lag(const zd_reports *reports, const char *topic, int32_t partition)
{
    const zd_lag *best = NULL;
    ZD_EACH (report, *reports)
        ZD_EACH (lag, report->kafka.partitions)
            if (lag->partition == partition && strcmp(lag->topic, topic) == 0 &&
                (best == NULL || lag->offset > best->offset))
                best = lag;
    return best;
}

/* The entry for the shard that has the highest epoch, or NULL. */
static const zd_shard_report *find_owner(const zd_reports *reports, int shard)
{
    const zd_shard_report *found = NULL;
    ZD_EACH (report, *reports)
        ZD_EACH (entry, report->placement.shards)
            if (entry->shard == shard && (found == NULL || entry->epoch > found->epoch))
                found = entry;
    return found;
}

/* `lag` has the values that are known without the nodes' heartbeats. */
static void add_lag(zd_report *report, const zd_reports *reports, zd_lag lag)
{
    const zd_lag *reported = zd_reports_lag(reports, lag.topic, lag.partition);
    if (reported != NULL)
        lag = (zd_lag){lag.topic, lag.partition, ZD_MAX(lag.offset, reported->offset),
                       ZD_MAX(lag.end, reported->end), reported->seconds};
    zd_kafka_status_add(&report->kafka, lag);
}

static void list_source_lag(zd_cluster *cluster, const zd_reports *reports,
                            const broker_offsets *asked, zd_report *report)
{
    ZD_EACH (lag, asked->sources.partitions)
        add_lag(report, reports, *lag);
    ZD_LOCK(&cluster->ends.lock);
    ZD_EACH (end, cluster->ends.partitions)
        if (!asked->sources.up && asked->sources.partitions.count == 0)
            add_lag(report, reports,
                    (zd_lag){end->topic, end->partition, 0, ZD_UNKNOWN_OFFSET, -1});
}

static const char *keep(zd_report *report, const char *text)
{
    return text ? zd_arena_text(&report->arena, text) : NULL;
}

/* The caller holds merged_manifest_lock. */
static void list_shards(zd_cluster *cluster, const zd_reports *reports, const broker_offsets *asked,
                        zd_report *report)
{
    const zd_cluster_metadata *metadata = &cluster->metadata;
    const zd_manifest *parts = cluster->merged_manifest.parts;
    for (int shard = 0; shard < metadata->shards; shard++) {
        const zd_shard_report *entry = find_owner(reports, shard);
        ZD_PUSH(report->placement.shards,
                entry ? (zd_shard_report){shard, entry->open, keep(report, entry->node),
                                          keep(report, entry->problem), entry->epoch}
                      : (zd_shard_report){.shard = shard});
        const zd_partition_offset *end =
            zd_partition_offsets_find(&asked->shard_ends, metadata->topic, shard);
        add_lag(report, reports,
                (zd_lag){metadata->topic, shard, parts ? parts[shard].ingested.log_offset : 0,
                         end ? end->offset : ZD_UNKNOWN_OFFSET, -1});
        ZD_SCOPED(zd_text_free) char *problem = zd_format("shard %d has no owner", shard);
        if (entry == NULL && report->running)
            zd_report_stall(report, problem);
    }
}

/* Adds all but the node's shards and its lag. */
static void add_node(zd_report *report, const zd_report *node)
{
    zd_problems_add_all(&report->problems, &node->problems);
    zd_report_add_counts(report, node);
    ZD_EACH (name, node->placement.nodes)
        ZD_PUSH(report->placement.nodes, keep(report, *name));
    if (report->placement.node == NULL)
        report->uptime = ZD_MAX(report->uptime, node->uptime);
    ZD_SCOPED(zd_text_free)
    char *obstacle = zd_format("%s: %s", node->placement.node, zd_report_obstacle(node));
    if (*zd_report_obstacle(node) != '\0')
        zd_report_note(&report->other_problem, obstacle);
}

/* Returns the nodes' reports, with this node's lag and shards in place of its heartbeat. Those are
 * moved out of the report. */
static zd_reports add_other_nodes(zd_cluster *cluster, zd_report *report)
{
    ZD_SCOPED(zd_nodes_free) zd_nodes nodes = zd_node_registry_read(&cluster->registry);
    zd_reports reports = zd_reports_of(&nodes, report);
    ZD_EACH (node, reports)
        add_node(report, node);
    report->running = report->placement.nodes.count > 0;
    zd_report own = {.kafka.partitions = report->kafka.partitions,
                     .placement.shards = report->placement.shards};
    ZD_PUSH_AT(reports, 0, own);
    memset(&report->kafka.partitions, 0, sizeof report->kafka.partitions);
    memset(&report->placement.shards, 0, sizeof report->placement.shards);
    return reports;
}

static void add_rebuild(zd_cluster *cluster, zd_report *out)
{
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(&cluster->log);
    if (json_object_get(document, "rebuild") != NULL)
        zd_problems_add(
            &out->problems,
            (zd_problem){
                ZD_PROBLEM_REBUILD_UNFINISHED, NULL,
                "a rebuild has not finished, and `load` and `erase` are refused until it has",
                "Unless that `zipperd backfill --rebuild` is still running, run it again, or give it up with `zipperd reload`."});
}

/* The caller holds merged_manifest_lock. */
static void add_published(zd_cluster *cluster, zd_report *report)
{
    const zd_cluster_metadata *metadata = &cluster->metadata;
    zd_error err;
    if (metadata->token != 0 && !zd_merged_manifest_refresh(&cluster->merged_manifest, &err))
        zd_report_note(&report->other_problem, err.text);
    if (!zd_add_erasure_problems(metadata->storage, cluster->config, &report->problems, &err))
        zd_report_note(&report->other_problem, err.text);
    add_rebuild(cluster, report);
    ZD_SCOPED(zd_dead_letter_counts_free) zd_dead_letter_counts letters = {0};
    for (int shard = 0; shard < metadata->shards; shard++) {
        ZD_EACH (count, cluster->merged_manifest.parts[shard].ingested.dead_letters)
            zd_dead_letter_counts_add(&letters, count->group, count->letters);
        /* This is read from the output, so that a shard with no owner has it too. */
        ZD_SCOPED(zd_text_free) char *folder = zd_cluster_metadata_shard_folder(metadata, shard);
        zd_add_saved_backup_problems((zd_folder){metadata->storage, folder}, &report->problems);
    }
    zd_report_add_published(report, cluster->service.state.problems,
                            &cluster->merged_manifest.whole, &letters);
}

/* The chain counts cover only this node's shards, so that their sum over the nodes is right. */
static void report_node(zd_cluster *cluster, zd_report *out)
{
    zd_cluster_own_report(cluster, out);
    ZD_LIST(zd_table_report) own = {0};
    ZD_EACH (table, out->tables)
        ZD_PUSH(own, *table);
    ZD_LOCK(&cluster->merged_manifest_lock);
    add_published(cluster, out);
    for (size_t i = 0; i < own.count; i++) {
        out->tables.items[i].active_chains = own.items[i].active_chains;
        out->tables.items[i].history_chains = own.items[i].history_chains;
    }
    free(own.items);
}

static void report_all(zd_cluster *cluster, zd_report_scope scope, const broker_offsets *asked,
                       zd_report *out)
{
    zd_cluster_own_report(cluster, out);
    ZD_SCOPED(zd_reports_free) zd_reports reports = add_other_nodes(cluster, out);
    list_source_lag(cluster, &reports, asked, out);
    zd_report_kafka_down(out, asked->sources.problem.text);
    zd_problems_add_all(&out->problems, &asked->problems);
    ZD_LOCK(&cluster->merged_manifest_lock);
    if (scope != ZD_REPORT_COUNTS)
        add_published(cluster, out);
    list_shards(cluster, &reports, asked, out);
}

void zd_cluster_report(zd_service *service, zd_report_scope scope, zd_report *out)
{
    zd_cluster *cluster = zd_cluster_of(service);
    ZD_SCOPED(broker_offsets_free) broker_offsets asked = {0};
    if (scope == ZD_REPORT_STATUS)
        ask_broker(cluster, &asked);
    if (scope == ZD_REPORT_PROCESS)
        report_node(cluster, out);
    else
        report_all(cluster, scope, &asked, out);
}
