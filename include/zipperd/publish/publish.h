/* Publishes chains as data files: decides which files to rewrite, and makes the commit that makes
 * the new files current. */
#pragma once

#include "zipperd/base/console.h"
#include "zipperd/commit_log/commit_log.h"
#include "zipperd/format/output.h"
#include "zipperd/store/store.h"

/* Where one shard publishes. It borrows all of its members. */
typedef struct {
    const zd_config *config;
    zd_storage *storage;
    zd_shard shard;
    zd_commit_log *log;
} zd_publisher;

/* Deletes the data files of commits after `last_commit`, which a flush left when it did not commit.
 * No other writer may be running. */
bool zd_sweep_data_files(zd_storage *storage, const zd_config *config, uint64_t last_commit,
                         zd_error *err);
/* Does that for a writer that is starting, and for segments and cache files too. On a remote
 * storage, the stored files go with its first commit. */
bool zd_sweep_uncommitted(const zd_publisher *publisher, zd_error *err);
/* Deletes the shard's data files, segments and cache files that the newest commit does not list,
 * and what failed uploads have left. No view may still show an earlier commit. */
bool zd_remove_unlisted(const zd_publisher *publisher, zd_error *err);

typedef struct {
    zd_file_condition kind;
    zd_output output;
    char *path;
    /* The file's path in the manifest, if its rows are lost. NULL if only a link is affected. */
    char *lost;
    bool is_metadata; /* a segment of the manifest, or a file of the Iceberg table */
    bool is_backup;   /* the file is in backup.dir, not in the output */
} zd_finding;

typedef ZD_LIST(zd_finding) zd_findings;

/* Adds metadata files, each as missing or else as damaged. */
void zd_findings_add_metadata(zd_findings *findings, zd_storage *storage, const zd_names *faulty);
void zd_findings_free(zd_findings *findings);

/* Takes a row of an output's file. `cells` has one for each of the listing's columns. */
typedef bool zd_take_output_row(void *context, const zd_slice *cells, zd_error *err);
/* Reads the rows of one data file that no delete file names. It needs nothing but the output. */
bool zd_read_output_rows(zd_storage *storage, const zd_config *config,
                         const zd_table_listing *table, zd_output output, const zd_data_file *file,
                         zd_take_output_row *take, void *context, zd_error *err);

/* Covers every setting that can change a row without changing a file's layout. */
uint64_t zd_rules_digest(const zd_table *table);

/* A commit that is being prepared. */
typedef struct zd_commit zd_commit;
/* The changes that a commit makes to one table. The commit owns it. */
typedef struct zd_table_update zd_table_update;
/* One thread's range of keys in a table update. The table update owns it. */
typedef struct zd_fold_task zd_fold_task;

/* The number of threads that may fold or write at once. */
size_t zd_flush_threads(const zd_config *config);

/* `state` is the view from which all changed keys will be folded. It supplies the old rows of
 * remote files, which are downloaded if it is NULL. */
zd_commit *zd_commit_begin(const zd_publisher *publisher, uint64_t pair, zd_view *state);
/* Deletes the new files, unless the commit was made or may have been. */
void zd_commit_free(zd_commit *commit);
uint64_t zd_commit_token(const zd_commit *commit);
/* Whether the commit would change nothing. */
bool zd_commit_is_empty(const zd_commit *commit);
/* Records that this commit skips changes of a table, so that the table's next update folds all of
 * its keys. */
void zd_commit_skip_table(zd_commit *commit, uint32_t table_id);
/* Records whether damage or a fault keeps some of the table's changes out of this commit. While
 * that is so, the table's watermark does not rise. */
void zd_commit_hold_back(zd_commit *commit, const char *table, bool held_back);

/* Raises a table's watermark, which is an instant. The commit must list the table, so call
 * zd_commit_update_table first. The watermark is truncated to milliseconds, and never falls. */
void zd_commit_set_watermark(zd_commit *commit, const char *table, int64_t watermark);

