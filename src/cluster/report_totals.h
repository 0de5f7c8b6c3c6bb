/* Adds up reports. A node's report is its relay's report plus those of its shards. The cluster's
 * report is the sum of the nodes' reports. Both have one member more than a single machine's:
 *
 *   "cluster": {"topic", "shard_count", "node", "nodes": [name],
 *               "shards": [{"shard", "node", "open", "problem"}]}
 *
 * The lag of each shard is listed with that of the source partitions. In a heartbeat, a shard also
 * has "desk", which is the name of its owner's fencing directory. */
#pragma once

#include "parts.h"

static inline json_t *zd_report_part(const json_t *object, const char *name, const char *part)
{
    return json_object_get(json_object_get(object, name), part);
}

/* Starts a report with no shards. `node` is NULL if this process is not a node. */
json_t *zd_report_start(const zd_cluster *cluster, const char *node, bool running);
/* Adds the counters of flushes and backups. `report` may be an empty object. */
void zd_report_add_counts(json_t *report, const json_t *more);
void zd_report_add_shard(json_t *report, const json_t *shard);
/* Takes ownership of `lag`. `fencing_dir` and `problem` may be NULL. */
void zd_report_add_shard_task(json_t *report, json_t *lag, const char *fencing_dir, bool open,
                              const char *problem);
/* Adds a node's report, except for its shards and its lag. */
void zd_report_add_node(json_t *report, const json_t *node);

/* Sets "problem" in a report or a part of one, unless it is set already or the text is empty. */
void zd_report_problem(json_t *object, const char *problem);
/* Sets the report's "problem" in the same way, and also lists the cause as intake_stalled. */
void zd_report_stall(json_t *report, const char *cause);
void zd_report_kafka_down(json_t *report, const char *problem);
