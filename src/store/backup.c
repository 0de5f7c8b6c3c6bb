/* Makes a backup by copying the state's live files to a storage:
 *
 *   shared_checksum/000012_sSESSION_SIZE.sst  each SST file, once for all the backups that have it
 *   private/NUMBER/                           the other files of one backup
 *   meta/NUMBER                               its list of files, which is written last
 *
 * A shared file that is found damaged is copied again, which repairs the older backups too.
 *
 * Where writers take turns, three rules keep a former one from deleting what a later one needs.
 * Each puts its files into subfolders that are named after its epoch. It deletes only what it had
 * listed before it last found itself current. And it shares files only with the newest backup. */
#include "backup_files.h"
#include "crc32c.h"
#include "live_files.h"
#include "rocks.h"

#include "zipperd/base/clock.h"

#include <inttypes.h>
#include <stdlib.h>

/* Checking all of a large state at each backup would cost more than the backup does. So each backup
 * checks the files that changed since the last backup, and one group of the others, in rotation. */
static const uint64_t group_bytes = 256 * ZD_MIB, groups_max = 24;

typedef ZD_LIST(zd_backup_file) backup_files;

typedef struct {
    zd_store *store;
    zd_storage *storage;
    const char *dir;
    zd_backup_writer writer;
    char *epoch_folder;    /* such as "12/", or empty */
    zd_backups backups;    /* the earlier ones; its arena holds all the texts */
    backup_files known;    /* their files, by path */
    backup_files reusable; /* those that the new one may share, by name */
    ZD_LIST(zd_live_file) live;
    uint64_t live_bytes, groups;
    zd_backup made;
} backing_up;

static void backing_up_free(backing_up *work)
{
    zd_backups_free(&work->backups);
    free(work->epoch_folder);
    free(work->known.items);
    free(work->reusable.items);
    free(work->live.items);
    free(work->made.files.items);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const zd_backup_file *)a)->path, ((const zd_backup_file *)b)->path);
}

static void add_known(backing_up *work, const zd_backup *backup)
{
    ZD_EACH (file, backup->files)
        ZD_PUSH(work->known, *file);
    ZD_SORT(work->known, compare_paths);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(basename(((const zd_backup_file *)a)->path),
                  basename(((const zd_backup_file *)b)->path));
}

static void list_reusable(backing_up *work)
{
    ZD_EACH (backup, work->backups)
        if (work->writer.epoch == 0 || backup->number + 1 == work->made.number)
            ZD_EACH (file, backup->files)
                ZD_PUSH(work->reusable, *file);
    ZD_SORT(work->reusable, compare_names);
}

static const zd_backup_file *find_file(backup_files files, const char *path,
                                       int (*compare)(const void *, const void *))
{
    zd_backup_file wanted = {.path = path};
    return files.count ? bsearch(&wanted, files.items, files.count, sizeof wanted, compare) : NULL;
}

static bool check_current(const backing_up *work, zd_error *err)
{
    return work->writer.epoch == 0 || work->writer.check_current(work->writer.context, err);
}

static void note_live_file(void *context, const zd_live_file *file)
{
    backing_up *work = context;
    zd_arena *arena = &work->backups.arena;
    ZD_PUSH(work->live, (zd_live_file){zd_arena_text(arena, file->name), file->bytes,
                                       zd_arena_text(arena, file->contents),
                                       zd_arena_text(arena, file->session)});
    work->live_bytes += file->bytes;
}

static bool hold_off_bulk(zd_store *store, zd_error *err)
{
    ZD_LOCK(&store->storing);
    store->backing_up = zd_backlog_drain(store->backlog, err);
    return store->backing_up;
}

static bool list_live_files(backing_up *work, zd_error *err)
{
    zd_store *store = work->store;
    char *cause = NULL;
    bool ready = hold_off_bulk(store, err) && zd_rocks_may_flush(store, err);
    if (ready)
        zd_rocks_list_live_files(store->db, note_live_file, work, &cause);
    if (cause != NULL)
        zd_rocks_probe(store);
    store->backing_up = false;
    return ready && zd_rocks_check(store, "back up", cause, err);
}

