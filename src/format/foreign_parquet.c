/* Reads another program's Parquet file. A row group may be larger than memory, so this holds only
 * the dictionary and one page of each wanted field. */
#include "foreign_driver.h"
#include "parquet_chunk_reader.h"

#include <stdlib.h>

static const int64_t julian_day_of_1970 = 2440588;
/* A footer takes several times its size once it is parsed. */
static const size_t footer_growth = 8;

typedef struct {
    zd_foreign_file *file;
    zd_buf footer_bytes, packed;
    zd_parquet_footer footer;
    zd_parquet_chunk_reader *chunks; /* one for each field */
    size_t next_group;
    uint64_t rows_left; /* in the current row group */
    zd_error refusal;   /* why a chunk was not given its bytes; the text is empty otherwise */
} parquet_reader;

static bool read_footer(parquet_reader *reader, zd_error *err)
{
    zd_foreign_file *file = reader->file;
    zd_buf *bytes = &reader->footer_bytes;
    if (file->bytes < ZD_PARQUET_TRAILER_BYTES)
        return zd_foreign_fail_damaged(file, "its footer", err);
    uint64_t end = file->bytes - ZD_PARQUET_TRAILER_BYTES;
    if (!zd_foreign_read(file, end, ZD_PARQUET_TRAILER_BYTES, bytes, err))
        return false;
    zd_scan trailer = zd_scan_of(zd_buf_slice(bytes));
    size_t len = zd_parquet_take_length(&trailer);
    if (!zd_slice_is(zd_scan_rest(&trailer), ZD_PARQUET_MAGIC) || len > end)
        return zd_foreign_fail_damaged(file, "its footer", err);
    if (len > file->memory_bytes / footer_growth)
        return zd_foreign_fail_too_large(file, "its footer", err);
    return zd_foreign_read(file, end - len, len, bytes, err) &&
           (zd_parquet_footer_parse(zd_buf_slice(bytes), end - len, &reader->footer) ||
            zd_foreign_fail_damaged(file, "its footer", err));
}

static bool open_file(zd_foreign_file *file, zd_error *err)
{
    parquet_reader *reader = file->reader = zd_alloc(1, sizeof *reader);
    reader->file = file;
    if (!read_footer(reader, err))
        return false;
    reader->chunks = zd_alloc(reader->footer.fields.count + 1, sizeof *reader->chunks);
    ZD_EACH (field, reader->footer.fields)
        if (!zd_foreign_add_field(file, field->name, zd_parquet_field_type(field),
                                  !field->is_nested && field->logical.kind != ZD_MEANS_OTHER, err))
            return false;
    return true;
}

static zd_slice read_part(void *context, uint64_t offset, size_t len)
{
    parquet_reader *reader = context;
    return zd_foreign_read(reader->file, offset, len, &reader->packed, &reader->refusal)
               ? zd_buf_slice(&reader->packed)
               : (zd_slice){0};
}

static bool has_room(void *context, size_t more)
{
    parquet_reader *reader = context;
    for (size_t i = 0; i < reader->footer.fields.count; i++)
        more += zd_parquet_chunk_held_bytes(&reader->chunks[i]);
    return more <= reader->file->memory_bytes ||
           zd_foreign_fail_too_large(reader->file, "one page of each field", &reader->refusal);
}

static bool start_row_group(parquet_reader *reader, zd_error *err)
{
    zd_foreign_file *file = reader->file;
    const zd_parquet_footer *footer = &reader->footer;
    size_t group = reader->next_group++;
    reader->rows_left = footer->groups.items[group].rows;
    for (size_t i = 0; i < footer->fields.count; i++) {
        zd_parquet_field *field = &footer->fields.items[i];
        if (!file->fields.items[i].is_wanted)
            continue;
        const zd_parquet_chunk_extent *extent =
            &footer->chunks.items[group * footer->chunks_per_group + field->chunk];
        if (extent->codec == ZD_UNREADABLE_CODEC)
            return zd_fail(err,
                           "%s is compressed with LZO, Brotli or an unknown codec; export it with "
                           "snappy, gzip, zstd or lz4",
                           file->name);
        if (file->fields.items[i].holds_text && field->logical.kind == ZD_MEANS_ITSELF)
            field->logical.kind = ZD_MEANS_TEXT;
        zd_parquet_chunk_open(&reader->chunks[i], field->type, field->required, extent,
                              (zd_parquet_source){reader, read_part, has_room});
    }
    return true;
}

