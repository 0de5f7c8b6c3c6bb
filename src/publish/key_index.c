/* Encodes and decodes a key index. A block has its last key and its number of rows, so that a
 * reader can skip it, and then its runs. A run has the length of the prefix that its key shares
 * with the one before, the rest of its key, its first version and its number of rows. */
#include "key_index.h"

/* A lookup decodes half a block on average. */
static const size_t block_bytes = 2 * ZD_KIB;

bool zd_key_index_create(zd_key_index_writer *writer, const zd_config *config, const char *stored,
                         zd_error *err)
{
    *writer = (zd_key_index_writer){0};
    return zd_cache_create(&writer->file, config, stored, err);
}

static bool end_block(zd_key_index_writer *writer, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf block = {0};
    zd_put_sized(&block, zd_buf_slice(&writer->last_key));
    zd_put_long(&block, (int64_t)writer->block_rows);
    zd_put(&block, zd_buf_slice(&writer->runs));
    writer->runs.len = writer->last_key.len = writer->block_rows = 0;
    return zd_cache_append(&writer->file, zd_buf_slice(&block), err);
}

static bool end_run(zd_key_index_writer *writer, zd_error *err)
{
    if (writer->rows == 0)
        return true;
    zd_slice key = zd_buf_slice(&writer->key), before = zd_buf_slice(&writer->last_key);
    size_t shared = 0;
    while (shared < ZD_MIN(key.len, before.len) && key.data[shared] == before.data[shared])
        shared++;
    zd_put_long(&writer->runs, (int64_t)shared);
    zd_put_sized(&writer->runs, zd_slice_from(key, shared));
    zd_put_long(&writer->runs, writer->version);
    zd_put_long(&writer->runs, (int64_t)writer->rows);
    zd_buf_set(&writer->last_key, key);
    writer->block_rows += writer->rows;
    return writer->runs.len < block_bytes || end_block(writer, err);
}

bool zd_key_index_add(zd_key_index_writer *writer, zd_keyed_row row, zd_error *err)
{
    int64_t next_version = writer->version == 0 ? 0 : writer->version + (int64_t)writer->rows;
    if (writer->rows > 0 && row.version == next_version &&
        zd_slice_equal(row.key, zd_buf_slice(&writer->key))) {
        writer->rows++;
        return true;
    }
    if (!end_run(writer, err))
        return false;
    zd_buf_set(&writer->key, row.key);
    writer->version = row.version;
    writer->rows = 1;
    return true;
}

bool zd_key_index_finish(zd_key_index_writer *writer, zd_error *err)
{
    bool ok = end_run(writer, err) && (writer->block_rows == 0 || end_block(writer, err)) &&
              zd_cache_finish(&writer->file, err);
    zd_key_index_abandon(writer);
    return ok;
}

void zd_key_index_abandon(zd_key_index_writer *writer)
{
    zd_cache_abandon(&writer->file);
    zd_buf_free(&writer->key);
    zd_buf_free(&writer->runs);
    zd_buf_free(&writer->last_key);
    *writer = (zd_key_index_writer){0};
}

bool zd_key_index_rebuild(const zd_partition_update *update, const zd_data_file *file,
                          zd_error *err)
{
    const zd_publisher *publisher = zd_publisher_of(update);
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s%s", update->shape->store, file->path);
    ZD_SCOPED(zd_file_reader_close) zd_file_reader reader = {0};
    ZD_SCOPED(zd_key_index_abandon) zd_key_index_writer writer = {0};
    ZD_SCOPED(zd_row_parser_free) zd_row_parser parser = zd_row_parser_new(update->shape);
    if (!zd_file_reader_open(&reader, publisher->storage, path, file, update->shape->schema.fields,
                             update->shape->table->columns.count, err) ||
        !zd_key_index_create(&writer, publisher->config, file->path, err))
        return false;
    for (zd_slice rows; zd_file_reader_next(&reader, &rows, err);) {
        if (rows.len == 0)
            return zd_key_index_finish(&writer, err);
        for (zd_scan scan = zd_scan_of(rows); !zd_scan_done(&scan);)
            if (!zd_key_index_add(&writer, zd_row_take(&parser, &scan), err))
                return false;
    }
    return false;
}

zd_key_index_reader zd_key_index_open(const zd_config *config, const zd_data_file *file)
{
    return (zd_key_index_reader){zd_cache_open(config, file->path), .file_rows = file->rows};
}

/* Leaves no runs to read at the end of the index. */
static bool next_block(zd_key_index_reader *reader, zd_slice from, zd_error *err)
{
    for (zd_slice block; zd_cache_next(&reader->file, &block, err);) {
        if (block.len == 0)
            return reader->position == reader->file_rows ||
                   zd_cache_fail_damaged(&reader->file, err);
        zd_scan scan = zd_scan_of(block);
        zd_slice last_key = zd_take_sized(&scan);
        uint64_t rows = (uint64_t)zd_take_long(&scan);
        if (zd_slice_compare(last_key, from) >= 0) {
            reader->runs = scan;
            return true;
        }
        reader->position += rows;
    }
    return false;
}

static bool take_run(zd_key_index_reader *reader, zd_key_run *run, zd_error *err)
{
    size_t shared = (size_t)zd_take_long(&reader->runs);
    reader->key.len = ZD_MIN(shared, reader->key.len);
    zd_put(&reader->key, zd_take_sized(&reader->runs));
    *run = (zd_key_run){zd_buf_slice(&reader->key), .position = reader->position};
    run->version = (int32_t)zd_take_long(&reader->runs);
    run->rows = (uint64_t)zd_take_long(&reader->runs);
    reader->position += run->rows;
    return (run->rows > 0 && run->rows <= reader->file_rows &&
            reader->position <= reader->file_rows) ||
           zd_cache_fail_damaged(&reader->file, err);
}

bool zd_key_index_next(zd_key_index_reader *reader, zd_slice from, zd_key_run *run, zd_error *err)
{
    do {
        *run = (zd_key_run){0};
        if (zd_scan_done(&reader->runs) && !next_block(reader, from, err))
            return false;
        if (zd_scan_done(&reader->runs))
            return true;
        if (!take_run(reader, run, err))
            return false;
    } while (zd_slice_compare(run->key, from) < 0);
    return true;
}

void zd_key_index_close(zd_key_index_reader *reader)
{
    zd_cache_close(&reader->file);
    zd_buf_free(&reader->key);
}
