/* Several machines. Kafka's consumer groups share out the work, in two stages:
 *
 *   source partitions ─► shuffle writer ─► internal topic ─► shard task ─► files
 *       first group                       one partition       second group
 *                                         for each shard
 *
 * All else that nodes share is in output_dir and backup.dir. */
#pragma once

#include "zipperd/service/service.h"

/* Opens this process's part in a cluster. Its ingestion sends what it reads to the shards, and the
 * shards' owners run its commands. If no node is running, this process becomes a temporary node to
 * run them. Starting the service makes it a node, which fails with ZD_ERROR_LOCKED while another
 * process has the state_dir.
 *
 * With `may_create`, it makes the cluster if there is none yet. It refuses a config that differs
 * from the cluster's, unless `difference` is given, whose text then says how it differs, if it
 * does. */
zd_service *zd_cluster_open(const zd_config *config, bool may_create, zd_error *difference,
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