/* Spark and Hive both convert a time to UTC before they store it so. */
static void print_int96(zd_buf *out, zd_slice value)
{
    int64_t nanos = zd_parquet_integer((zd_slice){value.data, sizeof nanos});
    int64_t day = zd_parquet_integer(zd_slice_from(value, sizeof nanos));
    zd_print_time(out, day - julian_day_of_1970, nanos, true);
}

static bool print_value(zd_buf *out, const zd_parquet_field *field, zd_slice value)
{
    if (value.data == NULL) {
        zd_put(out, zd_slice_of("null"));
        return true;
    }
    switch (field->type.physical) {
    case ZD_PARQUET_BOOLEAN:
        zd_put(out, zd_slice_of(value.data[0] ? "true" : "false"));
        return true;
    case ZD_PARQUET_INT32:
    case ZD_PARQUET_INT64: {
        int64_t number = zd_parquet_integer(value);
        if (field->logical.kind == ZD_MEANS_UNSIGNED && value.len == sizeof(uint32_t))
            number = (uint32_t)number;
        zd_print_logical_long(out, &field->logical, number);
        return true;
    }
    case ZD_PARQUET_INT96:
        print_int96(out, value);
        return true;
    case ZD_PARQUET_FLOAT:
    case ZD_PARQUET_DOUBLE:
        zd_print_real(out, value);
        return true;
    default:
        return zd_print_logical_bytes(out, &field->logical, value);
    }
}

static bool fail_field(const parquet_reader *reader, size_t field, zd_error *err)
{
    if (reader->refusal.text[0] != '\0') {
        *err = reader->refusal;
        return false;
    }
    zd_slice name = zd_clip(zd_slice_of(reader->file->fields.items[field].name), 128);
    ZD_SCOPED(zd_text_free) char *part = zd_format("the field \"%.*s\"", ZD_SHOW(name));
    return zd_foreign_fail_damaged(reader->file, part, err);
}

static bool next_row(zd_foreign_file *file, zd_buf *row, bool *found, zd_error *err)
{
    parquet_reader *reader = file->reader;
    const zd_parquet_footer *footer = &reader->footer;
    while (reader->rows_left == 0 && reader->next_group < footer->groups.count)
        if (!start_row_group(reader, err))
            return false;
    *found = reader->rows_left > 0;
    if (!*found)
        return true;
    reader->rows_left--;
    file->bytes_done =
        (uint64_t)((double)file->rows_done / (double)footer->rows * (double)file->bytes);
    for (size_t i = 0; i < footer->fields.count; i++) {
        if (!file->fields.items[i].is_wanted)
            continue;
        zd_slice value;
        zd_foreign_start_member(file, i, row);
        if (!zd_parquet_chunk_next(&reader->chunks[i], &value) ||
            !print_value(row, &footer->fields.items[i], value))
            return fail_field(reader, i, err);
    }
    return true;
}

static void close_reader(void *context)
{
    parquet_reader *reader = context;
    for (size_t i = 0; reader->chunks != NULL && i < reader->footer.fields.count; i++)
        zd_parquet_chunk_close(&reader->chunks[i]);
    free(reader->chunks);
    zd_parquet_footer_free(&reader->footer);
    zd_buf_free(&reader->footer_bytes);
    zd_buf_free(&reader->packed);
    free(reader);
}

const zd_foreign_driver zd_foreign_parquet = {"Parquet", open_file, next_row, close_reader};
