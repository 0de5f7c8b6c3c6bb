/* Restores a backup beside the state, so that the state is replaced whole or not at all. */
#include "backup_files.h"
#include "rocks.h"

#include "zipperd/base/clock.h"

#include <inttypes.h>
#include <unistd.h>

/* The state's NUMBER.sst is shared as NUMBER_SESSION_SIZE.sst. */
static char *restored_path(const char *folder, const zd_backup_file *file)
{
    const char *name = basename(file->path);
    return zd_slice_starts(zd_slice_of(file->path), zd_slice_of("shared_checksum/"))
               ? zd_format("%s/%.*s.sst", folder, (int)strcspn(name, "_"), name)
               : zd_format("%s/%s", folder, name);
}

/* Only damage in the backup fails with ZD_ERROR_CORRUPT, and is a reason to try an older one. */
static bool copy_out(const zd_config *copy, zd_storage *storage, const zd_backup *backup,
                     zd_error *err)
{
    const char *dir = copy->backup.dir;
    ZD_SCOPED(zd_text_free)
    char *folder = zd_store_path(copy->state_dir), *meta = zd_backup_meta_path(dir, backup->number);
    if (backup->time == 0)
        return zd_fail_as(err, ZD_ERROR_CORRUPT, "%s is damaged", meta);
    ZD_EACH (file, backup->files) {
        ZD_SCOPED(zd_text_free) char *path = restored_path(folder, file);
        zd_upload *upload = zd_storage_create(zd_local_storage(), path, ZD_PUT_SYNC, err);
        if (!zd_upload_end(upload,
                           upload &&
                               zd_backup_file_read(storage, dir, file, upload, &(uint32_t){0}, err),
                           err))
            return false;
    }
    return zd_folder_sync(folder, err);
}

static bool restore_one(const zd_config *config, zd_storage *storage, const zd_backup *backup,
                        const zd_restore_options *options, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/db.restoring", config->state_dir);
    zd_config copy = *config;
    copy.state_dir = folder;
    if (zd_folder_remove(folder, err) && copy_out(&copy, storage, backup, err) &&
        options->accept(options->context, &copy, err) &&
        zd_store_move(folder, config->state_dir, err)) {
        rmdir(folder); /* It is empty, so a leftover does no harm. */
        return true;
    }
    zd_error later_failure;
    if (!zd_folder_remove(folder, &later_failure))
        zd_console_log(options->console, ZD_WARNING, "%s", later_failure.text);
    return zd_fail_within(err, "backup %" PRIu32 " can't be restored", backup->number);
}

bool zd_store_restore(const zd_config *config, zd_storage *storage,
                      const zd_restore_options *options, zd_error *err)
{
    const char *dir = config->backup.dir;
    ZD_SCOPED(zd_backups_free) zd_backups backups = {0};
    if (!zd_backups_read(storage, dir, &backups, err))
        return false;
    for (size_t i = backups.count; i-- > 0;) {
        const zd_backup *backup = &backups.items[i];
        bool chosen = options->number != 0;
        if (chosen && backup->number != options->number)
            continue;
        int64_t started = zd_uptime();
        if (restore_one(config, storage, backup, options, err)) {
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
