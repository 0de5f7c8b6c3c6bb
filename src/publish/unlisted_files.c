/* Deletes the files that the newest commit does not list, without waiting for them to expire. */
#include "cache_file.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"

/* A file of a later commit belongs to a writer that has replaced this one. */
static bool is_ours(const zd_publisher *publisher, const char *path)
{
    uint64_t written_by = zd_commit_of_file(path);
    return written_by != 0 && written_by <= zd_commit_log_newest(publisher->log)->number &&
           zd_shard_owns_file(publisher->shard, path);
}

static bool remove_from_table(void *context, size_t index, zd_error *err)
{
    const zd_publisher *publisher = context;
    const zd_table_listing *table = &zd_commit_log_newest(publisher->log)->tables.items[index];
    ZD_SCOPED(zd_text_free)
    char *store = zd_format("%s/%s/_store", publisher->config->output_dir, table->name);
    ZD_SCOPED(zd_names_free) zd_names paths = {0};
    bool ok = zd_storage_list(publisher->storage, store, &paths, err);
    ZD_EACH (path, paths) {
        ZD_SCOPED(zd_text_free) char *whole = zd_format("%s/%s", store, *path);
        if (is_ours(publisher, *path) && !zd_table_lists(table, *path))
            ok = ok && zd_storage_remove(publisher->storage, whole, err);
    }
    return ok;
}

static bool remove_segments(const zd_publisher *publisher, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names paths = {0}, later = {0};
    uint64_t newest = zd_commit_log_newest(publisher->log)->number;
    bool ok = zd_commit_log_unused_segments(publisher->log, 0, &paths, err) &&
              zd_commit_log_unused_segments(publisher->log, newest, &later, err);
    ZD_EACH (path, paths) {
        bool is_later = false;
        ZD_EACH (other, later)
            is_later |= strcmp(*other, *path) == 0;
        ZD_SCOPED(zd_text_free)
        char *whole = zd_format("%s/%s", publisher->config->output_dir, *path);
        ok = ok && (is_later || zd_storage_remove(publisher->storage, whole, err));
    }
    return ok;
}

/* Only a remote storage can fail to remove the temporary file of an upload that it gave up. */
static bool remove_unfinished_uploads(const zd_publisher *publisher, zd_error *err)
{
    const zd_config *config = publisher->config;
    if (!zd_storage_is_remote(publisher->storage))
        return true;
    ZD_SCOPED(zd_names_free) zd_names folders = {0};
    ZD_PUSH(folders, zd_manifest_folder(config->output_dir));
    ZD_PUSH(folders, zd_format("%s/_rejected", config->output_dir));
    ZD_EACH (table, zd_commit_log_newest(publisher->log)->tables)
        ZD_PUSH(folders, zd_format("%s/%s", config->output_dir, table->name));
    /* Another shard's upload may be under way. */
    bool is_alone = publisher->shard.count == 1;
    bool ok = !is_alone || zd_sweep_data_files(publisher->storage, config, UINT64_MAX, err);
    ZD_EACH (folder, folders)
        ok = ok && zd_storage_sweep(publisher->storage, *folder,
                                    is_alone ? INT64_MAX : zd_now() - ZD_HOUR, err);
    return ok;
}

bool zd_remove_unlisted(const zd_publisher *publisher, zd_error *err)
{
    const zd_manifest *newest = zd_commit_log_newest(publisher->log);
    size_t tables = newest->tables.count;
    return zd_run_parallel(tables, zd_storage_threads(tables), remove_from_table, (void *)publisher,
                           err) &&
           remove_segments(publisher, err) && remove_unfinished_uploads(publisher, err) &&
           zd_cache_prune(publisher->config, newest, err);
}
