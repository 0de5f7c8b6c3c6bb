/* Several machines. Kafka's consumer groups share out the work, in two stages:
 *
 *   source partitions ─► shuffle writer ─► internal topic ─► shard task ─► files
 *       first group                       one partition       second group
 *                                         for each shard
 *
 * Heartbeats and commands pass through a control topic. All else that nodes share is in output_dir
 * and backup.dir, and needs no more of a storage than a put-if-absent. */
#pragma once

#include "zipperd/service/service.h"

/* Opens this process's part in a cluster. Its ingestion sends what it reads to the shards, and the
 * shards' owners run its commands. If no node is running, this process becomes a temporary node to
 * run them. Starting the service makes it a node, which fails with ZD_ERROR_LOCKED while another
 * process has the state_dir.
 *
 * A writer makes the cluster if there is none yet. Except for a rebuild, it refuses a config that
 * differs from the cluster's, unless `difference` is given, whose text then says how it differs, if
 * it does. */
zd_service *zd_cluster_open(const zd_config *config, zd_open_mode mode, zd_error *difference,
                            zd_error *err);

/* Changing the config. Each of these takes the service of a cluster. */

/* Gives the cluster the tables of this config. Every node then reads its own config file again.
 * With `ends_rebuild`, it gives up any rebuild even if the tables are the same. */
bool zd_cluster_commit_config(zd_service *service, const zd_config *config, bool ends_rebuild,
                              zd_error *err);
/* Waits a moment for the nodes to do so, and warns of those that have not. */
void zd_cluster_await_reload(zd_service *service, zd_console *console);
/* Whether the cluster's tables have changed since this service opened. */
bool zd_cluster_is_outdated(zd_service *service);
/* Fails unless the config has the cluster's tables. */
bool zd_cluster_check_config(zd_service *service, const zd_config *config, zd_error *err);
/* Has an outdated node report why it can't reload. */
void zd_cluster_note_refusal(zd_service *service, const zd_error *why);
/* Replaces a node's service with one that has this config, which must be the cluster's. The node
 * keeps its shards. No command may be using the service. If it fails, *current has the old one or,
 * if that is gone, none. */
bool zd_cluster_replace_service(zd_current_service *current, const zd_config *config,
                                zd_error *err);

/* Moves the stored tables of one machine or of a stopped cluster into the shards that the config
 * has or, if it has no cluster, into one state. `force` accepts the loss of changes that are
 * gone. */
bool zd_reshard(const zd_config *config, bool force, zd_console *console, zd_error *err);

/* Replaces the states of a stopped cluster with what its files hold, as zd_standalone_recover does
 * for one machine. Without `force`, it refuses if this node or backup.dir still has any. */
bool zd_cluster_recover(const zd_config *config, bool force, zd_console *console, zd_error *err);

/* These two read only the output directory, whether it is a cluster's or one machine's. */

/* Lists every current file in one manifest. The caller frees *out even after a failure. */
bool zd_read_published(const zd_config *config, zd_manifest *out, zd_error *err);
/* Sets *shown to whether the day is complete, and the folders show it. If not, err says why. */
bool zd_check_day_published(const zd_config *config, zd_storage *output, const zd_table *table,
                            int32_t day, bool *shown, zd_error *err);
