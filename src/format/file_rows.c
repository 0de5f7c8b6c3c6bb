/* Passes rows to the writer or the reader of a file's format. */
#include "zipperd/format/file_rows.h"

#include "zipperd/schema/cell.h"

#include <stdlib.h>

bool zd_file_writer_open(zd_file_writer *writer, zd_storage *storage, const char *path,
                         const zd_file_schema *schema, size_t memory_bytes, zd_error *err)
{
    *writer = (zd_file_writer){0};
    if (schema->format == ZD_FORMAT_AVRO)
        writer->avro = zd_avro_create(storage, path, schema->avro_schema, schema->codec, err);
    else
        writer->parquet =
            zd_parquet_create(storage, path, schema->fields, schema->codec, memory_bytes, err);
    return zd_file_writer_is_open(writer);
}

bool zd_file_writer_append(zd_file_writer *writer, zd_slice row, zd_error *err)
{
    return writer->parquet != NULL ? zd_parquet_append(writer->parquet, row, err)
                                   : zd_avro_append(writer->avro, row, err);
}

bool zd_file_writer_append_block(zd_file_writer *writer, const zd_avro_block *block, zd_error *err)
{
    return writer->parquet != NULL ? zd_parquet_append(writer->parquet, block->rows, err)
                                   : zd_avro_append_block(writer->avro, block, err);
}

uint64_t zd_file_writer_size(const zd_file_writer *writer)
{
    return writer->parquet != NULL ? zd_parquet_size(writer->parquet)
           : writer->avro != NULL  ? zd_avro_size(writer->avro)
                                   : 0;
}

static zd_slice as_key(const zd_buf *cell, zd_kind kind, zd_arena *arena)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    zd_key_put(&key, zd_buf_slice(cell), kind);
    return (zd_slice){zd_arena_copy(arena, key.data, key.len), key.len};
}

zd_column_bounds zd_file_writer_bounds(const zd_file_writer *writer, zd_fields fields, size_t field,
                                       zd_arena *arena)
{
    ZD_SCOPED(zd_buf_free) zd_buf lower = {0}, upper = {0};
    if (writer->parquet == NULL || !zd_parquet_bounds(writer->parquet, field, &lower, &upper))
        return (zd_column_bounds){0};
    zd_kind kind = fields.items[field].type.kind;
    return (zd_column_bounds){fields.items[field].id, as_key(&lower, kind, arena),
                              as_key(&upper, kind, arena)};
}

bool zd_file_writer_finish(zd_file_writer *writer, zd_data_file *file, zd_error *err)
{
    bool ok = writer->parquet != NULL ? zd_parquet_finish(writer->parquet, file, err)
                                      : zd_avro_finish(writer->avro, file, err);
    *writer = (zd_file_writer){0};
    return ok;
}

void zd_file_writer_abandon(zd_file_writer *writer)
{
    zd_avro_abandon(writer->avro);
    zd_parquet_abandon(writer->parquet);
    *writer = (zd_file_writer){0};
}

bool zd_file_reader_open(zd_file_reader *reader, zd_storage *storage, const char *path,
                         const zd_data_file *file, zd_fields fields, size_t columns, zd_error *err)
{
    *reader = (zd_file_reader){.file = *file};
    if (file->missing_columns > columns)
        return zd_fail_damaged_file(path, err);
    reader->missing_at = columns - file->missing_columns;
    for (size_t i = 0; i < fields.count; i++)
        if (i < reader->missing_at || i >= columns)
            ZD_PUSH(reader->fields, fields.items[i]);
    if (zd_data_file_format(file) == ZD_FORMAT_AVRO)
        reader->avro = zd_avro_open(storage, path, file, err);
    else
        reader->parquet = zd_parquet_open(storage, path, file, reader->fields, err);
    return reader->avro != NULL || reader->parquet != NULL;
}

static bool next_stored_rows(zd_file_reader *reader, zd_slice *rows, zd_error *err)
{
    if (reader->parquet != NULL)
        return zd_parquet_next_rows(reader->parquet, rows, err);
    zd_avro_block block;
    if (!zd_avro_next_block(reader->avro, &block, err))
        return false;
    if (block.row_count > 0 &&
        !(zd_avro_unpack(&block, reader->file.codec, reader->file.widest_row, &reader->unpacked) &&
          block.rows.len > 0))
        return zd_avro_fail_damaged(reader->avro, err);
    *rows = block.rows;
    return true;
}

static zd_slice take_cells(zd_scan *scan, const zd_field *from, const zd_field *to)
{
    const char *start = scan->at;
    for (const zd_field *field = from; field < to; field++)
        zd_cell_take(scan, field->type.kind);
    return (zd_slice){start, scan->broken ? 0 : (size_t)(scan->at - start)};
}

bool zd_file_reader_next(zd_file_reader *reader, zd_slice *rows, zd_error *err)
{
    if (!next_stored_rows(reader, rows, err))
        return false;
    if (reader->file.missing_columns == 0 || rows->len == 0)
        return true;
    const zd_field *first = reader->fields.items, *gap = first + reader->missing_at;
    zd_scan scan = zd_scan_of(*rows);
    for (reader->padded.len = 0; !zd_scan_done(&scan);) {
        zd_put(&reader->padded, take_cells(&scan, first, gap));
        for (size_t i = 0; i < reader->file.missing_columns; i++)
            zd_put_byte(&reader->padded, ZD_CELL_NULL);
        zd_put(&reader->padded, take_cells(&scan, gap, first + reader->fields.count));
    }
    *rows = zd_buf_slice(&reader->padded);
    /* Parquet's reader builds the cells itself, so only those of an Avro file can be broken. */
    return !scan.broken || zd_avro_fail_damaged(reader->avro, err);
}

void zd_file_reader_close(zd_file_reader *reader)
{
    zd_avro_close(reader->avro);
    zd_parquet_close(reader->parquet);
    zd_buf_free(&reader->unpacked);
    zd_buf_free(&reader->padded);
    free(reader->fields.items);
    *reader = (zd_file_reader){0};
}
