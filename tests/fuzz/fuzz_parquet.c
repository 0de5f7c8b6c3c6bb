/* The input is used twice: as a Parquet file, which is read as a flush does, and as rows, which are
 * written and must come back. Its first byte is the file's row count, or else picks the codec. */
#include "fuzzing.h"

#include "zipperd/format/parquet_file.h"
#include "zipperd/schema/cell.h"
#include "zipperd/storage/in_memory.h"

#include <xxhash.h>

static const char path[] = "/file.parquet";

static zd_field columns[] = {
    {.name = "a", .type.kind = ZD_STRING, .id = 1, .required = true},
    {.name = "b", .type.kind = ZD_LONG, .id = 2},
    {.name = "c", .type.kind = ZD_BOOLEAN, .id = 3},
    {.name = "d", .type.kind = ZD_DOUBLE, .id = 4},
    {.name = "e", .type = {ZD_DECIMAL, 9, 2}, .id = 5},
    {.name = "f", .type = {ZD_DECIMAL, 20, 2}, .id = 6},
};
static const zd_fields fields = {.items = columns, .count = ZD_COUNT(columns)};

static bool read_rows(zd_storage *storage, const zd_data_file *file, zd_buf *out)
{
    zd_error err;
    zd_parquet_reader *reader = zd_parquet_open(storage, path, file, fields, &err);
    zd_slice rows = zd_slice_of("");
    bool ok = reader != NULL;
    while (ok && (ok = zd_parquet_next_rows(reader, &rows, &err)) && rows.len > 0)
        zd_put(out, rows);
    zd_parquet_close(reader);
    assert(ok || err.kind == ZD_ERROR_CORRUPT);
    return ok;
}

static void check_round_trip(zd_storage *storage, zd_slice rows, uint64_t row_count, zd_codec codec)
{
    zd_error err;
    zd_data_file file = {0};
    zd_parquet_writer *writer = zd_parquet_create(storage, path, fields, codec, 0, &err);
    assert(writer != NULL);
    bool ok = zd_parquet_append(writer, rows, &err) && zd_parquet_finish(writer, &file, &err);
    assert(ok && file.rows == row_count);
    ZD_SCOPED(zd_buf_free) zd_buf read = {0};
    ok = read_rows(storage, &file, &read);
    assert(ok && zd_slice_equal(zd_buf_slice(&read), rows));
}

static void use_as_file(zd_slice bytes, uint8_t row_count)
{
    zd_error err;
    zd_storage *storage = zd_memory_storage_new();
    zd_data_file file = {
        .rows = row_count, .bytes = bytes.len, .checksum = XXH3_64bits(bytes.data, bytes.len)};
    bool stored = zd_storage_put(storage, path, bytes, 0, &err);
    assert(stored);
    ZD_SCOPED(zd_buf_free) zd_buf rows = {0};
    if (read_rows(storage, &file, &rows))
        check_round_trip(storage, zd_buf_slice(&rows), row_count, ZD_CODEC_NULL);
    zd_storage_free(storage);
}

static void put_cell(zd_buf *row, const zd_field *field, zd_scan *input)
{
    int8_t choice = (int8_t)zd_take_byte(input);
    if (choice == 0 && !field->required)
        zd_put_byte(row, ZD_CELL_NULL);
    else if (field->type.kind == ZD_STRING)
        zd_cell_put_bytes(row, zd_take(input, choice & 63));
    else if (field->type.kind == ZD_LONG)
        zd_cell_put_long(row, zd_take_long(input));
    else if (field->type.kind == ZD_BOOLEAN)
        zd_cell_put_boolean(row, choice & 1);
    else if (field->type.kind == ZD_DOUBLE)
        zd_cell_put_double(row, choice / 4.0);
    else
        zd_cell_put_decimal(row, (zd_int128)choice * 1001);
}

static void use_as_rows(zd_slice bytes, zd_codec codec)
{
    ZD_SCOPED(zd_buf_free) zd_buf rows = {0};
    ZD_SCOPED(zd_buf_free) zd_buf row = {0};
    uint64_t row_count = 0;
    for (zd_scan input = zd_scan_of(bytes); !zd_scan_done(&input);) {
        row.len = 0;
        ZD_EACH (field, fields)
            put_cell(&row, field, &input);
        for (int repeats = 1 + zd_take_byte(&input) % 16; repeats > 0; repeats--, row_count++)
            zd_put(&rows, zd_buf_slice(&row));
    }
    zd_storage *storage = zd_memory_storage_new();
    check_round_trip(storage, zd_buf_slice(&rows), row_count, codec);
    zd_storage_free(storage);
}

void fuzz(zd_slice input)
{
    if (input.len == 0)
        return;
    uint8_t first = (uint8_t)input.data[0];
    use_as_file(zd_slice_from(input, 1), first);
    use_as_rows(zd_slice_from(input, 1), first % (ZD_CODEC_ZSTD + 1));
}
