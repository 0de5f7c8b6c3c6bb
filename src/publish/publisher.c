/* Opens an output directory, shows its newest commit to readers, and deletes expired files. */
#include "commit.h"

#include "zipperd/clock.h"
#include "zipperd/log.h"
#include "zipperd/thread.h"

#include <stdlib.h>

/* The search for stray links lists every folder, so the time between searches is this many times
 * the duration of one. */
static const int64_t rest_per_inspection = 50;

char *zd_output_lock_path(const char *output_dir)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(output_dir);
    return zd_format("%s/lock", folder);
}

bool zd_lock_output(const char *output_dir, int *fd, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(output_dir);
    ZD_SCOPED(zd_text_free) char *path = zd_output_lock_path(output_dir);
    ZD_SCOPED(zd_text_free)
    char *if_busy = zd_format(
        "another zipperd is writing to %s; wait for it, stop it, or choose another output_dir",
        output_dir);
    return zd_folder_make(folder, err) && zd_file_lock(path, fd, if_busy, err);
}

bool zd_publisher_exists(const char *output_dir)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(output_dir);
    return zd_file_exists(folder);
}

zd_publisher *zd_publisher_open(const zd_config *config, bool writer, zd_error *err)
{
    const zd_shard_context *shard_context = config->shard_context;
    zd_publisher *publisher = zd_alloc(1, sizeof *publisher);
    *publisher = (zd_publisher){.config = config,
                                .folder = shard_context ? zd_format("%s", shard_context->folder)
                                                        : zd_manifest_folder(config->output_dir),
                                .lock_fd = -1,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .iceberg = zd_iceberg_new(config)};
    if ((writer && shard_context == NULL &&
         !zd_lock_output(config->output_dir, &publisher->lock_fd, err)) ||
        !zd_manifest_read_newest(publisher->folder, &publisher->manifest, err)) {
        zd_publisher_close(publisher);
        return NULL;
    }
    if (shard_context != NULL && publisher->manifest.number == 0)
        publisher->manifest.number = shard_context->base;
    return publisher;
}

void zd_publisher_close(zd_publisher *publisher)
{
    if (publisher == NULL)
        return;
    ZD_EACH (stale, publisher->stale)
        free(stale->folder);
    free(publisher->stale.items);
    zd_iceberg_free(publisher->iceberg);
    zd_names_free(&publisher->expired);
    zd_manifest_free(&publisher->manifest);
    zd_fd_close(&publisher->lock_fd);
    free(publisher->folder);
    free(publisher);
}

const zd_manifest *zd_publisher_manifest(const zd_publisher *publisher)
{
    return &publisher->manifest;
}

void zd_publisher_view(zd_publisher *publisher,
                       void (*view)(void *context, const zd_manifest *manifest), void *context)
{
    ZD_LOCK(&publisher->lock);
    view(context, &publisher->manifest);
}

void zd_publisher_note_stale(zd_publisher *publisher, size_t table, zd_output output,
                             const char *folder)
{
    ZD_PUSH(publisher->stale, (zd_stale_folder){table, output, zd_format("%s", folder)});
}

void zd_publisher_note_all_stale(zd_publisher *publisher)
{
    const zd_manifest *manifest = &publisher->manifest;
    zd_iceberg_forget(publisher->iceberg);
    for (size_t table = 0; table < manifest->tables.count; table++)
        for (int output = 0; output < ZD_OUTPUTS; output++)
            if (manifest->tables.items[table].outputs[output].since > 0)
                zd_publisher_note_stale(publisher, table, output, "");
}

static bool sweep_folder(const char *folder, uint64_t last_commit, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names paths = {0};
    if (!zd_folder_list(folder, &paths, err))
        return false;
    ZD_EACH (path, paths) {
        const char *extension = strrchr(*path, '.');
        if (zd_commit_of_file(*path) <= last_commit &&
            !(extension && strcmp(extension, ".tmp") == 0))
            continue;
        if (!zd_remove_below(folder, *path, err))
            return false;
    }
    return true;
}

bool zd_sweep_data_files(const zd_config *config, uint64_t last_commit, zd_error *err)
{
    ZD_EACH (table, config->tables) {
        ZD_SCOPED(zd_text_free)
        char *store = zd_format("%s/%s/_store", config->output_dir, table->name);
        if (!sweep_folder(store, last_commit, err))
            return false;
    }
    return true;
}

static bool sweep_output(const zd_publisher *publisher, zd_error *err)
{
    uint64_t last_commit = publisher->manifest.number;
    return zd_sweep_data_files(publisher->config, last_commit, err) &&
           sweep_folder(publisher->folder, last_commit, err);
}

bool zd_publisher_sweep(zd_publisher *publisher, zd_error *err)
{
    publisher->manifest_unsynced = true;
    zd_publisher_note_all_stale(publisher);
    /* A cluster's shard may already have a new owner, so it deletes files only through a commit. */
    uint64_t newest;
    if ((publisher->config->shard_context == NULL && !sweep_output(publisher, err)) ||
        !zd_manifest_range(publisher->folder, &publisher->oldest_manifest, &newest, err))
        return false;
    if (newest == 0)
        publisher->oldest_manifest = publisher->manifest.number + 1;
    return true;
}

/* Once a commit is retain_s old, no reader needs the files that it replaced, or the manifest before
 * it. */
