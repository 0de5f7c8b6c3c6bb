/* How the last backup went. This is a file, and not a document of the state, so that no backup has
 * a copy of it, `verify` can write it, and other processes can read it. */
#include "internal.h"

static char *status_path(zd_folder folder)
{
    return zd_format("%s/backup-status", folder.path);
}

/* An unreadable status counts as a failure, so the next backup checks all files and replaces it. */
zd_backup_status zd_backup_status_read(zd_folder folder)
{
    zd_backup_status status = {0};
    ZD_SCOPED(zd_text_free) char *path = status_path(folder);
    zd_error unreadable;
    ZD_SCOPED(zd_document_free)
    json_t *saved = zd_storage_get_json(folder.storage, path, &unreadable);
    status.made_in = zd_member_hex(saved, "made_in");
    if (saved != NULL)
        zd_fail(&status.failure, "%s", zd_member_text(saved, "failure"));
    else if (zd_storage_exists(folder.storage, path))
        status.failure = unreadable;
    return status;
}

static bool write_status(zd_folder folder, const zd_backup_status *status, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = status_path(folder);
    ZD_SCOPED(zd_document_free)
    json_t *saved = json_pack("{so so}", "made_in", zd_document_hex(status->made_in), "failure",
                              zd_document_text(status->failure.text));
    return zd_storage_put_json(folder.storage, path, saved, ZD_PUT_REPLACE | ZD_PUT_DURABLE, err);
}

void zd_backup_status_note(zd_engine *engine, const zd_error *failure)
{
    assert(zd_is_locked(&engine->backing_up));
    const zd_backup_status *old = &engine->backup_status;
    zd_backup_status status = {.made_in = failure ? old->made_in
                                                  : zd_location_digest(engine->config->backup.dir),
                               .failure = failure ? *failure : (zd_error){0}};
    if (!old->unsaved && status.made_in == old->made_in &&
        strcmp(status.failure.text, old->failure.text) == 0)
        return;
    zd_error err;
    status.unsaved = !write_status(engine->setup.backup_status, &status, &err);
    if (status.unsaved)
        zd_log(ZD_WARNING, "cannot save the result of the backup: %s", err.text);
    ZD_LOCK(&engine->lock);
    engine->backup_status = status;
}

bool zd_backup_status_remove(zd_folder folder, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = status_path(folder);
    return zd_storage_remove(folder.storage, path, err);
}

bool zd_backup_is_failing(zd_engine *engine)
{
    ZD_LOCK(&engine->lock);
    return *engine->backup_status.failure.text != '\0';
}

static void add_failure(const zd_backup_status *status, zd_problems *problems)
{
    if (*status->failure.text != '\0')
        zd_problems_add(problems,
                        (zd_problem){ZD_PROBLEM_BACKUP_FAILING, NULL, status->failure.text,
                                     "Check that backup.dir is mounted, writable and not full. The "
                                     "service tries again by itself, and `zipperd verify --repair` "
                                     "makes a backup now."});
}

void zd_add_backup_problems(const zd_engine *engine, zd_problems *problems)
{
    if (engine->config->backup.dir == NULL) {
        zd_problems_add(
            problems,
            (zd_problem){
                ZD_PROBLEM_NO_BACKUP, NULL,
                "No backup is configured, and the files can give back only a part of a lost state.",
                "Set backup.dir to a folder on another disk."});
        return;
    }

    add_failure(&engine->backup_status, problems);
}

void zd_add_saved_backup_problems(zd_folder backup_status, zd_problems *problems)
{
    zd_backup_status status = zd_backup_status_read(backup_status);
    add_failure(&status, problems);
}
