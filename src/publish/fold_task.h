/* One thread's share of a revision: a range of keys,
 * and the rows that they send to each partition. */
#pragma once

#include "commit.h"

#include "zipperd/avro_file.h"

/* What one portion adds to one edit. */
typedef struct {
    zd_partition_update *update;
    zd_stream deletes, inserts;
    uint64_t arriving_bytes;
    size_t widest_insert;

    /* The parcel being filled. */
    zd_buf rows, first_key, last_key;
    uint64_t row_count;
} zd_partition_buffer;

typedef struct {
    zd_partition partition;
    uint64_t commit, digest;     /* when the key's rows were put there, and of what they were */
    zd_partition_buffer *buffer; /* set where those rows must be written */
} zd_placement;

typedef ZD_LIST(zd_placement) zd_placements;

struct zd_fold_task {
    zd_table_update *table_update;
    ZD_LIST(zd_partition_buffer *) buffers; /* by partition */
    size_t held, held_max;                  /* bytes, by the lanes' buffers */
    zd_avro_packer *packer;
    zd_buf record;
    int64_t active_chains, history_chains, key_conflicts; /* gained */
    int64_t resnapshot_time;                              /* the greatest of its chains' */
    bool differs, finished;

    /* The chain in hand. Where its rows belong is known only at its end, so they wait here. */
    zd_spool waiting_room;
    zd_stream waiting;
    zd_placements placed, wanted;
};

zd_partition_buffer *zd_fold_task_buffer(zd_fold_task *task, zd_partition partition);
/* The row is short of the partition's cells. */
bool zd_partition_buffer_add_row(zd_fold_task *task, zd_partition_buffer *buffer, zd_slice key,
                                 zd_slice row, zd_error *err);
bool zd_partition_buffer_add_delete(zd_fold_task *task, zd_partition_buffer *buffer, zd_slice key,
                                    zd_error *err);
void zd_fold_task_free(zd_fold_task *task);

/* A record of an edit's arrivals. A full block is compressed at once, while it is in the cache,
 * and mostly goes to its file as it is. It has no `rows` then, and a thin one nothing `stored`. */
typedef struct {
    zd_slice first_key, last_key;
    zd_avro_block block;
} zd_insert_block;

zd_insert_block zd_insert_block_read(zd_slice record);
