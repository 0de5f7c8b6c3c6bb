/* The key index of a data file is a cache file that says which key and version each of its rows
 * has. Merge-on-read finds the positions of deleted rows in it. On remote storage, it says which
 * keys to fold in order to rewrite the file without downloading it. */
#pragma once

#include "cache_file.h"
#include "commit.h"

/* Adjacent rows of one key, whose versions are consecutive, or are all 0. */
typedef struct {
    zd_slice key;
    int32_t version; /* of the first row */
    uint64_t position, rows;
} zd_key_run;

/* Zero is a writer that has no open file. */
typedef struct {
    zd_cache_writer file;
    zd_buf key; /* of the run that is still growing */
    int32_t version;
    uint64_t rows;
    /* The finished runs of the block that is being filled. */
    zd_buf runs, last_key;
    uint64_t block_rows;
} zd_key_index_writer;

bool zd_key_index_create(zd_key_index_writer *writer, const zd_config *config, const char *stored,
                         zd_error *err);
/* Notes the next row of the data file. */
bool zd_key_index_add(zd_key_index_writer *writer, zd_keyed_row row, zd_error *err);
/* Closes the writer in any case. */
bool zd_key_index_finish(zd_key_index_writer *writer, zd_error *err);
void zd_key_index_abandon(zd_key_index_writer *writer);
/* Reads a data file of the partition, and writes its key index again. */
bool zd_key_index_rebuild(const zd_partition_update *update, const zd_data_file *file,
                          zd_error *err);

typedef struct {
    zd_cache_reader file;
    uint64_t position, file_rows;
    zd_scan runs;
    zd_buf key;
} zd_key_index_reader;

zd_key_index_reader zd_key_index_open(const zd_config *config, const zd_data_file *file);
/* Gives the next run whose key is `from` or greater, or one of no rows at the end. Its key is valid
 * until the next call. If the index is missing or damaged, zd_is_lost holds for the error. */
bool zd_key_index_next(zd_key_index_reader *reader, zd_slice from, zd_key_run *run, zd_error *err);
void zd_key_index_close(zd_key_index_reader *reader);
