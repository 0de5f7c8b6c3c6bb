/* Several machines. Kafka's consumer groups share out the work, in two stages:
 *
 *   source partitions ─► shuffle writer ─► internal topic ─► shard task ─► files
 *       first group                       one partition       second group
 *                                         for each shard
 *
 * All else that nodes share is on the file system of output_dir and backup.dir. */
#pragma once

#include "zipperd/dead_letters.h"
#include "zipperd/service.h"

/* This process's part in a cluster. Any thread may use it. */
typedef struct zd_cluster zd_cluster;

/* Refuses a config that differs from the cluster's. With `founding`, it makes the cluster if there
 * is none yet. It borrows the config. */
zd_cluster *zd_cluster_open(const zd_config *config, bool founding, zd_error *err);
/* Accepts NULL. */
void zd_cluster_close(zd_cluster *cluster);
/* Returns the service that sends what it reads to the shards. Its flush makes all shards flush. */
zd_service *zd_cluster_service(const zd_cluster *cluster);

/* A reader of the config's tables, as they would be after a reshard. If a node with this config
 * would be refused until then, `difference` says why; otherwise its text is empty. */
zd_service *zd_cluster_preview(const zd_config *config, zd_error *difference, zd_error *err);

/* Makes this process a node. It fails with err->busy while another has the state_dir. */
bool zd_cluster_join(zd_cluster *cluster, zd_error *err);
/* Flushes and backs up this node's shards, and hands them over. */
bool zd_cluster_leave(zd_cluster *cluster, zd_error *err);

zd_reporter zd_cluster_reporter(zd_cluster *cluster);
/* Returns the whole cluster's report, with the lag of both stages as the broker has it now. */
json_t *zd_cluster_status(zd_cluster *cluster);

/* These work like the functions of one shard, and the shards' owners run them. If no node is
 * running, this process becomes a temporary node to run them. */
bool zd_cluster_history(zd_cluster *cluster, const zd_table *table, zd_slice key,
                        zd_console *console, zd_chain *chain, const zd_fold_sink *sink,
                        zd_error *err);
bool zd_cluster_snapshot(zd_cluster *cluster, const zd_table *table, int32_t day,
                         zd_console *console, uint64_t *rows, zd_error *err);
bool zd_cluster_verify(zd_cluster *cluster, zd_console *console, zd_findings *out, zd_error *err);
bool zd_cluster_repair(zd_cluster *cluster, zd_console *console, zd_error *err);
bool zd_cluster_list_dead_letters(zd_cluster *cluster, const zd_dead_letter_filter *filter,
                                  zd_console *console, const zd_dead_letter_sink *sink,
                                  zd_error *err);
bool zd_cluster_discard_dead_letters(zd_cluster *cluster, const zd_dead_letter_filter *filter,
                                     zd_console *console, uint64_t *discarded, zd_error *err);

/* Moves the stored tables of one machine or of a stopped cluster into the shards that the config
 * has or, if it has no cluster, into one state. `force` accepts the loss of changes that are
 * gone. */
bool zd_reshard(const zd_config *config, bool force, zd_console *console, zd_error *err);

/* These two read only the output directory, whether it is a cluster's or one machine's. */

/* Lists every current file in one manifest. The caller frees *out even after a failure. */
bool zd_read_published(const char *output_dir, zd_manifest *out, zd_error *err);
/* Sets *shown to whether the day is complete, and the folders show it. If not, err says why. */
bool zd_check_day_published(const char *output_dir, const zd_table *table, int32_t day, bool *shown,
                            zd_error *err);
