/* What the engine's files share. */
#pragma once

#include "suppression.h"

#include "zipperd/base/thread.h"
#include "zipperd/engine/engine.h"

#include <assert.h>
#include <stdatomic.h>

/* Damage in the state that keeps a table, or some keys of it, out of a flush. */
typedef struct {
    const zd_table *table;
    bool whole;     /* none of the table's changes can be published */
    uint64_t keys;  /* otherwise, how many are left as they were */
    zd_error cause; /* of the whole, or of the first key. It may hold row data. */
} zd_damage;

typedef ZD_LIST(zd_damage) zd_damages;

typedef struct {
    uint64_t made_in; /* the zd_location_digest of the last backup's backup.dir, or 0 */
    zd_error failure; /* of the last backup or verification; its text is empty after a success */
    bool unsaved;
} zd_backup_status;

/* Where a table's history starts. Each time is an instant, or ZD_NO_HORIZON. */
typedef struct {
    uint32_t table_id;
    int64_t time;
    int64_t condensed_until; /* the horizon for which all keys have been condensed */
    int64_t published_time;
    uint64_t refused,
        published; /* how many changes it has kept out, and the commits have counted */
} zd_horizon;

/* The locks are declared in the order in which they are taken. */
struct zd_engine {
    zd_engine_setup setup;
    const zd_config *config; /* these three are the setup's */
    zd_store *store;
    zd_commit_log *log;
    zd_catalog *catalog;
    zd_documents *documents;
    zd_views *views;
    zd_watermarks *watermarks;

    bool is_new;            /* nothing was stored before this writer */
    bool needs_purge;       /* files from before a mask may remain; `flushing` guards it */
    bool has_dropped_table; /* at its start, it deleted the changes of a table */
    atomic_bool has_met_former_writer;
    atomic_bool has_new_marks; /* the stored snapshots may not match the marks */

    zd_flush_hook hook;
    bool is_started;
    pthread_t flusher, backup_thread;

    pthread_mutex_t flushing;   /* held through a flush, its hook and its bookkeeping */
    pthread_mutex_t backing_up; /* held to make or verify a backup */

    pthread_mutex_t publishing; /* held through each commit; guards the views and the next four */
    zd_pairing pairing;
    zd_damages damage;           /* for each table, as the last flush found it */
    bool takes_over_output;      /* it has not flushed since it took over from another writer */
    bool has_cleared_unwritable; /* no problem of an unwritable table is saved */

    /* Held to save the catalog, and to get a view together with the schema that fits it. */
    pthread_mutex_t changing_tables;
    _Atomic uint64_t saved_revision; /* of the catalog */

    /* Held while writes are filtered and stored. It guards the next two. */
    pthread_mutex_t admitting;
    ZD_LIST(zd_horizon) horizons; /* of the tables that have one, by id */
    zd_suppression suppression;   /* of all erasures */

    /* An erasure has removed entries from the state, and no purge has followed. */
    atomic_bool is_purge_due;
    _Atomic int64_t next_purge; /* the uptime before which that is not tried again */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t wakes_maintenance;
    bool stopping, flush_wanted, backup_wanted;
    zd_engine_stats stats;
    zd_problems erasure_problems;
    zd_backup_status backup_status; /* a writer also holds `backing_up` */
    /* The uptime at which the oldest change was applied that no flush has started on, and the same
     * for the oldest change that no flush has finished. Each is 0 if there is no such change. */
    int64_t untaken_since, unflushed_since;
    int64_t behind_until; /* uptime */
    int64_t backup_due;   /* uptime, or 0; while the backup thread runs, only it uses this */
};

/* tables.c */
bool zd_engine_open_tables(zd_engine *engine, zd_error *err);
/* Makes durable what the catalog has discovered since it was last saved. */
bool zd_engine_save_discoveries(zd_engine *engine, zd_error *err);
bool zd_fail_evolved(const zd_table *table, zd_error *err);
bool zd_check_no_rebuild(zd_engine *engine, zd_error *err);

/* admission.c */
bool zd_engine_read_horizons(zd_engine *engine, zd_error *err);
/* Stores the writes, without the changes that the state must not take any more. */
bool zd_engine_admit(zd_engine *engine, zd_writes *writes, bool more_follows, zd_error *err);
/* Keeps out what these erasures cover, in place of the earlier ones. */
void zd_engine_suppress(zd_engine *engine, const zd_erasures *erasures);
zd_horizon zd_engine_horizon(zd_engine *engine, uint32_t table_id);
/* When it returns, all the changes from before that time that will ever be stored are. */
bool zd_engine_raise_horizon(zd_engine *engine, uint32_t table_id, int64_t time, zd_error *err);
/* The caller holds `publishing`. It takes all but the count of refused changes. */
void zd_engine_update_horizon(zd_engine *engine, zd_horizon horizon);

/* retention.c. The caller of each holds `publishing`. */
/* Raises the horizons that `keep_days` puts at least `step` further on. Sets *raised if it does. */
bool zd_raise_due_horizons(zd_engine *engine, int64_t step, bool *raised, zd_error *err);
/* Removes the history before each horizon from the state, unless that has been done. */
bool zd_condense_expired(zd_engine *engine, zd_console *console, zd_error *err);

