/* Keeps the folders that users read in line with the manifest. They hold links into _store.
 * The links are not synced, because the next start recreates them after a power cut. Files that
 * zipperd did not write are left alone. */
#include "folders.h"

#include "zipperd/base/log.h"

typedef struct {
    const char *store, *visible; /* the two folders of one output; the first ends with a slash */
    const zd_publisher *publisher;
    uint64_t commit;
} link_roots;

static bool add_link(link_roots roots, const char *path, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *from = zd_format("%s%s", roots.store, path);
    ZD_SCOPED(zd_text_free) char *to = zd_format("%s/%s", roots.visible, path);
    if (zd_storage_link(roots.publisher->storage, from, to, err))
        return true;
    if (err->kind != ZD_ERROR_NOT_FOUND)
        return false;
    /* One lost file must not stop every table, nor the command that repairs it. */
    zd_log(ZD_WARNING, "%s is missing; until `zipperd verify --repair` has run, so are its rows",
           from);
    return true;
}

/* A shard must not remove the files of other shards, nor those that its own next owner wrote. */
static bool is_ours_to_remove(link_roots roots, const char *path)
{
    uint64_t written = zd_commit_of_file(path);
    return written != 0 && written <= roots.commit &&
           zd_shard_owns_file(roots.publisher->shard, path);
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
        if (!zd_storage_remove_below(roots.publisher->storage, roots.visible, *path, err))
            return false;
    return true;
}

static bool fill_folder(link_roots roots, zd_data_files wanted, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names present = {0};
    return zd_storage_list(roots.publisher->storage, roots.visible, &present, err) &&
           relink(roots, "", wanted, &present, err);
}

/* Builds the new folder under another name and swaps it in, so that readers never see two layouts
 * at once. On a storage that can't swap folders, they do for a moment. */
static bool swap_whole(link_roots roots, link_roots aside, zd_data_files wanted, zd_error *err)
{
    zd_storage *storage = roots.publisher->storage;
    bool swapped;
    return zd_storage_make_folder(storage, aside.visible, false, err) &&
           fill_folder(aside, wanted, err) &&
           zd_storage_exchange(storage, aside.visible, roots.visible, &swapped, err) &&
           (swapped || fill_folder(roots, wanted, err));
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

static bool align_output(link_roots roots, const zd_table_listing *table, zd_output output,
                         const zd_names *present, zd_error *err)
{
    const zd_publisher *publisher = roots.publisher;
    const zd_output_listing *listing = &table->outputs[output];
    ZD_SCOPED(zd_text_free)
    char *swapped = zd_format("%s/%s/_store/_swap_%s", publisher->config->output_dir, table->name,
                              zd_output_names[output]);
    link_roots aside = {roots.store, swapped, publisher, roots.commit};
    /* Only a shard that has all the files of the folder can replace it. */
    bool ok = publisher->shard.count == 1 && predates(present, listing->since)
                  ? swap_whole(roots, aside, listing->files, err)
                  : relink(roots, "", listing->files, present, err);
    if (!ok || !fill_folder(aside, (zd_data_files){0}, err))
        return false;
    /* These fail, as they should, where a folder holds someone else's files. */
    zd_storage_remove_if_empty(publisher->storage, swapped);
    if (listing->layout != 0)
        return zd_storage_make_folder(publisher->storage, roots.visible, false, err);
    zd_storage_remove_if_empty(publisher->storage, roots.visible);
    return true;
}

bool zd_folder_align(const zd_publisher *publisher, const zd_manifest *manifest,
                     zd_changed_folder folder, zd_error *err)
{
    const char *output_dir = publisher->config->output_dir;
    const zd_table_listing *table = &manifest->tables.items[folder.table];
    ZD_SCOPED(zd_text_free)
    char *stored = zd_stored_path(table->name, folder.output, ""),
         *store = zd_format("%s/%s", output_dir, stored),
         *visible = zd_visible_folder(output_dir, table->name, folder.output),
         *listed = zd_format("%s/%s", visible, folder.path);
    listed[strlen(listed) - 1] = '\0'; /* the slash */
    ZD_SCOPED(zd_names_free) zd_names present = {0};
    link_roots roots = {store, visible, publisher, manifest->number};
    return zd_storage_list(publisher->storage, listed, &present, err) &&
           (*folder.path == '\0'
                ? align_output(roots, table, folder.output, &present, err)
                : relink(roots, folder.path,
                         zd_files_below(&table->outputs[folder.output], folder.path), &present,
                         err));
}

bool zd_folders_show(const zd_publisher *publisher, const zd_manifest *manifest, zd_error *err)
{
    for (size_t table = 0; table < manifest->tables.count; table++)
        for (int output = 0; output < ZD_OUTPUTS; output++)
            if (manifest->tables.items[table].outputs[output].since > 0 &&
                !zd_folder_align(publisher, manifest, (zd_changed_folder){table, output, ""}, err))
                return false;
    return true;
}
