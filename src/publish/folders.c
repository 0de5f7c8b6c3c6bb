/* Keeps the folders that users read in line with the manifest. They hold hard links into _store.
 * The links are not synced, because the next start recreates them after a power cut. Files that
 * zipperd did not write are left alone. */
#include "layout.h"

#include "zipperd/log.h"
#include "zipperd/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

enum { tries_max = 16 };

typedef struct {
    const char *store, *visible; /* the two folders of one output; the first ends with a slash */
    const zd_config *config;
    uint64_t commit;
} link_roots;

/* Links through the fencing directory, so that a shard's former owner can add nothing. Sets
 * errno. */
static bool link_from_fencing_dir(const char *fencing_dir, const char *from, const char *to,
                                  const char *folder)
{
    ZD_SCOPED(zd_text_free) char *held = zd_format("%s/link", fencing_dir);
    if ((unlink(held) != 0 && errno != ENOENT) || !zd_file_link(from, held))
        return false;
    /* Another shard may remove the folder at any time, when it deletes the last file in it. */
    int tries = 1;
    while (rename(held, to) != 0)
        if (errno != ENOENT || ++tries > tries_max)
            return false;
        else
            zd_folder_make(folder, &(zd_error){0});
    return true;
}

static bool add_link(link_roots roots, const char *path, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *from = zd_format("%s%s", roots.store, path);
    ZD_SCOPED(zd_text_free) char *to = zd_format("%s/%s", roots.visible, path);
    ZD_SCOPED(zd_text_free) char *folder = zd_format("%s", to);
    const zd_shard_context *shard_context = roots.config->shard_context;
    if (shard_context == NULL && !zd_folder_make(dirname(folder), err))
        return false;
    if (shard_context ? link_from_fencing_dir(shard_context->fencing_dir, from, to, dirname(folder))
                      : zd_file_link(from, to) || errno == EEXIST)
        return true;
    bool not_found = errno == ENOENT;
    zd_fail_errno(err, "cannot link %s to %s", from, to);
    if (!not_found || zd_file_exists(from))
        return false;
    /* One lost file must not stop every table, nor the command that repairs it. */
    zd_log(ZD_WARNING, "%s is missing; until `zipperd verify --repair` has run, so are its rows",
           from);
    return true;
}

bool zd_remove_below(const char *root, const char *path, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *full = zd_format("%s/%s", root, path);
    if (!zd_file_remove(full, err))
        return false;
    zd_folder_prune(root, path);
    return true;
}

/* A shard must not remove the files of other shards, nor those that its own next owner wrote. */
static bool is_ours_to_remove(link_roots roots, const char *path)
{
    const zd_shard_context *shard_context = roots.config->shard_context;
    uint64_t written = zd_commit_of_file(path);
    return written != 0 && (shard_context == NULL || written <= roots.commit) &&
           zd_shard_context_owns_file(shard_context, path);
}

/* `present` has the paths now in `folder`, relative to it. Both lists are sorted. */
static bool relink(link_roots roots, const char *folder, zd_data_files wanted,
                   const zd_names *present, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names unwanted = {0};
    for (size_t want = 0, have = 0; want < wanted.count || have < present->count;) {
        int order = want == wanted.count ? 1
                    : have == present->count
                        ? -1
                        : strcmp(wanted.items[want].path + strlen(folder), present->items[have]);
        if (order < 0 && !add_link(roots, wanted.items[want].path, err))
            return false;
        if (order > 0 && is_ours_to_remove(roots, present->items[have]))
            ZD_PUSH(unwanted, zd_format("%s%s", folder, present->items[have]));
        want += order <= 0;
        have += order >= 0;
    }
    /* Last, since a reader can notice a row twice, but not one that is missing. */
    ZD_EACH (path, unwanted)
        if (!zd_remove_below(roots.visible, *path, err))
            return false;
    return true;
}

static bool fill_folder(link_roots roots, zd_data_files wanted, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names present = {0};
    return zd_folder_list(roots.visible, &present, err) && relink(roots, "", wanted, &present, err);
}

/* Builds the new folder under another name and swaps it in, so that readers never see two layouts
 * at once. */
static bool swap_whole(link_roots roots, link_roots aside, zd_data_files wanted, zd_error *err)
{
    if (!zd_folder_make(aside.visible, err) || !fill_folder(aside, wanted, err))
        return false;
    if (renameat2(AT_FDCWD, aside.visible, AT_FDCWD, roots.visible, RENAME_EXCHANGE) == 0)
        return true;
    /* NFS does not support RENAME_EXCHANGE, and a cluster must run on NFS. */
    if (errno == EINVAL && roots.config->cluster.shards > 0)
        return fill_folder(roots, wanted, err);
    return zd_fail_errno(
        err, "cannot swap %s into the place of %s (its file system must support RENAME_EXCHANGE)",
        aside.visible, roots.visible);
}

static bool predates(const zd_names *paths, uint64_t commit)
{
    ZD_EACH (path, *paths) {
        uint64_t written = zd_commit_of_file(*path);
        if (written != 0 && written < commit)
            return true;
    }
    return false;
}

bool zd_folder_align(const zd_config *config, uint64_t commit, const zd_table_listing *table,
                     zd_output output, const char *folder, zd_error *err)
{
    const char *output_dir = config->output_dir;
    const zd_output_listing *listing = &table->outputs[output];
    const char *name = zd_output_names[output];
    ZD_SCOPED(zd_text_free) char *stored = zd_stored_path(table->name, output, "");
    ZD_SCOPED(zd_text_free) char *store = zd_format("%s/%s", output_dir, stored);
    ZD_SCOPED(zd_text_free) char *visible = zd_format("%s/%s/%s", output_dir, table->name, name);
    ZD_SCOPED(zd_text_free) char *listed = zd_format("%s/%s.", visible, folder);
    ZD_SCOPED(zd_names_free) zd_names present = {0};
    link_roots roots = {store, visible, config, commit};
    if (!zd_folder_list(listed, &present, err))
        return false;
    if (config->shard_context != NULL && *folder == '\0' && listing->layout != 0 &&
        !zd_folder_make(visible, err))
        return false;
    if (*folder != '\0' || config->shard_context != NULL)
        return relink(roots, folder, zd_files_below(listing, folder), &present, err);

    ZD_SCOPED(zd_text_free)
    char *swapped = zd_format("%s/%s/_store/_swap_%s", output_dir, table->name, name);
    link_roots aside = {store, swapped, config, commit};
    bool ok =
        predates(&present, listing->since)
            ? swap_whole(roots, aside, listing->files, err)
            : zd_folder_make(visible, err) && relink(roots, "", listing->files, &present, err);
    if (!ok || !fill_folder(aside, (zd_data_files){0}, err))
        return false;
    /* These fail, as they should, where a folder holds someone else's files. */
    rmdir(swapped);
    if (listing->layout == 0)
        rmdir(visible);
    return true;
}

bool zd_show_files(const zd_config *config, const zd_manifest *whole, zd_error *err)
{
    ZD_EACH (table, whole->tables)
        for (int output = 0; output < ZD_OUTPUTS; output++)
            if (table->outputs[output].since > 0 &&
                !zd_folder_align(config, whole->number, table, output, "", err))
                return false;
    return true;
}
