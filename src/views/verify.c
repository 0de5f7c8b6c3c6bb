/* Compares the stored files and the visible folders with a manifest. */
#include "folders.h"

static bool is_same_file(zd_storage *storage, const char *a, const char *b)
{
    zd_file_info first, second;
    zd_error found_by_reading;
    return !zd_storage_is_remote(storage) &&
           zd_storage_stat(storage, a, &first, &found_by_reading) &&
           zd_storage_stat(storage, b, &second, &found_by_reading) && first.link_id != 0 &&
           first.link_id == second.link_id;
}

/* `visible` is NULL if the table has no folders. */
static bool verify_file(zd_storage *storage, const char *stored, const char *visible,
                        zd_output output, const zd_data_file *file, zd_findings *out, zd_error *err)
{
    zd_file_condition kept, linked;
    if (!zd_data_file_examine(storage, stored, file, &kept, err))
        return false;
    if (visible == NULL || is_same_file(storage, stored, visible))
        linked = kept;
    else if (!zd_data_file_examine(storage, visible, file, &linked, err))
        return false;

    zd_file_condition found = linked != ZD_INTACT ? linked : kept;
    if (found != ZD_INTACT)
        ZD_PUSH(*out,
                (zd_finding){found, output,
                             zd_format("%s", linked != ZD_INTACT && visible ? visible : stored),
                             .lost = kept != ZD_INTACT ? zd_format("%s", file->path) : NULL});
    return true;
}

static bool verify_output(const zd_publisher *publisher, const zd_table_listing *table,
                          zd_output output, zd_progress *progress, uint64_t *checked,
                          zd_findings *out, zd_error *err)
{
    const char *output_dir = publisher->config->output_dir;
    const zd_output_listing *listing = &table->outputs[output];
    ZD_SCOPED(zd_text_free) char *folder = zd_visible_folder(output_dir, table->name, output);
    ZD_EACH (file, listing->files) {
        ZD_SCOPED(zd_text_free) char *below = zd_stored_path(table->name, output, file->path);
        ZD_SCOPED(zd_text_free) char *stored = zd_format("%s/%s", output_dir, below);
        ZD_SCOPED(zd_text_free)
        char *visible = table->has_no_folders ? NULL : zd_format("%s/%s", folder, file->path);
        if (!verify_file(publisher->storage, stored, visible, output, file, out, err))
            return false;
        zd_progress_show(progress, ++*checked, -1);
    }

    ZD_SCOPED(zd_names_free) zd_names present = {0};
    if (!table->has_no_folders && !zd_storage_list(publisher->storage, folder, &present, err))
        return false;
    ZD_EACH (path, present)
        if (zd_shard_owns_file(publisher->shard, *path) && !zd_is_listed(listing, *path))
            ZD_PUSH(*out,
                    (zd_finding){ZD_FOREIGN, output, .path = zd_format("%s/%s", folder, *path)});
    return true;
}

bool zd_folders_verify(const zd_publisher *publisher, const zd_manifest *manifest,
                       zd_console *console, zd_findings *out, zd_error *err)
{
    zd_progress progress = zd_progress_start(console, "verifying", "files");
    uint64_t checked = 0;
    ZD_EACH (table, manifest->tables)
        for (int output = 0; output < ZD_OUTPUTS; output++)
            if (!verify_output(publisher, table, output, &progress, &checked, out, err))
                return false;
    return true;
}

/* Both lists are sorted. Files that are not the shard's do not count. */
static bool same_files(zd_shard shard, const zd_names *present, zd_data_files wanted)
{
    size_t found = 0;
    ZD_EACH (path, *present)
        if (zd_commit_of_file(*path) != 0 && zd_shard_owns_file(shard, *path) &&
            (found == wanted.count || strcmp(wanted.items[found++].path, *path) != 0))
            return false;
    return found == wanted.count;
}

bool zd_folders_check_shown(const zd_publisher *publisher, const zd_table_listing *table,
                            zd_error *err)
{
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        if (table->outputs[output].since == 0)
            continue;
        ZD_SCOPED(zd_text_free)
        char *folder = zd_visible_folder(publisher->config->output_dir, table->name, output);
        ZD_SCOPED(zd_names_free) zd_names present = {0};
        if (!zd_storage_list(publisher->storage, folder, &present, err))
            return false;
        if (!same_files(publisher->shard, &present, zd_visible_files(table, output)))
            return zd_fail(err,
                           "%s does not show the last commit; if no flush is under way, start the "
                           "service or run `zipperd verify --repair`",
                           folder);
    }
    return true;
}

bool zd_folders_check_empty(zd_storage *storage, const zd_config *config, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names tables = {0};
    if (!zd_list_table_folders(storage, config, &tables, err))
        return false;
    ZD_EACH (table, tables) {
        for (int output = 0; output < ZD_OUTPUTS; output++) {
            ZD_SCOPED(zd_text_free)
            char *folder = zd_visible_folder(config->output_dir, *table, output);
            ZD_SCOPED(zd_names_free) zd_names files = {0};
            if (!zd_storage_list(storage, folder, &files, err))
                return false;
            if (files.count > 0)
                return zd_fail(
                    err,
                    "%s holds files that the state in %s knows nothing of; move them away, or choose another output_dir",
                    folder, config->state_dir);
        }
    }
    return true;
}
