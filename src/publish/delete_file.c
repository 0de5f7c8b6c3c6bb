/* Writes and reads position delete files, and their cache files. A block of a cache file has the
 * differences between ascending positions, starting from 0. */
#include "delete_file.h"

#include "cache_file.h"

#include "zipperd/schema/cell.h"

#include <assert.h>
#include <stdlib.h>

static zd_field delete_fields[] = {
    {"file_path", .type.kind = ZD_STRING, .id = ZD_DELETE_PATH_ID, .required = true},
    {"pos", .type.kind = ZD_LONG, .id = ZD_DELETE_POSITION_ID, .required = true},
};
static const zd_fields fields = {delete_fields, ZD_COUNT(delete_fields), 0};

zd_row_set zd_row_set_new(uint64_t size)
{
    return (zd_row_set){zd_alloc(size / 64 + 1, sizeof(uint64_t)), size, 0};
}

void zd_row_set_free(zd_row_set *set)
{
    free(set->words);
}

void zd_row_set_add(zd_row_set *set, uint64_t position)
{
    assert(position < set->size);
    set->count += !zd_row_set_has(set, position);
    set->words[position / 64] |= (uint64_t)1 << position % 64;
}

/* The first position in the set that is `from` or greater, or else the set's size. */
static uint64_t next_position(const zd_row_set *set, uint64_t from)
{
    for (; from < set->size; from += 64 - from % 64) {
        uint64_t bits = set->words[from / 64] >> from % 64;
        if (bits != 0)
            return from + (uint64_t)__builtin_ctzll(bits);
    }
    return set->size;
}

static bool write_cache(const zd_config *config, const char *stored, const zd_row_set *rows,
                        zd_error *err)
{
    ZD_SCOPED(zd_cache_abandon) zd_cache_writer writer = {0};
    ZD_SCOPED(zd_buf_free) zd_buf block = {0};
    bool ok = zd_cache_create(&writer, config, stored, err);
    for (uint64_t at = next_position(rows, 0); ok && at < rows->size;) {
        block.len = 0;
        for (uint64_t before = 0; at < rows->size && block.len < ZD_BLOCK_BYTES;
             at = next_position(rows, at + 1)) {
            zd_put_long(&block, (int64_t)(at - before));
            before = at;
        }
        ok = zd_cache_append(&writer, zd_buf_slice(&block), err);
    }
    return ok && zd_cache_finish(&writer, err);
}

static bool read_cache(const zd_config *config, const char *stored, zd_row_set *rows, zd_error *err)
{
    ZD_SCOPED(zd_cache_close) zd_cache_reader reader = zd_cache_open(config, stored);
    for (zd_slice block; zd_cache_next(&reader, &block, err);) {
        if (block.len == 0)
            return true;
        uint64_t position = 0;
        for (zd_scan scan = zd_scan_of(block); !zd_scan_done(&scan);) {
            position += (uint64_t)zd_take_long(&scan);
            if (position >= rows->size)
                return zd_cache_fail_damaged(&reader, err);
            zd_row_set_add(rows, position);
        }
    }
    return false;
}

static bool append_rows(zd_file_writer *writer, const char *uri, const zd_row_set *rows,
                        zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf row = {0};
    zd_cell_put_bytes(&row, zd_slice_of(uri));
    size_t path_len = row.len;
    for (uint64_t at = next_position(rows, 0); at < rows->size; at = next_position(rows, at + 1)) {
        row.len = path_len;
        zd_cell_put_long(&row, (int64_t)at);
        if (!zd_file_writer_append(writer, zd_buf_slice(&row), err))
            return false;
    }
    return true;
}

bool zd_delete_file_write(zd_partition_update *update, const char *data_path,
                          const zd_row_set *rows, zd_error *err)
{
    const zd_publisher *publisher = zd_publisher_of(update);
    const zd_file_shape *shape = update->shape;
    uint64_t commit = update->table_update->commit->next.number;
    ZD_SCOPED(zd_text_free)
    char *path = zd_new_delete_file_path(publisher->shard, zd_buf_text(&update->folder), commit);
    ZD_SCOPED(zd_text_free)
    char *stored = zd_stored_path(shape->table->name, shape->output, data_path);
    ZD_SCOPED(zd_text_free) char *uri = zd_output_uri(publisher->config->output_dir, stored);
    const char *whole_path = *ZD_PUSH(update->created, zd_format("%s%s", shape->store, path));

    zd_file_schema schema = {ZD_FORMAT_PARQUET, shape->schema.codec, fields, NULL};
    zd_data_file file = {.path = path,
                         .codec = schema.codec,
                         .oldest = commit,
                         .newest = commit,
                         .widest_row = strlen(uri) + 2 * (size_t)(1 + ZD_LONG_BYTES_MAX),
                         .deletes_from = data_path};
    ZD_SCOPED(zd_file_writer_abandon) zd_file_writer writer = {0};
    if (!zd_file_writer_open(&writer, publisher->storage, whole_path, &schema,
                             zd_flush_thread_memory(publisher->config), err) ||
        !append_rows(&writer, uri, rows, err) || !zd_file_writer_finish(&writer, &file, err))
        return false;
    ZD_PUSH(update->delete_files, zd_data_file_copy(&update->arena, file));
    return write_cache(publisher->config, path, rows, err);
}

bool zd_delete_file_download(zd_storage *storage, const char *folder, const zd_data_file *file,
                             zd_row_set *rows, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s%s", folder, file->path);
    ZD_SCOPED(zd_file_reader_close) zd_file_reader reader = {0};
    if (!zd_file_reader_open(&reader, storage, path, file, fields, 0, err))
        return false;
    for (zd_slice block; zd_file_reader_next(&reader, &block, err);) {
        if (block.len == 0)
            return true;
        for (zd_scan scan = zd_scan_of(block); !zd_scan_done(&scan);) {
            zd_cell_take(&scan, ZD_STRING);
            zd_slice cell = zd_cell_take(&scan, ZD_LONG);
            if (!zd_cell_has_value(cell) || (uint64_t)zd_cell_long(cell) >= rows->size)
                return zd_fail_damaged_file(path, err);
            zd_row_set_add(rows, (uint64_t)zd_cell_long(cell));
        }
    }
    return false;
}

static bool rebuild_cache(const zd_partition_update *update, const zd_data_file *file,
                          uint64_t data_rows, zd_error *err)
{
    ZD_SCOPED(zd_row_set_free) zd_row_set rows = zd_row_set_new(data_rows);
    return zd_delete_file_download(zd_publisher_of(update)->storage, update->shape->store, file,
                                   &rows, err) &&
           write_cache(zd_publisher_of(update)->config, file->path, &rows, err);
}

bool zd_delete_file_read(const zd_partition_update *update, const zd_data_file *file,
                         zd_row_set *rows, zd_error *err)
{
    const zd_config *config = zd_publisher_of(update)->config;
    return read_cache(config, file->path, rows, err) ||
           (zd_is_lost(err) && rebuild_cache(update, file, rows->size, err) &&
            read_cache(config, file->path, rows, err));
}
