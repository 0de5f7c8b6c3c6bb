/* How the last backup went. This is a file, and not a document of the state, so that no backup has
 * a copy of it, `verify` can write it, and a cluster's can be read while no node runs. */
#include "parts.h"

static char *status_path(const char *folder)
{
    return zd_format("%s/backup-status", folder);
}

static const char *folder_of(const zd_config *config)
{
    return config->shard_context ? config->shard_context->folder : config->state_dir;
}

/* An unreadable status counts as a failure, so the next backup checks all files and replaces it. */
static zd_backup_status read_status(const char *folder)
{
    zd_backup_status status = {0};
    ZD_SCOPED(zd_text_free) char *path = status_path(folder);
    zd_error unreadable;
    ZD_SCOPED(zd_document_free) json_t *saved = zd_document_read(path, &unreadable);
    status.ever_made = json_is_true(json_object_get(saved, "ever_made"));
    if (saved != NULL)
        zd_fail(&status.failure, "%s", zd_member_text(saved, "failure"));
    else if (zd_file_exists(path))
        status.failure = unreadable;
    return status;
}

static bool write_status(const zd_config *config, const zd_backup_status *status, zd_error *err)
{
    const char *folder = folder_of(config);
    ZD_SCOPED(zd_text_free)
    char *path = status_path(folder),
         *draft = zd_format("%s/backup-status.tmp",
                            config->shard_context ? config->shard_context->fencing_dir : folder);
    ZD_SCOPED(zd_document_free)
    json_t *saved = json_pack("{sb so}", "ever_made", status->ever_made, "failure",
                              zd_document_text(status->failure.text));
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_document_print(&text, saved, JSON_COMPACT);
    return zd_file_write(draft, zd_buf_slice(&text), err) && zd_file_rename(draft, path, err) &&
           zd_folder_sync(folder, err);
}

static void set_status(zd_shard *shard, const zd_backup_status *status)
{
    ZD_LOCK(&shard->backup_status_lock);
    shard->backup_status = *status;
}

void zd_backup_status_open(zd_shard *shard)
{
    shard->backup_status = read_status(folder_of(shard->config));
}

void zd_backup_status_note(zd_shard *shard, const zd_error *failure)
{
    const zd_backup_status *old = &shard->backup_status;
    zd_backup_status status = {.ever_made = old->ever_made || failure == NULL,
                               .failure = failure ? *failure : (zd_error){0}};
    if (!old->unsaved && status.ever_made == old->ever_made &&
        strcmp(status.failure.text, old->failure.text) == 0)
        return;
    zd_error err;
    status.unsaved = !write_status(shard->config, &status, &err);
    if (status.unsaved)
        zd_log(ZD_WARNING, "cannot save the result of the backup: %s", err.text);
    set_status(shard, &status);
}

bool zd_backup_status_remove(const zd_config *config, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = status_path(folder_of(config));
    return zd_file_remove(path, err);
}

bool zd_shard_backup_is_failing(zd_shard *shard)
{
    ZD_LOCK(&shard->backup_status_lock);
    return *shard->backup_status.failure.text != '\0';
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

void zd_shard_add_backup_problems(zd_shard *shard, zd_problems *problems)
{
    if (shard->config->backup.dir == NULL) {
        zd_problems_add(
            problems,
            (zd_problem){
                ZD_PROBLEM_NO_BACKUP, NULL,
                "No backup is configured, and a lost state can't be rebuilt from the files.",
                "Set backup.dir to a folder on another disk."});
        return;
    }
    ZD_LOCK(&shard->backup_status_lock);
    add_failure(&shard->backup_status, problems);
}

void zd_add_saved_backup_problems(const char *shard_folder, zd_problems *problems)
{
    zd_backup_status status = read_status(shard_folder);
    add_failure(&status, problems);
}
