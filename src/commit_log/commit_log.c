/* Appends to a shard's manifests, and expires the old ones. */
#include "zipperd/commit_log/commit_log.h"

#include "segments.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/log.h"
#include "zipperd/base/thread.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

/* Any more commits are read back when they expire. */
enum { remembered_commits_max = 4096 };
enum { sync_threads = 8 };

/* What expiry needs to know of a commit. */
typedef struct {
    uint64_t number;
    int64_t time;
    zd_names replaced;
} commit_head;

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
    uint64_t epoch; /* 0 unless this writer has claimed the log */
    char *owner;
    zd_manifest in_doubt; /* the commit whose outcome is unknown, or one with the number 0 */
    bool is_synced;
    bool distrusts_segments; /* the next commit uses none of the stored ones */
    atomic_bool is_fenced;
    zd_table_faults faults;
    zd_names leftovers; /* of other writers; the next commit replaces them */

    uint64_t oldest;            /* that a reader may need */
    ZD_LIST(commit_head) heads; /* of some of the commits after that one, in order */
    zd_pin_test *is_pinned;     /* or NULL */
    void *pin_context;
    ZD_LIST(expired_file) found; /* expired, but perhaps pinned; oldest first */
    zd_names expired;            /* paths below the output directory, to be deleted in order */
};

static char *manifest_below_output(const zd_commit_log *log, uint64_t number)
{
    return zd_manifest_path(log->folder + strlen(log->output_dir) + 1, number);
}

static char *segment_below_output(const zd_commit_log *log, zd_segment segment)
{
    return zd_segment_path(log->folder + strlen(log->output_dir) + 1, segment);
}

static bool is_locked(const zd_commit_log *log)
{
    return log->epoch == 0 && !zd_storage_is_remote(log->storage);
}

/* Without a lock, a put that arrives late can bring back a manifest that has expired. Such a
 * manifest lies before a gap in the numbers, and expires again. */
static bool find_oldest(zd_commit_log *log, zd_error *err)
{
    if (is_locked(log))
        return zd_manifest_range(log->storage, log->folder, &log->oldest, &(uint64_t){0}, err);
    log->oldest = 0;
    zd_names_free(&log->expired);
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    if (!zd_storage_entries(log->storage, log->folder, &names, err))
        return false;
    for (size_t i = names.count; i-- > 0;) {
        uint64_t number = zd_manifest_number(names.items[i]);
        if (number != 0 && (log->oldest == 0 || number + 1 == log->oldest))
            log->oldest = number;
        else if (number != 0)
            ZD_PUSH(log->expired, manifest_below_output(log, number));
    }
    return true;
}

