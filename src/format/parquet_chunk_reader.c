/* Reads dictionary pages, and data pages of version 1 with plain values or dictionary indexes. */
#include "parquet_chunk_reader.h"

#include "compression.h"
#include "parquet_thrift.h"

#include <stdlib.h>

typedef struct {
    uint64_t type, bytes, packed_bytes, value_count, encoding;
} page_header;

void zd_parquet_chunk_open(zd_parquet_chunk_reader *chunk, const zd_field *field,
                           const zd_parquet_chunk_extent *extent, const char *bytes)
{
    /* The buffers are not reused, so that one large value does not keep its memory for good. */
    zd_parquet_chunk_close(chunk);
    *chunk = (zd_parquet_chunk_reader){
        .type = zd_parquet_type_of(field->type),
        .required = field->required,
        .codec = extent->codec,
        .page_bytes_max = ZD_MIN(extent->uncompressed_bytes, ZD_PARQUET_PAGE_BYTES_MAX),
        .pages = zd_scan_of((zd_slice){bytes, extent->bytes})};
}

/* The headers of a data page and of a dictionary page begin with the same two fields. */
static void take_page_details(zd_compact_reader details, page_header *header)
{
    while (zd_compact_next(&details))
        if (details.id == 1 /* num_values */)
            header->value_count = zd_compact_take_number(&details);
        else if (details.id == 2 /* encoding */)
            header->encoding = zd_compact_take_number(&details);
}

static page_header take_page_header(zd_scan *pages)
{
    page_header header = {0};
    for (zd_compact_reader fields = {.scan = pages}; zd_compact_next(&fields);)
        if (fields.id == 1 /* type */)
            header.type = zd_compact_take_number(&fields);
        else if (fields.id == 2 /* uncompressed_page_size */)
            header.bytes = zd_compact_take_number(&fields);
        else if (fields.id == 3 /* compressed_page_size */)
            header.packed_bytes = zd_compact_take_number(&fields);
        else if (fields.id == 5 /* data_page_header */ ||
                 fields.id == 7 /* dictionary_page_header */)
            take_page_details(zd_compact_take_struct(&fields), &header);
    return header;
}

static bool take_plain_cell(const zd_parquet_type *type, zd_scan *values, zd_buf *out)
{
    zd_slice value = zd_parquet_take_plain(values, type);
    if (!values->broken)
        zd_parquet_put_cell(out, type, value);
    return !values->broken;
}

static bool read_dictionary(zd_parquet_chunk_reader *chunk, const page_header *header)
{
    if (header->encoding != ZD_PARQUET_PLAIN || chunk->type.physical == ZD_PARQUET_BOOLEAN ||
        chunk->cell_starts.count > 0)
        return false;
    zd_scan values = zd_scan_of(zd_buf_slice(&chunk->page));
    zd_buf_reserve(&chunk->dictionary, chunk->page.len);
    ZD_PUSH(chunk->cell_starts, 0);
    for (uint64_t i = 0; i < header->value_count; i++) {
        if (!take_plain_cell(&chunk->type, &values, &chunk->dictionary))
            return false;
        ZD_PUSH(chunk->cell_starts, chunk->dictionary.len);
    }
    /* The data pages are much smaller. */
    zd_buf_free(&chunk->page);
    return true;
}

static bool start_data_page(zd_parquet_chunk_reader *chunk, const page_header *header)
{
    zd_scan body = zd_scan_of(zd_buf_slice(&chunk->page));
    if (!chunk->required)
        chunk->levels = (zd_rle_decoder){
            .scan = zd_scan_of(zd_take(&body, zd_parquet_take_length(&body))), .width = 1};

    zd_rle_decoder *values = &chunk->values;
    if (header->encoding == ZD_PARQUET_RLE_DICTIONARY) {
        unsigned width = zd_take_byte(&body);
        *values = (zd_rle_decoder){.scan = body, .width = width};
    } else if (header->encoding == ZD_PARQUET_PLAIN) {
        /* Plain booleans are like one packed run without its header. */
        *values = (zd_rle_decoder){.scan = body, .width = 1, .left = UINT64_MAX, .is_packed = true};
    } else {
        return false;
    }
    chunk->encoding = (zd_parquet_encoding)header->encoding;
    chunk->rows_left = header->value_count;
    return !body.broken && values->width <= ZD_RLE_WIDTH_MAX;
}

static bool read_page(zd_parquet_chunk_reader *chunk)
{
    page_header header = take_page_header(&chunk->pages);
    zd_slice packed = zd_take(&chunk->pages, header.packed_bytes);
    if (chunk->pages.broken || header.bytes > chunk->page_bytes_max ||
        !zd_decompress(chunk->codec, ZD_DEFLATE_GZIP, packed, header.bytes, &chunk->page) ||
        chunk->page.len != header.bytes)
        return false;
    if (header.type == ZD_PARQUET_DICTIONARY_PAGE)
        return read_dictionary(chunk, &header);
    return header.type == ZD_PARQUET_DATA_PAGE && start_data_page(chunk, &header);
}

static bool take_value(zd_parquet_chunk_reader *chunk, zd_buf *out)
{
    if (chunk->encoding == ZD_PARQUET_RLE_DICTIONARY) {
        size_t index = zd_rle_next(&chunk->values);
        if (index + 1 >= chunk->cell_starts.count)
            return false;
        const size_t *start = &chunk->cell_starts.items[index];
        zd_put(out, (zd_slice){chunk->dictionary.data + start[0], start[1] - start[0]});
    } else if (chunk->type.physical == ZD_PARQUET_BOOLEAN) {
        zd_cell_put_boolean(out, zd_rle_next(&chunk->values));
    } else {
        take_plain_cell(&chunk->type, &chunk->values.scan, out);
    }
    return !chunk->values.scan.broken;
}

bool zd_parquet_chunk_next(zd_parquet_chunk_reader *chunk, zd_buf *out)
{
    while (chunk->rows_left == 0)
        if (!read_page(chunk))
            return false;
    chunk->rows_left--;
    if (chunk->required || zd_rle_next(&chunk->levels) != 0)
        return take_value(chunk, out) && !chunk->levels.scan.broken;
    zd_put_byte(out, ZD_CELL_NULL);
    return !chunk->levels.scan.broken;
}

void zd_parquet_chunk_close(zd_parquet_chunk_reader *chunk)
{
    zd_buf_free(&chunk->dictionary);
    free(chunk->cell_starts.items);
    zd_buf_free(&chunk->page);
}
