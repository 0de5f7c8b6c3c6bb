/* A chunk starts with a dictionary. It falls back to plain pages if the dictionary saves too little
 * in the first page, or once the dictionary is full. The data pages are of version 1, which every
 * engine reads. */
#include "parquet_chunk_writer.h"

#include "compression.h"

#include <stdlib.h>

/* A reader holds a page and the dictionary of every column, so both are smaller than is usual. */
static const size_t page_bytes = 64 * ZD_KIB, dictionary_bytes_max = ZD_MIB;
static const size_t page_rows = 20000;
/* A dictionary is judged once it has this many values, or is as large as a page. */
static const size_t sample_values = 1024, short_run_bytes = 256;
/* What a dictionary page adds in headers and in the footer. */
static const size_t dictionary_overhead_bytes = 48;

zd_parquet_chunk_writer zd_parquet_chunk_start(const zd_field *field)
{
    return (zd_parquet_chunk_writer){.field = field,
                                     .type = zd_parquet_type_of(field->type),
                                     .statistics = zd_parquet_statistics_for(field),
                                     .uses_dictionary = field->type.kind != ZD_BOOLEAN};
}

static void add_plain(zd_parquet_chunk_writer *chunk, zd_slice value, uint32_t count)
{
    zd_parquet_put_plain(&chunk->page.values, &chunk->type, value, count);
}

static void add_value(zd_parquet_chunk_writer *chunk, zd_slice value, uint32_t count)
{
    chunk->page.value_count += count;
    chunk->page.plain_bytes += count * zd_parquet_plain_size(&chunk->type, value);
    if (chunk->uses_dictionary) {
        size_t known = chunk->dictionary.ends.count;
        uint32_t index = zd_parquet_dictionary_index(&chunk->dictionary, &chunk->type, value);
        zd_rle_add(&chunk->page.indexes, index, count);
        /* A known value moves no bound, but each NaN must be counted. */
        if (index < known && chunk->statistics.nans == 0)
            return;
    } else {
        add_plain(chunk, value, count);
    }
    zd_parquet_statistics_add(&chunk->statistics, value, count);
}

void zd_parquet_chunk_add(zd_parquet_chunk_writer *chunk, zd_slice cell, uint32_t count)
{
    char scratch[ZD_PARQUET_WIDTH_MAX];
    chunk->page.rows += count;
    zd_rle_add(&chunk->page.levels, zd_cell_has_value(cell), count);
    if (zd_cell_has_value(cell))
        add_value(chunk, zd_parquet_value_of(&chunk->type, cell, scratch), count);
    else
        chunk->statistics.nulls += count;
}

/* Appends a page's header, and its compressed body. */
static bool put_page(zd_parquet_chunk_writer *chunk, zd_parquet_packer *packer,
                     zd_parquet_page_type type, zd_slice body, zd_error *err)
{
    if (body.len > ZD_PARQUET_PAGE_BYTES_MAX)
        return zd_fail(err, "column %s has a value that is too large for a Parquet page (1 GiB)",
                       chunk->field->name);
    packer->packed.len = 0;
    if (!zd_compress(packer->codec, ZD_DEFLATE_GZIP, body, &packer->packed, err))
        return false;
    packer->body_bytes += body.len;
    packer->packed_bytes += packer->packed.len;

    zd_buf *out = type == ZD_PARQUET_DATA_PAGE ? &chunk->data_pages : &chunk->dictionary_page;
    size_t start = out->len;
    zd_compact_writer header = {.out = out}, details;
    zd_compact_put_i32(&header, 1 /* type */, type);
    zd_compact_put_i32(&header, 2 /* uncompressed_page_size */, (int32_t)body.len);
    zd_compact_put_i32(&header, 3 /* compressed_page_size */, (int32_t)packer->packed.len);
    if (type == ZD_PARQUET_DATA_PAGE) {
        details = zd_compact_put_struct(&header, 5 /* data_page_header */);
        zd_compact_put_i32(&details, 1 /* num_values */, (int32_t)chunk->page.rows);
        zd_compact_put_i32(&details, 2 /* encoding */,
                           chunk->uses_dictionary ? ZD_PARQUET_RLE_DICTIONARY : ZD_PARQUET_PLAIN);
        zd_compact_put_i32(&details, 3 /* definition_level_encoding */, ZD_PARQUET_RLE);
        zd_compact_put_i32(&details, 4 /* repetition_level_encoding */, ZD_PARQUET_RLE);
    } else {
        details = zd_compact_put_struct(&header, 7 /* dictionary_page_header */);
        zd_compact_put_i32(&details, 1 /* num_values */, (int32_t)chunk->dictionary.ends.count);
        zd_compact_put_i32(&details, 2 /* encoding */, ZD_PARQUET_PLAIN);
    }
    zd_compact_end(&details);
    zd_compact_end(&header);
    chunk->uncompressed_bytes += out->len - start + body.len;
    zd_put(out, zd_buf_slice(&packer->packed));
    return true;
}

