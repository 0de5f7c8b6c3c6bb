/* Reads dictionary pages, and data pages of both versions. */
#include "parquet_chunk_reader.h"

#include "parquet_thrift.h"

#include <stdlib.h>
#include <zlib.h>

/* A header is short, unless its statistics have long values. */
static const size_t usual_header_bytes = ZD_KIB, header_bytes_max = 16 * ZD_MIB;

typedef struct {
    uint64_t type, bytes, packed_bytes, value_count, encoding;
    uint64_t level_encoding;            /* in version 1 */
    uint64_t level_bytes, repeat_bytes; /* in version 2, which does not compress the levels */
    bool is_uncompressed, has_checksum;
    uint32_t checksum;
} page_header;

void zd_parquet_chunk_open(zd_parquet_chunk_reader *chunk, zd_parquet_type type, bool required,
                           const zd_parquet_chunk_extent *extent, zd_parquet_source source)
{
    /* The buffers are not reused, so that one large value does not keep its memory for good. */
    zd_parquet_chunk_close(chunk);
    *chunk = (zd_parquet_chunk_reader){type, required, source, .unread = *extent};
}

/* The headers of a data page and of a dictionary page begin with the same two fields. */
static void take_page_details(zd_compact_reader details, bool has_levels, page_header *header)
{
    while (zd_compact_next(&details))
        if (details.id == 1 /* num_values */)
            header->value_count = zd_compact_take_number(&details);
        else if (details.id == 2 /* encoding */)
            header->encoding = zd_compact_take_number(&details);
        else if (details.id == 3 /* definition_level_encoding */ && has_levels)
            header->level_encoding = zd_compact_take_number(&details);
}

static void take_v2_details(zd_compact_reader details, page_header *header)
{
    while (zd_compact_next(&details))
        if (details.id == 1 /* num_values */)
            header->value_count = zd_compact_take_number(&details);
        else if (details.id == 4 /* encoding */)
            header->encoding = zd_compact_take_number(&details);
        else if (details.id == 5 /* definition_levels_byte_length */)
            header->level_bytes = zd_compact_take_number(&details);
        else if (details.id == 6 /* repetition_levels_byte_length */)
            header->repeat_bytes = zd_compact_take_number(&details);
        else if (details.id == 7 /* is_compressed */)
            header->is_uncompressed = details.type == ZD_COMPACT_FALSE;
}

static page_header take_page_header(zd_scan *bytes)
{
    page_header header = {0};
    for (zd_compact_reader fields = {.scan = bytes}; zd_compact_next(&fields);) {
        header.has_checksum |= fields.id == 4;
        if (fields.id == 1 /* type */)
            header.type = zd_compact_take_number(&fields);
        else if (fields.id == 2 /* uncompressed_page_size */)
            header.bytes = zd_compact_take_number(&fields);
        else if (fields.id == 3 /* compressed_page_size */)
            header.packed_bytes = zd_compact_take_number(&fields);
        else if (fields.id == 4 /* crc */)
            header.checksum = (uint32_t)zd_compact_take_i32(&fields);
        else if (fields.id == 5 /* data_page_header */ ||
                 fields.id == 7 /* dictionary_page_header */)
            take_page_details(zd_compact_take_struct(&fields), fields.id == 5, &header);
        else if (fields.id == 8 /* data_page_header_v2 */)
            take_v2_details(zd_compact_take_struct(&fields), &header);
    }
    return header;
}

static zd_slice peek(const zd_parquet_chunk_reader *chunk, size_t len)
{
    return chunk->source.read(chunk->source.context, chunk->unread.start, len);
}

static void advance(zd_parquet_chunk_reader *chunk, size_t len)
{
    chunk->unread.start += len;
    chunk->unread.bytes -= len;
}

static bool has_room(const zd_parquet_chunk_reader *chunk, size_t more)
{
    return chunk->source.has_room == NULL || chunk->source.has_room(chunk->source.context, more);
}

static bool read_header(zd_parquet_chunk_reader *chunk, page_header *out)
{
    for (size_t len = usual_header_bytes; len <= header_bytes_max; len *= 4) {
        zd_slice bytes = peek(chunk, ZD_MIN(len, chunk->unread.bytes));
        zd_scan scan = zd_scan_of(bytes);
        *out = take_page_header(&scan);
        if (!scan.broken) {
            advance(chunk, bytes.len - zd_scan_rest(&scan).len);
            return true;
        }
        if (bytes.len < len)
            break;
    }
    return false;
}

