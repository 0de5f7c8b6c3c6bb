/* Claims a shard for one owner, fences the former owners, and fetches the shard's state.
 *
 * Kafka says who should own a shard. The storage decides who can write it: a claim deletes all
 * other fencing directories and takes over the backups, so no former owner can commit or back up.
 */
#pragma once

#include "cluster_metadata.h"

typedef struct {
    const zd_cluster_metadata *metadata;
    zd_shard shard;
    zd_config config;   /* with the shard's own state_dir, backup.dir and share of the memory */
    const char *owner;  /* the name of its fencing directory and of its backup folder */
    const char *folder; /* of the shard's manifests and journals */
    const char *fencing_dir, *backup_folder;
    zd_storage *output, *backups; /* fenced by those two */
    zd_arena arena;
} zd_shard_claim;

/* Prepares a claim for a new owner. It borrows the config and the cluster metadata. */
zd_shard_claim zd_shard_claim_new(const zd_config *config, const zd_cluster_metadata *metadata,
                                  int shard);
void zd_shard_claim_free(zd_shard_claim *claim);

/* The caller holds the cluster metadata's lock, or is a reshard. This can fail if another claim
 * runs at the same time. In that case, try again later with a new claim. */
bool zd_shard_claim_acquire(zd_shard_claim *claim, zd_error *err);
/* Returns false once another owner has claimed the shard. */
bool zd_shard_claim_is_held(const zd_shard_claim *claim);
/* Provides a local state that the partition's messages, from `earliest` to `end`, can bring up to
 * date. It restores a backup if necessary. */
bool zd_shard_claim_fetch_state(zd_shard_claim *claim, int64_t earliest, int64_t end,
                                zd_error *err);
/* Provides the best state that exists, however far behind it is. */
bool zd_shard_claim_salvage_state(zd_shard_claim *claim, zd_error *err);
/* The caller frees the path. */
char *zd_shard_claim_journal(const zd_shard_claim *claim, uint64_t commit);

typedef ZD_LIST(zd_shard_claim) zd_shard_claims;

/* Claims every shard. The caller frees *out even after a failure. */
bool zd_shard_claims_acquire(const zd_config *config, const zd_cluster_metadata *metadata,
                             zd_shard_claims *out, zd_error *err);
void zd_shard_claims_free(zd_shard_claims *claims);

/* A shard's store keeps its position in the internal topic as a cursor of no table, with the stored
 * name "tail". */
#define ZD_APPLIED_OFFSET ((zd_cursor){.topic = "tail", .last = -1})

/* `next` is 0 if the store has applied nothing. */
bool zd_read_applied_offset(zd_store *store, zd_cursor *out, zd_error *err);
