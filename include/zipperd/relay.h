/* A cluster is made of two kinds of service. A service with a relay has no state: it reads and
 * decodes messages, and passes the writes to the relay. A service with a shard context reads no
 * source: it is given one shard's writes. */
#pragma once

#include "zipperd/kafka.h"
#include "zipperd/service.h"

typedef struct {
    uint64_t letters, left_alone, resolved;
    uint64_t messages, changes, skipped, rejected;
    zd_error first_rejection;
} zd_retry_result;

/* Takes the place of the store and its flushes. Any thread may call these. */
typedef struct zd_relay zd_relay;

struct zd_relay {
    /* These two wait a moment, and fail with err->busy if that was not enough. */
    bool (*wait_for_room)(zd_relay *relay, zd_error *err);
    /* On success, all that was written before the call is safe in the internal topic. */
    bool (*drain)(zd_relay *relay, zd_error *err);
    bool (*write)(zd_relay *relay, const zd_writes *writes, bool more_follows, zd_error *err);
    bool (*note_load)(zd_relay *relay, uint32_t table_id, int64_t logged, zd_error *err);
    bool (*flush)(zd_relay *relay, zd_console *console, zd_error *err);
    bool (*retry)(zd_relay *relay, const zd_table *table, zd_notation notation, zd_console *console,
                  zd_retry_result *out, zd_error *err);

    /* Finds out how far the cluster's nodes have read these partitions. */
    bool (*locate)(zd_relay *relay, zd_kafka *kafka, const zd_partition_offsets *places,
                   zd_error *err);
    /* These work like the store's functions of the same names. */
    bool (*file_source)(zd_relay *relay, const char *name, uint64_t *source, zd_error *err);
    bool (*partition_source)(zd_relay *relay, const char *topic, int32_t partition,
                             bool new_incarnation, uint64_t *source, zd_error *err);
    void (*read_cursor)(zd_relay *relay, zd_cursor *cursor);
    /* The cursors' topic names last as long as the relay. */
    void (*list_cursors)(zd_relay *relay, zd_cursors *out);

    /* Returns whether this process is assigned the live ingestion of the partition. */
    bool (*owns)(zd_relay *relay, const char *topic, int32_t partition);
    /* As zd_service_note_ends. */
    void (*note_ends)(zd_relay *relay, const zd_table *only, const zd_partition_offsets *ends);
    /* Commits the safe offsets of this process's partitions to the consumer group. */
    void (*commit)(zd_relay *relay);
};

/* A service with a relay */

/* The shard comes from zd_shard_open_catalog, and the service takes ownership of it. With no relay,
 * the service only reads. It saves problems in the folder, which is NULL if there is no cluster
 * yet. */
zd_service *zd_service_open_relay(const zd_config *config, zd_shard *shard, zd_relay *relay,
                                  const char *problems_folder, zd_error *err);
/* Pauses live ingestion, with its offsets committed, while `change` alters the assignment. */
void zd_service_reassign(zd_service *service, void (*change)(void *context), void *context);
/* Puts the store's dead letters through the service. Does not flush. What `notation` knows
 * replaces what was known of a row of CSV when it was loaded. */
bool zd_service_retry(zd_service *service, zd_store *store, const zd_table *table,
                      zd_notation notation, zd_console *console, zd_retry_result *out,
                      zd_error *err);

/* A service with a shard context */

/* Leaves the writes empty. */
bool zd_service_apply(zd_service *service, zd_writes *writes, bool more_follows, zd_error *err);
/* Records a load that has been applied to its end. */
bool zd_service_note_load(zd_service *service, uint32_t table_id, int64_t logged, zd_error *err);
/* Names the store's document that holds that record, as {"logged"}. The caller frees the name. */
char *zd_load_document(uint32_t table_id);
/* Gives the end offset of every partition that `only` reads or, if it is NULL, that any table
 * reads. */
void zd_service_note_ends(zd_service *service, const zd_table *only,
                          const zd_partition_offsets *ends);
/* Says that the end offsets keep growing, and gives the client with which to query them again. */
void zd_service_follow_ends(zd_service *service, zd_kafka *kafka);
/* A change that was logged before this instant is late. */
int64_t zd_service_complete_until(zd_service *service, const zd_table *table);

/* Where problems are saved: in one machine's state, or else in a cluster's folder. */
typedef struct {
    zd_store *store;
    char *folder;
} zd_problems_location;

/* For a reshard: copies the problems that could not be detected again, and the acknowledgements. */
bool zd_copy_saved_problems(const zd_config *config, zd_problems_location from,
                            zd_problems_location to, zd_error *err);

/* Parts of a report */

/* Builds the "kafka" part from the broker's current offsets, and adds the problems that it
 * shows. */
json_t *zd_service_ask_lag(zd_service *service, zd_problems *problems);
/* These two are problems of all tables. */
void zd_add_kafka_down(zd_problems *problems, const char *cause);
void zd_add_intake_stalled(zd_problems *problems, const char *cause);
/* `end` may be ZD_UNKNOWN_OFFSET. `lag_seconds` is below 0 if it is not known. */
json_t *zd_partition_report(const char *topic, int32_t partition, int64_t offset, int64_t end,
                            double lag_seconds);
/* Sets the members of the report that come from the manifest. */
void zd_report_manifest(json_t *report, const zd_config *config, const zd_manifest *manifest);
/* Adds the problems that are the whole cluster's: those that the service with the relay has saved,
 * and those that follow from the shards' commits. */
void zd_report_cluster_problems(json_t *report, zd_service *service, const zd_manifest *manifest,
                                const zd_dead_letter_counts *letters);
/* Sets "lag" from the partitions, and "problem" to that of the flushes or of Kafka, if any. */
void zd_report_conclude(json_t *report);
