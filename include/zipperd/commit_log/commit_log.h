/* One shard's commits, as the numbered manifests of one folder. A commit is a put-if-absent of the
 * next manifest. One thread at a time writes; any thread may call zd_commit_log_view. */
#pragma once

#include "zipperd/commit_log/layout.h"
#include "zipperd/commit_log/manifest.h"
#include "zipperd/commit_log/table_faults.h"

typedef struct zd_commit_log zd_commit_log;

/* Reads the newest manifest. The numbers of a log that has none continue from `base`. The log
 * borrows the storage and output_dir, which the folder must be below. */
zd_commit_log *zd_commit_log_open(zd_storage *storage, const char *output_dir, const char *folder,
                                  uint64_t base, zd_error *err);
/* Accepts NULL. */
void zd_commit_log_close(zd_commit_log *log);

/* Only the writing thread may call this. The manifest is valid until the next commit. */
const zd_manifest *zd_commit_log_newest(const zd_commit_log *log);
void zd_commit_log_view(zd_commit_log *log,
                        void (*view)(void *context, const zd_manifest *manifest), void *context);
/* The tables whose files the writer has failed to write, sync or delete. */
zd_table_faults *zd_commit_log_faults(zd_commit_log *log);

/* Commits the manifest, which must have the next number. It is not durable before
 * zd_commit_log_sync. On success, and after ZD_ERROR_UNKNOWN_OUTCOME, the log takes the manifest
 * and leaves *next empty. */
bool zd_commit_log_append(zd_commit_log *log, zd_manifest *next, zd_error *err);
/* Commits the newest manifest again under the next number, so that no other put can take that. */
bool zd_commit_log_repeat(zd_commit_log *log, uint64_t pair, uint64_t token, zd_error *err);
/* Does the same to start a new epoch, which fences every earlier writer on any storage. If another
 * writer commits first, it fails with ZD_ERROR_FENCED; open the log again, and try once more. */
bool zd_commit_log_claim(zd_commit_log *log, uint64_t pair, uint64_t token, const char *owner,
                         zd_error *err);
/* Completes a commit whose outcome is unknown, if there is one. No other commit may be made until
 * this has succeeded. Such a commit is never given up, because a delayed put could still make it.
 */
bool zd_commit_log_resolve(zd_commit_log *log, zd_error *err);
/* No lock guards a log that is remote or was claimed. There, this fails with ZD_ERROR_FENCED if
 * another writer has made a later commit. So does a commit that loses to another. The log is then
 * fenced for good. */
bool zd_commit_log_check_current(zd_commit_log *log, zd_error *err);
/* Fails while a commit's outcome is unknown, since its number may have gone to another writer. */
bool zd_commit_log_check_settled(const zd_commit_log *log, zd_error *err);
/* Any thread may call this. */
bool zd_commit_log_is_fenced(const zd_commit_log *log);
/* Notes a data file or a segment that no commit lists, by its path below the output directory. It
 * is deleted once this log has made a commit, since no other writer can commit the file after that.
 */
void zd_commit_log_add_leftover(zd_commit_log *log, const char *path);
/* Makes the newest commit durable, together with the paths in `more`, which it may add to. A
 * failure that concerns only one table becomes a fault of that table. */
bool zd_commit_log_sync(zd_commit_log *log, zd_names *more, zd_error *err);

/* Adds to `out` the stored segments that the newest manifest does not use, if they were written for
 * a commit later than `after`. The paths are below the output directory. */
bool zd_commit_log_unused_segments(zd_commit_log *log, uint64_t after, zd_names *out,
                                   zd_error *err);
/* Adds to `faulty` the newest manifest's segments that are missing or damaged. If there are any,
 * the log needs a commit, which writes all segments again from memory. */
bool zd_commit_log_verify(zd_commit_log *log, zd_names *faulty, zd_error *err);
bool zd_commit_log_needs_commit(const zd_commit_log *log);

/* Once a commit is `retention` old, no reader needs the files that it replaced, or the manifest
 * before it. This finds those files. */
void zd_commit_log_find_expired(zd_commit_log *log, int64_t retention);
/* The oldest commit that readers may still need, as of the last zd_commit_log_find_expired. */
uint64_t zd_commit_log_oldest(const zd_commit_log *log);
/* Whether a reader still needs a file that commit `replaced_by` replaced, although it has expired.
 * The path is below the output directory. */
typedef bool zd_pin_test(void *context, const char *path, uint64_t replaced_by);
/* Keeps such files until the test fails for them. The manifests that list them are kept too, so
 * that the files are found again after a restart. */
void zd_commit_log_keep_pinned(zd_commit_log *log, zd_pin_test *is_pinned, void *context);
/* Deletes the files that were found. No view may still show them. With `and_folders`, it also
 * deletes the folders that this leaves empty. It finishes all removals queued in the storage.
 * The files of a table that has a fault, or gets one here, are left to a later call. */
bool zd_commit_log_delete_expired(zd_commit_log *log, bool and_folders, zd_error *err);

/* Keeps other writers out of an output directory, if its storage has locks. */
zd_lock *zd_lock_output(zd_storage *storage, const char *output_dir, zd_error *err);
