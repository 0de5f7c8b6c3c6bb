/* Iceberg's position delete files. Each names rows of one data file, and is Parquet whatever the
 * table's format is. A cache file has its positions too. */
#pragma once

#include "commit.h"

/* A set of the rows of one data file. */
typedef struct {
    uint64_t *words;
    uint64_t size, count; /* of the file's rows, and of those in the set */
} zd_row_set;

zd_row_set zd_row_set_new(uint64_t size);
void zd_row_set_free(zd_row_set *set);

static inline bool zd_row_set_has(const zd_row_set *set, uint64_t position)
{
    return position < set->size && set->words[position / 64] >> position % 64 & 1;
}

void zd_row_set_add(zd_row_set *set, uint64_t position);

/* Writes a delete file for these rows of the data file, and adds it to update->delete_files. */
bool zd_delete_file_write(zd_partition_update *update, const char *data_path,
                          const zd_row_set *rows, zd_error *err);
/* Adds the positions that the delete file names to the set. */
bool zd_delete_file_read(const zd_partition_update *update, const zd_data_file *file,
                         zd_row_set *rows, zd_error *err);
/* Does the same without the cache. The folder is the output's, and ends with a slash. */
bool zd_delete_file_download(zd_storage *storage, const char *folder, const zd_data_file *file,
                             zd_row_set *rows, zd_error *err);
