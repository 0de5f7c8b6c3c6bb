/* Collects rows into blocks, and encodes each block as one record of a stream. */
#include "row_blocks.h"

zd_block_encoder zd_block_encoder_new(const zd_table *table, zd_spool *spool)
{
    bool is_avro = table->flush.format == ZD_FORMAT_AVRO;
    return (zd_block_encoder){spool,
                              .packer = is_avro ? zd_avro_packer_new(table->flush.codec) : NULL};
}

void zd_block_encoder_free(zd_block_encoder *encoder)
{
    zd_avro_packer_free(encoder->packer);
    zd_buf_free(&encoder->record);
    *encoder = (zd_block_encoder){0};
}

static bool end_block(zd_row_blocks *blocks, zd_block_encoder *encoder, zd_error *err)
{
    zd_avro_block block = {.row_count = blocks->row_count, .rows = zd_buf_slice(&blocks->rows)};
    bool packs = encoder->packer != NULL && !zd_avro_is_small_block(block.rows.len);
    if (block.row_count == 0)
        return true;
    if (packs && !zd_avro_pack(encoder->packer, &block, err))
        return false;

    zd_buf *record = &encoder->record;
    record->len = 0;
    zd_put_sized(record, zd_buf_slice(&blocks->first_key));
    zd_put_sized(record, zd_buf_slice(&blocks->last_key));
    zd_put_sized(record, zd_buf_slice(&blocks->keys));
    zd_put_long(record, (int64_t)block.row_count);
    zd_put_byte(record, packs);
    zd_put(record, packs ? block.stored : block.rows);
    blocks->rows.len = blocks->keys.len = blocks->row_count = 0;
    return zd_stream_append(&blocks->stream, encoder->spool, zd_buf_slice(record), err);
}

zd_row_block zd_row_block_read(zd_slice record)
{
    zd_scan scan = zd_scan_of(record);
    zd_row_block read = {.first_key = zd_take_sized(&scan)};
    read.last_key = zd_take_sized(&scan);
    read.keys = zd_take_sized(&scan);
    read.block.row_count = (uint64_t)zd_take_long(&scan);
    zd_slice *contents = zd_take_byte(&scan) ? &read.block.stored : &read.block.rows;
    *contents = zd_scan_rest(&scan);
    return read;
}

bool zd_row_blocks_add(zd_row_blocks *blocks, zd_block_encoder *encoder, const zd_file_shape *shape,
                       zd_keyed_row row, zd_slice partition_cells, zd_error *err)
{
    if (blocks->row_count++ == 0)
        zd_buf_set(&blocks->first_key, row.key);
    zd_buf_set(&blocks->last_key, row.key);
    if (shape->is_indexed) {
        zd_put_sized(&blocks->keys, row.key);
        zd_put_long(&blocks->keys, row.version);
    }
    zd_put(&blocks->rows, row.cells);
    zd_put(&blocks->rows, partition_cells);
    blocks->bytes += row.cells.len + partition_cells.len;
    blocks->widest_row = ZD_MAX(blocks->widest_row, row.cells.len + partition_cells.len);
    return blocks->rows.len < ZD_BLOCK_BYTES || end_block(blocks, encoder, err);
}

zd_keyed_row zd_row_block_take_key(zd_scan *keys)
{
    zd_keyed_row row = {.key = zd_take_sized(keys)};
    row.version = (int32_t)zd_take_long(keys);
    return row;
}

static void free_block(zd_row_blocks *blocks)
{
    zd_buf_free(&blocks->rows);
    zd_buf_free(&blocks->keys);
    zd_buf_free(&blocks->first_key);
    zd_buf_free(&blocks->last_key);
}

bool zd_row_blocks_freeze(zd_row_blocks *blocks, zd_block_encoder *encoder, zd_error *err)
{
    bool ok =
        end_block(blocks, encoder, err) && zd_stream_freeze(&blocks->stream, encoder->spool, err);
    free_block(blocks);
    return ok;
}

void zd_row_blocks_join(zd_row_blocks *blocks, const zd_row_blocks *more)
{
    zd_stream_join(&blocks->stream, &more->stream);
    blocks->bytes += more->bytes;
    blocks->widest_row = ZD_MAX(blocks->widest_row, more->widest_row);
}

size_t zd_row_blocks_memory(const zd_row_blocks *blocks)
{
    return blocks->rows.capacity + blocks->keys.capacity + blocks->stream.tail.capacity;
}

void zd_row_blocks_free(zd_row_blocks *blocks)
{
    zd_stream_free(&blocks->stream);
    free_block(blocks);
    *blocks = (zd_row_blocks){0};
}
