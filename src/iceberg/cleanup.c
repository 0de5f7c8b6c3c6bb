/* Decides when each file of a table's metadata folder is deleted. Files that zipperd did not write
 * are left alone. */
#include "internal.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"

/* No other writer of a shared table is still working on a temporary file of this age. */
static const int64_t abandoned_after = ZD_HOUR;

typedef bool file_predicate(const zd_ice_table *table, zd_ice_file file, const void *context);

static bool remove_where(zd_ice_table *table, file_predicate *should_remove, const void *context,
                         zd_error *err)
{
    size_t kept = 0;
    ZD_EACH (file, table->files) {
        if (!should_remove(table, *file, context)) {
            table->files.items[kept++] = *file;
            continue;
        }
        ZD_SCOPED(zd_text_free) char *path = zd_ice_path(table, *file);
        if (!zd_storage_queue_removal(table->storage, path, NULL, err))
            return false;
    }
    table->files.count = kept;
    return true;
}

static bool is_leftover(const zd_ice_table *table, zd_ice_file file, const void *unused)
{
    (void)unused;
    ZD_EACH (invalid, table->invalid)
        if (file.kind == ZD_ICE_VERSION && file.version == invalid->version)
            return true;
    return !table->shared && file.version > table->state.version;
}

/* The names of the leftovers are about to be used again, so their removal can't wait. The lock
 * keeps another table's thread from taking them out of the queue and removing them later. */
static bool remove_leftovers(zd_ice_table *table, zd_error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    ZD_LOCK(&lock);
    return remove_where(table, is_leftover, NULL, err) &&
           zd_storage_finish_removals(table->storage, err);
}

bool zd_ice_sweep(zd_ice_table *table, zd_error *err)
{
    int64_t before = table->shared ? zd_now() - abandoned_after : INT64_MAX;
    return remove_leftovers(table, err) &&
           (!table->has_other_files ||
            zd_storage_sweep(table->storage, table->folder, before, err));
}

static bool is_among(zd_ice_manifests manifests, zd_ice_file file)
{
    ZD_EACH (manifest, manifests)
        if ((*manifest)->file.version == file.version &&
            (*manifest)->file.checksum == file.checksum)
            return true;
    return false;
}

void zd_ice_note_manifests_used(zd_ice_table *table)
{
    ZD_EACH (file, table->files)
        if (file->kind == ZD_ICE_MANIFEST && is_among(table->state.manifests, *file))
            file->last_version = table->state.version;
}

static bool is_in_doubt(const zd_ice_table *table, zd_ice_file file)
{
    return file.kind == ZD_ICE_MANIFEST && file.version < table->expired_below &&
           file.last_version == 0 && !is_among(table->state.manifests, file);
}

/* The folder of a shared table may have more lists of a version, from failed commit attempts. */
static bool may_be_oldest_list(const zd_ice_table *table, zd_ice_file file)
{
    if (file.kind != ZD_ICE_LIST || file.version != table->expired_below)
        return false;
    ZD_EACH (snapshot, table->state.snapshots)
        if (snapshot->list.version == file.version)
            return snapshot->list.checksum == file.checksum;
    return true;
}

/* Reads the manifests of the oldest retained snapshot, if that settles the fate of any. */
static bool read_needed(zd_ice_table *table, zd_ice_manifests *needed)
{
    bool has_doubt = false, has_list = false;
    ZD_EACH (file, table->files)
        has_doubt = has_doubt || is_in_doubt(table, *file);
    /* Those of the current snapshot are never in doubt. */
    const zd_ice_snapshot *current = zd_ice_newest(&table->state);
    if (current != NULL && current->list.version == table->expired_below)
        return true;
    ZD_EACH (file, table->files) {
        if (!has_doubt || !may_be_oldest_list(table, *file))
            continue;
        if (!zd_ice_read_list(table, *file, needed))
            return false;
        has_list = true;
    }
    return has_list;
}

/* A manifest that the oldest snapshot no longer lists is never used again. If that snapshot's list
 * can't be read, `needed` is NULL, and the manifests in doubt are kept until a later expiry. */
static bool has_expired(const zd_ice_table *table, zd_ice_file file, const void *needed)
{
    if (is_in_doubt(table, file))
        return needed != NULL && !is_among(*(const zd_ice_manifests *)needed, file);
    return ZD_MAX(file.version, file.last_version) < table->expired_below &&
           !is_among(table->state.manifests, file);
}

/* A version lasts as long as its current snapshot, since a reader may have been given its path. */
static uint64_t oldest_retained_version(const zd_ice_table *table, uint64_t oldest_commit)
{
    /* The folder of a shared table also holds the lists of failed commit attempts. */
    if (table->shared)
        return table->state.snapshots.count ? table->state.snapshots.items[0].list.version : 0;
    uint64_t version = 0;
    ZD_EACH (file, table->files)
        if (file->kind == ZD_ICE_LIST && file->commit <= oldest_commit)
            version = file->version;
    return version;
}

bool zd_ice_expire(zd_ice_table *table, uint64_t oldest_commit, uint64_t pinned_version,
                   zd_error *err)
{
    uint64_t oldest = oldest_retained_version(table, oldest_commit);
    oldest = ZD_MIN(oldest, pinned_version);
    if (oldest <= table->expired_below)
        return true;
    table->expired_below = oldest;
    ZD_SCOPED(zd_ice_manifests_free) zd_ice_manifests needed = {0};
    return remove_where(table, has_expired, read_needed(table, &needed) ? &needed : NULL, err);
}

uint64_t zd_ice_next_expiry(const zd_ice_table *table)
{
    uint64_t commit = UINT64_MAX;
    ZD_EACH (file, table->files)
        if (file->kind == ZD_ICE_LIST && file->version > table->expired_below)
            commit = ZD_MIN(commit, file->commit);
    return commit;
}

bool zd_ice_remove(zd_ice_table *table, const char *output_dir, zd_error *err)
{
    if (!zd_storage_exists(table->storage, table->root))
        return true;
    /* With no state, every file is a leftover. */
    table->shared = false;
    ZD_SCOPED(zd_text_free) char *hint = zd_ice_hint_path(table);
    ZD_SCOPED(zd_text_free) char *catalog = zd_format("%s/" ZD_CATALOG_FOLDER, table->root);
    /* The hint is removed first, so that no reader follows it to a missing version. The second
     * removal also deletes the folders, which are empty by then. */
    return zd_ice_list_folder(table, err) && zd_storage_remove(table->storage, hint, err) &&
           zd_ice_sweep(table, err) && zd_storage_remove_all(table->storage, catalog, err) &&
           zd_storage_remove_below(table->storage, output_dir, hint + strlen(output_dir) + 1, err);
}
