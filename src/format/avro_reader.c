/* Reads zipperd's own Avro files. Avro-C is not used because it hides the blocks, and a rewrite
 * copies most blocks unchanged. */
#include "zipperd/format/avro_file.h"

#include "snappy_start.h"

#include <snappy-c.h>
#include <stdlib.h>
#include <xxhash.h>
#include <zlib.h>

static const size_t read_bytes = 256 * ZD_KIB, two_longs_max = 20, peek_bytes = 1024;

struct zd_avro_reader {
    char *path;
    zd_data_file file;
    zd_storage *storage;
    XXH3_state_t *checksum;
    uint64_t offset; /* of the next read */
    zd_buf window;
    size_t consumed; /* of the window */
};

bool zd_avro_fail_damaged(const zd_avro_reader *reader, zd_error *err)
{
    return zd_fail_as(err, ZD_ERROR_CORRUPT,
                      "%s is damaged; `zipperd verify --repair` writes it again", reader->path);
}

static zd_slice unread(const zd_avro_reader *reader)
{
    return zd_slice_from(zd_buf_slice(&reader->window), reader->consumed);
}

/* Makes `wanted` bytes available, or as many as the file has left. */
static bool fill(zd_avro_reader *reader, size_t wanted, zd_error *err)
{
    zd_slice kept = unread(reader);
    if (kept.len >= wanted || reader->offset == reader->file.bytes)
        return true;
    if (kept.len > 0)
        memmove(reader->window.data, kept.data, kept.len);
    reader->window.len = kept.len;
    reader->consumed = 0;

    size_t len = ZD_MIN(ZD_MAX(wanted, read_bytes), reader->file.bytes - reader->offset);
    if (!zd_storage_read(reader->storage, reader->path, reader->offset, len, &reader->window,
                         err)) {
        if (zd_is_lost(err))
            err->kind = ZD_ERROR_CORRUPT;
        return false;
    }
    if (reader->window.len < kept.len + len)
        return zd_avro_fail_damaged(reader, err);
    XXH3_64bits_update(reader->checksum, reader->window.data + kept.len, len);
    reader->offset += len;
    return true;
}

static bool skip_header(zd_avro_reader *reader, zd_error *err)
{
    for (size_t wanted = read_bytes; fill(reader, wanted, err); wanted *= 2) {
        zd_scan scan = zd_scan_of(unread(reader));
        zd_take(&scan, strlen("Obj\1"));
        for (int64_t entries = zd_take_long(&scan); entries > 0 && !scan.broken; entries--) {
            zd_take_sized(&scan);
            zd_take_sized(&scan);
        }
        zd_take(&scan, 1 + ZD_SYNC_BYTES);
        if (!scan.broken) {
            reader->consumed = reader->window.len - zd_scan_rest(&scan).len;
            return true;
        }
        if (reader->offset == reader->file.bytes)
            return zd_avro_fail_damaged(reader, err);
    }
    return false;
}

zd_avro_reader *zd_avro_open(zd_storage *storage, const char *path, const zd_data_file *file,
                             zd_error *err)
{
    zd_avro_reader *reader = zd_alloc(1, sizeof *reader);
    reader->path = zd_format("%s", path);
    reader->file = *file;
    reader->checksum = XXH3_createState();
    reader->storage = storage;
    if ((XXH3_64bits_reset(reader->checksum) == XXH_OK ||
         zd_fail(err, "out of memory for %s", path)) &&
        skip_header(reader, err))
        return reader;
    zd_avro_close(reader);
    return NULL;
}

static bool uncompress_snappy(zd_slice packed, size_t bytes_max, zd_buf *rows)
{
    /* The block's trailing CRC is skipped, because the file's checksum covers the same data. */
    size_t packed_len = packed.len - ZD_MIN(packed.len, sizeof(uint32_t)), len;
    if (snappy_uncompressed_length(packed.data, packed_len, &len) != SNAPPY_OK || len > bytes_max ||
        snappy_uncompress(packed.data, packed_len, zd_buf_reserve(rows, len), &len) != SNAPPY_OK)
        return false;
    rows->len = len;
    return true;
}

static bool inflate_raw(zd_slice packed, size_t bytes_max, zd_buf *rows)
{
    z_stream stream = {.next_in = (Bytef *)packed.data,
                       .avail_in = (uInt)packed.len,
                       .next_out = (Bytef *)zd_buf_reserve(rows, bytes_max),
                       .avail_out = (uInt)bytes_max};
    bool ok =
        inflateInit2(&stream, -MAX_WBITS) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;
    rows->len = stream.total_out;
    inflateEnd(&stream);
    return ok;
}

bool zd_avro_unpack(zd_avro_block *block, zd_codec codec, size_t row_bytes_max, zd_buf *scratch)
{
    zd_scan scan = zd_scan_of(block->stored);
    zd_take_long(&scan);
    block->rows = zd_take_sized(&scan);
    if (codec == ZD_CODEC_NULL)
        return !scan.broken;
    scratch->len = 0;
    bool ok = (codec == ZD_CODEC_SNAPPY ? uncompress_snappy : inflate_raw)(
        block->rows, ZD_BLOCK_BYTES + row_bytes_max, scratch);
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
        return XXH3_64bits_digest(reader->checksum) == reader->file.checksum ||
               zd_avro_fail_damaged(reader, err);

    zd_scan scan = zd_scan_of(unread(reader));
    block->row_count = (uint64_t)zd_take_long(&scan);
    size_t packed_len = (size_t)zd_take_long(&scan);
    size_t counts_len = unread(reader).len - zd_scan_rest(&scan).len;
    if (scan.broken || block->row_count == 0 || packed_len > reader->file.bytes)
        return zd_avro_fail_damaged(reader, err);

    size_t len = counts_len + packed_len + ZD_SYNC_BYTES;
    if (!fill(reader, len + two_longs_max + peek_bytes, err))
        return false;
    block->stored = (zd_slice){unread(reader).data, counts_len + packed_len};
    if (unread(reader).len < len)
        return zd_avro_fail_damaged(reader, err);
    reader->consumed += len;
    block->following = unread(reader);
    if (reader->file.codec == ZD_CODEC_NULL)
        block->rows = zd_slice_from(block->stored, counts_len);
    return true;
}

void zd_avro_close(zd_avro_reader *reader)
{
    if (reader == NULL)
        return;

    XXH3_freeState(reader->checksum);
    zd_buf_free(&reader->window);

    free(reader->path);
    free(reader);
}
