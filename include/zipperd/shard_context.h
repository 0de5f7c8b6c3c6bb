/* What sets one shard of a cluster apart from a machine that has the output to itself. */
#pragma once

#include "zipperd/document.h"

typedef struct zd_shard_context {
    int shard, shards;
    uint64_t pair;
    uint64_t
        base; /* the shard's commits count on from it; files up to it are older than the cluster */
    const json_t *catalog;

    const char *folder; /* of the shard's manifests and journals */
    /* Whatever the owner publishes is linked or renamed out of this folder. The next owner deletes
     * it, and from then on every such call fails, however long this one was frozen. */
    const char *fencing_dir;
    bool unseen; /* the cluster is not in force yet, so readers are shown nothing */

    void *context;
    /* Brings the Iceberg tables, which all shards share, in line with their newest commits. */
    bool (*share)(void *context, zd_error *err);
    /* A backup now holds all below this offset of the shard's partition. May be NULL. */
    void (*backed_up)(void *context, int64_t offset);
} zd_shard_context;
