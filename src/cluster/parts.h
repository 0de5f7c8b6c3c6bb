/* What the cluster's files share. */
#pragma once

#include "iceberg_committer.h"
#include "internal_topic.h"
#include "merged_manifest.h"
#include "offset_map.h"
#include "source_numbers.h"

#include "zipperd/cluster.h"
#include "zipperd/relay.h"
#include "zipperd/thread.h"

typedef struct zd_node zd_node;

/* Sends each write to its shard. */
typedef struct {
    pthread_mutex_t lock;  /* guards all of it */
    zd_producer *producer; /* NULL until it is needed */
    zd_buf *batches;       /* one for each shard */
    zd_offset_map written; /* how far its writes have gone */
    zd_offset_map marked;  /* and how far the shards have been told so */
} zd_shuffle_writer;

/* How far the source partitions are safe in the internal topic, and which are this node's. */
typedef struct {
    pthread_mutex_t lock; /* guards the next three */
    zd_sources sources;
    zd_offset_map safe;
    zd_partition_offsets owned;

    pthread_mutex_t grouping;  /* guards the rest */
    zd_membership *membership; /* NULL unless this is a node that reads topics */
    uint64_t committed;        /* a digest of what the group was last told */
} zd_ingestion;

struct zd_cluster {
    zd_relay relay; /* first, so that each is the other */
    const zd_config *config;
    zd_cluster_metadata metadata;
    zd_internal_topic topic;
    zd_iceberg_committer *iceberg_committer;
    zd_service *service;
    zd_shuffle_writer writer;
    zd_ingestion ingestion;

    pthread_mutex_t merged_manifest_lock;
    zd_merged_manifest merged_manifest;

    /* Of the source partitions, as zd_service_note_ends was last given them. */
    struct {
        pthread_mutex_t lock;
        zd_partition_offsets places;
        const zd_table *only;
        uint64_t edition;
    } ends;

    pthread_mutex_t lock; /* guards the rest */
    zd_node *node;        /* NULL unless this process is one, or stands in for one */
};

static inline zd_cluster *zd_cluster_of(zd_relay *relay)
{
    return (zd_cluster *)relay;
}

static inline const zd_schema *zd_cluster_schema(const zd_cluster *cluster, const zd_table *table)
{
    return zd_shard_schema(zd_service_shard(cluster->service), table);
}

/* cluster.c */

/* Makes this process the owner of the shards, unless it is a node or its state_dir is taken. */
bool zd_cluster_stand_in(zd_cluster *cluster, zd_error *err);

/* These three each fill in their part of the relay. */

/* shuffle_writer.c */
void zd_shuffle_writer_init(zd_cluster *cluster);
void zd_shuffle_writer_free(zd_cluster *cluster);

/* ingestion.c */
void zd_ingestion_init(zd_cluster *cluster);
void zd_ingestion_free(zd_ingestion *ingestion);
void zd_ingestion_note_safe(zd_ingestion *ingestion, const zd_cursors *cursors);
/* Joins the first group, and follows the partitions that it is given. */
bool zd_ingestion_start(zd_cluster *cluster, zd_error *err);
bool zd_ingestion_stop(zd_cluster *cluster, zd_error *err);
/* Fails if there is a source partition that no node of the cluster says it reads. */
bool zd_ingestion_check_covered(zd_cluster *cluster, zd_error *err);
void zd_ingestion_subscribe(zd_ingestion *ingestion, const zd_partition_offsets *partitions);

/* commands.c */
void zd_commands_init(zd_cluster *cluster);
/* The owner's side. Returns the answer, or NULL. */
json_t *zd_execute_request(zd_cluster *cluster, zd_service *service, const json_t *request,
                           zd_console *console, zd_error *err);

/* request_client.c */

typedef struct {
    json_t *request;  /* {"command", ...}, which this takes */
    int shard;        /* or -1 for all */
    bool needs_kafka; /* it must follow all that is in the internal topic, or fail */
} zd_owner_request;

/* Returns the owners' answers as an array, which is empty if there is no cluster yet, or NULL. */
json_t *zd_ask_owners(zd_cluster *cluster, zd_owner_request question, zd_console *console,
                      zd_error *err);

/* node.c */
zd_node *zd_node_start(zd_cluster *cluster, bool stands_in, zd_error *err);
/* Accepts NULL. */
bool zd_node_stop(zd_node *node, zd_error *err);
/* Of this process alone, and with nothing that the files say but its own shards' chains. */
json_t *zd_node_report(zd_node *node);

/* node_registry.c */

/* The reports that running nodes have posted, as an array. */
json_t *zd_node_registry_read(const zd_cluster_metadata *metadata);
/* The entry for the shard in the report of its owner, or NULL. */
json_t *zd_node_registry_shard(const zd_cluster_metadata *metadata, const json_t *registry,
                               int shard);
bool zd_node_registry_has_open(const zd_cluster_metadata *metadata, const json_t *registry,
                               int shard);
/* The furthest that any node says it has got with the partition, or NULL. */
json_t *zd_node_registry_lag(const json_t *registry, const char *topic, int64_t partition);
bool zd_node_registry_send_heartbeat(const zd_cluster_metadata *metadata, const char *node,
                                     json_t *report, zd_error *err);
/* A node that fails to do this is missed after a while. */
void zd_node_registry_withdraw(const zd_cluster_metadata *metadata, const char *node);

/* cleanup.c */

/* All that they left, in Kafka too. The caller holds the locks of the output and the state. */
bool zd_drop_other_clusters(const zd_config *config, const zd_cluster_metadata *metadata,
                            zd_error *err);
/* These three only warn if they fail. */
void zd_sweep_heartbeats(const zd_cluster_metadata *metadata);
/* Deletes the folders that are named for any other. */
void zd_sweep_other_clusters(const char *folder, const zd_cluster_metadata *metadata);
/* Of a shard that this node does not own, if another has it open. */
void zd_sweep_local_state(const zd_cluster *cluster, int shard);
