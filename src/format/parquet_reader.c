/* Reads zipperd's own Parquet files. One read fetches the end of the file, which for a small file
 * is all of it, and then one read fetches each row group. */
#include "zipperd/format/parquet_file.h"

#include "data_io.h"
#include "parquet_chunk_reader.h"
#include "parquet_footer.h"

#include <stdlib.h>

static const size_t tail_bytes = 256 * ZD_KIB, batch_bytes = 64 * ZD_KIB;

struct zd_parquet_reader {
    zd_data_input input;
    zd_fields fields;
    zd_buf tail; /* the end of the file, with at least the footer */
    zd_parquet_footer footer;

    size_t next_group;
    zd_buf group;       /* the bytes of the current row group */
    uint64_t rows_left; /* in it */
    zd_parquet_chunk_reader *chunks;
    zd_buf rows;
};

static uint64_t tail_start(const zd_parquet_reader *reader)
{
    return reader->input.file.bytes - reader->tail.len;
}

static bool read_tail(zd_parquet_reader *reader, size_t len, zd_error *err)
{
    reader->tail.len = 0;
    return zd_data_input_read(&reader->input, reader->input.file.bytes - len, len, &reader->tail,
                              err);
}

static bool read_footer(zd_parquet_reader *reader, zd_error *err)
{
    const zd_data_file *file = &reader->input.file;
    if (file->bytes < ZD_PARQUET_TRAILER_BYTES)
        return zd_data_input_fail_damaged(&reader->input, err);
    if (!read_tail(reader, ZD_MIN(tail_bytes, file->bytes), err))
        return false;
    zd_scan trailer = zd_scan_of(
        zd_slice_from(zd_buf_slice(&reader->tail), reader->tail.len - ZD_PARQUET_TRAILER_BYTES));
    size_t footer_len = zd_parquet_take_length(&trailer),
           needed = footer_len + ZD_PARQUET_TRAILER_BYTES;
    if (!zd_slice_is(zd_scan_rest(&trailer), ZD_PARQUET_MAGIC) || needed > file->bytes)
        return zd_data_input_fail_damaged(&reader->input, err);
    if (needed > reader->tail.len && !read_tail(reader, needed, err))
        return false;

    zd_slice footer = {reader->tail.data + reader->tail.len - needed, footer_len};
    return (zd_parquet_footer_parse(footer, file->bytes - needed, &reader->footer) &&
            zd_parquet_footer_matches(&reader->footer, reader->fields) &&
            reader->footer.rows == file->rows) ||
           zd_data_input_fail_damaged(&reader->input, err);
}

/* Sets reader->group to the bytes from the end of the previous row group up to `end`. */
static bool read_until(zd_parquet_reader *reader, uint64_t end, zd_error *err)
{
    uint64_t start = reader->input.offset, tail = tail_start(reader);
    reader->group.len = 0;
    zd_buf_reserve(&reader->group, end - start);
    if (start < tail &&
        !zd_data_input_read(&reader->input, start, ZD_MIN(end, tail) - start, &reader->group, err))
        return false;
    start += reader->group.len;
    if (start < end)
        zd_put(&reader->group,
               (zd_slice){zd_buf_slice(&reader->tail).data + (start - tail), end - start});
    zd_data_input_advance(&reader->input, zd_buf_slice(&reader->group));
    return true;
}

static bool read_and_verify_rest(zd_parquet_reader *reader, zd_error *err)
{
    bool ok = read_until(reader, reader->input.file.bytes, err) &&
              zd_data_input_verify(&reader->input, err);
    zd_buf_free(&reader->tail);
    return ok;
}

static zd_slice part_of_group(void *context, uint64_t offset, size_t len)
{
    const zd_parquet_reader *reader = context;
    return (zd_slice){reader->group.data + reader->group.len - (reader->input.offset - offset),
                      len};
}

static bool start_row_group(zd_parquet_reader *reader, zd_error *err)
{
    const zd_parquet_footer *footer = &reader->footer;
    size_t index = reader->next_group++;
    if (!(reader->next_group < footer->groups.count
              ? read_until(reader, footer->groups.items[index].end, err)
              : read_and_verify_rest(reader, err)))
        return false;

    const zd_parquet_chunk_extent *extent = &footer->chunks.items[index * reader->fields.count];
    for (size_t i = 0; i < reader->fields.count; i++, extent++)
        zd_parquet_chunk_open(&reader->chunks[i], zd_parquet_type_of(reader->fields.items[i].type),
                              reader->fields.items[i].required, extent,
                              (zd_parquet_source){reader, part_of_group, NULL});
    reader->rows_left = footer->groups.items[index].rows;
    return true;
}

zd_parquet_reader *zd_parquet_open(zd_storage *storage, const char *path, const zd_data_file *file,
                                   zd_fields fields, zd_error *err)
{
    zd_parquet_reader *reader = zd_alloc(1, sizeof *reader);
    reader->fields = fields;
    reader->chunks = zd_alloc(fields.count, sizeof *reader->chunks);
    if (zd_data_input_open(&reader->input, storage, path, file, err) && read_footer(reader, err) &&
        (reader->footer.groups.count > 0 || read_and_verify_rest(reader, err)))
        return reader;
    zd_parquet_close(reader);
    return NULL;
}

static bool put_next_cell(zd_parquet_chunk_reader *chunk, zd_buf *out)
{
    zd_slice value;
    if (!zd_parquet_chunk_next(chunk, &value))
        return false;
    if (value.data == NULL)
        zd_put_byte(out, ZD_CELL_NULL);
    else
        zd_parquet_put_cell(out, &chunk->type, value);
    return true;
}

bool zd_parquet_next_rows(zd_parquet_reader *reader, zd_slice *rows, zd_error *err)
{
    *rows = zd_slice_of("");
    while (reader->rows_left == 0 && reader->next_group < reader->footer.groups.count)
        if (!start_row_group(reader, err))
            return false;

    reader->rows.len = 0;
    for (; reader->rows_left > 0 && reader->rows.len < batch_bytes; reader->rows_left--)
        for (size_t i = 0; i < reader->fields.count; i++)
            if (!put_next_cell(&reader->chunks[i], &reader->rows))
                return zd_data_input_fail_damaged(&reader->input, err);
    *rows = zd_buf_slice(&reader->rows);
    return true;
}

void zd_parquet_close(zd_parquet_reader *reader)
{
    if (reader == NULL)
        return;
    zd_data_input_close(&reader->input);
    zd_buf_free(&reader->tail);
    zd_parquet_footer_free(&reader->footer);
    zd_buf_free(&reader->group);
    for (size_t i = 0; i < reader->fields.count; i++)
        zd_parquet_chunk_close(&reader->chunks[i]);
    free(reader->chunks);
    zd_buf_free(&reader->rows);
    free(reader);
}
