/* One thread's share of a table update: a range of keys, and their rows for each partition. */
#pragma once

#include "chain_rows.h"
#include "commit.h"

/* What one fold task adds to one partition update. */
typedef struct zd_partition_buffer {
    zd_partition_update *update;
    zd_stream deletes;
    zd_row_blocks inserts;
} zd_partition_buffer;

struct zd_fold_task {
    zd_table_update *table_update;
    ZD_LIST(zd_partition_buffer *) buffers; /* by partition */
    size_t held, held_max;                  /* bytes in the partition buffers */
    zd_block_encoder encoder;
    zd_buf last_key;                                      /* of the chain that was folded last */
    int64_t active_chains, history_chains, key_conflicts; /* net changes */
    int64_t resnapshot_time, newest_log_time;             /* the maximum over the task's chains */
    bool differs, finished;

    zd_chain_rows rows;   /* of that chain */
    zd_placements placed; /* where its rows were before this commit */
};

zd_partition_buffer *zd_fold_task_buffer(zd_fold_task *task, zd_partition partition);
/* The row does not include the partition columns. */
bool zd_partition_buffer_add_row(zd_fold_task *task, zd_partition_buffer *buffer, zd_keyed_row row,
                                 zd_error *err);
bool zd_partition_buffer_add_delete(zd_fold_task *task, zd_partition_buffer *buffer,
                                    zd_delete delete, zd_error *err);
void zd_fold_task_free(zd_fold_task *task);
