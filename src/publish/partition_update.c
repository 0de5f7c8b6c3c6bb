/* Decides which of a partition's files to rewrite, and which to merge.
 *
 * A large file is rewritten only if it has deletes, and then on its own. Small files with deletes
 * are merged with the inserts, and so is any small file that is no larger than all smaller ones
 * together. Sizes therefore at least double from one small file to the next, so there are few small
 * files, and a row is rewritten only a few times.
 *
 * Under merge-on-read, deletes cause a rewrite only when the file is due for compaction. Until
 * then, they are written as delete files. */
#include "cache_file.h"
#include "deleted_rows.h"

#include <stdlib.h>

/* Each input of a merge costs an open file and a block in memory. */
enum { inputs_max = 16 };
/* Below this size, a separate file costs readers more than it costs to rewrite it. */
static const uint64_t tiny_file_bytes = 256 * ZD_KIB;
/* Merge-on-read is chosen to write little, so it accepts more files. */
static const uint64_t tiny_merge_on_read_bytes = 16 * ZD_KIB;
/* A file is due for compaction when one row in `due_one_in` is deleted. If it is large, it may wait
 * for a commit that has the budget for it, until one row in `overdue_one_in` is deleted. */
enum { due_one_in = 5, overdue_one_in = 2 };

typedef struct {
    zd_partition_file items[inputs_max];
    size_t count;
} inputs;

/* Scattered updates make all large files due at about the same time. The budget spreads their
 * compaction over several commits, so that none of those takes long. */
static bool is_due(zd_partition_update *update, const zd_partition_file *file, uint64_t small_bytes)
{
    uint64_t deleted = file->deleted->all.count, rows = file->file.rows;
    if (deleted * due_one_in < rows)
        return false;
    return file->file.bytes < small_bytes || deleted * overdue_one_in >= rows ||
           atomic_fetch_sub(&update->table_update->commit->compaction_budget,
                            (int64_t)file->file.bytes) > 0;
}

/* A key index tells exactly which files have deletes. */
static bool choose_files_to_rewrite(zd_partition_update *update, uint64_t small_bytes,
                                    zd_error *err)
{
    const zd_file_shape *shape = update->shape;
    ZD_EACH (file, update->files) {
        if (!file->may_have_deletes)
            continue;
        if (shape->is_indexed && !zd_deleted_rows_find(update, file, err))
            return false;
        file->must_be_rewritten =
            shape->merges_on_read ? is_due(update, file, small_bytes)
                                  : !shape->is_indexed || file->deleted->by_this_commit.count > 0;
    }
    return true;
}

static bool write_delete_files(zd_partition_update *update, zd_error *err)
{
    ZD_EACH (file, update->files) {
        if (file->deleted != NULL && file->deleted->by_this_commit.count > 0 &&
            !zd_deleted_rows_write(update, file, err))
            return false;
        zd_deleted_rows_free(file->deleted);
        file->deleted = NULL;
    }
    return true;
}

static int compare_sizes(const void *a, const void *b)
{
    return ZD_COMPARE(((const zd_partition_file *)a)->file.bytes,
                      ((const zd_partition_file *)b)->file.bytes);
}

/* How many of the smallest files are worth merging. The files are in order of size. */
static size_t count_mergeable(const zd_partition_update *update, uint64_t small_bytes,
                              uint64_t insert_bytes)
{
    uint64_t tiny_bytes =
        ZD_MIN(update->shape->merges_on_read ? tiny_merge_on_read_bytes : tiny_file_bytes,
               small_bytes / 4);
    uint64_t total = insert_bytes;
    size_t count = 0;
    for (size_t i = 0; i < update->files.count && update->files.items[i].file.bytes < small_bytes;
         i++) {
        uint64_t bytes = update->files.items[i].file.bytes;
        if (bytes <= ZD_MAX(tiny_bytes, total))
            count = i + 1;
        total += bytes;
    }
    return count == 1 && insert_bytes == 0 ? 0 : count;
}

