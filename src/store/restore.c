/* Restores a backup beside the state, so that the state is replaced whole or not at all. */
#include "backup_files.h"
#include "rocks.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { remote_threads = 4 };

static bool is_shared(const zd_backup_file *file)
{
    return zd_slice_starts(zd_slice_of(file->path), zd_slice_of("shared_checksum/"));
}

/* The state's NUMBER.sst is shared as NUMBER_SESSION_SIZE.sst. */
static char *restored_path(const char *state_dir, const zd_backup_file *file)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_store_path(state_dir);
    const char *name = basename(file->path);
    return is_shared(file) ? zd_format("%s/%.*s.sst", folder, (int)strcspn(name, "_"), name)
                           : zd_format("%s/%s", folder, name);
}

typedef struct {
    const zd_config *config;
    zd_storage *storage;
    const zd_restore_options *options;
    const zd_backup *backup;
    const char *copy_dir;
    atomic_size_t reused; /* how many of the backup's files the old state had */
} restoring;

static bool reuse_local_file(const restoring *work, const zd_backup_file *file, const char *path)
{
    ZD_SCOPED(zd_text_free) char *local = restored_path(work->config->state_dir, file);
    const char *size = strrchr(basename(file->path), '_');
    zd_storage *disk = zd_local_storage();
    zd_scan_options options = {.cancelled = work->options->cancelled};
    zd_file_info info;
    uint32_t crc32c;
    zd_error fetched_instead;
    return is_shared(file) && size != NULL &&
           zd_storage_stat(disk, local, &info, &fetched_instead) &&
           info.bytes == strtoull(size + 1, NULL, 10) &&
           zd_backup_scan(disk, local, info.bytes, options, &crc32c, &fetched_instead) &&
           crc32c == file->crc32c && zd_storage_link(disk, local, path, &fetched_instead);
}

static bool restore_file(void *context, size_t index, zd_error *err)
{
    restoring *work = context;
    const zd_backup_file *file = &work->backup->files.items[index];
    ZD_SCOPED(zd_text_free) char *path = restored_path(work->copy_dir, file);
    if (reuse_local_file(work, file, path)) {
        work->reused++;
        return true;
    }
    zd_scan_options options = {zd_storage_create(zd_local_storage(), path, ZD_PUT_SYNC, err),
                               work->options->cancelled};
    bool is_read =
        options.copy != NULL && zd_backup_file_read(work->storage, work->config->backup.dir, file,
                                                    options, &(uint32_t){0}, err);
    return zd_upload_end(options.copy, is_read, err);
}

/* Only damage in the backup fails with ZD_ERROR_CORRUPT, and is a reason to try an older one. */
static bool copy_out(restoring *work, zd_error *err)
{
    const zd_backup *backup = work->backup;
    ZD_SCOPED(zd_text_free)
    char *folder = zd_store_path(work->copy_dir),
         *meta = zd_backup_meta_path(work->config->backup.dir, backup->number);
    if (backup->time == 0)
        return zd_fail_as(err, ZD_ERROR_CORRUPT, "%s is damaged", meta);
    size_t threads = zd_storage_is_remote(work->storage) ? remote_threads : 1;
    return zd_run_parallel(backup->files.count, threads, restore_file, work, err) &&
           zd_folder_sync(folder, err);
}

static bool restore_one(restoring *work, zd_error *err)
{
    const zd_config *config = work->config;
    const zd_restore_options *options = work->options;
    const char *folder = work->copy_dir;
    zd_config copy = *config;
    copy.state_dir = folder;
    if (zd_folder_remove(folder, err) && copy_out(work, err) &&
        options->accept(options->context, &copy, err) &&
        zd_store_move(folder, config->state_dir, err)) {
        rmdir(folder); /* It is empty, so a leftover does no harm. */
        return true;
    }
    zd_error later_failure;
    if (!zd_folder_remove(folder, &later_failure))
        zd_console_log(options->console, ZD_WARNING, "%s", later_failure.text);
    return zd_fail_within(err, "backup %" PRIu32 " can't be restored", work->backup->number);
}

bool zd_store_restore(const zd_config *config, zd_storage *storage,
                      const zd_restore_options *options, zd_error *err)
{
    const char *dir = config->backup.dir;
    ZD_SCOPED(zd_text_free) char *copy_dir = zd_format("%s/db.restoring", config->state_dir);
    ZD_SCOPED(zd_backups_free) zd_backups backups = {0};
    if (!zd_backups_read(storage, dir, &backups, err))
        return false;
    for (size_t i = backups.count; i-- > 0;) {
        const zd_backup *backup = &backups.items[i];
        bool chosen = options->number != 0;
        if (chosen && backup->number != options->number)
            continue;
        int64_t started = zd_uptime();
        restoring work = {config, storage, options, backup, .copy_dir = copy_dir};
        if (restore_one(&work, err)) {
            if (work.reused > 0)
                zd_console_log(options->console, ZD_INFO,
                               "%s already had %zu of the backup's %zu files", config->state_dir,
                               (size_t)work.reused, backup->files.count);
            zd_console_log(options->console, ZD_INFO,
                           "restored the backup of %sZ (number %" PRIu32 ") to %s in %.1f s",
                           zd_wall_text(backup->time).text, backup->number, config->state_dir,
                           (double)(zd_uptime() - started) / ZD_SECOND);
            return true;
        }
        if (chosen || err->kind != ZD_ERROR_CORRUPT || i == 0)
            return false;
        zd_console_log(options->console, ZD_WARNING,
                       "%s; falling back to the older backup %" PRIu32, err->text,
                       backups.items[i - 1].number);
    }
    return backups.count == 0
               ? zd_fail(err, "%s holds no backup", dir)
               : zd_fail(err, "%s has no backup %" PRIu32 "; `zipperd restore --list` shows them",
                         dir, options->number);
}
