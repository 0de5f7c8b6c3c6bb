/* What a purge must delete in a cluster, besides a shard's own state, files and backups.
 *
 * The owner notes the purge's commit in the metadata log. Each node then deletes its local copy of
 * that shard if it is from before that commit, and says so in its heartbeat. Such a copy can't be
 * used anyway, since the journals that it needs are gone. */
#pragma once

#include "metadata_log.h"
#include "node_registry.h"

#include "zipperd/base/console.h"

/* Has the running nodes delete their old copies. The shard's newest backup must have the commit.
 * Without a registry, it does not wait for them. */
bool zd_purge_shard_copies(zd_metadata_log *log, zd_node_registry *registry, int shard,
                           uint64_t commit, zd_console *console, zd_error *err);

/* The commit of the shard's latest purge in a document of the log, or 0. */
uint64_t zd_purged_commit(const json_t *document, int shard);
/* Deletes the shard's state in state_dir, unless it has the commit. It must not be open. */
bool zd_drop_state_before(const zd_config *config, const zd_cluster_metadata *metadata, int shard,
                          uint64_t commit, zd_error *err);
/* Does that for every purge, unless a node is using state_dir. */
bool zd_drop_purged_states(const zd_config *config, zd_metadata_log *log, zd_error *err);
