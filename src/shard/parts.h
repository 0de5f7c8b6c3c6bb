/* What the shard's files share. */
#pragma once

#include "zipperd/shard.h"
#include "zipperd/thread.h"

/* Damage in the state that keeps a table, or some keys of it, out of a flush. */
typedef struct {
    const zd_table *table;
    bool whole;     /* none of the table's changes can be published */
    uint64_t keys;  /* otherwise, how many are left as they were */
    zd_error cause; /* of the whole, or of the first key. It may hold row data. */
} zd_damage;

typedef struct {
    bool ever_made;
    zd_error failure; /* of the last backup or verification; its text is empty after a success */
    bool unsaved;
} zd_backup_status;

struct zd_shard {
    const zd_config *config;
    int lock_fd;
    zd_store *store;
    zd_publisher *publisher;
    zd_flush_hook hook;

    pthread_mutex_t publishing; /* held through each commit */
    int64_t state_format;       /* as it was found */
    /* `pair` is the id that the state shares with its output. The tokens identify two commits: the
     * newest whose index updates the state has adopted, and the newest for which it staged any. */
    uint64_t pair, settled_token, staged_token;
    uint64_t settled_commit; /* the number that goes with settled_token */
    zd_damage *damage;       /* for each of the config's tables, as the last flush found it */
    bool takes_over_output;  /* it has not flushed since it took over from another writer */

    /* A restored state came from a backup and has not published yet, so its chain index says
     * nothing about the present files. */
    atomic_bool restored, missing_inputs_overridden;

    pthread_mutex_t backing_up;         /* held to make or verify a backup */
    pthread_mutex_t backup_status_lock; /* a writer of the status holds both */
    zd_backup_status backup_status;

    pthread_mutex_t input_log_lock;
    json_t *input_log;

    pthread_mutex_t catalog_lock; /* guards the rest */
    json_t *catalog;
    const zd_schema **schemas; /* one for each of the config's tables */
    zd_arena arena;
};

static inline const zd_schema **zd_schema_slot(const zd_shard *shard, const zd_table *table)
{
    return &shard->schemas[table - shard->config->tables.items];
}

/* input_log.c */
bool zd_input_log_open(zd_shard *shard, bool writer, zd_error *err);
/* Builds a manifest's record of the inputs that the view holds. The caller frees it. */
json_t *zd_input_log_ingestion(zd_shard *shard, zd_view *view, zd_error *err);
/* Records missing input if a topic was recreated between the backup and the newest commit. */
bool zd_input_log_compare_incarnations(zd_shard *shard, zd_error *err);
/* Fails if the state may not publish yet. The caller holds `publishing`. */
bool zd_input_log_check(zd_shard *shard, bool *lacks_input, zd_error *err);

/* pairing.c */
/* The file whose presence marks a restored state. The caller frees the path. */
char *zd_restored_flag(const zd_config *config);
bool zd_check_not_a_cluster(const zd_config *config, const zd_manifest *manifest, zd_error *err);
bool zd_pairing_read(zd_shard *shard, zd_error *err);
bool zd_pairing_check(zd_shard *shard, const zd_manifest *manifest, bool repairing, zd_error *err);
bool zd_pairing_save(zd_shard *shard, zd_error *err);
/* Finalizes the newest commit: first the folders, then the chain index. It is safe to repeat. */
bool zd_pairing_settle(zd_shard *shard, zd_error *err);

/* shard_context.c: for a shard of a cluster */
/* Brings the chain index up to the newest commit, whichever owner made that commit. */
bool zd_shard_context_take(zd_shard *shard, zd_error *err);
bool zd_shard_context_write_journal(zd_shard *shard, zd_error *err);
/* The cluster's version of zd_input_log_check. */
bool zd_shard_context_check(zd_shard *shard, bool *lacks_input, zd_error *err);
/* Forces a commit if the view is further into the internal topic than the last commit was. */
bool zd_shard_context_note_progress(zd_shard *shard, zd_view *view, zd_commit *commit,
                                    zd_error *err);
bool zd_shard_context_back_up(zd_shard *shard, bool check_all, zd_error *err);

/* backup.c */
bool zd_verify_backup(zd_shard *shard, zd_console *console, zd_findings *out, zd_error *err);

/* backup_status.c */
void zd_backup_status_open(zd_shard *shard);
/* `failure` is NULL after a backup was made. The caller holds `backing_up`. */
void zd_backup_status_note(zd_shard *shard, const zd_error *failure);
bool zd_backup_status_remove(const zd_config *config, zd_error *err);

/* catalog.c */
/* Starts from shard->catalog if that is set, and otherwise from the store's catalog. */
bool zd_catalog_open(zd_shard *shard, zd_shard_mode mode, zd_error *err);
/* The id under which the table's published history is stored, or 0. */
uint32_t zd_catalog_table_id(zd_shard *shard, const zd_table *table);

/* Returns a schema for reading the published history during a rebuild. It maps each stored column
 * to the config's column of the same name. */
const zd_schema *zd_catalog_replaced_schema(zd_shard *shard, const zd_table *table,
                                            zd_arena *arena);

/* The name of the table that now has this id, to be freed, or NULL. */
char *zd_catalog_table_name(zd_shard *shard, uint32_t id);

/* rejected.c */
bool zd_publish_dead_letters(const zd_config *config, zd_view *view, bool all, zd_error *err);

/* refold.c */
/* Folds the table's dirty keys, or all its keys, into the table update, and stages where their rows
 * will be. Damaged keys are counted in *damage and deferred. If the other keys still can't be
 * published, it fails with err->damaged. */
bool zd_shard_refold(zd_shard *shard, zd_view *view, const zd_schema *schema, bool all,
                     zd_table_update *table_update, zd_damage *damage, zd_console *console,
                     zd_error *err);

/* damage.c */
static inline bool zd_is_held_back(const zd_damage *damage)
{
    return damage->whole || damage->keys > 0;
}

/* Fails, naming tables and keys, if any of these is held back. */
bool zd_check_undamaged(const zd_damage *tables, size_t count, zd_error *err);

/* flush.c */
/* Writes the files, makes the commit and finalizes it. */
bool zd_shard_commit(zd_shard *shard, zd_commit *commit, json_t *ingestion, zd_console *console,
                     zd_error *err);
/* Publishes all that damage in the state does not hold back, and fills shard->damage. The caller
 * holds `publishing`. `findings` may be NULL. */
bool zd_shard_flush_locked(zd_shard *shard, const zd_findings *findings, zd_console *console,
                           zd_error *err);
