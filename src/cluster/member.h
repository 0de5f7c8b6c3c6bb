/* A node's place in the shards' consumer group. The group's callbacks only note what it assigns, so
 * no rebalance waits for a restore or a backup. A member outlasts a reload.
 *
 * Each partition stands for a shard, at first for the one of its own number. librdkafka's assignor
 * does not know which node has a copy of which shard. So a node that gets a shard that it lacks may
 * swap that partition's shard with another's, in the metadata log. */
#pragma once

#include "metadata_log.h"
#include "node_registry.h"

#include "zipperd/base/thread.h"

typedef struct {
    char *name;
    uint64_t id; /* random, since two containers may have one name */
    int state_lock;
    char *group;
    zd_membership *membership;
    int64_t session;   /* the group's session timeout */
    zd_wakeup changed; /* raised by each rebalance, and all else that concerns the tasks */
    atomic_bool is_admitted;
    _Atomic uint64_t losses; /* how often it has lost its partitions without warning */

    int shards;
    _Atomic uint64_t *lost_epochs; /* for each shard: the last that ended without a handover */
    pthread_mutex_t lock;          /* guards the next member */
    bool *partitions;
} zd_member;

/* Locks state_dir. It borrows the config. Returns NULL on failure. */
zd_member *zd_member_start(const zd_config *config, const zd_cluster_metadata *metadata,
                           zd_error *err);
/* Leaves the group. */
void zd_member_stop(zd_member *member);

/* Whether one of its partitions stands for the shard, as far as the log is known. */
bool zd_member_has_shard(zd_member *member, zd_metadata_log *log, int shard);
/* Swaps the shard for one of which state_dir has a copy, if that spares the cluster a restore. */
bool zd_member_prefer_copy(zd_member *member, zd_metadata_log *log, const zd_config *config,
                           const zd_nodes *nodes, int shard, zd_error *err);
