/* Turns the deletes of keys into positions, and keeps the delete files of each data file few.
 *
 * A new delete file takes in each old one that is no larger than the new one is so far. Sizes
 * therefore at least double from one to the next, as those of the small data files do. */
#include "deleted_rows.h"

#include "key_index.h"

#include <stdlib.h>

/* A file of this many positions is about as large as the metadata that another file would need. */
enum { tiny_file_rows = 1024 };

static bool belongs_to(const zd_data_file *delete_file, const zd_partition_file *file)
{
    return strcmp(delete_file->deletes_from, file->file.path) == 0;
}

static void delete_from_run(zd_deleted_rows *deleted, zd_key_run run, int32_t first_version)
{
    int64_t kept = first_version > run.version ? (int64_t)first_version - run.version : 0;
    for (uint64_t at = run.position + (uint64_t)kept; at < run.position + run.rows; at++) {
        /* An earlier commit may have replaced the row with one in another file. */
        if (!zd_row_set_has(&deleted->all, at))
            zd_row_set_add(&deleted->by_this_commit, at);
        zd_row_set_add(&deleted->all, at);
    }
}

/* It is safe to call this again after a failure. */
static bool apply_deletes(const zd_partition_update *update, const zd_partition_file *file,
                          zd_error *err)
{
    ZD_SCOPED(zd_key_index_close)
    zd_key_index_reader index = zd_key_index_open(zd_publisher_of(update)->config, &file->file);
    ZD_SCOPED(zd_stream_reader_free)
    zd_stream_reader deletes = {.spool = &update->table_update->commit->spool,
                                .stream = &update->deletes};
    zd_delete delete;
    zd_key_run run;
    bool ok =
        zd_delete_next(&deletes, &delete, err) && zd_key_index_next(&index, delete.key, &run, err);
    while (ok && delete.key.data != NULL && run.rows > 0) {
        int order = zd_slice_compare(run.key, delete.key);
        if (order == 0)
            delete_from_run(file->deleted, run, delete.first_version);
        ok = order > 0 ? zd_delete_next(&deletes, &delete, err)
                       : zd_key_index_next(&index, delete.key, &run, err);
    }
    return ok;
}

bool zd_deleted_rows_find(zd_partition_update *update, zd_partition_file *file, zd_error *err)
{
    if (file->deleted != NULL)
        return true;
    file->deleted = zd_alloc(1, sizeof *file->deleted);
    *file->deleted =
        (zd_deleted_rows){zd_row_set_new(file->file.rows), zd_row_set_new(file->file.rows)};
    ZD_EACH (delete_file, update->delete_files)
        if (belongs_to(delete_file, file) &&
            !zd_delete_file_read(update, delete_file, &file->deleted->all, err))
            return false;
    return !file->may_have_deletes || apply_deletes(update, file, err) ||
           (zd_is_lost(err) && zd_key_index_rebuild(update, &file->file, err) &&
            apply_deletes(update, file, err));
}

/* NULL if the data file has none. */
static zd_data_file *smallest_delete_file(zd_partition_update *update,
                                          const zd_partition_file *file)
{
    zd_data_file *smallest = NULL;
    ZD_EACH (delete_file, update->delete_files)
        if (belongs_to(delete_file, file) &&
            (smallest == NULL || delete_file->rows < smallest->rows))
            smallest = delete_file;
    return smallest;
}

static void retire(zd_partition_update *update, zd_data_file *delete_file)
{
    ZD_PUSH(update->retired, zd_format("%s", delete_file->path));
    *delete_file = update->delete_files.items[--update->delete_files.count];
}

bool zd_deleted_rows_write(zd_partition_update *update, const zd_partition_file *file,
                           zd_error *err)
{
    zd_row_set *rows = &file->deleted->by_this_commit;
    for (zd_data_file *old; (old = smallest_delete_file(update, file)) != NULL &&
                            old->rows <= ZD_MAX(rows->count, tiny_file_rows);) {
        if (!zd_delete_file_read(update, old, rows, err))
            return false;
        retire(update, old);
    }
    return zd_delete_file_write(update, file->file.path, rows, err);
}

void zd_deleted_rows_retire(zd_partition_update *update, const zd_partition_file *file)
{
    for (zd_data_file *old; (old = smallest_delete_file(update, file)) != NULL;)
        retire(update, old);
}

void zd_deleted_rows_free(zd_deleted_rows *deleted)
{
    if (deleted == NULL)
        return;
    zd_row_set_free(&deleted->all);
    zd_row_set_free(&deleted->by_this_commit);
    free(deleted);
}
