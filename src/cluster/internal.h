/* What the cluster's files share. */
#pragma once

#include "definitions.h"
#include "iceberg_committer.h"
#include "merged_manifest.h"
#include "node_registry.h"
#include "requests.h"
#include "router.h"
#include "source_numbers.h"

#include "zipperd/base/thread.h"
#include "zipperd/cluster/cluster.h"

typedef struct zd_node zd_node;

/* Sends each write to its shard. */
typedef struct {
    pthread_mutex_t lock;  /* guards all of it */
    zd_producer *producer; /* NULL until it is needed */
    zd_router router;
    zd_buf *batches;   /* one for each shard */
    uint64_t revision; /* these two are in the head of each of those */
    bool more_follows;
    int steady_rounds;     /* how many rounds of markers in a row had news */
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

typedef struct zd_cluster {
    zd_service service; /* first, so that zd_cluster_of can cast it */
    const zd_config *config;
    /* Makes this process a temporary node, unless it is a node already. */
    bool (*stand_in)(struct zd_cluster *cluster, zd_error *err);
    zd_storage *output;
    zd_cluster_metadata metadata;
    zd_metadata_log log;
    zd_definitions definitions;
    zd_internal_topic topic;
    zd_requests requests; /* this has the control topic, unless there is no cluster yet */
    zd_node_registry registry;
    _Atomic uint64_t announced_revision;       /* the highest that the control topic has told of */
    zd_wakeup has_new_revision, has_heartbeat; /* for a node's threads */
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
    /* The catalog of a rebuild is no node's, so another service is its temporary node. */
    zd_service *node_service;
} zd_cluster;

static inline zd_cluster *zd_cluster_of(zd_service *service)
{
    return (zd_cluster *)service;
}

/* Returns NULL for a table that must be rebuilt first. */
static inline const zd_schema *zd_cluster_schema(const zd_cluster *cluster, const zd_table *table)
{
    return zd_catalog_schema(cluster->definitions.catalog, table);
}

/* cluster_create.c */
/* Reads the current metadata. With `may_create`, it creates the cluster if the output is new. */
bool zd_cluster_find(zd_storage *output, const zd_config *config, bool may_create,
                     zd_cluster_metadata *out, zd_error *err);
/* Fails unless both storages can be written, and have conditional writes. */
bool zd_cluster_probe_storages(zd_storage *output, const zd_config *config, zd_error *err);

/* rebuild.c */
zd_rebuilder zd_cluster_rebuilder(zd_cluster *cluster);

/* rebuild_loss.c */
bool zd_cluster_measure_loss(void *context, const zd_schema *rebuilt, zd_loss *out, zd_error *err);
extern const zd_shard_command zd_survey_rebuild, zd_summarize_rebuild, zd_compare_rebuild;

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
/* The safe offsets of one table. The topics last as long as the cluster. The caller frees the
 * items. */
zd_cursors zd_source_offsets_list_safe(zd_source_offsets *ingestion, uint32_t table_id);
/* The sink's note_ends. */
void zd_source_offsets_note_ends(void *context, const zd_table *only,
                                 const zd_partition_offsets *ends);
/* Joins the source topics' consumer group, and reads the partitions that it assigns. */
bool zd_cluster_start_reading(zd_cluster *cluster, zd_error *err);
bool zd_cluster_stop_reading(zd_service *service, zd_error *err);

/* commands.c: the members of zd_service_ops that ask the shards' owners */
/* Returns once all that was written to the sink is in the internal topic. */
bool zd_cluster_drain(zd_cluster *cluster, zd_error *err);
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
    json_t *request;   /* {"command", ...}; zd_ask_owners frees it */
    int shard;         /* or ZD_ALL_SHARDS, or ZD_THE_COMMITTER */
    bool is_impatient; /* it fails at once if no node is the committer */
} zd_owner_request;

/* Returns the owners' answers as an array, which is empty if there is no cluster yet, or NULL. */
json_t *zd_ask_owners(zd_cluster *cluster, zd_owner_request request, zd_console *console,
                      zd_error *err);
/* Has the committer run zd_iceberg_committer_show. Returns what it has released, or NULL. */
json_t *zd_ask_committer(zd_cluster *cluster, zd_show_options options, bool is_impatient,
                         zd_console *console, zd_error *err);
/* If the config differs from the cluster's, this fails unless the nodes that `shard` selects have
 * it in their files too. So an old file on another machine can't undo a change. With no node, it
 * sets *is_unconfirmed. */
bool zd_confirm_config(zd_cluster *cluster, const zd_config *config, int shard,
                       bool *is_unconfirmed, zd_error *err);
/* Tells the nodes that the metadata log has grown, if the control topic is connected. */
void zd_cluster_announce_revision(zd_cluster *cluster);

/* node.c */
/* Makes this process a node, unless it is one already. */
bool zd_cluster_start_node(zd_cluster *cluster, bool temporary, zd_error *err);
/* Flushes and backs up this node's shards, and hands them over. It does nothing without a node. */
bool zd_cluster_stop_node(zd_cluster *cluster, zd_error *err);
/* Closes the shards of one service's node, and opens them in the other's, with no rebalance. */
void zd_cluster_move_node(zd_cluster *from, zd_cluster *to);

/* node_report.c */
/* Reports on this process alone. Of the published figures, it has only its own shards' chains. */
void zd_cluster_own_report(zd_cluster *cluster, zd_report *out);

/* report.c */
typedef ZD_LIST(zd_report) zd_reports;

void zd_cluster_report(zd_service *service, zd_report_scope scope, zd_report *out);
/* The reports of all nodes but that of `model`, in their order. Each has the tables of `model`. */
zd_reports zd_reports_of(const zd_nodes *nodes, const zd_report *model);
void zd_reports_free(zd_reports *reports);
/* Returns the lag with the highest offset that any node reports for the partition, or NULL. */
const zd_lag *zd_reports_lag(const zd_reports *reports, const char *topic, int32_t partition);

/* cleanup.c */

/* Deletes all that earlier clusters left, in Kafka too. `reshard` is as in
 * zd_metadata_log_check_reshard. The caller holds the locks of the output and the state. */
bool zd_drop_other_clusters(const zd_config *config, zd_metadata_log *log, uint64_t reshard,
                            zd_error *err);
/* Deletes the local states of other clusters. It only warns if it fails. */
void zd_sweep_other_states(const zd_config *config, const zd_cluster_metadata *metadata);
