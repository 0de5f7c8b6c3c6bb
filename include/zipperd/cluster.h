/* Several machines. Kafka's consumer groups share out the work, in two stages:
 *
 *   source partitions ─► router: decode ─► internal topic ─► tenure: one shard ─► files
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
/* What it reads goes to the shards, and its flush is theirs. */
zd_service *zd_cluster_service(const zd_cluster *cluster);

/* A reader of the config's tables, as they would be after a reshard. If a node with this config
 * would be refused until then, `difference` says why; otherwise its text is empty. */
zd_service *zd_cluster_preview(const zd_config *config, zd_error *difference, zd_error *err);

/* Makes this process a node. It fails with err->busy while another has the state_dir. */
bool zd_cluster_join(zd_cluster *cluster, zd_error *err);
/* Flushes and backs up its shards, and hands them over. */
bool zd_cluster_leave(zd_cluster *cluster, zd_error *err);

zd_reporter zd_cluster_reporter(zd_cluster *cluster);
/* The report of the whole, with the lag of both stages as the broker has it now. */
json_t *zd_cluster_status(zd_cluster *cluster);

/* These are as those of a shard, and are carried out by the shards' owners. While no node runs,
 * this process stands in for them. */
bool zd_cluster_history(zd_cluster *cluster, const zd_table *table, zd_slice key,
                        zd_console *console, zd_chain *chain, const zd_fold_sink *sink,
                        zd_error *err);
bool zd_cluster_snapshot(zd_cluster *cluster, const zd_table *table, int32_t day,
                         zd_console *console, uint64_t *rows, zd_error *err);
bool zd_cluster_verify(zd_cluster *cluster, zd_console *console, zd_findings *out, zd_error *err);
bool zd_cluster_repair(zd_cluster *cluster, zd_console *console, zd_error *err);
bool zd_cluster_list_letters(zd_cluster *cluster, const zd_dead_letter_filter *filter,
                             zd_console *console, const zd_dead_letter_sink *sink, zd_error *err);
bool zd_cluster_discard_letters(zd_cluster *cluster, const zd_dead_letter_filter *filter,
                                zd_console *console, uint64_t *discarded, zd_error *err);

/* Moves the stored tables, whether one machine's or a stopped cluster's, into the shards that the
 * config has or, if it has no cluster, into one state. `force` gives up changes that are gone. */
bool zd_reshard(const zd_config *config, bool force, zd_console *console, zd_error *err);

/* These two read only the output directory, whether it is a cluster's or one machine's. */

/* Every current file, as one manifest. On failure too, the caller frees *out. */
bool zd_read_published(const char *output_dir, zd_manifest *out, zd_error *err);
/* Sets *shown to whether the day is complete, and the folders show it. If not, err says why. */
bool zd_look_for_day(const char *output_dir, const zd_table *table, int32_t day, bool *shown,
                     zd_error *err);
