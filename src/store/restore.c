/* Restores a backup beside the state, so that the state is replaced whole or not at all. */
#include "backup_files.h"
#include "rocks.h"

#include "zipperd/clock.h"

#include <inttypes.h>
#include <unistd.h>

/* The engine checks each file as it copies it. */
static bool copy_out(const zd_config *copy, const zd_backup *backup, zd_error *err)
{
    const char *dir = copy->backup.dir;
    ZD_SCOPED(zd_text_free) char *path = zd_store_path(copy->state_dir);
    rocksdb_backup_engine_t *engine =
        zd_folder_make(path, err) ? zd_backup_engine_open(dir, err) : NULL;
    if (engine == NULL)
        return false;
    char *cause = NULL;
    rocksdb_restore_options_t *options = rocksdb_restore_options_create();
    rocksdb_backup_engine_restore_db_from_backup(engine, path, path, options, backup->number,
                                                 &cause);
    rocksdb_restore_options_destroy(options);
    rocksdb_backup_engine_close(engine);
    return zd_backup_engine_check("restore from", dir, cause, err) && zd_folder_sync(path, err);
}

/* After a failed copy, this distinguishes a damaged backup from another fault, such as a full disk.
 * Only damage is a reason to fall back to an older backup. */
static bool fail_copy(const char *dir, const zd_backup *backup, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names faulty = {0};
    if (zd_backup_verify(dir, backup, NULL, &faulty, &(zd_error){0}) && faulty.count > 0)
        zd_fail_damaged(err, "%s is %s", faulty.items[0],
                        zd_file_exists(faulty.items[0]) ? "damaged" : "missing");
    return false;
}

static bool restore_one(const zd_config *config, const zd_backup *backup,
                        const zd_restore_options *options, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/db.restoring", config->state_dir);
    zd_config copy = *config;
    copy.state_dir = folder;
    if (zd_folder_remove(folder, err) &&
        (copy_out(&copy, backup, err) || fail_copy(config->backup.dir, backup, err)) &&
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

bool zd_store_restore(const zd_config *config, const zd_restore_options *options, zd_error *err)
{
    const char *dir = config->backup.dir;
    ZD_SCOPED(zd_backups_free) zd_backups backups = {0};
    if (!zd_backups_read(dir, &backups, err))
        return false;
    for (size_t i = backups.count; i-- > 0;) {
        const zd_backup *backup = &backups.items[i];
        bool chosen = options->number != 0;
        if (chosen && backup->number != options->number)
            continue;
        int64_t started = zd_uptime();
        if (restore_one(config, backup, options, err)) {
            zd_console_log(options->console, ZD_INFO,
                           "restored the backup of %sZ (number %" PRIu32 ") to %s in %.1f s",
                           zd_wall_text(backup->time).text, backup->number, config->state_dir,
                           (double)(zd_uptime() - started) / ZD_SECOND);
            return true;
        }
        if (chosen || !err->damaged || i == 0)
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
