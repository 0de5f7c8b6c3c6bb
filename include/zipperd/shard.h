/* One store with the output directory that belongs to it. Any thread may use it. */
#pragma once

#include "zipperd/file.h"
#include "zipperd/problem.h"
#include "zipperd/publish.h"
#include "zipperd/shard_context.h"
#include "zipperd/store.h"

typedef struct zd_shard zd_shard;

typedef struct {
    bool writer;
    bool serving; /* the writer stays, and flushes again and again */
    /* The name of a table that is about to be rebuilt, or "" for all, or NULL for none. The config
     * of such a table may differ from the state in ways that the state can't follow. */
    const char *rebuilding;
    /* The output directory may have been lost. */
    bool repairing;
    /* Other writers had the output until now, and may have left files that no commit lists. */
    bool takes_over_output;
} zd_shard_mode;

/* Refuses a state and an output that are not a pair, and a config that the state can't follow. A
 * writer finishes what a crash left undone; it fails with err->busy while there is another. */
zd_shard *zd_shard_open(const zd_config *config, zd_shard_mode mode, zd_error *err);
/* Opens a shard that has only schemas, with no state and no output. The schemas come from the
 * config, and keep the ids in `catalog`, which may be NULL. */
zd_shard *zd_shard_open_catalog(const zd_config *config, const json_t *catalog, zd_error *err);
/* Accepts NULL. */
void zd_shard_close(zd_shard *shard);

/* NULL for a reader where there is no state yet. */
zd_store *zd_shard_store(const zd_shard *shard);
zd_publisher *zd_shard_publisher(const zd_shard *shard);
/* The schema lasts as long as the shard. It is NULL for a table that must be rebuilt first. */
const zd_schema *zd_shard_schema(zd_shard *shard, const zd_table *table);

/* The ids of all tables and columns. The caller frees it. */
json_t *zd_shard_catalog(zd_shard *shard);

/* A hook that adds to each flush's commit, after the tables are updated. */
typedef struct {
    void *context;
    bool (*run)(void *context, zd_view *view, zd_commit *commit, zd_error *err);
} zd_flush_hook;

/* Call ahead of the first flush. */
void zd_shard_on_flush(zd_shard *shard, zd_flush_hook hook);
/* Publishes all that was written before the call. A failure leaves
 * the last commit standing, and the next flush does the work again.
 * If only damage in the state keeps some changes back, the others are published, *partial is set,
 * and the error names a table and a key.
 * Here and below, the console is for progress and may be NULL. */
bool zd_shard_flush(zd_shard *shard, zd_console *console, bool *partial, zd_error *err);
/* Adds `flush_failing` for each table that the commit held back in that way. */
void zd_add_damage_problems(const zd_config *config, const zd_manifest *manifest,
                            zd_problems *problems);
/* Replaces the day's snapshot with the rows that were live at its end. */
bool zd_shard_snapshot(zd_shard *shard, const zd_table *table, int32_t day, zd_console *console,
                       uint64_t *rows, zd_error *err);
/* Fills *chain, apart from `latest`, and then gives the sink each version. */
bool zd_shard_history(zd_shard *shard, const zd_table *table, zd_slice key, zd_chain *chain,
                      const zd_fold_sink *sink, zd_error *err);
/* Writes these files' rows again from the state, and makes a backup if the last one is bad. */
bool zd_shard_repair(zd_shard *shard, const zd_findings *findings, zd_console *console,
                     zd_error *err);
/* Compares the files with the newest commit, while no other can be made. Then checks the newest
 * backup. */
bool zd_shard_verify(zd_shard *shard, zd_console *console, zd_findings *out, zd_error *err);

/* Formats a dead letter as in the _rejected files. The caller frees the result. */
json_t *zd_dead_letter_to_json(const zd_dead_letter *letter);

/* A rebuild fills a new, empty table beside the old one. Unless it is adopted,
 * it is thrown away. */
const zd_schema *zd_shard_start_rebuild(zd_shard *shard, const zd_table *table, zd_error *err);

typedef struct {
    uint64_t changes;
    int64_t earliest, latest;        /* their log times */
    uint64_t emptied_changes;        /* that are still there, but lack a value that they had */
    const zd_column *emptied_column; /* one of the columns that lost a value */
} zd_loss;