/* Leaves the values in chunk->page, and the levels of version 2 in chunk->level_bytes. */
static bool read_body(zd_parquet_chunk_reader *chunk, const page_header *header)
{
    /* These limits keep a damaged header from asking for much memory. */
    uint64_t plain_bytes = header->repeat_bytes + header->level_bytes;
    if (header->packed_bytes > ZD_MIN(chunk->unread.bytes, INT32_MAX) ||
        header->bytes > ZD_MIN(chunk->unread.uncompressed_bytes, ZD_PARQUET_PAGE_BYTES_MAX) ||
        plain_bytes > ZD_MIN(header->bytes, header->packed_bytes) ||
        !has_room(chunk, header->packed_bytes + header->bytes))
        return false;
    zd_slice packed = peek(chunk, header->packed_bytes);
    advance(chunk, header->packed_bytes);
    if (packed.data == NULL || (header->has_checksum && crc32_z(0, (const Bytef *)packed.data,
                                                                packed.len) != header->checksum))
        return false;

    zd_buf_set(&chunk->level_bytes,
               (zd_slice){packed.data + header->repeat_bytes, header->level_bytes});
    packed = zd_slice_from(packed, plain_bytes);
    bool is_plain = header->is_uncompressed || packed.len == 0;
    return zd_decompress_any(is_plain ? ZD_READ_PLAIN : chunk->unread.codec, ZD_DEFLATE_GZIP,
                             packed, header->bytes - plain_bytes, &chunk->page) &&
           chunk->page.len == header->bytes - plain_bytes;
}

static bool read_dictionary(zd_parquet_chunk_reader *chunk, const page_header *header)
{
    if ((header->encoding != ZD_PARQUET_PLAIN && header->encoding != ZD_PARQUET_PLAIN_DICTIONARY) ||
        chunk->type.physical == ZD_PARQUET_BOOLEAN || chunk->dictionary_page.data != NULL ||
        header->value_count > chunk->page.len ||
        !has_room(chunk, header->value_count * sizeof(zd_slice)))
        return false;
    chunk->dictionary_page = chunk->page;
    chunk->page = (zd_buf){0};
    zd_scan values = zd_scan_of(zd_buf_slice(&chunk->dictionary_page));
    for (uint64_t i = 0; i < header->value_count && !values.broken; i++)
        ZD_PUSH(chunk->dictionary, zd_parquet_take_plain(&values, &chunk->type));
    return !values.broken;
}

static bool start_data_page(zd_parquet_chunk_reader *chunk, const page_header *header)
{
    zd_scan body = zd_scan_of(zd_buf_slice(&chunk->page));
    zd_slice levels = zd_buf_slice(&chunk->level_bytes);
    if (!chunk->required && header->type == ZD_PARQUET_DATA_PAGE) {
        if (header->level_encoding != ZD_PARQUET_RLE)
            return false;
        levels = zd_take(&body, zd_parquet_take_length(&body));
    }
    chunk->levels = (zd_rle_decoder){.scan = zd_scan_of(levels), .width = 1};
    chunk->rows_left = header->value_count;
    return !body.broken &&
           zd_parquet_values_start(&chunk->values, &chunk->type, header->encoding, body);
}

static bool read_page(zd_parquet_chunk_reader *chunk)
{
    page_header header;
    if (!read_header(chunk, &header) || !read_body(chunk, &header))
        return false;
    if (header.type == ZD_PARQUET_DICTIONARY_PAGE)
        return read_dictionary(chunk, &header);
    return (header.type == ZD_PARQUET_DATA_PAGE || header.type == ZD_PARQUET_DATA_PAGE_V2) &&
           start_data_page(chunk, &header);
}

bool zd_parquet_chunk_next(zd_parquet_chunk_reader *chunk, zd_slice *value)
{
    while (chunk->rows_left == 0)
        if (!read_page(chunk))
            return false;
    chunk->rows_left--;
    *value = (zd_slice){0};
    bool is_null = !chunk->required && zd_rle_next(&chunk->levels) == 0;
    return !chunk->levels.scan.broken &&
           (is_null ||
            zd_parquet_values_next(&chunk->values, &chunk->type, &chunk->dictionary, value));
}

size_t zd_parquet_chunk_held_bytes(const zd_parquet_chunk_reader *chunk)
{
    return chunk->dictionary_page.len + chunk->dictionary.count * sizeof(zd_slice) +
           chunk->page.len + chunk->level_bytes.len + chunk->values.value.len;
}

void zd_parquet_chunk_close(zd_parquet_chunk_reader *chunk)
{
    zd_buf_free(&chunk->dictionary_page);
    free(chunk->dictionary.items);
    zd_buf_free(&chunk->page);
    zd_buf_free(&chunk->level_bytes);
    zd_buf_free(&chunk->values.value);
    *chunk = (zd_parquet_chunk_reader){0};
}