static void take_file(zd_partition_update *update, size_t index, inputs *taken)
{
    taken->items[taken->count++] = update->files.items[index];
    update->files.items[index] = update->files.items[--update->files.count];
}

static inputs take_large_file_to_rewrite(zd_partition_update *update, uint64_t small_bytes)
{
    inputs taken = {0};
    for (size_t i = 0; i < update->files.count && taken.count == 0; i++)
        if (update->files.items[i].must_be_rewritten &&
            update->files.items[i].file.bytes >= small_bytes)
            take_file(update, i, &taken);
    return taken;
}

static inputs take_small_files(zd_partition_update *update, uint64_t small_bytes,
                               uint64_t insert_bytes)
{
    ZD_SORT(update->files, compare_sizes);
    size_t mergeable = count_mergeable(update, small_bytes, insert_bytes);
    inputs taken = {0};
    for (size_t i = update->files.count; i-- > 0 && taken.count < inputs_max;)
        if (i < mergeable || update->files.items[i].must_be_rewritten)
            take_file(update, i, &taken);
    return taken;
}

static bool has_file_to_rewrite(const inputs *taken)
{
    for (size_t i = 0; i < taken->count; i++)
        if (taken->items[i].must_be_rewritten)
            return true;
    return false;
}

static bool retire(zd_partition_update *update, const zd_partition_file *input, zd_error *err)
{
    zd_deleted_rows_retire(update, input);
    if (zd_commit_of_file(input->file.path) < update->table_update->commit->next.number) {
        ZD_PUSH(update->retired, zd_format("%s", input->file.path));
        return true;
    }
    /* This commit wrote the file, so no reader has seen it. */
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s%s", update->shape->store, input->file.path);
    return zd_storage_remove(zd_publisher_of(update)->storage, path, err) &&
           zd_cache_remove(zd_publisher_of(update)->config, path, err);
}

static bool replace(zd_partition_update *update, inputs *taken, bool with_inserts, zd_error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && update->shape->is_indexed && i < taken->count; i++)
        ok = zd_deleted_rows_find(update, &taken->items[i], err);
    ok = ok && zd_merge_files(update, taken->items, taken->count, with_inserts, err);
    for (size_t i = 0; i < taken->count; i++) {
        ok = ok && retire(update, &taken->items[i], err);
        zd_deleted_rows_free(taken->items[i].deleted);
    }
    return ok;
}

static bool rewrite_files(zd_partition_update *update, uint64_t small_bytes, zd_error *err)
{
    for (inputs taken; (taken = take_large_file_to_rewrite(update, small_bytes)).count > 0;)
        if (!replace(update, &taken, false, err))
            return false;

    /* Rows compress to about a half in Avro, and a quarter in Parquet. */
    uint64_t ratio = update->shape->schema.format == ZD_FORMAT_AVRO ? 2 : 4;
    for (uint64_t insert_bytes = (update->inserts.bytes + ratio - 1) / ratio;; insert_bytes = 0) {
        size_t files_before = update->files.count;
        inputs taken = take_small_files(update, small_bytes, insert_bytes);
        if (taken.count == 0 && insert_bytes == 0)
            return true;
        bool only_merges = insert_bytes == 0 && !has_file_to_rewrite(&taken);
        if (!replace(update, &taken, insert_bytes > 0, err))
            return false;
        /* A Parquet file's size is known only when it is finished, so even a full one can be small.
         * Merging such files would give the same files again and again. */
        if (only_merges && update->files.count >= files_before)
            small_bytes = 0;
    }
}

bool zd_partition_update_write(zd_partition_update *update, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *folder = zd_format("%s%s", update->shape->store, zd_buf_text(&update->folder));
    const zd_publisher *publisher = zd_publisher_of(update);
    uint64_t small_bytes =
        update->table_update->only_erases ? 0 : publisher->config->flush.file_bytes / 2;
    return choose_files_to_rewrite(update, small_bytes, err) &&
           rewrite_files(update, small_bytes, err) && write_delete_files(update, err) &&
           (update->created.count == 0 || zd_storage_sync_folder(publisher->storage, folder, err));
}
