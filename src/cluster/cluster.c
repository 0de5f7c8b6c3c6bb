/* Opens and closes a cluster, and makes this process join or leave it as a node. */
#include "parts.h"

#include <stdlib.h>

static void note_ends(zd_relay *relay, const zd_table *only, const zd_partition_offsets *ends)
{
    zd_cluster *cluster = zd_cluster_of(relay);
    zd_ingestion_subscribe(&cluster->ingestion, ends);
    ZD_LOCK(&cluster->ends.lock);
    zd_partition_offsets_free(&cluster->ends.partitions);
    cluster->ends.partitions = zd_partition_offsets_copy(ends);
    cluster->ends.only = only;
    cluster->ends.generation++;
}

static zd_service *open_service(const zd_config *config, const zd_cluster_metadata *metadata,
                                zd_relay *relay, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *problems_folder =
        metadata->token != 0 ? zd_cluster_metadata_path(metadata, "problems") : NULL;
    zd_shard *shard =
        zd_shard_open_catalog(config, json_object_get(metadata->shared_config, "catalog"), err);
    return zd_service_open_relay(config, shard, relay, problems_folder, err);
}

zd_cluster *zd_cluster_open(const zd_config *config, bool founding, zd_error *err)
{
    zd_cluster *cluster = zd_alloc(1, sizeof *cluster);
    *cluster =
        (zd_cluster){.relay.note_ends = note_ends,
                     .config = config,
                     .iceberg_committer = zd_iceberg_committer_new(config, &cluster->metadata),
                     .merged_manifest_lock = PTHREAD_MUTEX_INITIALIZER,
                     .merged_manifest.metadata = &cluster->metadata,
                     .ends.lock = PTHREAD_MUTEX_INITIALIZER,
                     .lock = PTHREAD_MUTEX_INITIALIZER};
    bool ok = zd_topic_open(&cluster->topic, config, &cluster->metadata, err) &&
              zd_cluster_metadata_open(config, founding, &cluster->metadata, err);
    zd_shuffle_writer_init(cluster);
    zd_ingestion_init(cluster);
    zd_commands_init(cluster);
    if (ok)
        cluster->service = open_service(config, &cluster->metadata, &cluster->relay, err);
    if (cluster->service != NULL)
        return cluster;
    zd_cluster_close(cluster);
    return NULL;
}

zd_service *zd_cluster_preview(const zd_config *config, zd_error *difference, zd_error *err)
{
    ZD_SCOPED(zd_cluster_metadata_free) zd_cluster_metadata metadata = {0};
    *difference = (zd_error){0};
    if (!zd_cluster_metadata_open(config, false, &metadata, difference) && metadata.token == 0) {
        *err = *difference;
        return NULL;
    }
    return open_service(config, &metadata, NULL, err);
}

static zd_node *take_node(zd_cluster *cluster)
{
    ZD_LOCK(&cluster->lock);
    zd_node *node = cluster->node;
    cluster->node = NULL;
    return node;
}

void zd_cluster_close(zd_cluster *cluster)
{
    if (cluster == NULL)
        return;
    zd_error err;
    if (!zd_node_stop(take_node(cluster), &err))
        zd_log(ZD_WARNING, "%s", err.text);
    zd_service_close(cluster->service);
    zd_shuffle_writer_free(cluster);
    zd_ingestion_free(&cluster->ingestion);
    zd_merged_manifest_free(&cluster->merged_manifest);
    zd_iceberg_committer_free(cluster->iceberg_committer);
    zd_topic_close(&cluster->topic);
    zd_partition_offsets_free(&cluster->ends.partitions);
    zd_cluster_metadata_free(&cluster->metadata);
    free(cluster);
}

zd_service *zd_cluster_service(const zd_cluster *cluster)
{
    return cluster->service;
}

static bool start_node(zd_cluster *cluster, bool temporary, zd_error *err)
{
    ZD_LOCK(&cluster->lock);
    if (cluster->node == NULL)
        cluster->node = zd_node_start(cluster, temporary, err);
    return cluster->node != NULL;
}

bool zd_cluster_start_temporary_node(zd_cluster *cluster, zd_error *err)
{
    /* A process that has locked state_dir is about to own the shards, so that is no failure. */
    return start_node(cluster, true, err) || err->busy;
}

bool zd_cluster_join(zd_cluster *cluster, zd_error *err)
{
    return start_node(cluster, false, err) &&
           (!zd_config_has_topics(cluster->config) || zd_ingestion_start(cluster, err));
}

bool zd_cluster_leave(zd_cluster *cluster, zd_error *err)
{
    bool ok = zd_ingestion_stop(cluster, err);
    zd_error later_failure;
    return zd_node_stop(take_node(cluster), ok ? err : &later_failure) && ok;
}
