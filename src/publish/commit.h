/* The internal types of a commit, shared by the files that plan, write and publish it. */
#pragma once

#include "row_blocks.h"

#include <pthread.h>

/* Deletes the rows of a key, from one version on. */
typedef struct {
    zd_slice key;
    int32_t first_version; /* 0 for all of its rows */
} zd_delete;

static inline void zd_delete_put(zd_buf *record, zd_delete delete)
{
    zd_put_long(record, delete.first_version);
    zd_put(record, delete.key);
}

/* After the last delete, key.data is NULL. */
static inline bool zd_delete_next(zd_stream_reader *deletes, zd_delete *out, zd_error *err)
{
    zd_slice record;
    if (!zd_stream_next(deletes, &record, err))
        return false;
    zd_scan scan = zd_scan_of(record);
    *out = (zd_delete){.first_version = (int32_t)zd_take_long(&scan)};
    out->key = zd_scan_rest(&scan);
    return true;
}

typedef struct zd_deleted_rows zd_deleted_rows;

/* A data file of a partition. */
typedef struct {
    zd_data_file file;
    atomic_bool may_have_deletes; /* any fold task may set it */
    bool must_be_rewritten;
    zd_deleted_rows *deleted; /* in an indexed output, once they are needed; see deleted_rows.h */
} zd_partition_file;

/* What a commit does to one partition. When a chain changes, its old rows are deleted and its new
 * rows are inserted. */
typedef struct {
    zd_table_update *table_update;
    const zd_file_shape *shape;
    zd_partition partition;
    zd_buf folder, partition_cells;

    zd_stream deletes; /* of zd_delete, by key */
    zd_row_blocks inserts;

    ZD_LIST(zd_partition_file) files; /* the old files at first; the new list after the write */
    zd_data_files delete_files;       /* likewise */
    zd_names retired;                 /* paths of the old files that this update replaces */
    zd_names created;                 /* whole paths, to delete if the commit fails */
    zd_arena arena;
} zd_partition_update;

struct zd_table_update {
    zd_commit *commit;
    const zd_schema *schema;
    size_t table; /* its index in the manifest */
    bool needs_full_fold, folds_all_keys;
    /* The files of an output that stays in use are dropped, so every key must be written again. */
    bool discards_rows;
    bool only_erases; /* it rewrites the files that must be, each on its own, and merges none */
    atomic_bool found_damage; /* a partition update could not read an old file */
    zd_file_shape shapes[ZD_OUTPUTS];
    zd_data_files lost[ZD_OUTPUTS];

    pthread_mutex_t lock; /* guards the members below while fold tasks run */
    ZD_LIST(zd_fold_task *) tasks;
    size_t gathered; /* how many tasks have been collected and freed */
    ZD_LIST(zd_partition_update *) partition_updates; /* by partition */
};

struct zd_commit {
    const zd_publisher *publisher;
    zd_view *state; /* that the keys are folded from, or NULL */
    zd_manifest next;
    bool differs, is_written, may_be_committed, is_made;
    bool takes_over; /* it clears up after earlier writers */
    zd_spool spool;
    /* How many more bytes of large files it may rewrite just to drop their deleted rows. */
    _Atomic int64_t compaction_budget;
    ZD_LIST(zd_table_update *) table_updates;
};

zd_table_listing *zd_table_update_listing(const zd_table_update *table_update);
/* Lists a file among those that the commit replaces. */
void zd_table_update_retire(zd_table_update *table_update, zd_output output, const char *path);
zd_partition_update *zd_table_update_partition(zd_table_update *table_update,
                                               zd_partition partition);

/* Its fold tasks must have been freed. */
void zd_table_update_free(zd_table_update *table_update);

/* The memory that each thread may use for rows: in a fold task, and later in a file's writer. */
size_t zd_flush_thread_memory(const zd_config *config);

static inline const zd_publisher *zd_publisher_of(const zd_partition_update *update)
{
    return update->table_update->commit->publisher;
}

/* Writes the partition's new files. Different partition updates may be written concurrently. */
bool zd_partition_update_write(zd_partition_update *update, zd_error *err);
/* Writes new files for the partition update. They hold the rows of `files` that are not deleted
 * and, with `with_inserts`, the inserted rows. */
bool zd_merge_files(zd_partition_update *update, const zd_partition_file *files, size_t count,
                    bool with_inserts, zd_error *err);
