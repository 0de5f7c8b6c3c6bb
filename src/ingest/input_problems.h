/* The problems that concern Kafka. Live ingestion and a `status` with no running service share
 * these functions, so that both use the same wording. */
#pragma once

#include "internal.h"

typedef enum {
    ZD_WAITS_FOR_LEADER,
    ZD_WAITS_FOR_MESSAGES,
    ZD_WAITS_FOR_REBUILD,
    ZD_WAIT_CAUSES,
} zd_wait_cause;

/* One problem for each table that reads any of these partitions. */
void zd_add_waiting_partitions(zd_problems *problems, const zd_config *config,
                               const zd_partition_offsets *waiting, zd_wait_cause cause);

/* `present` has every partition that any table reads. */
void zd_add_missing_topics(zd_problems *problems, const zd_ingest_state *state,
                           const zd_partition_offsets *present, const zd_offset_map *cursors);

/* Messages that a table will never get. */
typedef struct {
    const zd_table *table;
    const char *topic;
    int32_t partition;
    bool recreated;     /* the topic was recreated; otherwise retention deleted a range */
    int64_t first, end; /* the deleted range */
} zd_missed;

zd_error zd_describe_missed(const zd_missed *missed);
void zd_add_missed(zd_problems *problems, const zd_missed *missed);
/* Saves the problem, so that it stays listed until a user acknowledges it. */
bool zd_save_missed(const zd_ingest_state *state, const zd_missed *missed, zd_error *err);
