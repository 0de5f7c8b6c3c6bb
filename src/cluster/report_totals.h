/* A node's report is its relay's, with its shards' added. The whole's is the sum of the nodes'.
 * Both have one member more than a single machine's:
 *
 *   "cluster": {"topic", "shard_count", "node", "nodes": [name],
 *               "shards": [{"shard", "node", "open", "problem"}]}
 *
 * The lag of each shard is listed with that of the source partitions. */
#pragma once

#include "parts.h"

static inline json_t *zd_report_part(const json_t *object, const char *name, const char *part)
{
    return json_object_get(json_object_get(object, name), part);
}

/* With no shards. `node` is NULL for a process that is none. */
json_t *zd_report_start(const zd_cluster *cluster, const char *node, bool running);
/* The counters of flushes and backups. `report` may be an empty object. */
void zd_report_add_counts(json_t *report, const json_t *more);
void zd_report_add_shard(json_t *report, const json_t *shard);
/* Takes `lag`. `desk` and `problem` may be NULL. */
void zd_report_add_shard_task(json_t *report, json_t *lag, const char *fencing_dir, bool open,
                              const char *problem);
/* All but its shards and its lag. */
void zd_report_add_node(json_t *report, const json_t *node);

/* Of the report, or of a part of it. The first one stands, and empty text is none. */
void zd_report_problem(json_t *object, const char *problem);
/* The same for a report, which also lists it as intake_stalled. */
void zd_report_stall(json_t *report, const char *cause);
void zd_report_kafka_down(json_t *report, const char *problem);