zd_commit_log *zd_commit_log_open(zd_storage *storage, const char *output_dir, const char *folder,
                                  uint64_t base, zd_error *err)
{
    assert(zd_slice_starts(zd_slice_of(folder), zd_slice_of(output_dir)));
    zd_commit_log *log = zd_alloc(1, sizeof *log);
    *log = (zd_commit_log){storage, output_dir, zd_format("%s", folder),
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    log->faults = (zd_table_faults){storage, log->folder, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!find_oldest(log, err) || !zd_manifest_read_newest(storage, folder, &log->newest, err)) {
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
    ZD_EACH (head, log->heads)
        zd_names_free(&head->replaced);
    free(log->heads.items);
    zd_table_faults_reset(&log->faults, 0);
    zd_names_free(&log->leftovers);
    zd_names_free(&log->expired);
    zd_manifest_free(&log->in_doubt);
    zd_manifest_free(&log->newest);
    free(log->owner);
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

zd_table_faults *zd_commit_log_faults(zd_commit_log *log)
{
    return &log->faults;
}

static commit_head head_of(const zd_manifest *manifest)
{
    commit_head head = {manifest->number, .time = manifest->time};
    ZD_EACH (path, manifest->replaced)
        ZD_PUSH(head.replaced, zd_format("%s", *path));
    return head;
}

static void adopt(zd_commit_log *log, zd_manifest *made)
{
    if (made->number > log->oldest && log->heads.count < remembered_commits_max)
        ZD_PUSH(log->heads, head_of(made));
    /* No reader ever saw the leftovers, so they need not wait to expire. */
    ZD_EACH (path, log->leftovers)
        ZD_PUSH(log->expired, *path);
    log->leftovers.count = 0;
    log->distrusts_segments = false;

    ZD_LOCK(&log->lock);
    zd_manifest_free(&log->newest);
    log->newest = *made;
    log->is_synced = false;
    *made = (zd_manifest){0};
}

static bool fence(zd_commit_log *log, zd_error *err)
{
    log->is_fenced = true;
    if (log->epoch != 0)
        return zd_fail_as(err, ZD_ERROR_FENCED,
                          "another node has claimed it, so this one publishes nothing more");
    return zd_fail_as(err, ZD_ERROR_FENCED,
                      "another zipperd is writing to %s, and has made a commit that this state "
                      "lacks; keep only that one, or stop it and restore its backup here",
                      log->output_dir);
}

bool zd_commit_log_is_fenced(const zd_commit_log *log)
{
    return log->is_fenced;
}

bool zd_commit_log_check_current(zd_commit_log *log, zd_error *err)
{
    if (is_locked(log))
        return true;
    uint64_t newest = log->newest.number, last = ZD_MAX(newest, log->in_doubt.number);
    ZD_SCOPED(zd_text_free) char *before = zd_manifest_path(log->folder, newest - (newest > 0));
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    if (!log->is_fenced &&
        !zd_storage_entries_after(log->storage, log->folder, basename(before), &names, err))
        return false;
    /* A claimed log is deleted as a whole once another has replaced it. */
    bool is_deleted = log->epoch != 0 && newest >= log->epoch;
    ZD_EACH (name, names) {
        if (zd_manifest_number(*name) > last)
            return fence(log, err);
        is_deleted &= zd_manifest_number(*name) != newest;
    }
    return !(log->is_fenced || is_deleted) || fence(log, err);
}

bool zd_commit_log_check_settled(const zd_commit_log *log, zd_error *err)
{
    return log->in_doubt.number == 0 ||
           zd_fail_as(err, ZD_ERROR_RETRY,
                      "the outcome of commit %" PRIu64 " in %s is not known yet",
                      log->in_doubt.number, log->folder);
}

/* Without a lock, a conflict means that a second writer has won. */
static bool fail_to_commit(zd_commit_log *log, zd_error *err)
{
    return err->kind == ZD_ERROR_CONFLICT && !is_locked(log) && fence(log, err);
}

void zd_commit_log_add_leftover(zd_commit_log *log, const char *path)
{
    ZD_PUSH(log->leftovers, zd_format("%s", path));
}

/* The segments that the commit no longer uses expire as its replaced data files do. */
static bool write_segments(zd_commit_log *log, zd_manifest *next, zd_error *err)
{
    const zd_manifest *previous = log->distrusts_segments ? &(zd_manifest){0} : &log->newest;
    if (!zd_segments_write(log->storage, log->folder, previous, next, err))
        return false;
    zd_segments replaced = zd_segments_of(&log->newest);
    zd_segments_drop_used(&replaced, next);
    ZD_EACH (segment, replaced) {
        ZD_SCOPED(zd_text_free) char *path = segment_below_output(log, *segment);
        ZD_PUSH(next->replaced, zd_arena_text(&next->arena, path));
    }
    free(replaced.items);
    return true;
}

bool zd_commit_log_append(zd_commit_log *log, zd_manifest *next, zd_error *err)
{
    assert(log->in_doubt.number == 0 && log->is_synced);
    assert(next->number == log->newest.number + 1);
    next->epoch = log->epoch;
    next->owner = log->owner;
    ZD_EACH (path, log->leftovers)
        ZD_PUSH(next->replaced, zd_arena_text(&next->arena, *path));
    if (!write_segments(log, next, err)) {
        /* Whatever became of a segment, no commit was made. */
        if (err->kind == ZD_ERROR_UNKNOWN_OUTCOME)
            err->kind = ZD_ERROR_IO;
        return false;
    }
    bool is_put = zd_manifest_put(log->storage, log->folder, next, ZD_PUT_SYNC, err);
    if (!is_put && err->kind != ZD_ERROR_UNKNOWN_OUTCOME) {
        zd_segments_discard(log->storage, log->folder, next);
        return fail_to_commit(log, err);
    }
    log->in_doubt = *next;
    *next = (zd_manifest){0};
    /* The number may have been free only because another writer's commit of it has expired. A later
     * commit may also be built on this one, so its files must stay in either case. */
    if (is_put && zd_commit_log_check_current(log, err)) {
        adopt(log, &log->in_doubt);
        return true;
    }
    err->kind = ZD_ERROR_UNKNOWN_OUTCOME;
    return false;
}

bool zd_commit_log_repeat(zd_commit_log *log, uint64_t pair, uint64_t token, zd_error *err)
{
    ZD_SCOPED(zd_manifest_free) zd_manifest next = {0};
    ZD_SCOPED(zd_names_free) zd_names unsynced = {0};
    if (!zd_commit_log_sync(log, &unsynced, err) ||
        !zd_manifest_read_newest(log->storage, log->folder, &next, err))
        return false;
    if (next.number != 0 && next.number != log->newest.number)
        return fence(log, err);
    next.number = log->newest.number + 1;
    next.pair = pair;
    next.token = token;
    next.time = zd_now();
    next.replaced.count = 0;
    return zd_commit_log_append(log, &next, err);
}

bool zd_commit_log_claim(zd_commit_log *log, uint64_t pair, uint64_t token, const char *owner,
                         zd_error *err)
{
    assert(log->epoch == 0);
    log->epoch = log->newest.number + 1;
    log->owner = zd_format("%s", owner);
    return (zd_commit_log_repeat(log, pair, token, err) ||
            (err->kind == ZD_ERROR_UNKNOWN_OUTCOME && zd_commit_log_resolve(log, err))) &&
           find_oldest(log, err);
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
    if (log->is_fenced)
        return fence(log, err);
    if (log->in_doubt.number == 0)
        return true;
    bool is_made = check_is_ours(log, err);
    if (!is_made && err->kind == ZD_ERROR_NOT_FOUND)
        is_made = zd_manifest_put(log->storage, log->folder, &log->in_doubt, ZD_PUT_SYNC, err) ||
                  (err->kind == ZD_ERROR_CONFLICT && check_is_ours(log, err));
    if (!is_made || !zd_commit_log_check_current(log, err))
        return fail_to_commit(log, err);
    adopt(log, &log->in_doubt);
    return true;
}

static const char *below_output(const zd_commit_log *log, const char *whole_path)
{
    return whole_path + strlen(log->output_dir) + 1;
}

typedef struct {
    zd_commit_log *log;
    const zd_names *paths;
} syncing;

static bool sync_path(void *context, size_t index, zd_error *err)
{
    const syncing *work = context;
    char **path = &work->paths->items[index];
    if (zd_storage_sync(work->log->storage, &(zd_names){path, 1, 0}, err))
        return true;
    ZD_SCOPED(zd_text_free) char *table = zd_table_of_path(below_output(work->log, *path));
    return zd_table_faults_add(&work->log->faults, table, err);
}

bool zd_commit_log_sync(zd_commit_log *log, zd_names *more, zd_error *err)
{
    if (!log->is_synced)
        ZD_PUSH(*more, zd_format("%s", log->folder));
    bool ok = zd_run_parallel(more->count, zd_storage_is_remote(log->storage) ? 1 : sync_threads,
                              sync_path, &(syncing){log, more}, err);
    log->is_synced |= ok;
    return ok;
}

bool zd_commit_log_unused_segments(zd_commit_log *log, uint64_t after, zd_names *out, zd_error *err)
{
    zd_segments stored = {0};
    bool ok = zd_segments_list(log->storage, log->folder, &stored, err);
    zd_segments_drop_used(&stored, &log->newest);
    ZD_EACH (segment, stored)
        if (segment->commit > after)
            ZD_PUSH(*out, segment_below_output(log, *segment));
    free(stored.items);
    return ok;
}

bool zd_commit_log_verify(zd_commit_log *log, zd_names *faulty, zd_error *err)
{
    zd_segments used = zd_segments_of(&log->newest);
    bool ok = true;
    ZD_EACH (segment, used) {
        ZD_SCOPED(zd_buf_free) zd_buf text = {0};
        if (!ok || zd_segment_get(log->storage, log->folder, *segment, &text, err))
            continue;
        ok = zd_is_lost(err);
        if (ok)
            ZD_PUSH(*faulty, zd_segment_path(log->folder, *segment));
        log->distrusts_segments |= ok;
    }
    free(used.items);
    return ok;
}

bool zd_commit_log_needs_commit(const zd_commit_log *log)
{
    return log->distrusts_segments;
}

/* The path is below the output directory. */
static bool is_in_use(const zd_manifest *newest, const char *path)
{
    zd_segment segment;
    if (zd_segment_named(basename(path), &segment)) {
        zd_segments unused = {&segment, 1, 1};
        zd_segments_drop_used(&unused, newest);
        return unused.count == 0;
    }
    ZD_SCOPED(zd_text_free) char *name = zd_table_of_path(path);
    const zd_table_listing *table = zd_manifest_table(newest, name);
    zd_scan scan = zd_scan_of(zd_slice_of(path + strlen(name)));
    return table != NULL && zd_take_text(&scan, "/_store/") && zd_table_lists(table, scan.at);
}

/* The late put of a fenced writer can look like a commit, if it lands on an expired number just
 * before the oldest. The files that it would have replaced may still be current. */
static void spare_files_in_use(const zd_manifest *newest, zd_manifest *stored)
{
    size_t kept = 0;
    ZD_EACH (path, stored->replaced)
        if (!is_in_use(newest, *path))
            stored->replaced.items[kept++] = *path;
    stored->replaced.count = kept;
}

/* Puts the commit after the oldest first among the heads. Returns false if it is out of reach. */
static bool load_successor(zd_commit_log *log)
{
    uint64_t number = log->oldest + 1;
    if (log->heads.count > 0 && log->heads.items[0].number == number)
        return true;
    ZD_SCOPED(zd_manifest_free) zd_manifest successor;
    zd_error fault;
    if (!zd_manifest_read_head(log->storage, log->folder, number, &successor, &fault)) {
        if (fault.kind == ZD_ERROR_IO && zd_storage_is_remote(log->storage))
            return false;
        /* An unreadable manifest only wastes some space, so it must not stop every writer. */
        zd_log(ZD_WARNING, "%s; the files that it replaced will stay in _store", fault.text);
        zd_manifest_free(&successor);
        successor.number = number;
    }
    spare_files_in_use(&log->newest, &successor);
    commit_head head = head_of(&successor);
    ZD_PUSH_AT(log->heads, 0, head);
    return true;
}

static commit_head take_first_head(zd_commit_log *log)
{
    commit_head first = log->heads.items[0];
    for (size_t i = 1; i < log->heads.count; i++)
        log->heads.items[i - 1] = log->heads.items[i];
    log->heads.items[--log->heads.count] = (commit_head){0};
    return first;
}

void zd_commit_log_find_expired(zd_commit_log *log, int64_t retention)
{
    for (; log->oldest < log->newest.number && load_successor(log); log->oldest++) {
        if (zd_now() < log->heads.items[0].time + retention)
            break;
        commit_head successor = take_first_head(log);
        ZD_EACH (path, successor.replaced)
            ZD_PUSH(log->found, (expired_file){*path, successor.number});
        free(successor.replaced.items);
        ZD_PUSH(log->found, (expired_file){manifest_below_output(log, log->oldest), 0});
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

/* Takes the paths out of log->expired as it deletes them. A manifest stays for as long as a file
 * before it does, so that a restart finds that file again. */
static bool queue_expired(zd_commit_log *log, bool and_folders, zd_error *err)
{
    size_t kept = 0;
    bool ok = true;
    ZD_EACH (path, log->expired) {
        ZD_SCOPED(zd_text_free)
        char *whole = zd_format("%s/%s", log->output_dir, *path), *table = zd_table_of_path(*path);
        bool stays = !ok || (*table ? zd_table_faults_have(&log->faults, table) : kept > 0);
        if (!stays && !zd_storage_queue_removal(log->storage, whole,
                                                and_folders ? log->output_dir : NULL, err)) {
            stays = true;
            ok = zd_table_faults_add(&log->faults, table, err);
        }
        if (stays)
            log->expired.items[kept++] = *path;
        else
            free(*path);
    }
    log->expired.count = kept;
    return ok;
}

/* After a batch of removals has failed, this finds out which tables are the cause. Only their data
 * files are kept for a later try, since a view finds its own stale files again. */
static bool remove_one_by_one(zd_commit_log *log, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names paths = zd_storage_take_removals(log->storage);
    bool ok = true;
    ZD_EACH (path, paths) {
        const char *below = below_output(log, *path);
        ZD_SCOPED(zd_text_free) char *table = zd_table_of_path(below);
        if (ok && !zd_table_faults_have(&log->faults, table)) {
            if (zd_storage_remove(log->storage, *path, err))
                continue;
            ok = zd_table_faults_add(&log->faults, table, err);
        }
        if (!ok)
            zd_storage_queue_removal(log->storage, *path, NULL, err);
        else if (zd_slice_starts(zd_slice_of(below + strlen(table)), zd_slice_of("/_store/")))
            ZD_PUSH(log->expired, zd_format("%s", below));
    }
    return ok;
}

bool zd_commit_log_delete_expired(zd_commit_log *log, bool and_folders, zd_error *err)
{
    release_unpinned(log);
    return queue_expired(log, and_folders, err) &&
           (zd_storage_finish_removals(log->storage, err) ||
            (log->faults.tables > 1 && !log->faults.is_total && remove_one_by_one(log, err)));
}

zd_lock *zd_lock_output(zd_storage *storage, const char *output_dir, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *folder = zd_manifest_folder(output_dir), *path = zd_format("%s/lock", folder);
    ZD_SCOPED(zd_text_free)
    char *if_locked = zd_format("another zipperd is writing to %s; wait for it, stop it, or choose "
                                "another output_dir",
                                output_dir);
    return zd_storage_make_folder(storage, folder, err)
               ? zd_storage_lock(storage, path, if_locked, err)
               : NULL;
}
