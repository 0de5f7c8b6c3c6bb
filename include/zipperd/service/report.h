/* Lag, counts and problems. `status`, the metrics and the page are all made from a report, so it
 * holds no row data. */
#pragma once

#include "zipperd/ingest/ingest.h"

typedef struct {
    bool in_use;
    uint64_t files, rows, bytes;
} zd_output_report;

typedef struct {
    const zd_table *table;
    zd_table_tally counted;
    int64_t active_chains, history_chains, expired_changes;
    int64_t watermark; /* or ZD_NO_WATERMARK */
    zd_output_report outputs[ZD_OUTPUTS];
} zd_table_report;

/* Each text may be NULL. */
typedef struct {
    int shard;
    bool open;
    const char *node, *problem;
    uint64_t epoch; /* of the node's claim, or 0 */
} zd_shard_report;

/* Where the shards run. */
typedef struct {
    int shard_count;          /* 0 if there is nothing to say, because one process does it all */
    const char *topic, *node; /* each may be NULL */
    uint64_t node_id;         /* of `node`, whose name need not be unique */
    ZD_LIST(const char *) nodes;
    ZD_LIST(zd_shard_report) shards;
} zd_placement_report;

typedef struct {
    const zd_config *config;
    const zd_ingest_state *state; /* NULL in a report that was read from JSON */
    bool running;
    int64_t uptime;
    zd_tally tally;
    ZD_LIST(zd_table_report) tables;
    uint64_t commit; /* 0 before the first */
    int64_t commit_time;
    bool has_kafka;
    zd_kafka_status kafka;
    zd_engine_stats engines; /* added up */
    zd_placement_report placement;
    zd_error other_problem; /* see zd_report_obstacle */
    zd_problems problems;
    zd_arena arena;
} zd_report;

void zd_report_add_table(zd_report *report, const zd_table *table, zd_table_tally counted);
/* Lets the report outlive its service, though not the config. Of its tables, only the names and the
 * settings of the config stay valid. */
void zd_report_detach(zd_report *report);
void zd_report_free(zd_report *report);

/* What keeps the service from being ready: the problem of the flushes, or else that of Kafka, or
 * else another. The text is empty if there is none. */
const char *zd_report_obstacle(const zd_report *report);
/* Sets one of those three, unless it is set already. */
void zd_report_note(zd_error *obstacle, const char *text);

void zd_engine_stats_add(zd_engine_stats *total, const zd_engine_stats *more);
/* Adds an engine's flushes and backups, its problems, and the counts of its chains. */
void zd_report_add_engine(zd_report *report, zd_engine *engine);
/* Adds what follows from the whole tables: the figures of the manifest, which must cover all
 * shards, and the problems of the keys, the watermarks and the dead letters. */
void zd_report_add_published(zd_report *report, zd_documents *saved_problems,
                             const zd_manifest *manifest, const zd_dead_letter_counts *letters);
/* Lists a failure to read some problems, so that the list does not look as if all were well. */
void zd_report_add_read_failure(zd_report *report, zd_error *failure);

/* The JSON of `status --json`, of the status page and of a heartbeat. */
json_t *zd_report_to_json(const zd_report *report);
/* Reads all but the figures that come from the manifest. It gets the tables of `model`. */
zd_report zd_report_from_json(const zd_report *model, const json_t *json);

typedef struct {
    char text[32];
} zd_utc_text;

/* Formats an instant as "2024-10-04 12:00:00Z". */
zd_utc_text zd_report_time(int64_t instant);

/* These two also list the cause among the problems. They do nothing if the cause is empty. */
void zd_report_stall(zd_report *report, const char *cause);
void zd_report_kafka_down(zd_report *report, const char *cause);
/* Both must have the same tables. */
void zd_report_add_counts(zd_report *report, const zd_report *more);
