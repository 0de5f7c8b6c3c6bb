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
    zd_offset_map written; /* the source offsets that its writes have reached */
    zd_offset_map marked;  /* the source offsets that it has sent markers for */
} zd_shuffle_writer;

/* How far the source partitions are safe in the internal topic, and which are this node's. */
typedef struct {
    pthread_mutex_t lock; /* guards the next three */
    zd_sources sources;
    zd_offset_map safe;
    zd_partition_offsets owned;

    pthread_mutex_t membership_lock; /* guards the rest */
    zd_membership *membership;       /* NULL unless this is a node that reads topics */
    uint64_t committed;              /* a digest of the offsets last committed to the group */
} zd_ingestion;

struct zd_cluster {
    zd_relay relay; /* first, so that zd_cluster_of can cast it */
    const zd_config *config;
    zd_cluster_metadata metadata;
    zd_internal_topic topic;
    zd_iceberg_committer *iceberg_committer;
    zd_service *service;
    zd_shuffle_writer writer;
    zd_ingestion ingestion;

    pthread_mutex_t merged_manifest_lock;
    zd_merged_manifest merged_manifest;

    /* The end offsets of the source partitions, as last given to note_ends. */
    struct {
        pthread_mutex_t lock;
        zd_partition_offsets partitions;
        const zd_table *only;
        uint64_t generation;
    } ends;

    pthread_mutex_t lock; /* guards the rest */
    zd_node *node;        /* NULL unless this process is a node, perhaps a temporary one */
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

/* Starts a temporary node to own the shards, unless this process is a node already or another has
 * locked its state_dir. */
bool zd_cluster_start_temporary_node(zd_cluster *cluster, zd_error *err);

/* The next three files each set some of the relay's functions. */

/* shuffle_writer.c */
void zd_shuffle_writer_init(zd_cluster *cluster);
void zd_shuffle_writer_free(zd_cluster *cluster);

/* ingestion.c */
void zd_ingestion_init(zd_cluster *cluster);
void zd_ingestion_free(zd_ingestion *ingestion);
void zd_ingestion_note_safe(zd_ingestion *ingestion, const zd_cursors *cursors);
/* Joins the source topics' consumer group, and reads the partitions that it assigns. */
bool zd_ingestion_start(zd_cluster *cluster, zd_error *err);
bool zd_ingestion_stop(zd_cluster *cluster, zd_error *err);
/* Fails if there is a source partition that no node of the cluster says it reads. */
bool zd_ingestion_check_covered(zd_cluster *cluster, zd_error *err);
void zd_ingestion_subscribe(zd_ingestion *ingestion, const zd_partition_offsets *partitions);

/* commands.c */
void zd_commands_init(zd_cluster *cluster);
/* Runs a request on the shard's owner. Returns the answer, or NULL on failure. */
json_t *zd_execute_request(zd_cluster *cluster, zd_service *service, const json_t *request,
                           zd_console *console, zd_error *err);

/* request_client.c */

typedef struct {
    json_t *request;  /* {"command", ...}; zd_ask_owners frees it */
    int shard;        /* or -1 for all */
    bool needs_kafka; /* fail if the end of the internal topic can't be queried */
} zd_owner_request;

/* Returns the owners' answers as an array, which is empty if there is no cluster yet, or NULL. */
json_t *zd_ask_owners(zd_cluster *cluster, zd_owner_request owner_request, zd_console *console,
                      zd_error *err);

/* node.c */
zd_node *zd_node_start(zd_cluster *cluster, bool temporary, zd_error *err);
/* Accepts NULL. */
bool zd_node_stop(zd_node *node, zd_error *err);
/* Reports on this process alone. Of the published figures, it has only its own shards' chains. */
json_t *zd_node_report(zd_node *node);

/* node_registry.c */

/* Returns the reports from the recent heartbeats, as an array. */
json_t *zd_node_registry_read(const zd_cluster_metadata *metadata);
/* The entry for the shard in the report of its owner, or NULL. */
json_t *zd_node_registry_shard(const zd_cluster_metadata *metadata, const json_t *registry,
                               int shard);
bool zd_node_registry_has_open(const zd_cluster_metadata *metadata, const json_t *registry,
                               int shard);
/* Returns the lag entry with the highest offset that any node reports for the partition, or
 * NULL. */
json_t *zd_node_registry_lag(const json_t *registry, const char *topic, int64_t partition);
bool zd_node_registry_send_heartbeat(const zd_cluster_metadata *metadata, const char *node,
                                     json_t *report, zd_error *err);
/* If the heartbeat can't be deleted, it expires by itself. */
void zd_node_registry_withdraw(const zd_cluster_metadata *metadata, const char *node);

/* cleanup.c */

/* Deletes all that earlier clusters left, in Kafka too. The caller holds the locks of the output
 * and the state. */
bool zd_drop_other_clusters(const zd_config *config, const zd_cluster_metadata *metadata,
                            zd_error *err);
/* These three only warn if they fail. */
void zd_sweep_heartbeats(const zd_cluster_metadata *metadata);
/* Deletes the subfolders that are named after another cluster's token. */
void zd_sweep_other_clusters(const char *folder, const zd_cluster_metadata *metadata);
/* Deletes the local state of a shard that this node does not own, if another node has it open. */
void zd_sweep_local_state(const zd_cluster *cluster, int shard);
