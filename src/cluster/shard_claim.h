/* The folders of one owner of one shard, and the config that a shard is opened with in them.
 *
 * Kafka says who should own a shard. Who can is settled here, by the file system: a claim deletes
 * all other desks and takes over the backups, so no former owner can commit or back up again. */
#pragma once

#include "cluster_metadata.h"

typedef struct {
    const zd_cluster_metadata *metadata;
    zd_config config; /* it points into the berth, which must not move */
    zd_shard_context shard_context;
    char *owner;   /* the name of its desk, and of its folder of backups */
    char *backups; /* that folder */
    zd_arena arena;
} zd_shard_claim;

/* For a new owner. It borrows the config and the charter. */
void zd_shard_claim_init(zd_shard_claim *shard_claim, const zd_config *config,
                         const zd_cluster_metadata *metadata, int shard);
void zd_shard_claim_free(zd_shard_claim *shard_claim);

/* The caller holds the charter, or is a reshard. It may fail for meeting another claim. Then try
 * again later, with a new berth. */
bool zd_shard_claim_acquire(zd_shard_claim *shard_claim, zd_error *err);
/* False once another has claimed the shard. */
bool zd_shard_claim_is_held(const zd_shard_claim *shard_claim);
/* Leaves a local state that the partition's messages, from `earliest` to `end`, bring up to date.
 */
bool zd_shard_claim_fetch_state(zd_shard_claim *shard_claim, int64_t earliest, int64_t end,
                                zd_error *err);
/* Leaves the best state that there is, however far behind. */
bool zd_shard_claim_salvage_state(zd_shard_claim *shard_claim, zd_error *err);
