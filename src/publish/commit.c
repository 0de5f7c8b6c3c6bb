/* Prepares a commit, writes its data files and publishes its manifest. */
#include "cache_file.h"
#include "fold_task.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/log.h"
#include "zipperd/base/thread.h"

#include <assert.h>
#include <stdlib.h>

zd_commit *zd_commit_begin(const zd_publisher *publisher, uint64_t pair, zd_view *state)
{
    const zd_config *config = publisher->config;
    zd_commit *commit = zd_alloc(1, sizeof *commit);
    commit->publisher = publisher;
    commit->state = state;
    const zd_manifest *newest = zd_commit_log_newest(publisher->log);
    commit->next = zd_manifest_copy(newest);
    commit->next.number = newest->number + 1;
    commit->next.pair = pair;
    commit->next.token = zd_random();
    commit->differs = zd_commit_log_needs_commit(publisher->log);
    commit->spool = zd_spool_new(config->state_dir, config->memory_bytes / 32);
    return commit;
}

/* A commit that changes nothing is not made. What it found out holds for the newest one too. */
static void remember_matches(const zd_commit *commit)
{
    const zd_manifest *newest = zd_commit_log_newest(commit->publisher->log);
    ZD_EACH (table_update, commit->table_updates)
        newest->tables.items[(*table_update)->table].memory->matches = (*table_update)->schema;
}

static bool drop_unused_cache_files(const zd_commit *commit, zd_error *err)
{
    const zd_config *config = commit->publisher->config;
    const zd_manifest *newest = zd_commit_log_newest(commit->publisher->log);
    if (!commit->is_made || commit->takes_over)
        return zd_cache_prune(config, newest, err);
    ZD_EACH (path, newest->replaced)
        if (zd_commit_of_file(*path) != 0 && !zd_cache_remove(config, *path, err))
            return false;
    return true;
}

