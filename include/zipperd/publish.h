/* Chains to files: which to rewrite, and the commit that makes them current. */
#pragma once

#include "zipperd/console.h"
#include "zipperd/manifest.h"
#include "zipperd/output.h"

/* One output directory. One thread at a time publishes; any thread may call zd_publisher_view. */
typedef struct zd_publisher zd_publisher;

/* Whether a writer has ever opened the directory. */
bool zd_publisher_exists(const char *output_dir);
/* The caller frees it. */
char *zd_output_lock_path(const char *output_dir);
/* Keeps other writers out until *fd is closed, or fails with err->busy. */
bool zd_lock_output(const char *output_dir, int *fd, zd_error *err);
/* Reads the newest manifest. A writer with no seat also takes the directory's lock, or fails with
 * err->busy. */
zd_publisher *zd_publisher_open(const zd_config *config, bool writer, zd_error *err);
/* Accepts NULL. */
void zd_publisher_close(zd_publisher *publisher);

/* For the thread that publishes. It holds until the next commit. */
const zd_manifest *zd_publisher_manifest(const zd_publisher *publisher);
void zd_publisher_view(zd_publisher *publisher,
                       void (*view)(void *context, const zd_manifest *manifest), void *context);

/* Deletes what a flush that never committed left behind. Call once, ahead of the first commit. */
bool zd_publisher_sweep(zd_publisher *publisher, zd_error *err);
/* The part of that which deletes data files: those of commits past this one. No one may be writing.
 */
bool zd_sweep_data_files(const zd_config *config, uint64_t last_commit, zd_error *err);
/* Brings the outputs' folders and Iceberg tables in line with the newest commit. It may be repeated
 * after any failure. */
bool zd_publisher_follow(zd_publisher *publisher, zd_error *err);
/* The same, and deletes what is past retain_s, as the first follow after a commit does too. */
bool zd_publisher_expire(zd_publisher *publisher, zd_error *err);

/* Makes the folders show all of a cluster's files. An output whose files are all new is swapped. */
bool zd_show_files(const zd_config *config, const zd_manifest *whole, zd_error *err);

typedef struct {
    enum { ZD_MISSING, ZD_DAMAGED, ZD_FOREIGN } kind;
    zd_output output;
    char *path;
    /* The name that the manifest has for it,
     * where its rows are lost and not only a link to them. */
    char *lost;
    bool is_metadata; /* of the Iceberg table */
    bool is_backup;   /* it is in backup.dir, not in the output */
} zd_finding;

typedef ZD_LIST(zd_finding) zd_findings;

void zd_findings_free(zd_findings *findings);
/* Reads every current file. The console, for progress, may be NULL. */
bool zd_publisher_verify(zd_publisher *publisher, zd_console *console, zd_findings *out,
                         zd_error *err);
/* The part of that which is about the Iceberg tables. */
bool zd_verify_metadata(const zd_config *config, const zd_manifest *manifest, zd_findings *out,
                        zd_error *err);
/* Removes the links that were found damaged, and has zd_publisher_follow make them again, and mend
 * the Iceberg metadata. */
bool zd_publisher_relink(zd_publisher *publisher, const zd_findings *findings, zd_error *err);

/* The next commit, in the making. */
typedef struct zd_commit zd_commit;
/* One table's part of it, which the commit owns. */
typedef struct zd_table_update zd_table_update;
/* One thread's part of that, which the revision owns. */
typedef struct zd_fold_task zd_fold_task;

/* How many may fold or write at once. */
size_t zd_flush_threads(const zd_config *config);

zd_commit *zd_commit_begin(zd_publisher *publisher, uint64_t pair);
/* Deletes the new files, unless the commit was made. */
void zd_commit_free(zd_commit *commit);
uint64_t zd_commit_token(const zd_commit *commit);
/* Whether it would change nothing. */
bool zd_commit_is_empty(const zd_commit *commit);
/* Notes that a table has changes which this commit leaves out,
 * so the next to revise it folds all. */
void zd_commit_pass_over(zd_commit *commit, uint32_t table_id);
/* Records whether damage in the state keeps some of the table's changes out of this commit. Its
 * watermark does not rise while that is so. */
void zd_commit_hold_back(zd_commit *commit, const char *table, bool held_back);

/* Raises the watermark, an instant, of a table that the commit lists: revise the table first. It is
 * cut to whole milliseconds, and never falls. */
void zd_commit_set_watermark(zd_commit *commit, const char *table, int64_t watermark);

/* Has it made though no file changes. */
void zd_commit_insist(zd_commit *commit);
/* Has it replace the stored files that earlier writers left, and no commit of ours lists. Call
 * ahead of the first revision. */
bool zd_commit_retire_unlisted(zd_commit *commit, zd_error *err);
/* Has every table written afresh, whatever earlier commits gave for its keys. */
void zd_commit_start_over(zd_commit *commit);

/* Once for each table. Borrows the schema. */
zd_table_update *zd_commit_update_table(zd_commit *commit, const zd_schema *schema);
/* Whether the settings have changed, so that every key must be given, not only those touched. */
bool zd_table_update_wants_all(const zd_table_update *table_update);
/* Drops the table's lost files, so that their rows are written again. */
void zd_table_update_drop_lost(zd_table_update *table_update, const zd_findings *findings);
/* Says that every key will be given. */
void zd_table_update_expect_all(zd_table_update *table_update);
/* Empties the day's snapshot. zd_fold_task_snapshot_row then fills it. */
void zd_table_update_start_snapshot(zd_table_update *table_update, int32_t day);

/* Each portion takes keys in ascending order,
 * all greater than those of the portions begun before it. */
zd_fold_task *zd_table_update_new_task(zd_table_update *table_update);
/* Folds a key, and plans the edits that its rows need. `placed` is what an earlier commit gave for
 * the key, or empty; `now_placed` gets what to give next time. */
bool zd_fold_task_chain(zd_fold_task *task, zd_fold *fold, zd_slice key, const zd_history *history,
                        zd_slice placed, zd_buf *now_placed, zd_error *err);
/* Leaves the rows of a key that can't be folded as they are. False if the revision would lose them,
 * because it replaces the files that hold them. */
bool zd_fold_task_keep_chain(zd_fold_task *task, zd_slice key, zd_slice placed, zd_buf *now_placed);
bool zd_fold_task_snapshot_row(zd_fold_task *task, zd_slice key, zd_slice row, zd_error *err);
/* The revision takes it in, and frees it. */
bool zd_fold_task_finish(zd_fold_task *task, zd_error *err);

/* Writes and syncs the new files. The console, for progress, may be NULL. */
bool zd_commit_write(zd_commit *commit, zd_console *console, zd_error *err);
/* Call after that has failed with err->damaged. It reads all the files of the tables concerned, and
 * adds those that are missing or damaged. */
bool zd_commit_find_lost(const zd_commit *commit, zd_findings *out, zd_error *err);
/* The commit itself. Borrows `intake`. Afterwards, call zd_publisher_follow. */
bool zd_commit_make(zd_commit *commit, json_t *ingestion, zd_error *err);
