/* The registry of running nodes. Each node writes its report every second as a heartbeat. `status`
 * reads the heartbeats, and commands use them to learn whether a node will answer. Shard ownership
 * does not depend on them. */
#pragma once

#include "cluster_metadata.h"

#include "zipperd/service/report.h"

typedef ZD_LIST(zd_report) zd_node_registry;

/* Returns the reports from the recent heartbeats. */
zd_node_registry zd_node_registry_read(const zd_config *config,
                                       const zd_cluster_metadata *metadata);
void zd_node_registry_free(zd_node_registry *registry);
/* The entry for the shard in the report of its owner, or NULL. */
const zd_shard_report *zd_node_registry_shard(const zd_cluster_metadata *metadata,
                                              const zd_node_registry *registry, int shard);
bool zd_node_registry_has_open(const zd_cluster_metadata *metadata,
                               const zd_node_registry *registry, int shard);
/* Returns the lag with the highest offset that any node reports for the partition, or NULL. */
const zd_lag *zd_node_registry_lag(const zd_node_registry *registry, const char *topic,
                                   int32_t partition);

bool zd_node_registry_send_heartbeat(const zd_cluster_metadata *metadata, const zd_report *report,
                                     const uint64_t *purged, zd_error *err);
/* What the node last sent as purged[shard]: it has no copy of the shard from before that commit. */
uint64_t zd_node_registry_purged(const zd_cluster_metadata *metadata, const char *node, int shard);
/* If the heartbeat can't be deleted, it expires by itself. */
void zd_node_registry_withdraw(const zd_cluster_metadata *metadata, const char *node);

/* These two also list the cause among the problems. They do nothing if the cause is empty. */
void zd_report_stall(zd_report *report, const char *cause);
void zd_report_kafka_down(zd_report *report, const char *cause);