static unsigned index_width(const zd_parquet_chunk_writer *chunk)
{
    unsigned width = 1;
    while ((size_t)1 << width < chunk->dictionary.ends.count)
        width++;
    return width;
}

static void put_levels(zd_buf *body, const zd_rle_runs *levels)
{
    zd_put_u32(body, 0);
    size_t start = body->len;
    zd_rle_encode(body, levels, 1);
    zd_parquet_write_length(body->data + start - sizeof(uint32_t), body->len - start);
}

static void put_booleans(zd_buf *body, zd_slice values)
{
    for (size_t first = 0; first < values.len; first += 8) {
        int bits = 0;
        for (size_t i = first; i < ZD_MIN(first + 8, values.len); i++)
            bits |= (values.data[i] != 0) << (i - first);
        zd_put_byte(body, bits);
    }
}

static bool end_page(zd_parquet_chunk_writer *chunk, zd_parquet_packer *packer, zd_error *err)
{
    if (chunk->page.rows == 0)
        return true;
    zd_buf *body = &packer->body;
    body->len = 0;
    if (!chunk->field->required)
        put_levels(body, &chunk->page.levels);
    if (chunk->uses_dictionary) {
        zd_put_byte(body, (int)index_width(chunk));
        zd_rle_encode(body, &chunk->page.indexes, index_width(chunk));
    } else if (chunk->type.physical == ZD_PARQUET_BOOLEAN) {
        put_booleans(body, zd_buf_slice(&chunk->page.values));
    } else {
        zd_put(body, zd_buf_slice(&chunk->page.values));
    }
    if (!put_page(chunk, packer, ZD_PARQUET_DATA_PAGE, zd_buf_slice(body), err))
        return false;

    *(chunk->uses_dictionary ? &chunk->indexed_pages : &chunk->plain_pages) += 1;
    chunk->rows += chunk->page.rows;
    chunk->page.rows = chunk->page.value_count = 0;
    chunk->page.levels.count = chunk->page.indexes.count = 0;
    chunk->page.plain_bytes = chunk->page.values.len = 0;
    return true;
}

static size_t index_bytes(const zd_parquet_chunk_writer *chunk)
{
    size_t packed = (size_t)chunk->page.value_count * index_width(chunk) / 8;
    return ZD_MIN(packed, chunk->page.indexes.count * sizeof(uint32_t));
}

/* Whether values repeat only in short runs, as an order's amount does in the order's versions.
 * Compression removes such repeats faster than a dictionary does, and leaves fewer bytes. */
static bool has_only_short_runs(const zd_parquet_chunk_writer *chunk)
{
    size_t distinct = chunk->dictionary.ends.count, runs = chunk->page.indexes.count;
    return distinct >= sample_values && distinct > runs - runs / 32 &&
           chunk->page.plain_bytes < runs * short_run_bytes;
}

static bool dictionary_pays(const zd_parquet_chunk_writer *chunk)
{
    size_t bytes = chunk->dictionary.page.len + index_bytes(chunk) + dictionary_overhead_bytes;
    return bytes < chunk->page.plain_bytes * 2 / 3 && !has_only_short_runs(chunk);
}

/* If the dictionary saves too little, rewrites the first page with plain values. */
static void review_dictionary(zd_parquet_chunk_writer *chunk)
{
    if (!chunk->uses_dictionary || chunk->indexed_pages > 0 || dictionary_pays(chunk))
        return;
    ZD_EACH (run, chunk->page.indexes)
        add_plain(chunk, zd_parquet_dictionary_value(&chunk->dictionary, &chunk->type, run->value),
                  run->count);
    chunk->uses_dictionary = false;
    zd_parquet_dictionary_free(&chunk->dictionary);
}

static bool end_dictionary(zd_parquet_chunk_writer *chunk, zd_parquet_packer *packer, zd_error *err)
{
    bool ok = end_page(chunk, packer, err) && put_page(chunk, packer, ZD_PARQUET_DICTIONARY_PAGE,
                                                       zd_buf_slice(&chunk->dictionary.page), err);
    chunk->uses_dictionary = false;
    zd_parquet_dictionary_free(&chunk->dictionary);
    return ok;
}

bool zd_parquet_chunk_check(zd_parquet_chunk_writer *chunk, zd_parquet_packer *packer,
                            zd_error *err)
{
    if (chunk->page.rows >= page_rows || chunk->dictionary.page.len >= page_bytes ||
        chunk->dictionary.ends.count >= sample_values)
        review_dictionary(chunk);
    if (chunk->dictionary.page.len >= dictionary_bytes_max)
        return end_dictionary(chunk, packer, err);
    bool is_full = chunk->page.rows >= page_rows || chunk->page.values.len >= page_bytes;
    return !is_full || end_page(chunk, packer, err);
}

