/* Appends to a shard's manifests, and expires the old ones. */
#include "zipperd/commit_log/commit_log.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/log.h"
#include "zipperd/base/thread.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    char *path;           /* below the output directory */
    uint64_t replaced_by; /* the commit, or 0 for a manifest */
} expired_file;

struct zd_commit_log {
    zd_storage *storage;
    const char *output_dir;
    char *folder;
    pthread_mutex_t lock; /* held to replace `newest`, and by viewers */
    zd_manifest newest;
    zd_manifest in_doubt; /* the commit whose outcome is unknown, or one with the number 0 */
    bool is_synced;

    uint64_t oldest; /* that a reader may need */
    int64_t next_expiry;
    zd_pin_test *is_pinned; /* or NULL */
    void *pin_context;
    ZD_LIST(expired_file) found; /* expired, but perhaps pinned; oldest first */
    zd_names expired; /* paths below the output directory, to be deleted in order */
};

zd_commit_log *zd_commit_log_open(zd_storage *storage, const char *output_dir, const char *folder,
                                  uint64_t base, zd_error *err)
{
    assert(zd_slice_starts(zd_slice_of(folder), zd_slice_of(output_dir)));
    zd_commit_log *log = zd_alloc(1, sizeof *log);
    *log = (zd_commit_log){storage, output_dir, zd_format("%s", folder),
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!zd_manifest_range(storage, folder, &log->oldest, &(uint64_t){0}, err) ||
        !zd_manifest_read_newest(storage, folder, &log->newest, err)) {
        zd_commit_log_close(log);
        return NULL;
    }
    log->is_synced = log->newest.number == 0;
    if (log->newest.number == 0)
        log->newest.number = base;
    if (log->oldest == 0)
        log->oldest = base + 1;
    return log;
}

void zd_commit_log_close(zd_commit_log *log)
{
    if (log == NULL)
        return;
    ZD_EACH (file, log->found)
        free(file->path);
    free(log->found.items);
    zd_names_free(&log->expired);
    zd_manifest_free(&log->in_doubt);
    zd_manifest_free(&log->newest);
    free(log->folder);
    free(log);
}

const zd_manifest *zd_commit_log_newest(const zd_commit_log *log)
{
    return &log->newest;
}

void zd_commit_log_view(zd_commit_log *log,
                        void (*view)(void *context, const zd_manifest *manifest), void *context)
{
    ZD_LOCK(&log->lock);
    view(context, &log->newest);
}

static void adopt(zd_commit_log *log, zd_manifest *made)
{
    ZD_LOCK(&log->lock);
    zd_manifest_free(&log->newest);
    log->newest = *made;
    log->is_synced = false;
    *made = (zd_manifest){0};
}

bool zd_commit_log_append(zd_commit_log *log, zd_manifest *next, zd_error *err)
{
    assert(log->in_doubt.number == 0 && log->is_synced);
    assert(next->number == log->newest.number + 1);
    if (zd_manifest_put(log->storage, log->folder, next, ZD_PUT_SYNC, err)) {
        adopt(log, next);
        return true;
    }
    if (err->kind == ZD_ERROR_UNKNOWN_OUTCOME) {
        log->in_doubt = *next;
        *next = (zd_manifest){0};
    }
    return false;
}

/* Fails with ZD_ERROR_NOT_FOUND if the commit has not been made. */
static bool check_is_ours(zd_commit_log *log, zd_error *err)
{
    ZD_SCOPED(zd_manifest_free) zd_manifest found;
    return zd_manifest_read_head(log->storage, log->folder, log->in_doubt.number, &found, err) &&
           (found.token == log->in_doubt.token ||
            zd_fail_as(err, ZD_ERROR_CONFLICT, "another writer has made commit %" PRIu64 " in %s",
                       found.number, log->folder));
}

bool zd_commit_log_resolve(zd_commit_log *log, zd_error *err)
{
    if (log->in_doubt.number == 0)
        return true;
    bool is_made = check_is_ours(log, err);
    if (!is_made && err->kind == ZD_ERROR_NOT_FOUND)
        is_made = zd_manifest_put(log->storage, log->folder, &log->in_doubt, ZD_PUT_SYNC, err) ||
                  (err->kind == ZD_ERROR_CONFLICT && check_is_ours(log, err));
    if (is_made)
        adopt(log, &log->in_doubt);
    return is_made;
}

bool zd_commit_log_sync(zd_commit_log *log, zd_names *more, zd_error *err)
{
    if (!log->is_synced)
        ZD_PUSH(*more, zd_format("%s", log->folder));
    bool ok = zd_storage_sync(log->storage, more, err);
    log->is_synced |= ok;
    return ok;
}

void zd_commit_log_find_expired(zd_commit_log *log, int64_t retention)
{
    for (; log->oldest < log->newest.number && zd_now() >= log->next_expiry; log->oldest++) {
        ZD_SCOPED(zd_manifest_free) zd_manifest successor;
        zd_error fault;
        if (!zd_manifest_read_head(log->storage, log->folder, log->oldest + 1, &successor,
                                   &fault)) {
            /* An unreadable manifest only wastes some space, so it must not stop every writer. */
            zd_log(ZD_WARNING, "%s; the files that it replaced will stay in _store", fault.text);
            zd_manifest_free(&successor);
        }
        log->next_expiry = successor.time + retention;
        if (zd_now() < log->next_expiry)
            break;

        ZD_EACH (path, successor.replaced)
            ZD_PUSH(log->found, (expired_file){zd_format("%s", *path), log->oldest + 1});
        const char *folder = log->folder + strlen(log->output_dir) + 1;
        ZD_PUSH(log->found, (expired_file){zd_manifest_path(folder, log->oldest), 0});
    }
}

uint64_t zd_commit_log_oldest(const zd_commit_log *log)
{
    return log->oldest;
}

void zd_commit_log_keep_pinned(zd_commit_log *log, zd_pin_test *is_pinned, void *context)
{
    log->is_pinned = is_pinned;
    log->pin_context = context;
}

/* Moves what is not pinned to the files to be deleted. */
static void release_unpinned(zd_commit_log *log)
{
    size_t kept = 0;
    ZD_EACH (file, log->found) {
        bool stays = file->replaced_by == 0
                         ? kept > 0
                         : log->is_pinned != NULL &&
                               log->is_pinned(log->pin_context, file->path, file->replaced_by);
        if (stays)
            log->found.items[kept++] = *file;
        else
            ZD_PUSH(log->expired, file->path);
    }
    log->found.count = kept;
}

bool zd_commit_log_delete_expired(zd_commit_log *log, bool and_folders, zd_error *err)
{
    release_unpinned(log);
    ZD_EACH (path, log->expired) {
        ZD_SCOPED(zd_text_free) char *full = zd_format("%s/%s", log->output_dir, *path);
        if (!(and_folders ? zd_storage_remove_below(log->storage, log->output_dir, *path, err)
                          : zd_storage_remove(log->storage, full, err)))
            return false;
    }
    zd_names_free(&log->expired);
    return true;
}

zd_lock *zd_lock_output(zd_storage *storage, const char *output_dir, bool shared, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *
        folder = zd_manifest_folder(output_dir),
       *path = zd_format("%s/lock", folder),
       *if_locked =
           shared
               ? zd_format("`zipperd reshard` is at work in %s; wait for it", output_dir)
               : zd_format(
                     "another zipperd is writing to %s; wait for it, stop it, or choose another output_dir",
                     output_dir);
    return shared || zd_storage_make_folder(storage, folder, false, err)
               ? zd_storage_lock(storage, path, shared, if_locked, err)
               : NULL;
}
