/* Makes and verifies backups, and records how that went. */
#include "internal.h"

#include "zipperd/base/clock.h"
#include "zipperd/store/backup.h"

static void count_backup(zd_engine *engine, bool succeeded)
{
    ZD_LOCK(&engine->lock);
    engine->stats.backup_failures += !succeeded;
    if (succeeded)
        engine->stats.backed_up_at = zd_now();
}

bool zd_is_backup_cancelled(const zd_engine *engine)
{
    const atomic_bool *cancelled = engine->setup.backup_writer.cancelled;
    return cancelled != NULL && *cancelled;
}

bool zd_engine_back_up(zd_engine *engine, zd_error *err)
{
    if (engine->config->backup.dir == NULL)
        return true;
    ZD_LOCK(&engine->backing_up);
    const zd_recovery *recovery = &engine->setup.recovery;
    bool ok = recovery->back_up(recovery->context, zd_backup_is_failing(engine), err);
    if (!ok && zd_is_backup_cancelled(engine))
        return false;
    zd_backup_status_note(engine, ok ? NULL : err);
    count_backup(engine, ok);
    return ok;
}

/* Adds the paths of what `restore` would find missing or damaged in the newest backup. */
static bool find_faults(zd_engine *engine, zd_console *console, zd_names *faulty, zd_error *err)
{
    const zd_config *config = engine->config;
    ZD_SCOPED(zd_backups_free) zd_backups backups = {0};
    const zd_recovery *recovery = &engine->setup.recovery;
    if (!zd_backups_read(engine->setup.backups, config->backup.dir, &backups, err))
        return false;
    if (backups.count == 0) {
        if (engine->backup_status.made_in == zd_location_digest(config->backup.dir))
            ZD_PUSH(*faulty, zd_format("%s/meta/*", config->backup.dir));
        else if (console != NULL)
            zd_console_log(console, ZD_WARNING, "%s holds no backup yet", config->backup.dir);
        return true;
    }
    return (recovery->verify_backups == NULL ||
            recovery->verify_backups(recovery->context, faulty, err)) &&
           zd_backup_verify(engine->setup.backups, config->backup.dir,
                            &backups.items[backups.count - 1], console, faulty, err);
}

bool zd_engine_verify_backup(zd_engine *engine, zd_console *console, zd_findings *out,
                             zd_error *err)
{
    if (engine->config->backup.dir == NULL || engine->store == NULL)
        return true;
    ZD_LOCK(&engine->backing_up);
    ZD_SCOPED(zd_names_free) zd_names faulty = {0};
    if (!find_faults(engine, console, &faulty, err))
        return false;
    ZD_EACH (path, faulty)
        ZD_PUSH(*out, (zd_finding){zd_storage_exists(engine->setup.backups, *path) ? ZD_DAMAGED
                                                                                   : ZD_MISSING,
                                   .path = zd_format("%s", *path), .is_backup = true});
    if (faulty.count > 0) {
        zd_error failure;
        zd_fail(&failure, "the newest backup can't be restored: %s is missing or damaged",
                faulty.items[0]);
        zd_backup_status_note(engine, &failure);
    }
    return true;
}
