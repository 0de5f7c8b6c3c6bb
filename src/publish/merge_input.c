/* Reads the rows and blocks of a merge's input: from a stored file, the state or the inserts. */
#include "merge_input.h"

#include "deleted_rows.h"
#include "state_rows.h"

#include "zipperd/base/log.h"

#include <stdlib.h>

static bool is_file(const zd_merge_input *in)
{
    return in->stream.stream == NULL;
}

static bool fail_damaged(const zd_merge_input *in, zd_error *err)
{
    return is_file(in)
               ? zd_fail_damaged_file(in->path, err)
               : zd_fail(err, "a temporary file in %s was damaged", in->stream.spool->folder);
}

static bool next_row(zd_merge_input *in, zd_error *err)
{
    in->row = zd_row_take(&in->parser, &in->unread);
    in->position++;
    return !in->unread.broken || fail_damaged(in, err);
}

bool zd_merge_input_unpack(zd_merge_input *in, zd_error *err)
{
    zd_avro_block *block = &in->block.block;
    zd_codec codec = is_file(in) ? in->file.file.codec : in->parser.shape->schema.codec;
    if (block->rows.data == NULL && !zd_avro_unpack(block, codec, in->widest_row, &in->unpacked))
        return fail_damaged(in, err);
    in->is_whole = false;
    in->unread = zd_scan_of(block->rows);
    return next_row(in, err);
}

static bool next_stream_block(zd_merge_input *in, zd_error *err)
{
    zd_slice record;
    if (!zd_stream_next(&in->stream, &record, err))
        return false;
    in->is_done = record.data == NULL;
    in->block = zd_row_block_read(record);
    in->row = (zd_keyed_row){.key = in->block.first_key};
    /* Avro leaves small blocks uncompressed, so that their rows join larger blocks. */
    in->is_whole =
        in->block.block.stored.data != NULL || in->parser.shape->schema.format != ZD_FORMAT_AVRO;
    return in->is_done || in->is_whole || zd_merge_input_unpack(in, err);
}

static bool peek_at_key(zd_merge_input *in, zd_slice stored, zd_buf *out, size_t *row_bytes)
{
    zd_slice start = zd_avro_peek(stored, in->file.file.codec, in->widest_row, &in->unpacked,
                                  row_bytes),
             key;
    bool is_found = zd_row_peek_key(&in->parser, start, &key);
    zd_buf_set(out, key);
    return is_found;
}

/* A block is bounded by the first key of the next, so most need not be unpacked. */
static bool peek_at_bounds(zd_merge_input *in, size_t *row_bytes)
{
    const zd_avro_block *block = &in->block.block;
    if (block->following.len == 0)
        zd_buf_set(&in->last_key, in->file.file.last_key);
    return (block->following.len == 0 ||
            peek_at_key(in, block->following, &in->last_key, row_bytes)) &&
           peek_at_key(in, block->stored, &in->first_key, row_bytes);
}

static bool read_bounds(zd_merge_input *in, size_t *row_bytes, zd_error *err)
{
    if (!zd_merge_input_unpack(in, err))
        return false;
    zd_buf_set(&in->first_key, in->row.key);
    zd_slice last_key = in->row.key;
    while (!zd_scan_done(&in->unread))
        last_key = zd_row_take(&in->parser, &in->unread).key;
    zd_buf_set(&in->last_key, last_key);
    *row_bytes = in->block.block.rows.len;
    return true;
}

static bool next_avro_block(zd_merge_input *in, zd_error *err)
{
    size_t row_bytes;
    if (!zd_avro_next_block(in->file.avro, &in->block.block, err))
        return false;
    in->is_done = in->block.block.row_count == 0;
    if (in->is_done)
        return true;
    if (!peek_at_bounds(in, &row_bytes) && !read_bounds(in, &row_bytes, err))
        return false;
    in->block.first_key = zd_buf_slice(&in->first_key);
    in->block.last_key = zd_buf_slice(&in->last_key);
    in->row = (zd_keyed_row){.key = in->block.first_key};
    /* Small blocks are unpacked, so that their rows join larger blocks. */
    in->is_whole = !zd_avro_is_small_block(row_bytes);
    return in->is_whole || zd_merge_input_unpack(in, err);
}

