/* Finds the data files of a table that Hive or Spark wrote, and their partition values. */
#pragma once

#include "zipperd/base/console.h"

typedef struct {
    const char *name;
    zd_slice value; /* the data is NULL for a null */
} zd_partition_value;

typedef struct {
    zd_partition_value *items;
    size_t count;
} zd_partition_values;

typedef struct {
    const char *path;
    zd_partition_values partition;
    uint64_t bytes;
    bool is_text; /* it is neither Avro nor Parquet */
    int fd;       /* kept open if it is not a regular file, which could not be opened again */
} zd_table_file;

/* Zero is an empty list. */
typedef struct {
    zd_table_file *items;
    size_t count, capacity;
    zd_arena arena;
} zd_table_files;

/* Adds the file or, in the order of their names, the files below the directory. Each is opened
 * through the console. Fails for a format that can't be read. */
bool zd_table_files_add(zd_table_files *files, const char *path, zd_console *console,
                        zd_error *err);
void zd_table_files_free(zd_table_files *files);
