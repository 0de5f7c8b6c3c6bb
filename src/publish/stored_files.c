/* Finds the stored files that are lost, and those that no commit lists. */
#include "cache_file.h"
#include "commit.h"

#include "zipperd/base/log.h"
#include "zipperd/base/thread.h"

#include <stdlib.h>

void zd_findings_free(zd_findings *findings)
{
    ZD_EACH (finding, *findings) {
        free(finding->path);
        free(finding->lost);
    }
    free(findings->items);
    *findings = (zd_findings){0};
}

void zd_findings_add_metadata(zd_findings *findings, zd_storage *storage, const zd_names *faulty)
{
    ZD_EACH (path, *faulty)
        ZD_PUSH(*findings, (zd_finding){zd_storage_exists(storage, *path) ? ZD_DAMAGED : ZD_MISSING,
                                        .path = zd_format("%s", *path), .is_metadata = true});
}

static bool find_lost(const zd_table_update *table_update, zd_output output, zd_findings *out,
                      zd_error *err)
{
    ZD_EACH (file, zd_table_update_listing(table_update)->outputs[output].files) {
        ZD_SCOPED(zd_text_free)
        char *path = zd_format("%s%s", table_update->shapes[output].store, file->path);
        zd_file_condition found;
        if (!zd_data_file_examine(table_update->commit->publisher->storage, path, file, &found,
                                  err))
            return false;
        if (found != ZD_INTACT)
            ZD_PUSH(*out, (zd_finding){found, output, zd_format("%s", path),
                                       .lost = zd_format("%s", file->path)});
    }
    return true;
}

bool zd_commit_find_lost(const zd_commit *commit, zd_findings *out, zd_error *err)
{
    /* Snapshots are left out, since a flush does not read them and could not write them again. */
    ZD_EACH (table_update, commit->table_updates)
        for (int output = 0; (*table_update)->found_damage && output < ZD_SNAPSHOT; output++)
            if (!find_lost(*table_update, output, out, err))
                return false;
    return true;
}

static bool retire_unlisted(zd_commit *commit, const zd_table_listing *table, zd_output output,
                            zd_error *err)
{
    const zd_publisher *publisher = commit->publisher;

    ZD_SCOPED(zd_text_free)
    char *store = zd_format("%s/%s/_store/%s", publisher->config->output_dir, table->name,
                            zd_output_names[output]);
    ZD_SCOPED(zd_names_free) zd_names paths = {0};
    if (!zd_storage_list(publisher->storage, store, &paths, err))
        return false;
    ZD_EACH (path, paths) {
        if (zd_commit_of_file(*path) == 0 || !zd_is_our_path(*path) ||
            !zd_shard_owns_file(publisher->shard, *path) ||
            zd_is_listed(&table->outputs[output], *path))
            continue;
        ZD_SCOPED(zd_text_free) char *stored = zd_stored_path(table->name, output, *path);
        ZD_PUSH(commit->next.replaced, zd_arena_text(&commit->next.arena, stored));
    }
    return true;
}

bool zd_commit_retire_unlisted(zd_commit *commit, zd_error *err)
{
    ZD_EACH (table, commit->next.tables)
        for (int output = 0; output < ZD_OUTPUTS; output++)
            if (!retire_unlisted(commit, table, output, err))
                return false;
    ZD_SCOPED(zd_names_free) zd_names segments = {0};
    if (!zd_commit_log_unused_segments(commit->publisher->log, 0, &segments, err))
        return false;
    ZD_EACH (path, segments)
        ZD_PUSH(commit->next.replaced, zd_arena_text(&commit->next.arena, *path));
    commit->differs = commit->takes_over = true;
    return true;
}

typedef struct {
    zd_storage *storage;
    const zd_config *config;
    uint64_t last_commit;
    zd_commit_log *log;      /* takes the files, or NULL to delete them now */
    zd_table_faults *faults; /* or NULL */
    zd_names tables;
    pthread_mutex_t lock; /* held to use the log */
} sweeping;

