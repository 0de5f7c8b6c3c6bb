/* An engine runs one shard: it applies changes to the shard's state, flushes them as commits, backs
 * the state up, and recovers from crashes. Any thread may use it. Wherever a function takes a
 * console, that is for warnings and progress, and may be NULL. */
#pragma once

#include "zipperd/engine/pairing.h"
#include "zipperd/engine/watermark.h"
#include "zipperd/problems/saved_problems.h"
#include "zipperd/store/backup.h"
#include "zipperd/views/views.h"

typedef struct zd_engine zd_engine;

/* How a state that is behind the files, as one from a backup is, catches up with them. The engine
 * makes no commit while it calls the first three. */
typedef struct {
    void *context;
    /* Fails with ZD_ERROR_RETRY while the state lacks changes that the files have. */
    bool (*check_caught_up)(void *context, zd_error *err);
    /* Adds to `ingested`, which has the offsets of the flush's view, whatever else a later state
     * needs to catch up with this commit. */
    bool (*describe)(void *context, zd_view *view, zd_commit *commit, zd_ingested *ingested,
                     zd_error *err);
    /* Called just before a commit, with its updates of the chain index staged. May be NULL. */
    bool (*prepare_commit)(void *context, const zd_commit *commit, zd_error *err);
    /* Calls zd_store_back_up, and does what must come before and after that. */
    bool (*back_up)(void *context, bool check_all, zd_error *err);
    /* Adds the faulty files that a restore needs besides the backup itself. May be NULL. */
    bool (*verify_backups)(void *context, zd_names *faulty, zd_error *err);
    /* Ends a purge, by deleting all that a restore could use besides the newest backup. May be
     * NULL. */
    bool (*finish_purge)(void *context, zd_console *console, zd_error *err);
} zd_recovery;

/* A folder of a storage. */
typedef struct {
    zd_storage *storage;
    const char *path;
} zd_folder;

/* The engine borrows everything that this points to. */
typedef struct {
    zd_publisher publisher;
    zd_store *store; /* NULL for a reader where there is no state yet */
    zd_pairing pairing;
    zd_catalog *catalog;    /* one that is kept elsewhere, or NULL for the one that the store has */
    const char *rebuilding; /* as in zd_catalog_options */
    /* While a reshard writes this shard's first files, the files of all old writers. Else NULL. */
    const zd_manifest *resharded;
    zd_follower follower;
    zd_recovery recovery;
    zd_storage *backups;
    zd_backup_writer backup_writer;
    zd_folder backup_status; /* where the result of the last backup is kept */

    bool writer;
    /* It has one of several shards, which pass between writers. So being fenced does not stop the
     * process, and its flushes go by the wall clock, to come together with the other shards'. */
    bool has_peers;
    bool is_hidden; /* its commits are shown in no view */
    /* Other writers had the output until now, and may have left files that no commit lists. */
    bool takes_over_output;
    /* A table whose files can't be written is held back, and the others are published. */
    bool isolates_tables;
    /* Another engine of this process has just finished its last commit, and closed. So nothing is
     * left to recover, and the first flush looks at the views. */
    bool resumes;
} zd_engine_setup;

/* Refuses a config that the state can't follow. A writer finishes what a crash left undone. */
zd_engine *zd_engine_open(const zd_engine_setup *setup, zd_error *err);
/* Does not flush. Accepts NULL. */
void zd_engine_close(zd_engine *engine);

const zd_engine_setup *zd_engine_setup_of(const zd_engine *engine);
zd_catalog *zd_engine_catalog(const zd_engine *engine);
/* The state's documents. Where there is no state, there are none. */
zd_documents *zd_engine_documents(const zd_engine *engine);
zd_watermarks *zd_engine_watermarks(const zd_engine *engine);
/* Fails with ZD_ERROR_FENCED once another writer has taken over. It waits for a flush under way. */
bool zd_engine_check_current(zd_engine *engine, zd_error *err);
/* Has the next flush look for what a former writer has left in the output since this one began. */
void zd_engine_note_former_writer(zd_engine *engine);
/* Only the functions of zd_recovery may use the views. */
zd_views *zd_engine_views(const zd_engine *engine);

/* Applying and flushing */

/* Leaves the writes empty. `more_follows` says that a backlog is being worked through. */
bool zd_engine_apply(zd_engine *engine, zd_writes *writes, bool more_follows, zd_error *err);

/* Runs before each flush. If it fails, so does the flush. */
typedef struct {
    void *context;
    bool (*run)(void *context, zd_console *console, zd_error *err);
} zd_flush_hook;

/* Starts to flush and back up at the config's intervals. The hook's `run` may be NULL. */
void zd_engine_start(zd_engine *engine, zd_flush_hook hook);
/* Stops the regular flushes and backups. It does nothing to an engine that is not started. */
void zd_engine_stop(zd_engine *engine);
/* Returns once no backup is under way. */
void zd_engine_await_backup(zd_engine *engine);
/* Brings the next regular flush forward to now, and the next backup too if the last one failed. It
 * does not wait for them. */
void zd_engine_flush_soon(zd_engine *engine);

