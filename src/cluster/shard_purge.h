/* What a purge must delete in a cluster, besides a shard's own state, files and backups.
 *
 * The owner leaves a mark `purges/SHARD-COMMIT`. Each node then deletes its local copy of that
 * shard if it is from before that commit, and says so in its heartbeat. Such a copy can't be used
 * anyway, since the journals that it needs are gone. */
#pragma once

#include "shard_claim.h"

#include "zipperd/base/console.h"

/* Deletes the answers that killed commands have left, and has the running nodes delete their old
 * copies. The shard's newest backup must have the commit. */
bool zd_purge_shard_copies(const zd_shard_claim *claim, uint64_t commit, zd_console *console,
                           zd_error *err);

/* Sets commits[shard] to the commit of each shard's latest purge. It leaves the others alone. */
bool zd_read_purge_marks(const zd_cluster_metadata *metadata, uint64_t *commits, zd_error *err);
/* Deletes the shard's state in state_dir, unless it has the commit. It must not be open. */
bool zd_drop_state_before(const zd_config *config, const zd_cluster_metadata *metadata, int shard,
                          uint64_t commit, zd_error *err);
/* Does that for every mark, unless a node is using state_dir. */
bool zd_drop_purged_states(const zd_config *config, const zd_cluster_metadata *metadata,
                           zd_error *err);