void zd_commit_free(zd_commit *commit)
{
    if (!commit->differs)
        remember_matches(commit);
    zd_spool_free(&commit->spool);
    zd_error ignored; /* no manifest lists the new files, so a leftover only wastes space */
    ZD_EACH (table_update, commit->table_updates) {
        ZD_EACH (update, (*table_update)->partition_updates)
            ZD_EACH (path, (*update)->created)
                if (!commit->may_be_committed)
                    zd_storage_queue_removal(commit->publisher->storage, *path, NULL, &ignored);
        for (size_t i = (*table_update)->gathered; i < (*table_update)->tasks.count; i++)
            zd_fold_task_free((*table_update)->tasks.items[i]);
        zd_table_update_free(*table_update);
    }
    free(commit->table_updates.items);
    zd_manifest_free(&commit->next);
    zd_error err;
    if (commit->differs && !drop_unused_cache_files(commit, &err))
        zd_log(ZD_WARNING, "%s; that only wastes space, and the next start tries again", err.text);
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
            zd_listing_edit(table);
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
    if (listing == NULL) {
        listing = zd_manifest_add_table(next, table);
        listing->id = ZD_NO_TABLE_ID;
    }
    zd_listing_edit(listing);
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

void zd_commit_start_over(zd_commit *commit)
{
    ZD_EACH (table, commit->next.tables) {
        zd_listing_edit(table);
        table->id = ZD_NO_TABLE_ID;
    }
    commit->differs = true;
}

typedef struct {
    ZD_LIST(zd_partition_update *) partition_updates;
    uint64_t bytes;
    pthread_mutex_t lock;
    uint64_t partition_updates_done, bytes_done;
    zd_progress progress;
    zd_error failure; /* of one table; if any has a damaged file, then of that one */
} writing;

static bool write_partition_update(void *context, size_t index, zd_error *err)
{
    writing *work = context;
    zd_partition_update *update = work->partition_updates.items[index];
    zd_table_faults *faults = zd_commit_log_faults(zd_publisher_of(update)->log);
    const char *table = update->table_update->schema->table->name;
    if (zd_table_faults_have(faults, table))
        return true;
    bool written = zd_partition_update_write(update, err);
    if (!written && err->kind != ZD_ERROR_CORRUPT && !zd_table_faults_add(faults, table, err))
        return false;
    ZD_LOCK(&work->lock);
    /* The other partition updates continue, so that one attempt finds every table that has a
     * damaged file or can't be written. */
    if (!written) {
        update->table_update->found_damage |= err->kind == ZD_ERROR_CORRUPT;
        if (work->failure.kind != ZD_ERROR_CORRUPT)
            work->failure = *err;
    }
    work->bytes_done += update->inserts.bytes;
    zd_progress_show(&work->progress, ++work->partition_updates_done,
                     (double)work->bytes_done / (double)(work->bytes + 1));
    return true;
}

static int compare_largest_first(const void *a, const void *b)
{
    return ZD_COMPARE((*(zd_partition_update *const *)b)->inserts.bytes,
                      (*(zd_partition_update *const *)a)->inserts.bytes);
}

bool zd_commit_write(zd_commit *commit, zd_console *console, zd_error *err)
{
    writing work = {.lock = PTHREAD_MUTEX_INITIALIZER,
                    .progress = zd_progress_start(console, "writing", "partitions")};
    ZD_EACH (table_update, commit->table_updates) {
        ZD_EACH (update, (*table_update)->partition_updates) {
            ZD_PUSH(work.partition_updates, *update);
            work.bytes += (*update)->inserts.bytes;
        }
    }
    ZD_SORT(work.partition_updates, compare_largest_first);
    /* This keeps up with any rate of changes, since a delete nearly always comes with inserts. */
    commit->compaction_budget = (int64_t)(1 + work.bytes);
    bool ok =
        zd_run_parallel(work.partition_updates.count, zd_flush_threads(commit->publisher->config),
                        write_partition_update, &work, err);
    free(work.partition_updates.items);
    commit->is_written = ok && *work.failure.text == '\0';
    if (ok && !commit->is_written)
        *err = work.failure;
    return commit->is_written;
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
    zd_arena *arena = &zd_table_update_listing(table_update)->memory->arena;
    zd_output_listing *listing = &zd_table_update_listing(table_update)->outputs[output];
    zd_data_files updated = {0};
    ZD_EACH (each, table_update->partition_updates) {
        zd_partition_update *update = *each;
        if (zd_partition_output(update->partition) != output)
            continue;
        ZD_EACH (file, update->files)
            ZD_PUSH(updated, zd_data_file_copy(arena, file->file));
        ZD_EACH (file, update->delete_files)
            ZD_PUSH(updated, zd_data_file_copy(arena, *file));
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

static void list_changed_folders(const zd_table_update *table_update)
{
    zd_manifest *next = &table_update->commit->next;
    const zd_output_listing *outputs = zd_table_update_listing(table_update)->outputs;
    for (int output = 0; output < ZD_OUTPUTS; output++)
        if (outputs[output].since == next->number || table_update->lost[output].count > 0)
            ZD_PUSH(next->changed, (zd_changed_folder){table_update->table, output, ""});
    ZD_EACH (update, table_update->partition_updates) {
        zd_output output = zd_partition_output((*update)->partition);
        if (outputs[output].since != next->number)
            ZD_PUSH(
                next->changed,
                (zd_changed_folder){table_update->table, output,
                                    zd_arena_text(&next->arena, zd_buf_text(&(*update)->folder))});
    }
}

static int compare_changed_folders(const void *left, const void *right)
{
    const zd_changed_folder *a = left, *b = right;
    return a->table != b->table     ? ZD_COMPARE(a->table, b->table)
           : a->output != b->output ? ZD_COMPARE(a->output, b->output)
                                    : strcmp(a->path, b->path);
}

bool zd_commit_make(zd_commit *commit, zd_ingested *ingested, zd_error *err)
{
    assert(commit->is_written);
    ZD_EACH (table_update, commit->table_updates) {
        for (int output = 0; output < ZD_OUTPUTS; output++)
            list_new_files(*table_update, output);
        list_changed_folders(*table_update);
    }
    ZD_SORT(commit->next.changed, compare_changed_folders);
    commit->next.time = zd_now();
    commit->next.ingested = *ingested;
    *ingested = (zd_ingested){0};
    commit->is_made = zd_commit_log_append(commit->publisher->log, &commit->next, err);
    commit->may_be_committed = commit->is_made || err->kind == ZD_ERROR_UNKNOWN_OUTCOME;
    return commit->is_made;
}
