/* Rows that wait to be merged into files, as a stream of blocks in key order. For Avro, a full
 * block is compressed at once, while it is in the CPU cache, and is usually copied to its file
 * unchanged. */
#pragma once

#include "file_shape.h"
#include "zipperd/publish/spool.h"

/* What one thread needs to add blocks to any number of streams. */
typedef struct {
    zd_spool *spool;
    zd_avro_packer *packer; /* NULL for Parquet */
    zd_buf record;
} zd_block_encoder;

zd_block_encoder zd_block_encoder_new(const zd_table *table, zd_spool *spool);
void zd_block_encoder_free(zd_block_encoder *encoder);

/* Zero has no rows. */
typedef struct {
    zd_stream stream;
    uint64_t bytes; /* of the rows */
    size_t widest_row;

    /* The block that is being filled. */
    zd_buf rows, keys, first_key, last_key;
    uint64_t row_count;
} zd_row_blocks;

/* The row is stored with the partition's cells after its own. */
bool zd_row_blocks_add(zd_row_blocks *blocks, zd_block_encoder *encoder, const zd_file_shape *shape,
                       zd_keyed_row row, zd_slice partition_cells, zd_error *err);
/* Moves the block that is being filled to the spool, and frees its memory. */
bool zd_row_blocks_freeze(zd_row_blocks *blocks, zd_block_encoder *encoder, zd_error *err);
/* Both must be frozen. */
void zd_row_blocks_join(zd_row_blocks *blocks, const zd_row_blocks *more);
size_t zd_row_blocks_memory(const zd_row_blocks *blocks);
void zd_row_blocks_free(zd_row_blocks *blocks);

typedef struct {
    zd_slice first_key, last_key;
    zd_slice keys;       /* for an indexed output: what zd_row_block_take_key takes for each row */
    zd_avro_block block; /* a compressed block has only `stored`, and any other has only `rows` */
} zd_row_block;

/* Decodes one record of the stream. */
zd_row_block zd_row_block_read(zd_slice record);
/* The result has no cells. */
zd_keyed_row zd_row_block_take_key(zd_scan *keys);