/* erase.c. The caller holds `publishing`. */
bool zd_engine_open_erasures(zd_engine *engine, zd_error *err);

/* erasure_sweep.c */
/* As zd_engine_follow_erasures, but the caller holds `publishing`, and frees the erasures. Sets
 * *needs_purge if it has applied one, and the state's files may have what that covers. */
bool zd_apply_erasures(zd_engine *engine, zd_console *console, zd_erasures *erasures,
                       bool *needs_purge, zd_error *err);

/* purge.c */
bool zd_read_purge_due(zd_engine *engine, zd_error *err);
bool zd_set_purge_due(zd_engine *engine, bool is_due, zd_error *err);
bool zd_has_unfinished_erasure(zd_engine *engine);
/* Purges a state that missed the purge of an erasure, as a restored one may have. Call it after a
 * flush. A failure is only logged, and a later call tries again. */
void zd_purge_if_due(zd_engine *engine, zd_console *console);

/* complete_snapshots.c. The caller holds `publishing`. */
bool zd_confirm_snapshots(zd_engine *engine, zd_error *err);

/* rekey.c */
bool zd_copy_converted(zd_store *store, const zd_schema *old, const zd_schema *copy, zd_error *err);

/* masks.c */
bool zd_engine_open_masks(zd_engine *engine, zd_error *err);
/* Call it after a flush, holding only `flushing`. */
bool zd_engine_finish_masks(zd_engine *engine, zd_console *console, zd_error *err);
/* Fails if the config has lost a mask that the files have, or their mask_key. */
bool zd_check_published_masks(const zd_config *config, const zd_manifest *manifest, zd_error *err);

/* snapshots.c */
/* Replaces the day's snapshot with the rows that the view gives for it. */
bool zd_fold_snapshot(zd_view *view, const zd_schema *schema, int32_t day,
                      zd_table_update *table_update, zd_console *console, uint64_t *rows,
                      zd_error *err);
/* Does that for each day that the listing has a snapshot of, and that has not expired. */
bool zd_refold_snapshots(zd_view *view, const zd_schema *schema, const zd_table_listing *listing,
                         int64_t horizon, zd_table_update *table_update, zd_console *console,
                         zd_error *err);

/* backup.c */
/* Does nothing without backup.dir. */
bool zd_engine_back_up(zd_engine *engine, zd_error *err);
bool zd_engine_verify_backup(zd_engine *engine, zd_console *console, zd_findings *out,
                             zd_error *err);

/* backup_status.c */
zd_backup_status zd_backup_status_read(zd_folder folder);
/* `failure` is NULL after a backup was made. */
void zd_backup_status_note(zd_engine *engine, const zd_error *failure);
bool zd_backup_status_remove(zd_folder folder, zd_error *err);
bool zd_backup_is_failing(zd_engine *engine);
/* A backup that was cancelled has not failed. */
bool zd_is_backup_cancelled(const zd_engine *engine);
/* Adds `backup_failing` or `no_backup`. The caller holds the engine's lock. */
void zd_add_backup_problems(const zd_engine *engine, zd_problems *problems);

/* refold.c */
/* Folds the table's dirty keys, or all its keys, into the table update, and stages where their rows
 * will be. Damaged keys are counted in *damage and deferred. If the other keys still can't be
 * published, it fails with ZD_ERROR_CORRUPT. */
bool zd_engine_refold(zd_engine *engine, zd_view *view, const zd_schema *schema, bool all,
                      zd_table_update *table_update, zd_damage *damage, zd_console *console,
                      zd_error *err);

/* damage.c */
static inline bool zd_is_held_back(const zd_damage *damage)
{
    return damage->whole || damage->keys > 0;
}

/* Fails, naming tables and keys, if that table is held back or, with NULL, if any is. */
bool zd_check_published(zd_engine *engine, const zd_table *only, zd_error *err);

/* unwritable.c. These keep the log's table faults. The caller holds `publishing`. */
void zd_retry_unwritable(zd_engine *engine);
void zd_save_unwritable(zd_engine *engine);
/* Ends the problems of the tables that the last flush could write. */
void zd_clear_writable(zd_engine *engine);
bool zd_check_written(zd_engine *engine, const zd_table *only, zd_error *err);

/* flush.c. The caller of each of these holds `publishing`. */
/* Finalizes the newest commit: first the views, then the chain index. It is safe to repeat. */
bool zd_finalize_commit(zd_engine *engine, zd_error *err);
/* Writes the files, makes the commit and finalizes it. Takes the contents of `ingested`. */
bool zd_engine_commit(zd_engine *engine, zd_commit *commit, zd_ingested *ingested,
                      zd_console *console, zd_error *err);
/* Publishes all that no damage or fault holds back, and fills engine->damage. `findings`
 * may be NULL. */
bool zd_engine_publish(zd_engine *engine, const zd_findings *findings, zd_console *console,
                       zd_error *err);
bool zd_engine_expire(zd_engine *engine, zd_error *err);
/* The offsets of the tables that the catalog knows. */
zd_ingested zd_ingested_of(zd_catalog *catalog, const zd_offset_map *cursors);