static bool sweep_folder(sweeping *work, const char *folder, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names paths = {0};
    if (!zd_storage_list(work->storage, folder, &paths, err))
        return false;
    ZD_EACH (path, paths) {
        bool is_uncommitted = zd_commit_of_file(*path) > work->last_commit;
        if ((zd_is_temporary(*path) || (is_uncommitted && work->log == NULL)) &&
            !zd_storage_remove_below(work->storage, folder, *path, err))
            return false;
        if (!is_uncommitted || work->log == NULL || !zd_is_our_path(*path))
            continue;
        ZD_SCOPED(zd_text_free)
        char *below = zd_format("%s/%s", folder + strlen(work->config->output_dir) + 1, *path);
        ZD_LOCK(&work->lock);
        zd_commit_log_add_leftover(work->log, below);
    }
    return true;
}

static bool sweep_table_folders(sweeping *work, const char *table, zd_error *err)
{
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        ZD_SCOPED(zd_text_free)
        char *visible = zd_visible_folder(work->config->output_dir, table, output);
        if (!sweep_folder(work, visible, err))
            return false;
    }
    ZD_SCOPED(zd_text_free)
    char *folder = zd_format("%s/%s", work->config->output_dir, table),
         *store = zd_format("%s/_store", folder);
    /* Aborting the uploads of a writer that is still running only makes its flush fail. */
    return sweep_folder(work, store, err) &&
           (work->log == NULL || zd_storage_sweep(work->storage, folder, INT64_MAX, err));
}

static bool sweep_table(void *context, size_t index, zd_error *err)
{
    sweeping *work = context;
    const char *table = work->tables.items[index];
    if (sweep_table_folders(work, table, err))
        return true;
    if (!zd_table_faults_add(work->faults, table, err))
        return false;
    zd_log(ZD_WARNING, "%s; any files that a crash has left there stay, and only waste space",
           err->text);
    return true;
}

/* A crash may have left files of a table that is not known to have been discovered. */
bool zd_list_table_folders(zd_storage *storage, const zd_config *config, zd_names *out,
                           zd_error *err)
{
    if (!zd_config_has_databases(config)) {
        ZD_EACH (table, config->tables)
            ZD_PUSH(*out, zd_format("%s", table->name));
        return true;
    }
    ZD_SCOPED(zd_names_free) zd_names entries = {0};
    bool ok = zd_storage_entries(storage, config->output_dir, &entries, err);
    ZD_EACH (name, entries)
        if (zd_name_is_valid(*name) && **name != '_')
            ZD_PUSH(*out, zd_format("%s", *name));
    return ok;
}

static bool sweep_tables(sweeping work, zd_error *err)
{
    work.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    bool ok = zd_list_table_folders(work.storage, work.config, &work.tables, err);
    size_t count = work.tables.count;
    if (work.faults != NULL)
        zd_table_faults_reset(work.faults, count);
    ok = ok && zd_run_parallel(count, zd_storage_threads(count), sweep_table, &work, err);
    zd_names_free(&work.tables);
    return ok;
}

bool zd_sweep_data_files(zd_storage *storage, const zd_config *config, uint64_t last_commit,
                         zd_error *err)
{
    return sweep_tables((sweeping){storage, config, .last_commit = last_commit}, err);
}

static bool sweep_segments(const zd_publisher *publisher, uint64_t last_commit, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names paths = {0};
    if (!zd_commit_log_unused_segments(publisher->log, last_commit, &paths, err))
        return false;
    ZD_EACH (path, paths) {
        ZD_SCOPED(zd_text_free)
        char *whole = zd_format("%s/%s", publisher->config->output_dir, *path);
        if (zd_storage_is_remote(publisher->storage))
            zd_commit_log_add_leftover(publisher->log, *path);
        else if (!zd_storage_remove(publisher->storage, whole, err))
            return false;
    }
    return true;
}

bool zd_sweep_uncommitted(const zd_publisher *publisher, zd_error *err)
{
    const zd_config *config = publisher->config;
    zd_storage *storage = publisher->storage;
    uint64_t last_commit = zd_commit_log_newest(publisher->log)->number;
    if (!zd_cache_prune(config, zd_commit_log_newest(publisher->log), err))
        zd_log(ZD_WARNING, "%s; that only wastes space", err->text);
    /* With no lock, the files may be those of a writer that is about to commit them. */
    zd_commit_log *log = zd_storage_is_remote(storage) ? publisher->log : NULL;
    return sweep_segments(publisher, last_commit, err) &&
           sweep_tables((sweeping){storage, config, last_commit, log,
                                   .faults = zd_commit_log_faults(publisher->log)},
                        err);
}