static void note_expired(zd_publisher *publisher)
{
    const char *output_dir = publisher->config->output_dir;
    uint64_t *oldest = &publisher->oldest_manifest;
    for (; *oldest < publisher->manifest.number && zd_now() >= publisher->next_expiry; ++*oldest) {
        ZD_SCOPED(zd_manifest_free) zd_manifest successor;
        zd_error fault;
        if (!zd_manifest_read_head(publisher->folder, *oldest + 1, &successor, &fault)) {
            /* An unreadable manifest only wastes some space, so it must not stop every writer. */
            zd_log(ZD_WARNING, "%s; the files that it replaced will stay in _store", fault.text);
            zd_manifest_free(&successor);
        }
        publisher->next_expiry = successor.time + publisher->config->flush.retain_s * ZD_SECOND;
        if (zd_now() < publisher->next_expiry)
            break;

        ZD_EACH (path, successor.replaced)
            ZD_PUSH(publisher->expired, zd_format("%s", *path));
        ZD_SCOPED(zd_text_free) char *path = zd_manifest_path(publisher->folder, *oldest);
        ZD_PUSH(publisher->expired, zd_format("%s", path + strlen(output_dir) + 1));
    }
}

static bool delete_expired(zd_publisher *publisher, zd_error *err)
{
    const zd_config *config = publisher->config;
    ZD_EACH (path, publisher->expired) {
        ZD_SCOPED(zd_text_free) char *full = zd_format("%s/%s", config->output_dir, *path);
        if (!zd_file_remove(full, err))
            return false;
        if (config->shard_context == NULL) /* another shard may be about to write there */
            zd_folder_prune(config->output_dir, *path);
    }
    zd_names_free(&publisher->expired);
    return true;
}

/* Syncs the manifest, and updates the Iceberg tables. */
static bool show_metadata(zd_publisher *publisher, zd_error *err)
{
    const zd_shard_context *shard_context = publisher->config->shard_context;
    ZD_SCOPED(zd_names_free) zd_names unsynced = {0};
    if (publisher->manifest_unsynced)
        ZD_PUSH(unsynced, zd_format("%s", publisher->folder));
    if ((shard_context == NULL &&
         !zd_iceberg_prepare(publisher->iceberg, &publisher->manifest, publisher->oldest_manifest,
                             &unsynced, err)) ||
        !zd_sync_all(&unsynced, err))
        return false;
    publisher->manifest_unsynced = false;
    return shard_context ? shard_context->update_iceberg(shard_context->context, err)
                         : zd_iceberg_publish(publisher->iceberg, err);
}

static bool show_commit(zd_publisher *publisher, zd_error *err)
{
    const zd_manifest *manifest = &publisher->manifest;
    /* The metadata comes before the folders, because `zipperd wait` watches the folders. */
    if (!show_metadata(publisher, err))
        return false;
    for (; publisher->stale.count > 0; publisher->stale.count--) {
        zd_stale_folder *stale = &publisher->stale.items[publisher->stale.count - 1];
        if (!zd_folder_align(publisher->config, manifest->number,
                             &manifest->tables.items[stale->table], stale->output, stale->folder,
                             err))
            return false;
        free(stale->folder);
    }
    publisher->shown = manifest->number;
    return true;
}

void zd_publisher_swap_manifest(zd_publisher *publisher, zd_manifest *other)
{
    ZD_LOCK(&publisher->lock);
    zd_manifest previous = publisher->manifest;
    publisher->manifest = *other;
    *other = previous;
}

/* Continues from the newest manifest on disk, as a restart would. */
static bool resolve_failed_link(zd_publisher *publisher, zd_error *err)
{
    ZD_SCOPED(zd_manifest_free) zd_manifest newest;
    if (!zd_manifest_read_newest(publisher->folder, &newest, err))
        return false;
    if (newest.number > publisher->manifest.number) {
        zd_publisher_swap_manifest(publisher, &newest);
        publisher->manifest_unsynced = publisher->expiry_due = true;
        zd_publisher_note_all_stale(publisher);
    }
    publisher->in_doubt = !sweep_output(publisher, err);
    return !publisher->in_doubt;
}

bool zd_publisher_update_views(zd_publisher *publisher, zd_error *err)
{
    if (publisher->in_doubt && publisher->config->shard_context == NULL &&
        !resolve_failed_link(publisher, err))
        return false;
    if (publisher->config->shard_context != NULL &&
        publisher->config->shard_context->hidden_from_readers)
        return zd_folder_sync(publisher->folder, err);
    if (publisher->expiry_due)
        note_expired(publisher);
    publisher->expiry_due = false;
    if (show_commit(publisher, err))
        return delete_expired(publisher, err);
    /* On a full disk, only deleting expired files lets the commit be shown. So they are deleted
     * despite the failure, unless readers can still see them. */
    zd_error later_failure;
    if (publisher->oldest_manifest <= publisher->shown)
        delete_expired(publisher, &later_failure);
    return false;
}

bool zd_publisher_expire(zd_publisher *publisher, zd_error *err)
{
    int64_t started = zd_uptime();
    bool inspects =
        publisher->config->shard_context != NULL && started >= publisher->next_inspection;
    if (inspects)
        zd_publisher_note_all_stale(publisher);
    publisher->expiry_due = true;
    bool ok = zd_publisher_update_views(publisher, err);
    if (inspects)
        publisher->next_inspection = started + rest_per_inspection * (zd_uptime() - started);
    return ok;
}
