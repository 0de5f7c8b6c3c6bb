/* Claims a shard for one owner, fences the former owners, and fetches the shard's state.
 *
 * Kafka says who should own a shard. The file system decides who can write it: a claim deletes all
 * other fencing directories and takes over the backups, so no former owner can commit or back up.
 */
#pragma once

#include "cluster_metadata.h"

typedef struct {
    const zd_cluster_metadata *metadata;
    zd_config config; /* points into this struct, which must not move */
    zd_shard_context shard_context;
    char *owner;   /* the name of its fencing directory and of its backup folder */
    char *backups; /* the path of that backup folder */
    zd_arena arena;
} zd_shard_claim;

/* Prepares a claim for a new owner. It borrows the config and the cluster metadata. */
void zd_shard_claim_init(zd_shard_claim *shard_claim, const zd_config *config,
                         const zd_cluster_metadata *metadata, int shard);
void zd_shard_claim_free(zd_shard_claim *shard_claim);

/* The caller holds the cluster metadata's lock, or is a reshard. This can fail if another claim
 * runs at the same time. In that case, try again later with a new claim. */
bool zd_shard_claim_acquire(zd_shard_claim *shard_claim, zd_error *err);
/* Returns false once another owner has claimed the shard. */
bool zd_shard_claim_is_held(const zd_shard_claim *shard_claim);
/* Provides a local state that the partition's messages, from `earliest` to `end`, can bring up to
 * date. It restores a backup if necessary. */
bool zd_shard_claim_fetch_state(zd_shard_claim *shard_claim, int64_t earliest, int64_t end,
                                zd_error *err);
/* Provides the best state that exists, however far behind it is. */
bool zd_shard_claim_salvage_state(zd_shard_claim *shard_claim, zd_error *err);