/* Commit even if no data file changed. */
void zd_commit_force(zd_commit *commit);
/* Marks as replaced the stored files that earlier writers left and that the manifest does not list,
 * so that they expire. Call before the first zd_commit_update_table. */
bool zd_commit_retire_unlisted(zd_commit *commit, zd_error *err);
/* Writes every table again in full, and ignores the placements from earlier commits. */
void zd_commit_start_over(zd_commit *commit);

/* Whether the table's files are known to match this schema. If so, and if none of its keys is dirty
 * and no file is lost, it needs no update. Schemas are told apart by their addresses, so none may
 * be changed or freed while commits are made to the log. */
bool zd_commit_matches(const zd_commit *commit, const zd_schema *schema);
/* Call at most once for each table. Borrows the schema. */
zd_table_update *zd_commit_update_table(zd_commit *commit, const zd_schema *schema);
/* Whether every key must be folded and not only the dirty ones, as after a change of settings. */
bool zd_table_update_needs_full_fold(const zd_table_update *table_update);
/* Drops the table's lost files, so that their rows are written again. */
void zd_table_update_drop_lost(zd_table_update *table_update, const zd_findings *findings);
/* Declares that the caller will fold every key of the table. */
void zd_table_update_expect_all(zd_table_update *table_update);
/* Empties the day's snapshot. zd_fold_task_snapshot_row then fills it. */
void zd_table_update_start_snapshot(zd_table_update *table_update, int32_t day);
/* Records the horizon, which never falls, and empties the snapshots of the days before it. */
void zd_table_update_set_horizon(zd_table_update *table_update, int64_t horizon,
                                 uint64_t more_expired_changes);

typedef struct {
    void *context;
    /* Takes a type and a cell for each column of the key. An old file may have narrower types. */
    bool (*has)(void *context, const zd_type *types, const zd_slice *cells);
} zd_erased_keys;

/* Rewrites the snapshot files that have rows of these keys, and the files that have deleted rows of
 * them. The table update must do nothing else. */
bool zd_table_update_erase(zd_table_update *table_update, zd_erased_keys erased,
                           zd_console *console, zd_error *err);

/* Each task must get its keys in ascending order, and all of them must be greater than the keys of
 * the tasks created before it. */
zd_fold_task *zd_table_update_new_task(zd_table_update *table_update);
/* How the walk for these tasks is to read each history. */
zd_history_extent zd_table_update_extent(const zd_table_update *table_update);
/* Folds a key, and plans the inserts and deletes that its rows need. `now_placed` receives the
 * placement record to pass next time. */
bool zd_fold_task_chain(zd_fold_task *task, zd_fold *fold, const zd_stored_key *stored,
                        zd_buf *now_placed, zd_error *err);
/* Keeps the existing rows of a key that can't be folded. Returns false if the table update would
 * lose those rows, because it replaces the files that hold them. */
bool zd_fold_task_keep_chain(zd_fold_task *task, zd_slice key, zd_slice placed, zd_buf *now_placed);
bool zd_fold_task_snapshot_row(zd_fold_task *task, int32_t day, zd_slice key, zd_slice row,
                               zd_error *err);
/* Hands the task's results to the table update, which frees the task. */
bool zd_fold_task_finish(zd_fold_task *task, zd_error *err);

/* Writes and syncs the new files. If only some tables fail, it adds each of them to the log's
 * faults before it fails. The console, for progress, may be NULL. */
bool zd_commit_write(zd_commit *commit, zd_console *console, zd_error *err);
/* Call after zd_commit_write has failed with ZD_ERROR_CORRUPT. Reads all files of the affected
 * tables, and adds the missing or damaged ones to `out`. */
bool zd_commit_find_lost(const zd_commit *commit, zd_findings *out, zd_error *err);
/* Makes the commit by appending its manifest to the log. It takes the contents of `ingested`. */
bool zd_commit_make(zd_commit *commit, zd_ingested *ingested, zd_error *err);
/* The folders of output_dir that the config's tables have, or may have once they are discovered. */
bool zd_list_table_folders(zd_storage *storage, const zd_config *config, zd_names *out,
                           zd_error *err);
