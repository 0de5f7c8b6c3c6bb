/* Keeps the folders that users read in line with the manifest. They hold links into _store or, on a
 * remote storage, copies. The links are not synced, because the next start recreates them after a
 * power cut. Files that zipperd did not write are left alone. */
#include "folders.h"

#include "zipperd/base/log.h"
#include "zipperd/base/thread.h"

#include <stdlib.h>

/* One output's folder, and what it needs to match a commit. The paths are relative to the folder.
 */
typedef struct {
    const zd_publisher *publisher;
    uint64_t commit;
    char *stored;  /* the output's folder in _store, below output_dir; it ends with a slash */
    char *visible; /* a whole path */
    zd_names missing, stale;
} folder_update;

static folder_update update_of(const zd_publisher *publisher, const zd_manifest *manifest,
                               const zd_table_listing *table, zd_output output)
{
    return (folder_update){
        publisher, manifest->number, zd_stored_path(table->name, output, ""),
        .visible = zd_visible_folder(publisher->config->output_dir, table->name, output)};
}

static void update_free(folder_update *update)
{
    free(update->stored);
    free(update->visible);
    zd_names_free(&update->missing);
    zd_names_free(&update->stale);
}

static bool add_link(void *context, size_t index, zd_error *err)
{
    const folder_update *update = context;
    const char *path = update->missing.items[index];
    ZD_SCOPED(zd_text_free)
    char *from = zd_format("%s/%s%s", update->publisher->config->output_dir, update->stored, path),
         *to = zd_format("%s/%s", update->visible, path);
    if (zd_storage_link(update->publisher->storage, from, to, err))
        return true;
    if (err->kind != ZD_ERROR_NOT_FOUND)
        return false;
    /* One lost file must not stop every table, nor the command that repairs it. */
    zd_log(ZD_WARNING, "%s is missing; until `zipperd verify --repair` has run, so are its rows",
           from);
    return true;
}

static bool apply(folder_update *update, zd_error *err)
{
    zd_storage *storage = update->publisher->storage;
    size_t threads =
        zd_storage_is_remote(storage) ? zd_flush_threads(update->publisher->config) : 1;
    if (!zd_run_parallel(update->missing.count, threads, add_link, update, err))
        return false;
    /* Last, since a reader can notice a row twice, but not one that is missing. */
    ZD_EACH (stale, update->stale) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", update->visible, *stale);
        if (!zd_storage_queue_removal(storage, path, update->visible, err))
            return false;
    }
    return true;
}

/* A shard must not remove the files of other shards, nor those that its own next owner wrote. */
static bool is_ours_to_remove(const folder_update *update, const char *path)
{
    uint64_t written = zd_commit_of_file(path);
    return written != 0 && written <= update->commit &&
           zd_shard_owns_file(update->publisher->shard, path);
}

/* Compares the wanted files with a listing of `folder`, which is empty or ends with a slash. */
static bool compare_with_listing(folder_update *update, const char *folder, zd_data_files wanted,
                                 zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *listed = zd_format("%s/%s", update->visible, folder);
    listed[strlen(listed) - 1] = '\0'; /* the slash */
    ZD_SCOPED(zd_names_free) zd_names present = {0};
    if (!zd_storage_list(update->publisher->storage, listed, &present, err))
        return false;
    for (size_t want = 0, have = 0; want < wanted.count || have < present.count;) {
        int order = want == wanted.count ? 1
                    : have == present.count
                        ? -1
                        : strcmp(wanted.items[want].path + strlen(folder), present.items[have]);
        if (order < 0)
            ZD_PUSH(update->missing, zd_format("%s", wanted.items[want].path));
        if (order > 0 && is_ours_to_remove(update, present.items[have]))
            ZD_PUSH(update->stale, zd_format("%s%s", folder, present.items[have]));
        want += order <= 0;
        have += order >= 0;
    }
    return true;
}

/* Finds the same without a listing, for a folder that shows the commit before. */
static void compare_with_last_commit(folder_update *update, const zd_manifest *manifest,
                                     zd_data_files wanted)
{
    ZD_EACH (file, wanted)
        if (zd_commit_of_file(file->path) == manifest->number)
            ZD_PUSH(update->missing, zd_format("%s", file->path));
    ZD_EACH (path, manifest->replaced)
        if (zd_slice_starts(zd_slice_of(*path), zd_slice_of(update->stored)))
            ZD_PUSH(update->stale, zd_format("%s", *path + strlen(update->stored)));
}

static bool fill_aside(const folder_update *update, const char *aside, zd_data_files wanted,
                       zd_error *err)
{
    ZD_SCOPED(update_free)
    folder_update filling = {update->publisher, update->commit, zd_format("%s", update->stored),
                             .visible = zd_format("%s", aside)};
    return compare_with_listing(&filling, "", wanted, err) && apply(&filling, err);
}

static bool predates(const zd_names *paths, uint64_t commit)
{
    ZD_EACH (path, *paths)
        if (zd_commit_of_file(*path) < commit)
            return true;
    return false;
}

/* After a change of layout, this builds the new folder under another name and swaps it in, so that
 * readers never see two layouts at once. On a storage that can't swap folders, they do for a
 * moment. */
static bool apply_or_swap(folder_update *update, const zd_table_listing *table, zd_output output,
                          zd_error *err)
{
    const zd_publisher *publisher = update->publisher;
    zd_storage *storage = publisher->storage;
    if (zd_storage_is_remote(storage))
        return apply(update, err);
    ZD_SCOPED(zd_text_free)
    char *aside = zd_format("%s/%s/_store/_swap_%s", publisher->config->output_dir, table->name,
                            zd_output_names[output]);
    /* Only a shard that has all the files of the folder can replace it. */
    bool swaps = publisher->shard.count == 1 && !table->has_no_folders &&
                 predates(&update->stale, table->outputs[output].since),
         swapped = false;
    if ((swaps && !(zd_storage_make_folder(storage, aside, err) &&
                    fill_aside(update, aside, zd_visible_files(table, output), err) &&
                    zd_storage_exchange(storage, aside, update->visible, &swapped, err))) ||
        (!swapped && !apply(update, err)) || !fill_aside(update, aside, (zd_data_files){0}, err))
        return false;
    zd_storage_remove_if_empty(storage, aside); /* it fails if someone else's files are there */
    return true;
}

