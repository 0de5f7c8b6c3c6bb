/* Decides which of a partition's files to rewrite, and which to merge.
 *
 * A large file is rewritten only if it has deletes, and then on its own. Small files with deletes
 * are merged with the inserts, and so is any small file that is no larger than all smaller ones
 * together. Sizes therefore at least double from one small file to the next, so there are few small
 * files, and a row is rewritten only a few times. */
#include "commit.h"

#include <stdlib.h>

/* Each input of a merge costs an open file and a block in memory. */
enum { inputs_max = 16 };
/* Below this size, a separate file costs readers more than it costs to rewrite it. */
static const uint64_t tiny_file_bytes = 256 * ZD_KIB;

typedef struct {
    zd_partition_file items[inputs_max];
    size_t count;
} inputs;

static int compare_sizes(const void *a, const void *b)
{
    return ZD_COMPARE(((const zd_partition_file *)a)->file.bytes,
                      ((const zd_partition_file *)b)->file.bytes);
}

/* How many of the smallest files are worth merging. The files are in order of size. */
static size_t count_mergeable(const zd_partition_update *update, uint64_t small_bytes,
                              uint64_t insert_bytes)
{
    uint64_t tiny_bytes = ZD_MIN(tiny_file_bytes, small_bytes / 4), total = insert_bytes;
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

static inputs take_large_file_with_deletes(zd_partition_update *update, uint64_t small_bytes)
{
    inputs taken = {0};
    for (size_t i = 0; i < update->files.count && taken.count == 0; i++)
        if (update->files.items[i].has_deletes && update->files.items[i].file.bytes >= small_bytes)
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
        if (i < mergeable || update->files.items[i].has_deletes)
            take_file(update, i, &taken);
    return taken;
}

static bool replace(zd_partition_update *update, const inputs *taken, bool with_inserts,
                    zd_error *err)
{
    if (!zd_merge_files(update, taken->items, taken->count, with_inserts, err))
        return false;
    for (const zd_partition_file *input = taken->items; input < taken->items + taken->count;
         input++) {
        ZD_SCOPED(zd_text_free)
        char *path = zd_format("%s%s", update->shape->store, input->file.path);
        if (zd_commit_of_file(path) < update->table_update->commit->next.number)
            ZD_PUSH(update->retired, zd_format("%s", input->file.path));
        else if (!zd_storage_remove(update->table_update->commit->publisher->storage, path,
                                    err)) /* this commit wrote it, so no reader saw it */
            return false;
    }
    return true;
}

bool zd_partition_update_write(zd_partition_update *update, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *folder = zd_format("%s%s", update->shape->store, zd_buf_text(&update->folder));
    const zd_publisher *publisher = update->table_update->commit->publisher;

    uint64_t small_bytes = publisher->config->flush.file_bytes / 2;
    for (inputs taken; (taken = take_large_file_with_deletes(update, small_bytes)).count > 0;)
        if (!replace(update, &taken, false, err))
            return false;

    /* Rows compress to about half. */
    for (uint64_t insert_bytes = (update->insert_bytes + 1) / 2;; insert_bytes = 0) {
        inputs taken = take_small_files(update, small_bytes, insert_bytes);
        if (taken.count == 0 && insert_bytes == 0)
            return update->created.count == 0 ||
                   zd_storage_sync_folder(publisher->storage, folder, err);
        if (!replace(update, &taken, insert_bytes > 0, err))
            return false;
    }
}
