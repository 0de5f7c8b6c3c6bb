/* Builds the reports that users see: for this node, and for the whole cluster. */
#include "report_totals.h"

static json_t *own_report(zd_cluster *cluster)
{
    ZD_LOCK(&cluster->lock);
    return cluster->node ? zd_node_report(cluster->node) : zd_report_start(cluster, NULL, false);
}

static int64_t end_in(const json_t *lag)
{
    return json_is_integer(json_object_get(lag, "end")) ? zd_member_long(lag, "end")
                                                        : ZD_UNKNOWN_OFFSET;
}

/* `offset` and `end` are the values known without the nodes' heartbeats. */
static json_t *merged_lag(const json_t *registry, const char *topic, int32_t partition,
                          int64_t offset, int64_t end)
{
    const json_t *reported = zd_node_registry_lag(registry, topic, partition),
                 *seconds = json_object_get(reported, "lag_seconds");
    return zd_partition_report(topic, partition, ZD_MAX(offset, zd_member_long(reported, "offset")),
                               ZD_MAX(end, end_in(reported)),
                               json_is_number(seconds) ? json_number_value(seconds) : -1);
}

/* The offsets that were queried from the broker, if any. */
typedef struct {
    json_t *sources; /* the "kafka" part of a report, or NULL */
    zd_partition_offsets shard_ends;
} broker_offsets;

static void list_source_lag(zd_cluster *cluster, const json_t *registry,
                            const broker_offsets *asked, json_t *out)
{
    size_t index;
    const json_t *lag;
    json_array_foreach (json_object_get(asked->sources, "partitions"), index, lag)
        json_array_append_new(out, merged_lag(registry, zd_member_text(lag, "topic"),
                                              (int32_t)zd_member_long(lag, "partition"),
                                              zd_member_long(lag, "offset"), end_in(lag)));
    ZD_LOCK(&cluster->ends.lock);
    ZD_EACH (end, cluster->ends.partitions)
        if (!json_is_true(json_object_get(asked->sources, "up")))
            json_array_append_new(
                out, merged_lag(registry, end->topic, end->partition, 0, ZD_UNKNOWN_OFFSET));
}

/* The caller holds merged_manifest_lock. */
static void list_shards(zd_cluster *cluster, const json_t *registry, const broker_offsets *asked,
                        json_t *report)
{
    const zd_cluster_metadata *metadata = &cluster->metadata;
    json_t *shards = json_array();
    for (int shard = 0; shard < metadata->shards; shard++) {
        const json_t *entry = zd_node_registry_shard(metadata, registry, shard);
        json_array_append_new(shards, entry ? json_deep_copy(entry)
                                            : json_pack("{si sn sb sn}", "shard", shard, "node",
                                                        "open", false, "problem"));
        const zd_partition_offset *end =
            zd_partition_offsets_find(&asked->shard_ends, metadata->topic, shard);
        json_array_append_new(
            zd_report_part(report, "kafka", "partitions"),
            merged_lag(registry, metadata->topic, shard,
                       zd_member_long(cluster->merged_manifest.parts[shard].ingestion, "tail"),
                       end ? end->offset : ZD_UNKNOWN_OFFSET));
        ZD_SCOPED(zd_text_free) char *problem = zd_format("shard %d has no owner", shard);
        if (entry == NULL && json_is_true(json_object_get(report, "running")))
            zd_report_stall(report, problem);
    }
    json_object_set_new(json_object_get(report, "cluster"), "shards", shards);
}

/* Returns the node registry, with this node's current report in place of its heartbeat. */
static json_t *add_other_nodes(const zd_cluster *cluster, json_t *report)
{
    ZD_SCOPED(zd_document_free) json_t *reported = zd_node_registry_read(&cluster->metadata);
    json_t *registry = json_pack("[o]", json_deep_copy(report)), *node;
    size_t index;
    json_array_foreach (reported, index, node) {
        if (json_equal(zd_report_part(node, "cluster", "node"),
                       zd_report_part(report, "cluster", "node")))
            continue;
        zd_report_add_node(report, node);
        json_array_append(registry, node);
    }
    json_object_set_new(
        report, "running",
        json_boolean(json_array_size(zd_report_part(report, "cluster", "nodes")) > 0));
    return registry;
}