/* What the old table has and the new one lacks. */
bool zd_shard_measure_loss(zd_shard *shard, const zd_schema *rebuilt, zd_loss *out, zd_error *err);
/* The next flush swaps an adopted table's folders. */
bool zd_shard_end_rebuild(zd_shard *shard, const zd_schema *rebuilt, bool adopt, zd_error *err);

/* Makes a backup in backup.dir, which the config must have. */
bool zd_shard_back_up(zd_shard *shard, zd_error *err);
/* Whether the last backup failed, or was found to be damaged, even in an earlier process. */
bool zd_shard_backup_is_failing(zd_shard *shard);
/* Adds `backup_failing` or `no_backup`. */
void zd_shard_add_backup_problems(zd_shard *shard, zd_problems *problems);
/* The same for a cluster's shard that need not be open, given the folder of its manifests. */
void zd_add_saved_backup_problems(const char *shard_folder, zd_problems *problems);
/* Deletes one machine's backups, if they are of that pair. */
bool zd_drop_backups(const zd_config *config, uint64_t pair, zd_error *err);
/* Deletes one machine's state, and fails if it is of another pair. The caller holds its lock. */
bool zd_drop_state(const zd_config *config, uint64_t pair, zd_error *err);
/* Fills an empty state_dir from the backup of that number or, with 0, the newest that is intact. */
bool zd_shard_restore(const zd_config *config, uint32_t number, zd_console *console, zd_error *err);
/* Whether this is a restored state that lacks something which the files have.
 * It can't flush then. */
bool zd_shard_is_catching_up(zd_shard *shard, zd_error *why);
/* Notes that Kafka has deleted the messages from `offset` on. If the files have those messages, a
 * restored state can never catch up. */
bool zd_shard_note_gap(zd_shard *shard, const zd_table *table, const char *topic, int partition,
                       int64_t offset, zd_error *err);
/* Allows a flush although the restored state lacks history that the files have. */
void zd_shard_override_missing_inputs(zd_shard *shard);

/* In a cluster, a shard's changes come through one partition of the internal topic. The store keeps
 * the next offset of that partition under this cursor, and each manifest keeps it in its
 * `ingestion`. The stored name of this applied offset is "tail" in both. */
static inline zd_cursor zd_applied_offset_key(int64_t next)
{
    return (zd_cursor){.topic = "tail", .next = next, .last = -1};
}

/* Returns the key under which a manifest's `ingestion` has one table's offset in one partition. The
 * caller frees it. */
char *zd_ingestion_name(const char *table, const char *topic, int partition);

bool zd_store_applied_offset(zd_store *store, int64_t *next, zd_error *err);
/* Examines the state of a cluster's shard, which need not exist. *follows is set if there are
 * journals for all commits since the state's last commit. */
bool zd_shard_examine(const zd_config *config, bool *follows, int64_t *applied_offset,
                      zd_error *err);
/* Fails if the tables' folders hold any file. */
bool zd_check_nothing_published(const zd_config *config, zd_error *err);
/* Locks state_dir until *fd is closed, or fails with err->busy. */
bool zd_lock_state(const zd_config *config, int *fd, zd_error *err);
/* Pairs a new store with a single machine's output, as if the store had committed the manifest. */
bool zd_store_pair_with(zd_store *store, const zd_manifest *manifest, const json_t *catalog,
                        zd_error *err);

/* An input other than live ingestion. A state restored from an earlier backup must read it
 * again. */
typedef struct {
    enum { ZD_INPUT_LOAD, ZD_INPUT_RETRY, ZD_INPUT_BACKFILL, ZD_INPUT_REBUILD } kind;
    const zd_table *table;                /* NULL for all */
    const char *file, *topic, *from, *to; /* each may be NULL */
    uint64_t digest;                      /* of a file's contents, once it is read to the end */
    uint64_t id;
} zd_input;

/* Call ahead of its first write. */
bool zd_shard_begin_input(zd_shard *shard, zd_input *input, zd_error *err);
/* `used` says that some of the input was applied. If the input is not `whole`, this returns false
 * and leaves err unchanged. */
bool zd_shard_end_input(zd_shard *shard, const zd_input *input, bool used, bool whole,
                        zd_error *err);
