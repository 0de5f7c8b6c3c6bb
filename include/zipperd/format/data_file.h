/* What is known of a data file without reading it, whatever its format. */
#pragma once

#include "zipperd/config/config.h"
#include "zipperd/storage/storage.h"

/* The least and the greatest value of a column in one file, encoded as zd_key_put does. */
typedef struct {
    int field_id; /* 0 if there are no bounds */
    zd_slice lower, upper;
} zd_column_bounds;

/* A data file, whose rows are in key order, or a position delete file, whose rows are the positions
 * of the deleted rows of one data file. */
typedef struct {
    const char *path; /* below its output's folder */
    uint64_t rows, bytes, checksum, widest_row;
    zd_codec codec;
    zd_slice first_key, last_key;
    /* The range of commits that added the file's rows. Together with the range of keys, it tells
     * whether the file may hold a chain. */
    uint64_t oldest, newest;
    zd_column_bounds times[2]; /* of the time columns that the output adds */
    const char *deletes_from;  /* the path of a delete file's data file, or NULL for a data file */
    /* How many of the table's last columns were appended after this data file was written. */
    size_t missing_columns;
    zd_slice printed; /* this entry as JSON, cached when a manifest is first written with it */
} zd_data_file;

typedef ZD_LIST(zd_data_file) zd_data_files;

/* The Iceberg specification fixes the ids of the two fields of a position delete file. */
enum { ZD_DELETE_PATH_ID = 2147483546, ZD_DELETE_POSITION_ID = 2147483545 };

typedef enum { ZD_INTACT, ZD_MISSING, ZD_DAMAGED, ZD_FOREIGN } zd_file_condition;

/* Reads the whole file, and compares it with its checksum. A file that can't be read is damaged. */
bool zd_data_file_examine(zd_storage *storage, const char *path, const zd_data_file *file,
                          zd_file_condition *out, zd_error *err);
/* For a file whose contents are not what its checksum or its entry in the manifest says. */
bool zd_fail_damaged_file(const char *path, zd_error *err);
zd_file_format zd_data_file_format(const zd_data_file *file);
zd_data_file zd_data_file_copy(zd_arena *arena, zd_data_file file);
/* Sorts by path. */
void zd_data_files_sort(zd_data_files *files);