/* Publishes all that was applied before the call. A failure leaves the last commit standing, and
 * the next flush does the work again. If damage in the state, or a fault of one table's files,
 * keeps some changes back, it publishes the others, and then fails with an error that names the
 * table. */
bool zd_engine_flush(zd_engine *engine, zd_console *console, zd_error *err);
/* Returns once the Iceberg tables and any catalog show the last commit. It delays no flush. */
bool zd_engine_await_catalog(zd_engine *engine, zd_error *err);
/* Does the same, but succeeds if only damage keeps changes back. */
bool zd_engine_flush_undamaged(zd_engine *engine, zd_error *err);
/* Removes what `keep_days` and the published watermarks say has expired, and flushes if that may be
 * anything. The regular flushes do so whenever a watermark has advanced by a day. */
bool zd_engine_expire_history(zd_engine *engine, zd_console *console, zd_error *err);
/* Ends a run of ingestion. It flushes, unless the state is still catching up, and makes a backup if
 * backup.dir is set. Damage does not fail it; the text of *damage says what was kept back, if
 * anything. */
bool zd_engine_finalize(zd_engine *engine, zd_console *console, zd_error *damage, zd_error *err);
/* Fails with ZD_ERROR_RETRY while the state lacks something that the files have, and can't flush.
 */
bool zd_engine_check_caught_up(zd_engine *engine, zd_error *err);
/* Makes the state durable, and gives the number and the log offset of the newest commit that it is
 * sure to hold. */
bool zd_engine_sync(zd_engine *engine, uint64_t *commit, int64_t *log_offset, zd_error *err);

/* Commands */

/* A view of the store, with the table's schema that fits it. */
zd_view *zd_engine_view_table(zd_engine *engine, const zd_table *table, const zd_schema **schema);
/* Fails if the stored changes still lack a new mask or a new type of key, as a reader may find. */
bool zd_check_converted(const zd_schema *schema, zd_error *err);
/* Fills *chain, apart from `latest`, and then gives the sink each version. */
bool zd_engine_history(zd_engine *engine, const zd_table *table, zd_slice key, zd_chain *chain,
                       const zd_fold_sink *sink, zd_error *err);
/* Replaces the day's snapshot with the rows that were live at its end. */
bool zd_engine_snapshot(zd_engine *engine, const zd_table *table, int32_t day, zd_console *console,
                        uint64_t *rows, zd_error *err);
/* Compares the files with the newest commit, and then checks the newest backup. */
bool zd_engine_verify(zd_engine *engine, zd_console *console, zd_findings *out, zd_error *err);
/* Writes these files' rows again from the state, and makes a backup if the last one is bad. */
bool zd_engine_repair(zd_engine *engine, const zd_findings *findings, zd_console *console,
                      zd_error *err);

/* After a flush, leaves on disk only what the state and the newest commit still hold. It deletes
 * the replaced files, manifests and Iceberg snapshots of every table without waiting for retain_s,
 * rewrites the state's files, and replaces all backups with a new one. It makes that flush itself.
 * It rewrites no data file, so the rows that only a delete file removes stay. In a cluster, call it
 * once all shards have committed what they replace. After a failure, call it again. */
bool zd_engine_purge(zd_engine *engine, zd_console *console, zd_error *err);

/* A rebuild fills new, empty tables beside the old ones. */
const zd_schema *zd_engine_start_rebuild(zd_engine *engine, const zd_table *table, zd_error *err);

/* Adopts the new tables, or throws them away. The next flush swaps the adopted tables' folders. */
bool zd_engine_end_rebuild(zd_engine *engine, const zd_schema *const *rebuilt, size_t count,
                           bool adopt, zd_error *err);

/* Health */

/* Upper bounds, in seconds, of the buckets of the histogram of flushes. */
extern const double zd_flush_buckets[11];

typedef struct {
    uint64_t flushes, flush_failures, in_bucket[ZD_COUNT(zd_flush_buckets)], backup_failures;
    int64_t total_duration, last_duration;
    int64_t unflushed_for;  /* how long the oldest applied change has waited for a flush */
    int64_t backed_up_at;   /* 0 until this engine has made a backup */
    zd_error flush_failure; /* its text is empty unless the last flush failed */
} zd_engine_stats;

/* What an engine passes to the one that replaces it in the same process. The times are uptimes. */
typedef struct {
    zd_engine_stats stats;
    int64_t unflushed_since, backup_due;
} zd_engine_progress;

/* The engine must not be started, for either of these. */
zd_engine_progress zd_engine_read_progress(zd_engine *engine);
void zd_engine_set_progress(zd_engine *engine, const zd_engine_progress *progress);

/* Also adds the problems of flushes and backups. */
zd_engine_stats zd_engine_read_stats(zd_engine *engine, zd_problems *problems);
zd_problem zd_flush_problem(const zd_error *failure);
/* Adds `flush_failing` if the commit has held the table back, and no listed problem says why. */
void zd_add_damage_problem(const zd_table_listing *listing, zd_problems *problems);
/* Adds `backup_failing` for an engine that need not be open, given its `backup_status`. */
void zd_add_saved_backup_problems(zd_folder backup_status, zd_problems *problems);
