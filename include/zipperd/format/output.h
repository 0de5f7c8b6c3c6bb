/* What an output's files look like: their fields, their rows and their folders. */
#pragma once

#include "zipperd/chain/fold.h"

#include <jansson.h>

typedef struct {
    const char *name, *doc; /* doc may be NULL */
    zd_type type;
    int id;
    bool partition; /* the value also appears in the file's path */
    bool required;  /* it is never null, though its cells still begin with the union's branch */
} zd_field;

typedef ZD_LIST(zd_field) zd_fields;

/* The fields in file order: the table's columns, the columns that the output adds, then the
 * partition columns. The caller frees the items. The names are borrowed. */
zd_fields zd_output_fields(const zd_schema *schema, zd_output output);
/* How many of an output's fields are the table's own columns. */
size_t zd_count_table_columns(zd_fields fields);
/* The copy, with its names, is in the arena. */
zd_fields zd_fields_copy(zd_arena *arena, zd_fields fields);
bool zd_fields_equal(zd_fields a, zd_fields b);
/* The schema of an Avro record with this name. The caller owns the reference. */
json_t *zd_fields_avro_schema(zd_fields fields, const char *name);
/* These two give the Avro schema of an output as JSON, compact or indented. The caller frees it. */
char *zd_fields_avro_text(zd_fields fields, const char *table, zd_output output, bool indented);
char *zd_output_avro_schema(const zd_schema *schema, zd_output output, bool indented);

/* These functions append a row without its partition columns. */
void zd_output_put_version(zd_buf *out, const zd_table *table, const zd_version *version);
void zd_output_put_event(zd_buf *out, const zd_event *event);

/* Identifies one folder of one output. A folder always has the same number, so the number can be
 * stored. */
typedef uint64_t zd_partition;

zd_partition zd_partition_of(const zd_table *table, zd_output output, int32_t day, bool closed);
zd_output zd_partition_output(zd_partition partition);
/* Appends the partition's path to `folder`. The path is relative to the output's folder, and is
 * empty or ends with a slash. Appends to `cells` the partition columns that end each row. */
void zd_partition_describe(const zd_table *table, zd_partition partition, zd_buf *folder,
                           zd_buf *cells);

typedef struct {
    int32_t first, count;
} zd_days;

/* The days of the partition that a path below an output's folder is in. The count is 0 if the
 * output is not partitioned by time. */
zd_days zd_days_of_path(const char *path);
/* The partition that such a path is in. */
zd_partition zd_partition_of_path(const zd_table *table, zd_output output, const char *path);