static bool read_live_file(const backing_up *work, const zd_live_file *live, zd_upload *copy,
                           uint32_t *crc32c, zd_error *err)
{
    zd_slice contents = zd_slice_of(live->contents);
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", work->store->path, live->name);
    if (contents.len == 0)
        return zd_backup_scan(zd_local_storage(), path, live->bytes,
                              (zd_scan_options){copy, work->writer.cancelled}, crc32c, err);
    zd_crc32c *crc = zd_crc32c_start();
    zd_crc32c_add(crc, contents.data, contents.len);
    *crc32c = zd_crc32c_finish(crc);
    return zd_upload_write(copy, contents, err);
}

static bool is_due(const backing_up *work, const zd_backup_file *known, const char *path)
{
    const zd_backup *newest = &work->backups.items[work->backups.count - 1];
    zd_file_info info;
    return known->crc32c % work->groups == newest->number % work->groups ||
           !zd_storage_stat(work->storage, path, &info, &(zd_error){0}) ||
           info.changed >= newest->time;
}

/* Checks a file that an earlier backup has too, and sets *crc32c to its true checksum. */
static bool reuse_file(const backing_up *work, const zd_live_file *live,
                       const zd_backup_file *known, uint32_t *crc32c, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", work->dir, known->path);
    uint32_t found;
    *crc32c = known->crc32c;
    if (!is_due(work, known, path) ||
        zd_backup_file_read(work->storage, work->dir, known,
                            (zd_scan_options){NULL, work->writer.cancelled}, &found, err))
        return true;
    zd_upload *upload = zd_storage_create(work->storage, path, ZD_PUT_REPLACE | ZD_PUT_SYNC, err);
    /* If the two copies agree, it is the earlier backup's list that is damaged. */
    bool ok = upload != NULL && read_live_file(work, live, upload, crc32c, err) &&
              (*crc32c == known->crc32c || *crc32c == found ||
               zd_fail_as(err, ZD_ERROR_CORRUPT,
                          "%s is damaged, and the state's copy does not match its checksum either; "
                          "check both disks, and restore an older backup if the state is damaged",
                          path));
    if (!zd_upload_end(upload, ok, err))
        return false;
    zd_log(
        ZD_WARNING,
        "%s was missing or damaged, and has been copied again from the state; check the disk of the backups",
        path);
    return true;
}

static bool add_file(backing_up *work, const zd_live_file *live, zd_error *err)
{
    bool is_shared = *live->session != '\0';
    ZD_SCOPED(zd_text_free)
    char *below = is_shared ? zd_format("shared_checksum/%s%.*s_s%s_%" PRIu64 ".sst",
                                        work->epoch_folder, (int)strcspn(live->name, "."),
                                        live->name, live->session, live->bytes)
                            : zd_format("private/%s%" PRIu32 "/%s", work->epoch_folder,
                                        work->made.number, live->name),
         *path = zd_format("%s/%s", work->dir, below);
    const zd_backup_file *known =
        is_shared ? find_file(work->reusable, below, compare_names) : NULL;
    zd_backup_file *file = ZD_PUSH(
        work->made.files,
        (zd_backup_file){.path = known ? known->path : zd_arena_text(&work->backups.arena, below)});
    if (known != NULL)
        return reuse_file(work, live, known, &file->crc32c, err);
    zd_upload *upload = zd_storage_create(work->storage, path, ZD_PUT_SYNC, err);
    return zd_upload_end(upload, upload && read_live_file(work, live, upload, &file->crc32c, err),
                         err);
}

static bool remove_unknown_in(const backing_up *work, const char *name, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/%s", work->dir, name);
    ZD_SCOPED(zd_names_free) zd_names paths = {0};
    bool ok = zd_storage_list(work->storage, folder, &paths, err) && check_current(work, err);
    ZD_EACH (path, paths) {
        ZD_SCOPED(zd_text_free)
        char *below = zd_format("%s/%s", name, *path), *whole = zd_format("%s/%s", folder, *path);
        ok = ok && (find_file(work->known, below, compare_paths) != NULL ||
                    zd_storage_queue_removal(work->storage, whole, folder, err));
    }
    return ok && (!zd_storage_is_remote(work->storage) ||
                  zd_storage_sweep(work->storage, folder, INT64_MAX, err));
}

/* Deletes the files that no known backup has, and any unfinished uploads. */
static bool remove_unknown(const backing_up *work, zd_error *err)
{
    return remove_unknown_in(work, "private", err) &&
           remove_unknown_in(work, "shared_checksum", err) &&
           zd_storage_finish_removals(work->storage, err);
}

