/* Claims a shard for one owner, fences the former owners, and fetches the shard's state.
 *
 * Kafka says who should own a shard. The commit log decides who can write it: a claim is a commit
 * that changes nothing, and whose number is the owner's epoch. A former owner's next commit finds
 * its number taken. */
#pragma once

#include "cluster_metadata.h"

#include <stdatomic.h>

typedef struct {
    const zd_cluster_metadata *metadata;
    zd_shard shard;
    zd_config config;   /* with the shard's own state_dir, backup.dir and share of the memory */
    const char *folder; /* of the shard's manifests and journals */
    zd_arena arena;

    /* These are set once the shard is claimed. */
    zd_storage *output, *backups;
    zd_commit_log *log;
    uint64_t epoch;
} zd_shard_claim;

/* Prepares a claim for a new owner. It borrows the config and the cluster metadata. */
zd_shard_claim zd_shard_claim_new(const zd_config *config, const zd_cluster_metadata *metadata,
                                  int shard);
void zd_shard_claim_free(zd_shard_claim *claim);

/* The claim must not move afterwards. This can fail if other writers keep committing first. In that
 * case, try again later with a new claim. */
bool zd_shard_claim_acquire(zd_shard_claim *claim, const char *owner, zd_error *err);
/* Provides a local state that the partition's messages, from `earliest` to `end`, can bring up to
 * date. It restores a backup if necessary. `cancelled` may be NULL. */
bool zd_shard_claim_fetch_state(zd_shard_claim *claim, int64_t earliest, int64_t end,
                                const atomic_bool *cancelled, zd_error *err);
/* Provides the best state that exists, however far behind it is. */
bool zd_shard_claim_salvage_state(zd_shard_claim *claim, zd_error *err);

typedef ZD_LIST(zd_shard_claim) zd_shard_claims;

/* Prepares a claim for every shard. */
zd_shard_claims zd_shard_claims_new(const zd_config *config, const zd_cluster_metadata *metadata);
void zd_shard_claims_free(zd_shard_claims *claims);

/* The name of this process as a node, and as an owner. The caller frees it. */
char *zd_node_name(void);

/* A shard's store keeps its position in the internal topic as a cursor of no table, with the stored
 * name "tail". */
#define ZD_APPLIED_OFFSET ((zd_cursor){.topic = "tail", .last = -1})

/* `next` is 0 if the store has applied nothing. */
bool zd_read_applied_offset(zd_store *store, zd_cursor *out, zd_error *err);
