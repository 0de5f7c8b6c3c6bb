/* Reads zipperd's own Avro files. Avro-C is not used because it hides the blocks, and a rewrite
 * copies most blocks unchanged. */
#include "zipperd/format/avro_file.h"

#include "avro_header.h"
#include "compression.h"
#include "data_io.h"
#include "snappy_start.h"

#include <snappy-c.h>
#include <stdlib.h>

static const size_t read_bytes = 256 * ZD_KIB, two_longs_max = 20, peek_bytes = 1024;

struct zd_avro_reader {
    zd_data_input input;
    zd_buf window;
    size_t consumed; /* of the window */
};

bool zd_avro_fail_damaged(const zd_avro_reader *reader, zd_error *err)
{
    return zd_data_input_fail_damaged(&reader->input, err);
}

static zd_slice unread(const zd_avro_reader *reader)
{
    return zd_slice_from(zd_buf_slice(&reader->window), reader->consumed);
}

/* Makes `wanted` bytes available, or as many as the file has left. */
static bool fill(zd_avro_reader *reader, size_t wanted, zd_error *err)
{
    zd_data_input *input = &reader->input;
    zd_slice kept = unread(reader);
    if (kept.len >= wanted || input->offset == input->file.bytes)
        return true;
    if (kept.len > 0)
        memmove(reader->window.data, kept.data, kept.len);
    reader->window.len = kept.len;
    reader->consumed = 0;

    size_t len = ZD_MIN(ZD_MAX(wanted, read_bytes), input->file.bytes - input->offset);
    if (!zd_data_input_read(input, input->offset, len, &reader->window, err))
        return false;
    zd_data_input_advance(input, zd_slice_from(zd_buf_slice(&reader->window), kept.len));
    return true;
}

bool zd_avro_extract_rows(zd_slice file, zd_buf *rows)
{
    static const size_t deflate_ratio_max = 1032; /* which its format allows */
    zd_scan scan = zd_scan_of(file);
    bool is_deflated =
        zd_slice_is(zd_avro_take_header(&scan).codec, zd_codec_names[ZD_CODEC_DEFLATE]);
    rows->len = 0;
    if (zd_scan_done(&scan))
        return !scan.broken;
    zd_take_long(&scan);
    zd_slice block = zd_take_sized(&scan);
    if (zd_scan_rest(&scan).len != ZD_SYNC_BYTES)
        return false;
    if (is_deflated)
        return zd_decompress(ZD_CODEC_DEFLATE, ZD_DEFLATE_RAW, block, block.len * deflate_ratio_max,
                             rows);
    zd_put(rows, block);
    return true;
}

static bool skip_header(zd_avro_reader *reader, zd_error *err)
{
    for (size_t wanted = read_bytes; fill(reader, wanted, err); wanted *= 2) {
        zd_scan scan = zd_scan_of(unread(reader));
        zd_avro_take_header(&scan);
        if (!scan.broken) {
            reader->consumed = reader->window.len - zd_scan_rest(&scan).len;
            return true;
        }
        if (reader->input.offset == reader->input.file.bytes)
            return zd_avro_fail_damaged(reader, err);
    }
    return false;
}

zd_avro_reader *zd_avro_open(zd_storage *storage, const char *path, const zd_data_file *file,
                             zd_error *err)
{
    zd_avro_reader *reader = zd_alloc(1, sizeof *reader);
    if (zd_data_input_open(&reader->input, storage, path, file, err) && skip_header(reader, err))
        return reader;
    zd_avro_close(reader);
    return NULL;
}

bool zd_avro_unpack(zd_avro_block *block, zd_codec codec, size_t row_bytes_max, zd_buf *scratch)
{
    zd_scan scan = zd_scan_of(block->stored);
    zd_take_long(&scan);
    block->rows = zd_take_sized(&scan);
    if (codec == ZD_CODEC_NULL)
        return !scan.broken;
    /* Snappy's trailing CRC is skipped, because the file's checksum covers the same data. */
    if (codec == ZD_CODEC_SNAPPY)
        block->rows.len -= ZD_MIN(block->rows.len, sizeof(uint32_t));
    bool ok =
        zd_decompress(codec, ZD_DEFLATE_RAW, block->rows, ZD_BLOCK_BYTES + row_bytes_max, scratch);
    block->rows = zd_buf_slice(scratch);
    return ok;
}

zd_slice zd_avro_peek(zd_slice stored, zd_codec codec, size_t row_bytes_max, zd_buf *scratch,
                      size_t *row_bytes)
{
    zd_scan scan = zd_scan_of(stored);
    zd_take_long(&scan);
    *row_bytes = (size_t)zd_take_long(&scan);
    zd_slice start =
        zd_take(&scan, ZD_MIN(ZD_MIN(*row_bytes, peek_bytes), zd_scan_rest(&scan).len));
    if (codec == ZD_CODEC_NULL)
        return start;
    if (codec != ZD_CODEC_SNAPPY ||
        snappy_uncompressed_length(start.data, start.len, row_bytes) != SNAPPY_OK ||
        *row_bytes > ZD_BLOCK_BYTES + row_bytes_max)
        return zd_slice_of("");
    scratch->len = 0;
    char *rows = zd_buf_reserve(scratch, *row_bytes);
    size_t len = zd_snappy_start(start.data, start.len, rows);
    /* Snappy reports too many bytes for a block that runs past its stated length. */
    return len <= *row_bytes ? (zd_slice){rows, len} : zd_slice_of("");
}

bool zd_avro_next_block(zd_avro_reader *reader, zd_avro_block *block, zd_error *err)
{
    *block = (zd_avro_block){0};
    if (!fill(reader, two_longs_max, err))
        return false;
    if (unread(reader).len == 0)
        return zd_data_input_verify(&reader->input, err);

    zd_scan scan = zd_scan_of(unread(reader));
    block->row_count = (uint64_t)zd_take_long(&scan);
    size_t packed_len = (size_t)zd_take_long(&scan);
    size_t counts_len = unread(reader).len - zd_scan_rest(&scan).len;
    if (scan.broken || block->row_count == 0 || packed_len > reader->input.file.bytes)
        return zd_avro_fail_damaged(reader, err);

    size_t len = counts_len + packed_len + ZD_SYNC_BYTES;
    if (!fill(reader, len + two_longs_max + peek_bytes, err))
        return false;
    block->stored = (zd_slice){unread(reader).data, counts_len + packed_len};
    if (unread(reader).len < len)
        return zd_avro_fail_damaged(reader, err);
    reader->consumed += len;
    block->following = unread(reader);
    if (reader->input.file.codec == ZD_CODEC_NULL)
        block->rows = zd_slice_from(block->stored, counts_len);
    return true;
}

void zd_avro_close(zd_avro_reader *reader)
{
    if (reader == NULL)
        return;

    zd_data_input_close(&reader->input);
    zd_buf_free(&reader->window);
    free(reader);
}