static bool next_file_rows(zd_merge_input *in, zd_error *err)
{
    zd_slice rows;
    if (!zd_file_reader_next(&in->file, &rows, err))
        return false;
    in->is_done = rows.len == 0;
    in->unread = zd_scan_of(rows);
    return in->is_done || next_row(in, err);
}

/* A key index needs the key of every row, which a copied block does not show. */
static bool can_copy_blocks(const zd_merge_input *in)
{
    const zd_file_shape *shape = in->parser.shape;
    return in->file.avro != NULL && shape->schema.format == ZD_FORMAT_AVRO &&
           in->file.file.codec == shape->schema.codec && in->file.file.missing_columns == 0 &&
           !shape->is_indexed;
}

static bool is_deleted(const zd_merge_input *in)
{
    return in->deleted != NULL && zd_row_set_has(&in->deleted->all, in->position - 1);
}

bool zd_merge_input_advance(zd_merge_input *in, zd_error *err)
{
    bool ok;
    do
        ok = (!zd_scan_done(&in->unread) ? next_row
              : !is_file(in)             ? next_stream_block
              : can_copy_blocks(in)      ? next_avro_block
                                         : next_file_rows)(in, err);
    while (ok && !in->is_done && is_deleted(in));
    return ok;
}

/* Returns false if the file must be read. Reading a local file is faster than folding its keys. */
static bool take_from_state(zd_merge_input *in, const zd_partition_update *update,
                            const zd_partition_file *file, zd_spool *spool)
{
    if (!update->shape->is_indexed || update->table_update->commit->state == NULL ||
        !zd_storage_is_remote(zd_publisher_of(update)->storage))
        return false;
    zd_error why;
    if (zd_state_rows(update, file, spool, &in->from_state, &why))
        return true;
    /* It is usual for key indexes to be missing after a restore or a move. */
    if (why.kind != ZD_ERROR_NOT_FOUND)
        zd_log(ZD_WARNING, "downloading %s, because its rows could not be taken from the state: %s",
               in->path, why.text);
    return false;
}

bool zd_merge_input_open_file(zd_merge_input *in, const zd_partition_update *update,
                              const zd_partition_file *file, zd_spool *spool, zd_error *err)
{
    const zd_file_shape *shape = update->shape;
    *in = (zd_merge_input){
        .needs_key_deletes = file->may_have_deletes && !shape->is_indexed,
        .oldest = file->file.oldest,
        .newest = file->file.newest,
        .widest_row = file->file.widest_row + file->file.missing_columns, /* a null is one byte */
        .path = zd_format("%s%s", shape->store, file->file.path),
        .parser = zd_row_parser_new(shape),
    };
    if (take_from_state(in, update, file, spool)) {
        in->stream = (zd_stream_reader){.spool = spool, .stream = &in->from_state.stream};
        return zd_merge_input_advance(in, err);
    }
    in->deleted = file->deleted;
    return zd_file_reader_open(&in->file, zd_publisher_of(update)->storage, in->path, &file->file,
                               shape->schema.fields, shape->table->columns.count, err) &&
           zd_merge_input_advance(in, err);
}

bool zd_merge_input_open_inserts(zd_merge_input *in, const zd_partition_update *update,
                                 zd_error *err)
{
    const zd_commit *commit = update->table_update->commit;
    *in = (zd_merge_input){
        .oldest = commit->next.number,
        .newest = commit->next.number,
        .widest_row = update->inserts.widest_row,
        .stream = {.spool = &commit->spool, .stream = &update->inserts.stream},
        .parser = zd_row_parser_new(update->shape),
    };
    return zd_merge_input_advance(in, err);
}

void zd_merge_input_close(zd_merge_input *in)
{
    free(in->path);
    zd_file_reader_close(&in->file);
    zd_stream_reader_free(&in->stream);
    zd_row_blocks_free(&in->from_state);
    zd_row_parser_free(&in->parser);
    zd_buf_free(&in->unpacked);
    zd_buf_free(&in->first_key);
    zd_buf_free(&in->last_key);
}