size_t zd_parquet_chunk_memory(const zd_parquet_chunk_writer *chunk)
{
    return zd_parquet_dictionary_memory(&chunk->dictionary) +
           (chunk->page.levels.capacity + chunk->page.indexes.capacity) * sizeof(zd_rle_run) +
           chunk->page.values.capacity + chunk->dictionary_page.capacity +
           chunk->data_pages.capacity;
}

size_t zd_parquet_chunk_unpacked_bytes(const zd_parquet_chunk_writer *chunk)
{
    return chunk->uses_dictionary ? chunk->dictionary.page.len + index_bytes(chunk)
                                  : chunk->page.values.len;
}

bool zd_parquet_chunk_finish(zd_parquet_chunk_writer *chunk, zd_parquet_packer *packer,
                             zd_error *err)
{
    review_dictionary(chunk);
    return (chunk->uses_dictionary ? end_dictionary : end_page)(chunk, packer, err);
}

static void put_encodings(zd_compact_writer *metadata, const zd_parquet_chunk_writer *chunk)
{
    zd_compact_put_list(metadata, 2 /* encodings */, ZD_COMPACT_I32, chunk->indexed_pages ? 3 : 2);
    zd_put_long(metadata->out, ZD_PARQUET_PLAIN);
    zd_put_long(metadata->out, ZD_PARQUET_RLE);
    if (chunk->indexed_pages > 0)
        zd_put_long(metadata->out, ZD_PARQUET_RLE_DICTIONARY);
}

static void put_page_count(zd_buf *out, zd_parquet_page_type type, zd_parquet_encoding encoding,
                           int32_t count)
{
    zd_compact_writer item = {.out = out};
    zd_compact_put_i32(&item, 1 /* page_type */, type);
    zd_compact_put_i32(&item, 2 /* encoding */, encoding);
    zd_compact_put_i32(&item, 3 /* count */, count);
    zd_compact_end(&item);
}

/* These tell an engine whether the dictionary has all the values, so that it can skip the chunk. */
static void put_page_counts(zd_compact_writer *metadata, const zd_parquet_chunk_writer *chunk)
{
    zd_buf *out = metadata->out;
    zd_compact_put_list(metadata, 13 /* encoding_stats */, ZD_COMPACT_STRUCT,
                        chunk->plain_pages ? 3 : 2);
    put_page_count(out, ZD_PARQUET_DICTIONARY_PAGE, ZD_PARQUET_PLAIN, 1);
    put_page_count(out, ZD_PARQUET_DATA_PAGE, ZD_PARQUET_RLE_DICTIONARY, chunk->indexed_pages);
    if (chunk->plain_pages > 0)
        put_page_count(out, ZD_PARQUET_DATA_PAGE, ZD_PARQUET_PLAIN, chunk->plain_pages);
}

void zd_parquet_chunk_describe(const zd_parquet_chunk_writer *chunk, zd_codec codec,
                               uint64_t offset, zd_buf *out)
{
    zd_compact_writer column = {.out = out};
    zd_compact_put_i64(&column, 2 /* file_offset, which is required but deprecated */, 0);
    zd_compact_writer metadata = zd_compact_put_struct(&column, 3 /* meta_data */);
    zd_compact_put_i32(&metadata, 1 /* type */, chunk->type.physical);
    put_encodings(&metadata, chunk);
    zd_compact_put_list(&metadata, 3 /* path_in_schema */, ZD_COMPACT_BINARY, 1);
    zd_compact_put_binary_item(out, zd_slice_of(chunk->field->name));
    zd_compact_put_i32(&metadata, 4 /* codec */, zd_parquet_codec_number(codec));
    zd_compact_put_i64(&metadata, 5 /* num_values */, chunk->rows);
    zd_compact_put_i64(&metadata, 6 /* total_uncompressed_size */, chunk->uncompressed_bytes);
    zd_compact_put_i64(&metadata, 7 /* total_compressed_size */,
                       chunk->dictionary_page.len + chunk->data_pages.len);
    zd_compact_put_i64(&metadata, 9 /* data_page_offset */, offset + chunk->dictionary_page.len);
    if (chunk->indexed_pages > 0)
        zd_compact_put_i64(&metadata, 11 /* dictionary_page_offset */, offset);
    zd_compact_writer statistics = zd_compact_put_struct(&metadata, 12 /* statistics */);
    zd_parquet_statistics_put(&statistics, &chunk->statistics);
    zd_compact_end(&statistics);
    if (chunk->indexed_pages > 0)
        put_page_counts(&metadata, chunk);
    zd_compact_end(&metadata);
    zd_compact_end(&column);
}

void zd_parquet_chunk_free(zd_parquet_chunk_writer *chunk)
{
    zd_parquet_statistics_free(&chunk->statistics);
    zd_parquet_dictionary_free(&chunk->dictionary);
    free(chunk->page.levels.items);
    free(chunk->page.indexes.items);
    zd_buf_free(&chunk->page.values);
    zd_buf_free(&chunk->dictionary_page);
    zd_buf_free(&chunk->data_pages);
}