/* These are read from the shared folder, so that a shard with no owner has them too. */
static void add_backup_problems(const zd_cluster_metadata *metadata, json_t *report)
{
    ZD_SCOPED(zd_problems_free) zd_problems problems = {0};
    for (int shard = 0; metadata->token != 0 && shard < metadata->shards; shard++) {
        ZD_SCOPED(zd_text_free) char *folder = zd_cluster_metadata_shard_folder(metadata, shard);
        zd_add_saved_backup_problems(folder, &problems);
    }
    zd_report_add_problems(report, &problems);
}

/* The caller holds merged_manifest_lock. */
static void add_published(zd_cluster *cluster, json_t *report)
{
    zd_error err;
    if (cluster->metadata.token != 0 &&
        !zd_merged_manifest_refresh(&cluster->merged_manifest, &err))
        zd_report_problem(report, err.text);
    zd_report_manifest(report, cluster->config, &cluster->merged_manifest.whole);

    ZD_SCOPED(zd_dead_letter_counts_free) zd_dead_letter_counts letters = {0};
    for (int shard = 0; cluster->merged_manifest.parts != NULL && shard < cluster->metadata.shards;
         shard++)
        zd_dead_letter_counts_add_json(
            &letters,
            json_object_get(cluster->merged_manifest.parts[shard].ingestion, "dead_letters"));
    zd_report_cluster_problems(report, cluster->service, &cluster->merged_manifest.whole, &letters);
    add_backup_problems(&cluster->metadata, report);
}

static json_t *conclude(json_t *report)
{
    size_t index;
    json_t *shard;
    json_array_foreach (zd_report_part(report, "cluster", "shards"), index, shard)
        json_object_del(shard, "desk");
    zd_report_conclude(report);
    return report;
}

static json_t *whole_report(zd_cluster *cluster, const broker_offsets *asked)
{
    json_t *report = own_report(cluster), *partitions = json_array();
    ZD_SCOPED(zd_document_free) json_t *registry = add_other_nodes(cluster, report);
    list_source_lag(cluster, registry, asked, partitions);
    json_object_set_new(json_object_get(report, "kafka"), "partitions", partitions);
    if (json_is_false(json_object_get(asked->sources, "up")))
        zd_report_kafka_down(report, zd_member_text(asked->sources, "problem"));
    ZD_LOCK(&cluster->merged_manifest_lock);
    add_published(cluster, report);
    list_shards(cluster, registry, asked, report);
    return conclude(report);
}

/* The chain counts cover only this node's shards, so that their sum over the nodes is right. */
static json_t *node_report(zd_cluster *cluster)
{
    json_t *report = own_report(cluster), *table;
    ZD_SCOPED(zd_document_free) json_t *own = json_deep_copy(json_object_get(report, "tables"));
    ZD_LOCK(&cluster->merged_manifest_lock);
    add_published(cluster, report);
    size_t index;
    json_array_foreach (json_object_get(report, "tables"), index, table)
        json_object_set(table, "chains", json_object_get(json_array_get(own, index), "chains"));
    return conclude(report);
}

static json_t *report_for_http(void *cluster, bool whole)
{
    return whole ? whole_report(cluster, &(broker_offsets){0}) : node_report(cluster);
}

zd_reporter zd_cluster_reporter(zd_cluster *cluster)
{
    return (zd_reporter){cluster, report_for_http};
}

json_t *zd_cluster_status(zd_cluster *cluster)
{
    /* In this order, a change that has left the first stage is counted in the second. */
    ZD_SCOPED(zd_problems_free) zd_problems problems = {0};
    broker_offsets asked = {.sources = zd_service_ask_lag(cluster->service, &problems)};
    zd_error err;
    if (cluster->metadata.token != 0 && json_is_true(json_object_get(asked.sources, "up")) &&
        !zd_topic_offsets(&cluster->topic, ZD_LATEST, &asked.shard_ends, &err))
        json_object_update_new(asked.sources, json_pack("{sb so}", "up", false, "problem",
                                                        zd_document_text(err.text)));
    json_t *report = whole_report(cluster, &asked);
    zd_report_add_problems(report, &problems);
    json_decref(asked.sources);
    zd_partition_offsets_free(&asked.shard_ends);
    return report;
}
