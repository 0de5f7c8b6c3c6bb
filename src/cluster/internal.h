/* What the cluster's files share. */
#pragma once

#include "iceberg_committer.h"
#include "internal_topic.h"
#include "merged_manifest.h"
#include "node_registry.h"
#include "source_numbers.h"

#include "zipperd/base/thread.h"
#include "zipperd/cluster/cluster.h"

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
    zd_source_numbers sources;
    zd_offset_map safe;
    zd_partition_offsets owned;

    pthread_mutex_t membership_lock; /* guards the rest */
    zd_membership *membership;       /* NULL unless this is a node that reads topics */
    uint64_t committed;              /* a digest of the offsets last committed to the group */
    zd_kafka *kafka;                 /* the client of live ingestion, or NULL */
} zd_source_offsets;

typedef struct {
    zd_service service; /* first, so that zd_cluster_of can cast it */
    const zd_config *config;
    zd_cluster_metadata metadata;
    zd_internal_topic topic;
    zd_iceberg_committer *iceberg_committer;
    zd_shuffle_writer writer;
    zd_sink sink; /* the writer's */
    zd_source_offsets ingestion;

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
} zd_cluster;

static inline zd_cluster *zd_cluster_of(zd_service *service)
{
    return (zd_cluster *)service;
}

static inline const zd_schema *zd_cluster_schema(const zd_cluster *cluster, const zd_table *table)
{
    return zd_catalog_schema(cluster->service.state.catalog, table);
}

/* cluster_create.c */
/* Reads the current metadata. With `may_create`, it creates the cluster if the output is new. */
bool zd_cluster_find(const zd_config *config, bool may_create, zd_cluster_metadata *out,
                     zd_error *err);

/* shuffle_writer.c */
/* Sets the cluster's sink. */
void zd_shuffle_writer_init(zd_cluster *cluster);
void zd_shuffle_writer_free(zd_cluster *cluster);

/* source_offsets.c */
zd_sources zd_source_offsets_init(zd_cluster *cluster);
void zd_source_offsets_free(zd_source_offsets *ingestion);
void zd_source_offsets_note_safe(zd_source_offsets *ingestion, const zd_cursors *cursors);
/* Takes table_id, topic, partition and source, and fills in the safe offset. */
void zd_source_offsets_read_safe(zd_source_offsets *ingestion, zd_cursor *cursor);
/* The sink's note_ends. */
void zd_source_offsets_note_ends(void *context, const zd_table *only,
                                 const zd_partition_offsets *ends);
/* Joins the source topics' consumer group, and reads the partitions that it assigns. */
bool zd_cluster_start_reading(zd_cluster *cluster, zd_error *err);
bool zd_cluster_stop_reading(zd_service *service, zd_error *err);
/* Fails if there is a source partition that no node of the cluster says it reads. */
bool zd_source_offsets_check_covered(zd_cluster *cluster, zd_error *err);

/* commands.c: the members of zd_service_ops that ask the shards' owners */
bool zd_cluster_flush(zd_service *service, zd_console *console, zd_error *err);
bool zd_cluster_history(zd_service *service, const zd_table *table, zd_slice key,
                        zd_console *console, zd_chain *chain, const zd_fold_sink *sink,
                        zd_error *err);
bool zd_cluster_snapshot(zd_service *service, const zd_table *table, int32_t day,
                         zd_console *console, uint64_t *rows, zd_error *err);
bool zd_cluster_verify(zd_service *service, zd_console *console, zd_findings *out, zd_error *err);
bool zd_cluster_repair(zd_service *service, const zd_findings *findings, zd_console *console,
                       zd_error *err);
bool zd_cluster_list_dead_letters(zd_service *service, const zd_dead_letter_filter *filter,
                                  zd_console *console, const zd_dead_letter_sink *sink,
                                  zd_error *err);
bool zd_cluster_discard_dead_letters(zd_service *service, const zd_dead_letter_filter *filter,
                                     zd_console *console, uint64_t *discarded, zd_error *err);
bool zd_cluster_retry_dead_letters(zd_service *service, const zd_load_options *options,
                                   zd_console *console, zd_job_result *out, zd_error *err);
json_t *zd_cluster_on_shards(zd_service *service, const zd_shard_command *command,
                             const zd_table *table, json_t *arguments, zd_console *console,
                             zd_error *err);

/* command_handlers.c */
/* Runs a request on the shard's owner, in its turn. Returns the answer, or NULL on failure. */
json_t *zd_execute_request(zd_cluster *cluster, zd_engine *engine, zd_command_queue *queue,
                           const json_t *request, zd_console *console, zd_error *err);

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
/* Makes this process a node, unless it is one already. */
bool zd_cluster_start_node(zd_cluster *cluster, bool temporary, zd_error *err);
/* Flushes and backs up this node's shards, and hands them over. It does nothing without a node. */
bool zd_cluster_stop_node(zd_cluster *cluster, zd_error *err);
/* Reports on this process alone. Of the published figures, it has only its own shards' chains. */
void zd_cluster_own_report(zd_cluster *cluster, zd_report *out);

/* report.c */
void zd_cluster_report(zd_service *service, zd_report_scope scope, zd_report *out);

/* cleanup.c */

/* Deletes all that earlier clusters left, in Kafka too. The caller holds the locks of the output
 * and the state. */
bool zd_drop_other_clusters(const zd_config *config, const zd_cluster_metadata *metadata,
                            zd_error *err);
/* These three only warn if they fail. */
void zd_sweep_heartbeats(const zd_cluster_metadata *metadata);
/* Deletes the local states of other clusters. */
void zd_sweep_other_states(const zd_config *config, const zd_cluster_metadata *metadata);
/* Deletes the local state of a shard that this node does not own, if another node has it open. */
void zd_sweep_local_state(const zd_cluster *cluster, int shard);
