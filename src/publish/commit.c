/* Prepares a commit, writes its data files and publishes its manifest. */
#include "commit.h"

#include "zipperd/clock.h"
#include "zipperd/thread.h"

#include <stdlib.h>
#include <unistd.h>

/* No schema has this id, so a table that is listed with it is rebuilt by its next update. */
static const uint32_t no_schema_id = UINT32_MAX;

size_t zd_flush_threads(const zd_config *config)
{
    /* One more thread than there are cores, because each thread also waits for the disk. */
    return ZD_MIN(ZD_MIN(zd_core_count() + 1, 16), ZD_MAX(config->memory_bytes / (64 * ZD_MIB), 1));
}

zd_commit *zd_commit_begin(zd_publisher *publisher, uint64_t pair)
{
    const zd_config *config = publisher->config;
    zd_commit *commit = zd_alloc(1, sizeof *commit);
    commit->publisher = publisher;
    commit->next = zd_manifest_copy(&publisher->manifest);
    commit->next.number = publisher->manifest.number + 1;
    commit->next.pair = pair;
    commit->next.token = zd_random();
    commit->spool = zd_spool_new(config->state_dir, config->memory_bytes / 32);
    return commit;
}

void zd_commit_free(zd_commit *commit)
{
    zd_spool_free(&commit->spool);
    ZD_EACH (table_update, commit->table_updates) {
        ZD_EACH (update, (*table_update)->partition_updates)
            ZD_EACH (path, (*update)->created)
                if (!commit->may_be_made)
                    unlink(*path); /* no manifest lists it, so a leftover only wastes space */
        zd_table_update_free(*table_update);
    }
    free(commit->table_updates.items);
    zd_manifest_free(&commit->next);
    free(commit);
}

uint64_t zd_commit_token(const zd_commit *commit)
{
    return commit->next.token;
}

bool zd_commit_is_empty(const zd_commit *commit)
{
    return !commit->differs;
}

void zd_commit_skip_table(zd_commit *commit, uint32_t table_id)
{
    ZD_EACH (table, commit->next.tables) {
        if (table->id == table_id && table->rules != 0) {
            table->rules = 0;
            commit->differs = true;
        }
    }
}

void zd_commit_hold_back(zd_commit *commit, const char *table, bool held_back)
{
    zd_manifest *next = &commit->next;
    zd_table_listing *listing = zd_manifest_table(next, table);
    if (held_back == (listing != NULL && listing->held_back))
        return;
    if (listing == NULL)
        listing =
            ZD_PUSH(next->tables, (zd_table_listing){.name = zd_arena_text(&next->arena, table),
                                                     .id = no_schema_id,
                                                     .watermark = ZD_NO_WATERMARK});
    listing->held_back = held_back;
    commit->differs = true;
}

void zd_commit_set_watermark(zd_commit *commit, const char *table, int64_t watermark)
{
    zd_table_listing *listing = zd_manifest_table(&commit->next, table);
    if (listing == NULL || listing->held_back || watermark == ZD_NO_WATERMARK)
        return;
    int64_t kept = watermark / ZD_MILLISECOND * ZD_MILLISECOND;
    if (kept > listing->watermark) {
        listing->watermark = kept;
        commit->differs = true;
    }
}

void zd_commit_force(zd_commit *commit)
{
    commit->differs = true;
}