static bool align_output(const zd_publisher *publisher, const zd_manifest *manifest,
                         const zd_table_listing *table, zd_output output, atomic_bool *lacked_files,
                         zd_error *err)
{
    ZD_SCOPED(update_free) folder_update update = update_of(publisher, manifest, table, output);
    if (!compare_with_listing(&update, "", zd_visible_files(table, output), err) ||
        !apply_or_swap(&update, table, output, err))
        return false;
    if (update.missing.count > 0)
        *lacked_files = true;
    if (table->outputs[output].layout != 0 && !table->has_no_folders)
        return zd_storage_make_folder(publisher->storage, update.visible, err);
    zd_storage_remove_if_empty(publisher->storage, update.visible);
    return true;
}

/* `changed` has the changed folders of one output. */
static bool follow_output(const zd_publisher *publisher, const zd_manifest *manifest,
                          const zd_changed_folder *changed, size_t count, zd_error *err)
{
    const zd_table_listing *table = &manifest->tables.items[changed->table];
    zd_output output = changed->output;
    const zd_output_listing *listing = &table->outputs[output];
    atomic_bool lacked_files = false;
    for (size_t i = 0; i < count; i++)
        if (*changed[i].path == '\0')
            return align_output(publisher, manifest, table, output, &lacked_files, err);
    if (table->has_no_folders)
        return true;
    ZD_SCOPED(update_free) folder_update update = update_of(publisher, manifest, table, output);
    if (zd_storage_is_remote(publisher->storage)) {
        compare_with_last_commit(&update, manifest, listing->files);
        return apply(&update, err);
    }
    /* A local listing is cheap, and also finds the links that were lost. */
    for (size_t i = 0; i < count; i++)
        if (!compare_with_listing(&update, changed[i].path,
                                  zd_files_below(listing, changed[i].path), err))
            return false;
    return apply(&update, err);
}

typedef struct {
    const zd_publisher *publisher;
    const zd_manifest *manifest;
    zd_table_faults *faults; /* or NULL */
    /* Where each changed output starts among the changed folders, and where the last one ends. */
    ZD_LIST(size_t) starts;
    atomic_bool lacked_files;
} folder_tasks;

static folder_tasks tasks_of(const zd_publisher *publisher, const zd_manifest *manifest)
{
    return (folder_tasks){publisher, manifest,
                          .faults = publisher->log ? zd_commit_log_faults(publisher->log) : NULL};
}

static bool follow_changed_output(void *context, size_t index, zd_error *err)
{
    const folder_tasks *work = context;
    const size_t *start = &work->starts.items[index];
    const zd_changed_folder *changed = &work->manifest->changed.items[*start];
    const char *table = work->manifest->tables.items[changed->table].name;
    return zd_table_faults_have(work->faults, table) ||
           follow_output(work->publisher, work->manifest, changed, start[1] - *start, err) ||
           zd_table_faults_add(work->faults, table, err);
}

bool zd_folders_follow(const zd_publisher *publisher, const zd_manifest *manifest, zd_error *err)
{
    folder_tasks work = tasks_of(publisher, manifest);
    const zd_changed_folder *changed = manifest->changed.items;
    for (size_t i = 0; i < manifest->changed.count; i++)
        if (i == 0 || changed[i].table != changed[i - 1].table ||
            changed[i].output != changed[i - 1].output)
            ZD_PUSH(work.starts, i);
    size_t outputs = work.starts.count;
    ZD_PUSH(work.starts, manifest->changed.count);
    bool ok =
        zd_run_parallel(outputs, zd_storage_threads(outputs), follow_changed_output, &work, err);
    free(work.starts.items);
    return ok;
}

static bool inspect_table(void *context, size_t index, zd_error *err)
{
    folder_tasks *work = context;
    const zd_table_listing *table = &work->manifest->tables.items[index];
    if (zd_table_faults_have(work->faults, table->name))
        return true;
    for (int output = 0; output < ZD_OUTPUTS; output++)
        if (table->outputs[output].since > 0 &&
            !align_output(work->publisher, work->manifest, table, output, &work->lacked_files, err))
            return zd_table_faults_add(work->faults, table->name, err);
    return true;
}

bool zd_folders_inspect_table(const zd_publisher *publisher, const zd_manifest *manifest,
                              const char *name, zd_error *err)
{
    folder_tasks work = tasks_of(publisher, manifest);
    const zd_table_listing *table = zd_manifest_table(manifest, name);
    return table == NULL || inspect_table(&work, (size_t)(table - manifest->tables.items), err);
}

bool zd_folders_inspect(const zd_publisher *publisher, const zd_manifest *manifest,
                        bool *lacked_files, zd_error *err)
{
    folder_tasks work = tasks_of(publisher, manifest);
    size_t tables = manifest->tables.count;
    bool ok = zd_run_parallel(tables, zd_storage_threads(tables), inspect_table, &work, err);
    *lacked_files |= work.lacked_files;
    return ok;
}

bool zd_folders_show(const zd_publisher *publisher, const zd_manifest *manifest, zd_error *err)
{
    return zd_folders_inspect(publisher, manifest, &(bool){false}, err) &&
           zd_storage_finish_removals(publisher->storage, err);
}
