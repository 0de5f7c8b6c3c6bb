/* One thread's share of a table update: a range of keys, and their rows for each partition. */
#pragma once

#include "commit.h"

#include "zipperd/format/avro_file.h"

/* What one fold task adds to one partition update. */
typedef struct {
    zd_partition_update *update;
    zd_stream deletes, inserts;
    uint64_t insert_bytes;
    size_t widest_insert;

    /* The insert block that is being filled. */
    zd_buf rows, first_key, last_key;
    uint64_t row_count;
} zd_partition_buffer;

typedef struct {
    zd_partition partition;
    uint64_t commit, digest;     /* the commit that wrote the key's rows, and their digest */
    zd_partition_buffer *buffer; /* set only if those rows must be written */
} zd_placement;

typedef ZD_LIST(zd_placement) zd_placements;

struct zd_fold_task {
    zd_table_update *table_update;
    ZD_LIST(zd_partition_buffer *) buffers; /* by partition */
    size_t held, held_max;                  /* bytes in the partition buffers */
    zd_avro_packer *packer;
    zd_buf record;
    zd_buf last_key;                                      /* of the previous chain */
    int64_t active_chains, history_chains, key_conflicts; /* net changes */
    int64_t resnapshot_time;                              /* the maximum over the task's chains */
    bool differs, finished;

    /* The rows of the current chain. They wait here because their partitions are known only when
     * the fold ends. */
    zd_spool waiting_spool;
    zd_stream waiting;
    zd_placements placed, wanted;
};

zd_partition_buffer *zd_fold_task_buffer(zd_fold_task *task, zd_partition partition);
/* The row does not include the partition columns. */
bool zd_partition_buffer_add_row(zd_fold_task *task, zd_partition_buffer *buffer, zd_slice key,
                                 zd_slice row, zd_error *err);
bool zd_partition_buffer_add_delete(zd_fold_task *task, zd_partition_buffer *buffer, zd_slice key,
                                    zd_error *err);
void zd_fold_task_free(zd_fold_task *task);

/* One record of a partition update's inserts. A full block is compressed at once, while it is in
 * the CPU cache, and is usually copied to its file unchanged. A compressed block has only `stored`,
 * and a small block has only `rows`. */
typedef struct {
    zd_slice first_key, last_key;
    zd_avro_block block;
} zd_insert_block;

zd_insert_block zd_insert_block_read(zd_slice record);