static bool retire_unlisted(zd_commit *commit, const zd_table_listing *table, zd_output output,
                            zd_error *err)
{
    const zd_config *config = commit->publisher->config;
    ZD_SCOPED(zd_text_free) char *below = zd_stored_path(table->name, output, "");
    ZD_SCOPED(zd_text_free) char *store = zd_format("%s/%s.", config->output_dir, below);
    ZD_SCOPED(zd_names_free) zd_names paths = {0};
    if (!zd_folder_list(store, &paths, err))
        return false;
    ZD_EACH (path, paths) {
        if (zd_commit_of_file(*path) == 0 || !zd_is_our_path(*path) ||
            !zd_shard_context_owns_file(config->shard_context, *path) ||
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
    commit->differs = true;
    return true;
}

void zd_commit_start_over(zd_commit *commit)
{
    ZD_EACH (table, commit->next.tables)
        table->id = no_schema_id;
    commit->differs = true;
}

typedef struct {
    ZD_LIST(zd_partition_update *) partition_updates;
    uint64_t bytes;
    pthread_mutex_t lock;
    uint64_t partition_updates_done, bytes_done;
    zd_progress progress;
    zd_error damage; /* the last error that was caused by a damaged file */
} writing;

static bool write_partition_update(void *context, size_t index, zd_error *err)
{
    writing *work = context;
    zd_partition_update *update = work->partition_updates.items[index];
    bool written = zd_partition_update_write(update, err);
    if (!written && !err->damaged)
        return false;
    ZD_LOCK(&work->lock);
    /* The other partition updates continue, so that one attempt finds every table that has a
     * damaged file. */
    if (!written) {
        update->table_update->found_damage = true;
        work->damage = *err;
    }
    work->bytes_done += update->insert_bytes;
    zd_progress_show(&work->progress, ++work->partition_updates_done,
                     (double)work->bytes_done / (double)(work->bytes + 1));
    return true;
}

static int compare_largest_first(const void *a, const void *b)
{
    return ZD_COMPARE((*(zd_partition_update *const *)b)->insert_bytes,
                      (*(zd_partition_update *const *)a)->insert_bytes);
}

bool zd_commit_write(zd_commit *commit, zd_console *console, zd_error *err)
{
    const zd_shard_context *shard_context = commit->publisher->config->shard_context;
    if (commit->publisher->in_doubt && shard_context != NULL)
        return zd_folder_remove(shard_context->fencing_dir, err) &&
               zd_fail(err, "shard %d must be opened again, after a commit that failed",
                       shard_context->shard);
    writing work = {.lock = PTHREAD_MUTEX_INITIALIZER,
                    .progress = zd_progress_start(console, "writing", "partitions")};
    ZD_EACH (table_update, commit->table_updates) {
        ZD_EACH (update, (*table_update)->partition_updates) {
            ZD_PUSH(work.partition_updates, *update);
            work.bytes += (*update)->insert_bytes;
        }
    }
    ZD_SORT(work.partition_updates, compare_largest_first);
    bool ok =
        zd_run_parallel(work.partition_updates.count, zd_flush_threads(commit->publisher->config),
                        write_partition_update, &work, err);
    free(work.partition_updates.items);
    if (ok && work.damage.damaged)
        *err = work.damage;
    return ok && !work.damage.damaged;
}

/* Both lists are sorted by path, and so is the result. Old files with no rows are left out. */
static zd_data_files merge_listed(zd_data_files old, zd_data_files updated)
{
    zd_data_files files = {0};
    size_t next = 0;
    ZD_EACH (file, old) {
        while (next < updated.count && strcmp(updated.items[next].path, file->path) < 0)
            ZD_PUSH(files, updated.items[next++]);
        if (file->rows > 0)
            ZD_PUSH(files, *file);
    }
    while (next < updated.count)
        ZD_PUSH(files, updated.items[next++]);
    return files;
}

static void list_new_files(zd_table_update *table_update, zd_output output)
{
    zd_manifest *next = &table_update->commit->next;
    zd_output_listing *listing = &zd_table_update_listing(table_update)->outputs[output];
    zd_data_files updated = {0};
    ZD_EACH (each, table_update->partition_updates) {
        zd_partition_update *update = *each;
        if (zd_partition_output(update->partition) != output)
            continue;
        ZD_EACH (file, update->files)
            ZD_PUSH(updated, zd_data_file_copy(&next->arena, file->file));
        ZD_EACH (path, update->retired)
            zd_table_update_retire(table_update, output, *path);
        /* No real file is empty, so a row count of 0 marks the old entries that this partition
         * update supersedes. */
        zd_data_files former = zd_files_below(listing, zd_buf_text(&update->folder));
        ZD_EACH (file, former)
            file->rows = 0;
    }
    zd_data_files_sort(&updated);
    zd_data_files files = merge_listed(listing->files, updated);
    free(updated.items);
    free(listing->files.items);
    listing->files = files;
}

static void note_stale_folders(const zd_table_update *table_update)
{
    zd_publisher *publisher = table_update->commit->publisher;
    const zd_output_listing *outputs = zd_table_update_listing(table_update)->outputs;
    uint64_t number = table_update->commit->next.number;
    for (int output = 0; output < ZD_OUTPUTS; output++)
        if (outputs[output].since == number || table_update->lost[output].count > 0)
            zd_publisher_note_stale(publisher, table_update->table, output, "");
    ZD_EACH (update, table_update->partition_updates) {
        zd_output output = zd_partition_output((*update)->partition);
        if (outputs[output].since != number)
            zd_publisher_note_stale(publisher, table_update->table, output,
                                    zd_buf_text(&(*update)->folder));
    }
}

/* On a network file system, a link may exist although both the call and the check after it failed,
 * so the new files are kept. A single machine learns the outcome in zd_publisher_update_views. A
 * cluster's shard removes its fencing directory, and the shard's next owner continues from what is
 * on disk. */
static bool link_manifest(zd_commit *commit, zd_error *err)
{
    const zd_shard_context *shard_context = commit->publisher->config->shard_context;
    const char *folder = commit->publisher->folder;
    bool linked = zd_manifest_link(folder, shard_context ? shard_context->fencing_dir : folder,
                                   &commit->next, err);
    commit->may_be_made = linked || err->busy;
    commit->publisher->in_doubt = !linked && commit->may_be_made;
    if (commit->publisher->in_doubt && shard_context != NULL)
        zd_folder_remove(shard_context->fencing_dir,
                         &(zd_error){0}); /* the next flush tries again */
    if (!linked)
        err->busy = false;
    return linked;
}

bool zd_commit_make(zd_commit *commit, json_t *ingestion, zd_error *err)
{
    zd_publisher *publisher = commit->publisher;
    ZD_EACH (table_update, commit->table_updates)
        for (int output = 0; output < ZD_OUTPUTS; output++)
            list_new_files(*table_update, output);
    commit->next.time = zd_now();
    commit->next.ingestion = json_incref(ingestion);
    if (!link_manifest(commit, err))
        return false;

    publisher->manifest_unsynced = publisher->expiry_due = true;
    ZD_EACH (table_update, commit->table_updates)
        note_stale_folders(*table_update);
    zd_publisher_swap_manifest(publisher, &commit->next);
    return true;
}
