/* The internal types of a commit, shared by the files that plan, write and publish it. */
#pragma once

#include "spool.h"

#include "zipperd/publish/publish.h"

#include <pthread.h>

/* What all files of one output share. */
typedef struct {
    const zd_table *table;
    zd_fields fields;
    size_t fields_to_key; /* how many must be read to have the whole key */
    char *avro_schema;
    char *store; /* the absolute folder, with a slash at the end */
} zd_file_shape;

typedef struct {
    zd_data_file file;
    atomic_bool has_deletes; /* any fold task may set it */
} zd_partition_file;

/* What a commit does to one partition. When a chain changes, its old rows are deleted and its new
 * rows are inserted. */
typedef struct {
    zd_table_update *table_update;
    const zd_file_shape *shape;
    zd_partition partition;
    zd_buf folder, partition_cells;

    zd_stream deletes;     /* keys */
    zd_stream inserts;     /* records that zd_insert_block_read decodes */
    uint64_t insert_bytes; /* of the rows */
    size_t widest_insert;

    ZD_LIST(zd_partition_file) files; /* the old files at first; the new list after the write */
    zd_names retired;                 /* paths of the old files that this update replaces */
    zd_names created;                 /* absolute paths, to delete if the commit fails */
    zd_arena arena;
} zd_partition_update;

struct zd_table_update {
    zd_commit *commit;
    const zd_schema *schema;
    size_t table; /* its index in the manifest */
    bool wants_all, takes_all;
    /* The files of an output that stays in use are dropped, so every key must be written again. */
    bool discards_rows;
    atomic_bool found_damage; /* a partition update could not read an old file */
    zd_file_shape shapes[ZD_OUTPUTS];
    zd_partition snapshot;
    zd_data_files lost[ZD_OUTPUTS];

    pthread_mutex_t lock; /* guards the members below while fold tasks run */
    ZD_LIST(zd_fold_task *) tasks;
    size_t gathered; /* how many tasks have been collected and freed */
    ZD_LIST(zd_partition_update *) partition_updates; /* by partition */
};

struct zd_commit {
    const zd_publisher *publisher;
    zd_manifest next;
    bool differs, is_written, may_be_made;
    zd_spool spool;
    ZD_LIST(zd_table_update *) table_updates;
};

zd_table_listing *zd_table_update_listing(const zd_table_update *table_update);
/* Lists a file among those that the commit replaces. */
void zd_table_update_retire(zd_table_update *table_update, zd_output output, const char *path);
zd_partition_update *zd_table_update_partition(zd_table_update *table_update,
                                               zd_partition partition);

/* Its fold tasks must have been freed. */
void zd_table_update_free(zd_table_update *table_update);

/* Writes the partition's new files. Different partition updates may be written concurrently. */
bool zd_partition_update_write(zd_partition_update *update, zd_error *err);
/* Writes new files for the partition update. They hold the rows of `files` that are not deleted
 * and, with `with_inserts`, the inserted rows. */
bool zd_merge_files(zd_partition_update *update, const zd_partition_file *files, size_t count,
                    bool with_inserts, zd_error *err);
