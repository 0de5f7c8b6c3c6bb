/* Decides when each file of a table's metadata folder is deleted. Files that zipperd did not write
 * are left alone. */
#include "internal.h"

#include "zipperd/base/clock.h"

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
        if (!zd_storage_remove(table->storage, path, err))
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

bool zd_ice_sweep(zd_ice_table *table, zd_error *err)
{
    int64_t before = table->shared ? zd_now() - abandoned_after : INT64_MAX;
    return remove_where(table, is_leftover, NULL, err) &&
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

/* A manifest that the oldest snapshot no longer lists is never used again. If that snapshot's list
 * can't be read, `needed` is NULL, and the manifests are kept until a later expiry. */
static bool has_expired(const zd_ice_table *table, zd_ice_file file, const void *needed)
{
    return file.version < table->expired_below &&
           (file.kind != ZD_ICE_MANIFEST ||
            (needed != NULL && !is_among(*(const zd_ice_manifests *)needed, file) &&
             !is_among(table->state.manifests, file)));
}

bool zd_ice_expire(zd_ice_table *table, uint64_t oldest_commit, zd_error *err)
{
    /* A version lasts as long as its current snapshot, since a catalog may be pinned to it. */
    zd_ice_file oldest_list = {0};
    ZD_EACH (file, table->files)
        if (file->kind == ZD_ICE_LIST && file->commit <= oldest_commit)
            oldest_list = *file;
    /* The folder of a shared table also holds the lists of failed commit attempts. */
    if (table->shared)
        oldest_list =
            table->state.snapshots.count ? table->state.snapshots.items[0].list : (zd_ice_file){0};
    if (oldest_list.version <= table->expired_below)
        return true;
    table->expired_below = oldest_list.version;
    ZD_SCOPED(zd_ice_manifests_free) zd_ice_manifests needed = {0};
    return remove_where(table, has_expired,
                        zd_ice_read_list(table, oldest_list, &needed) ? &needed : NULL, err);
}

bool zd_ice_remove(zd_ice_table *table, const char *output_dir, zd_error *err)
{
    if (!zd_storage_exists(table->storage, table->root))
        return true;
    /* With no state, every file is a leftover. */
    table->shared = false;
    ZD_SCOPED(zd_text_free) char *hint = zd_ice_hint_path(table);
    /* The hint is removed first, so that no reader follows it to a missing version. The second
     * removal also deletes the folders, which are empty by then. */
    return zd_ice_list_folder(table, err) && zd_storage_remove(table->storage, hint, err) &&
           zd_ice_sweep(table, err) &&
           zd_storage_remove_below(table->storage, output_dir, hint + strlen(output_dir) + 1, err);
}
