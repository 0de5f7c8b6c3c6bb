/* What sets one shard of a cluster apart from a machine that has the output to itself. */
#pragma once

#include "zipperd/document.h"

typedef struct zd_shard_context {
    int shard, shards;
    uint64_t pair;
    /* The shard's commit numbers continue from this one. Files up to it predate the cluster. */
    uint64_t base;
    const json_t *catalog;

    const char *folder; /* of the shard's manifests and journals */
    /* The owner links or renames all that it publishes out of this folder. The next owner deletes
     * the folder, so every later such call fails, however long the former owner was paused. */
    const char *fencing_dir;
    bool hidden_from_readers; /* a reshard has not committed this cluster yet, so readers see
                                 nothing */

    void *context;
    /* Updates the Iceberg tables, which all shards share, to match the shards' newest commits. */
    bool (*update_iceberg)(void *context, zd_error *err);
    /* A backup now holds all below this offset of the shard's partition. May be NULL. */
    void (*backed_up)(void *context, int64_t offset);
} zd_shard_context;
