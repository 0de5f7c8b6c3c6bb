/* Names the files in a table's metadata folder, and decides when each is deleted. Files that
 * zipperd did not write are left alone. */
#include "parts.h"

#include "zipperd/thread.h"

#include <inttypes.h>
#include <stdlib.h>

static char *name_below(const char *folder, zd_ice_file file)
{
    if (file.kind == ZD_ICE_VERSION)
        return zd_format("%s/metadata/v%" PRIu64 ".metadata.json", folder, file.version);
    static const char *const words[] = {
        [ZD_ICE_LIST] = "list", [ZD_ICE_MANIFEST] = "manifest", [ZD_ICE_DRAFT] = "draft"};
    return zd_format("%s/metadata/%s-%" PRIu64 "-%" PRIu64 "-%016" PRIx64 ".%s", folder,
                     words[file.kind], file.version, file.commit, file.checksum,
                     file.kind == ZD_ICE_DRAFT ? "tmp" : "avro");
}

char *zd_ice_path(const zd_ice_table *table, zd_ice_file file)
{
    return name_below(table->root, file);
}

char *zd_ice_uri(const zd_ice_table *table, zd_ice_file file)
{
    return name_below(table->location, file);
}

char *zd_ice_hint_path(const zd_ice_table *table)
{
    return zd_format("%s/version-hint.text", table->folder);
}

char *zd_ice_draft_path(const zd_ice_table *table)
{
    /* The version in the name keeps other nodes from deleting the file as expired. */
    return zd_ice_path(table,
                       (zd_ice_file){.kind = ZD_ICE_DRAFT,
                                     .version = table->shared ? zd_ice_next_version(table) : 0,
                                     .checksum = zd_random()});
}

bool zd_ice_file_named(const char *path, zd_ice_file *out)
{
    const char *name = basename(path);
    *out = (zd_ice_file){.kind = *name == 'v'   ? ZD_ICE_VERSION
                                 : *name == 'l' ? ZD_ICE_LIST
                                 : *name == 'm' ? ZD_ICE_MANIFEST
                                                : ZD_ICE_DRAFT};
    char *rest;
    out->version = strtoull(name + strcspn(name, "0123456789"), &rest, 10);
    if (*rest == '-')
        out->commit = strtoull(rest + 1, &rest, 10);
    if (*rest == '-')
        out->checksum = strtoull(rest + 1, &rest, 16);
    ZD_SCOPED(zd_text_free) char *ours = name_below("", *out);
    return strcmp(basename(ours), name) == 0;
}

static int compare_versions(const void *a, const void *b)
{
    return ZD_COMPARE(((const zd_ice_file *)a)->version, ((const zd_ice_file *)b)->version);
}

bool zd_ice_list_folder(zd_ice_table *table, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    if (!zd_folder_list(table->folder, &names, err))
        return false;
    table->files.count = 0;
    ZD_EACH (name, names) {
        zd_ice_file file;
        if (strchr(*name, '/') == NULL && zd_ice_file_named(*name, &file))
            ZD_PUSH(table->files, file);
    }
    ZD_SORT(table->files, compare_versions);
    return true;
}

uint64_t zd_ice_last_listed_version(const zd_ice_table *table)
{
    for (size_t i = table->files.count; i-- > 0;)
        if (table->files.items[i].kind == ZD_ICE_VERSION)
            return table->files.items[i].version;
    return 0;
}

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
        if (!zd_file_remove(path, err))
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
    return !table->shared && (file.kind == ZD_ICE_DRAFT || file.version > table->state.version);
}

bool zd_ice_sweep(zd_ice_table *table, zd_error *err)
{
    return remove_where(table, is_leftover, NULL, err);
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
    if (!zd_file_exists(table->root))
        return true;
    /* With no state, every file is a leftover. */
    table->shared = false;
    ZD_SCOPED(zd_text_free) char *hint = zd_ice_hint_path(table);
    if (!zd_ice_list_folder(table, err) || !zd_file_remove(hint, err) || !zd_ice_sweep(table, err))
        return false;
    zd_folder_prune(output_dir, hint + strlen(output_dir) + 1);
    return true;
}
