/* What a node says of itself in each heartbeat. */
#pragma once

#include "zipperd/base/document.h"

#include <stdatomic.h>

typedef struct {
    bool has_copy; /* of the shard's state, in its state_dir */
    bool is_held;  /* the node has a task for the shard, which may be starting or stopping */
    bool is_open;
    uint64_t epoch;      /* of its claim, or 0 */
    uint64_t commit;     /* the newest that it has made, or 0 */
    const char *problem; /* or NULL */
    uint64_t lost_epoch; /* the last that ended here without a handover, or 0 */
} zd_shard_status;

typedef struct {
    const char *name;
    uint64_t id;
    bool has_stopped;
    uint64_t generation;         /* of its tables */
    uint64_t refused_generation; /* one that its config file does not have, or 0 */
    uint64_t purged_revision;    /* it has no copy that a purge until this revision forbids */
    zd_shard_status *shards;     /* one for each of the cluster's */
    int shard_count;
    uint64_t committer; /* the epoch of its Iceberg committer, or 0 if it runs none */
    json_t *released;   /* what that has let go of, or NULL; see iceberg_committer.h */
    zd_slice report;    /* its zd_report as JSON, which is parsed only when it is needed */

    atomic_size_t references;
    zd_arena arena;
} zd_node_status;

zd_node_status *zd_node_status_new(int shard_count);
/* Drops a reference. Accepts NULL. */
void zd_node_status_release(zd_node_status **status);
void zd_node_status_put(zd_buf *out, const zd_node_status *status);
/* Returns NULL if it is damaged. */
zd_node_status *zd_node_status_read(zd_slice body, int shard_count);
