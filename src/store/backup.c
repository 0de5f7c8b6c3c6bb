/* Backups, by RocksDB's BackupEngine. They share the files that they have in common. */
#include "rocks.h"

#include "zipperd/clock.h"
#include "zipperd/file.h"

#include <stdio.h>

static bool check(const char *doing, const char *folder, char *cause, zd_error *err)
{
    if (cause == NULL)
        return true;
    zd_fail(err, "cannot %s %s: %s", doing, folder, cause);
    rocksdb_free(cause);
    return false;
}

static rocksdb_backup_engine_t *open_engine(const char *folder, zd_error *err)
{
    char *cause = NULL;
    rocksdb_options_t *options = rocksdb_options_create();
    rocksdb_backup_engine_t *engine = rocksdb_backup_engine_open(options, folder, &cause);
    rocksdb_options_destroy(options);
    return check("open the backups in", folder, cause, err) ? engine : NULL;
}

static bool hold_off_bulk(zd_store *store, zd_error *err)
{
    ZD_LOCK(&store->storing);
    store->backing_up = zd_backlog_drain(store->backlog, err);
    return store->backing_up;
}

static bool add_backup(zd_store *store, zd_error *err)
{
    const char *folder = store->config->backup.dir;
    rocksdb_backup_engine_t *engine = open_engine(folder, err);
    if (engine == NULL)
        return false;
    char *cause = NULL;
    rocksdb_backup_engine_create_new_backup_flush(engine, store->db, true, &cause);
    if (cause == NULL)
        rocksdb_backup_engine_purge_old_backups(engine, (uint32_t)store->config->backup.keep,
                                                &cause);
    else
        zd_rocks_probe(store);
    rocksdb_backup_engine_close(engine);
    return check("back the state up to", folder, cause, err);
}

bool zd_store_back_up(zd_store *store, zd_error *err)
{
    bool ok = hold_off_bulk(store, err) && zd_rocks_may_flush(store, err) && add_backup(store, err);
    store->backing_up = false;
    return ok;
}

/* When the newest was made, or 0 if there is none. */
static int64_t newest_time(rocksdb_backup_engine_t *engine)
{
    const rocksdb_backup_engine_info_t *backups = rocksdb_backup_engine_get_backup_info(engine);
    int count = rocksdb_backup_engine_info_count(backups);
    int64_t made = count > 0 ? rocksdb_backup_engine_info_timestamp(backups, count - 1) : 0;
    rocksdb_backup_engine_info_destroy(backups);
    return made * ZD_SECOND;
}

bool zd_store_has_backup(const zd_config *config, bool *out, zd_error *err)
{
    rocksdb_backup_engine_t *engine = open_engine(config->backup.dir, err);
    if (engine == NULL)
        return false;
    *out = newest_time(engine) != 0;
    rocksdb_backup_engine_close(engine);
    return true;
}

static bool restore_newest(rocksdb_backup_engine_t *engine, const char *folder, const char *into,
                           int64_t *made, zd_error *err)
{
    *made = newest_time(engine);
    if (*made == 0)
        return zd_fail(err, "%s holds no whole backup", folder);

    char *cause = NULL;
    rocksdb_restore_options_t *options = rocksdb_restore_options_create();
    rocksdb_backup_engine_restore_db_from_latest_backup(engine, into, into, options, &cause);
    rocksdb_restore_options_destroy(options);
    return check("restore the newest backup of", folder, cause, err);
}

bool zd_store_restore(const zd_config *config, int64_t *made, zd_error *err)
{
    /* The store appears whole or not at all. */
    ZD_SCOPED(zd_text_free) char *draft = zd_format("%s/db.restoring", config->state_dir);
    ZD_SCOPED(zd_text_free) char *path = zd_store_path(config->state_dir);
    rocksdb_backup_engine_t *engine = open_engine(config->backup.dir, err);
    if (engine == NULL)
        return false;
    bool restored = restore_newest(engine, config->backup.dir, draft, made, err);
    rocksdb_backup_engine_close(engine);
    return restored && zd_folder_sync(draft, err) &&
           (rename(draft, path) == 0 ||
            zd_fail_errno(err, "cannot move the restored state to %s", path)) &&
           zd_folder_sync(config->state_dir, err);
}
