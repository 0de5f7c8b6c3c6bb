/* Makes backups with RocksDB's BackupEngine. Backups share the files that they have in common, and
 * the engine trusts a shared file that already exists. So shared files are checked first. A damaged
 * one is copied again from the state, which repairs the older backups too. */
#include "backup_files.h"
#include "rocks.h"

#include "zipperd/clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Checking all of a large state at each backup would cost more than the backup does. So each backup
 * checks the files that changed since the last backup, and one group of the others, in rotation. */
static const uint64_t group_bytes = 256 * ZD_MIB, groups_max = 24;

typedef struct {
    zd_backup_file file;
    char *source; /* the state's file of the same number */
} shared_file;

typedef ZD_LIST(shared_file) shared_files;

static void shared_files_free(shared_files *files)
{
    ZD_EACH (shared, *files)
        free(shared->source);
    free(files->items);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const zd_backup_file *)a)->path, ((const zd_backup_file *)b)->path);
}

/* The state's NUMBER.sst is shared as NUMBER_SESSION_SIZE.sst. NULL for a file of another kind. */
static char *source_of(const zd_store *store, const zd_backup_file *file)
{
    if (!zd_slice_starts(zd_slice_of(file->path), zd_slice_of("shared_checksum/")))
        return NULL;
    const char *name = basename(file->path);
    return zd_format("%s/%.*s.sst", store->path, (int)strcspn(name, "_"), name);
}

/* Lists once each file that the next backup may share with the earlier ones. Returns their size. */
static uint64_t list_shared(const zd_store *store, const zd_backups *backups, shared_files *out)
{
    ZD_LIST(zd_backup_file) all = {0};
    ZD_EACH (backup, *backups)
        ZD_EACH (file, backup->files)
            ZD_PUSH(all, *file);
    ZD_SORT(all, compare_paths);
    uint64_t bytes = 0;
    ZD_EACH (file, all) {
        if (file > all.items && compare_paths(file, file - 1) == 0)
            continue;
        char *source = source_of(store, file);
        struct stat facts;
        if (source == NULL || stat(source, &facts) != 0) {
            free(source);
            continue;
        }
        ZD_PUSH(*out, (shared_file){*file, source});
        bytes += (uint64_t)facts.st_size;
    }
    free(all.items);
    return bytes;
}

static bool is_due(const char *dir, const zd_backup_file *file, const zd_backup *newest,
                   uint64_t groups)
{
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", dir, file->path);
    struct stat facts;
    return file->crc32c % groups == newest->number % groups || stat(path, &facts) != 0 ||
           facts.st_ctime >= newest->time / ZD_SECOND;
}

/* Repairs damaged shared files. If the state has no good copy of one, adds its path to
 * `unrepaired`. */
static bool repair_shared(const zd_store *store, bool check_all, zd_names *unrepaired,
                          zd_error *err)
{
    const char *dir = store->config->backup.dir;
    ZD_SCOPED(zd_backups_free) zd_backups backups = {0};
    ZD_SCOPED(shared_files_free) shared_files files = {0};
    if (!zd_backups_read(dir, &backups, err))
        return false;
    uint64_t bytes = list_shared(store, &backups, &files),
             groups = check_all ? 1 : ZD_MIN(bytes / group_bytes + 1, groups_max);
    ZD_EACH (shared, files) {
        const zd_backup_file *file = &shared->file;
        bool intact = true, replaced;
        if (is_due(dir, file, &backups.items[backups.count - 1], groups) &&
            !zd_backup_file_check(dir, file, &intact, err))
            return false;
        if (intact)
            continue;
        if (!zd_backup_file_replace(dir, file, shared->source, &replaced, err))
            return false;
        if (replaced)
            zd_log(ZD_WARNING,
                   "%s/%s was missing or damaged, and has been copied again from the state; check "
                   "the disk of the backups",
                   dir, file->path);
        else
            ZD_PUSH(*unrepaired, zd_format("%s", file->path));
    }
    return true;
}

/* Deletes the new backup if it uses one of the unrepaired files. It does not always use them: after
 * a restore, the state can have a different file with the same number. */
static bool reject_if_damaged(const char *dir, const zd_backup *made, const zd_names *unrepaired,
                              zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *meta = zd_backup_meta_path(dir, made->number);
    ZD_EACH (path, *unrepaired)
        ZD_EACH (file, made->files)
            if (strcmp(file->path, *path) == 0)
                return zd_file_remove(meta, err) &&
                       zd_fail_damaged(err,
                                       "%s/%s is damaged, and the state's copy does not match its "
                                       "checksum either; check both disks, and restore an older "
                                       "backup if the state is damaged",
                                       dir, *path);
    return true;
}

static bool is_known_to(const rocksdb_backup_engine_info_t *known, uint32_t number)
{
    for (int i = 0; i < rocksdb_backup_engine_info_count(known); i++)
        if (rocksdb_backup_engine_info_backup_id(known, i) == number)
            return true;
    return false;
}

/* The engine deletes the files of a backup that it can't load, but never that backup's meta
 * file. */
static bool purge(rocksdb_backup_engine_t *engine, const zd_config *config,
                  const zd_backups *backups, zd_error *err)
{
    char *cause = NULL;
    rocksdb_backup_engine_purge_old_backups(engine, (uint32_t)config->backup.keep, &cause);
    bool ok = zd_backup_engine_check("delete old backups in", config->backup.dir, cause, err);
    const rocksdb_backup_engine_info_t *kept = rocksdb_backup_engine_get_backup_info(engine);
    ZD_EACH (backup, *backups) {
        ZD_SCOPED(zd_text_free)
        char *meta = zd_backup_meta_path(config->backup.dir, backup->number);
        ok = ok && (is_known_to(kept, backup->number) || zd_file_remove(meta, err));
    }
    rocksdb_backup_engine_info_destroy(kept);
    return ok;
}

static bool hold_off_bulk(zd_store *store, zd_error *err)
{
    ZD_LOCK(&store->storing);
    store->backing_up = zd_backlog_drain(store->backlog, err);
    return store->backing_up;
}

static bool add_backup(zd_store *store, rocksdb_backup_engine_t *engine, zd_error *err)
{
    char *cause = NULL;
    bool ready = hold_off_bulk(store, err) && zd_rocks_may_flush(store, err);
    if (ready)
        rocksdb_backup_engine_create_new_backup_flush(engine, store->db, true, &cause);
    if (cause != NULL)
        zd_rocks_probe(store);
    store->backing_up = false;
    return ready &&
           zd_backup_engine_check("back the state up to", store->config->backup.dir, cause, err);
}

bool zd_store_back_up(zd_store *store, bool check_all, zd_error *err)
{
    const char *dir = store->config->backup.dir;
    ZD_SCOPED(zd_names_free) zd_names unrepaired = {0};
    ZD_SCOPED(zd_backups_free) zd_backups backups = {0};
    rocksdb_backup_engine_t *engine =
        repair_shared(store, check_all, &unrepaired, err) ? zd_backup_engine_open(dir, err) : NULL;
    if (engine == NULL)
        return false;
    bool ok = add_backup(store, engine, err) && zd_backups_read(dir, &backups, err) &&
              (backups.count > 0 || zd_fail(err, "the new backup is gone from %s", dir)) &&
              reject_if_damaged(dir, &backups.items[backups.count - 1], &unrepaired, err) &&
              purge(engine, store->config, &backups, err);
    rocksdb_backup_engine_close(engine);
    return ok;
}