static bool copy_files(backing_up *work, bool check_all, zd_error *err)
{
    if (!list_live_files(work, err))
        return false;
    work->groups = check_all ? 1 : ZD_MIN(work->live_bytes / group_bytes + 1, groups_max);
    ZD_SCOPED(zd_names_free) zd_names folders = {0};
    ZD_PUSH(folders,
            zd_format("%s/private/%s%" PRIu32, work->dir, work->epoch_folder, work->made.number));
    ZD_PUSH(folders, zd_format("%s/shared_checksum/%s", work->dir, work->epoch_folder));
    *strrchr(folders.items[1], '/') = '\0';
    bool ok = zd_storage_make_folder(work->storage, folders.items[1], err);
    ZD_EACH (live, work->live)
        ok = ok && add_file(work, live, err);
    return ok && zd_storage_sync(work->storage, &folders, err);
}

static bool add_backup(backing_up *work, bool check_all, zd_error *err)
{
    /* The files of an unfinished backup are not reused, because a former writer may still have them
     * open. */
    if (!remove_unknown(work, err))
        return false;
    if (copy_files(work, check_all, err))
        return zd_backup_write_meta(work->storage, work->dir, &work->made,
                                    rocksdb_get_latest_sequence_number(work->store->db),
                                    work->writer.epoch ? ZD_PUT_IF_ABSENT : ZD_PUT_REPLACE, err);
    remove_unknown(work, &(zd_error){0}); /* the disk may be full */
    return false;
}

/* Deletes the oldest backups and those that lack a file, and then every file that no backup has. */
static bool drop_old(backing_up *work, int keep, zd_error *err)
{
    if (!check_current(work, err))
        return false;
    work->known.count = 0;
    add_known(work, &work->made);
    int kept = 1;
    for (size_t i = work->backups.count; i-- > 0;) {
        const zd_backup *backup = &work->backups.items[i];
        ZD_SCOPED(zd_text_free) char *meta = zd_backup_meta_path(work->dir, backup->number);
        if (kept < keep && zd_backup_measure(work->storage, work->dir, backup, &(uint64_t){0})) {
            add_known(work, backup);
            kept++;
        } else if (!zd_storage_remove(work->storage, meta, err)) {
            return false;
        }
    }
    ZD_SCOPED(zd_text_free) char *metas = zd_format("%s/meta", work->dir);
    return remove_unknown(work, err) && zd_storage_sweep(work->storage, metas, INT64_MAX, err);
}

bool zd_store_back_up(zd_store *store, zd_storage *storage, zd_backup_writer writer, bool check_all,
                      zd_error *err)
{
    ZD_SCOPED(backing_up_free)
    backing_up work = {store,
                       storage,
                       store->config->backup.dir,
                       writer,
                       writer.epoch ? zd_format("%" PRIu64 "/", writer.epoch) : zd_format("%s", ""),
                       .made = {.number = 1, .time = zd_now()}};
    if (!zd_backups_read(storage, work.dir, &work.backups, err))
        return false;
    ZD_EACH (backup, work.backups) {
        add_known(&work, backup);
        work.made.number = backup->number + 1;
    }
    list_reusable(&work);
    char *cause = NULL;
    rocksdb_disable_file_deletions(store->db, &cause);
    bool ok = zd_rocks_check(store, "back up", cause, err) && add_backup(&work, check_all, err);
    cause = NULL;
    rocksdb_enable_file_deletions(store->db, false, &cause);
    rocksdb_free(cause); /* obsolete files would only stay until the next start */
    return ok && drop_old(&work, store->config->backup.keep, err);
}

bool zd_backups_keep_only_newest(zd_storage *storage, const char *dir, zd_backup_writer writer,
                                 zd_error *err)
{
    ZD_SCOPED(backing_up_free) backing_up work = {.storage = storage, .dir = dir, .writer = writer};
    if (!zd_backups_read(storage, dir, &work.backups, err))
        return false;
    if (work.backups.count == 0 || work.backups.items[work.backups.count - 1].time == 0)
        return zd_fail(err, "the newest backup in %s is missing or damaged", dir);
    work.made = work.backups.items[--work.backups.count];
    ZD_SCOPED(zd_names_free) zd_names folders = {0};
    ZD_PUSH(folders, zd_format("%s/meta", dir));
    ZD_PUSH(folders, zd_format("%s/private", dir));
    ZD_PUSH(folders, zd_format("%s/shared_checksum", dir));
    return drop_old(&work, 1, err) && zd_storage_sync(storage, &folders, err);
}
