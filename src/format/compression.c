/* Calls the compression libraries. */
#include "compression.h"

#include <assert.h>
#include <bzlib.h>
#include <lz4.h>
#include <lzma.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <threads.h>
#include <zlib.h>
#include <zstd.h>

/* Level 1 is zstd's fastest that still codes single bytes by their frequency. */
enum { zstd_level = 1, zlib_memory_level = 8 };

/* Making a context costs more than compressing a small page, so each thread keeps its own. */
typedef struct {
    ZSTD_CCtx *compressing;
    ZSTD_DCtx *decompressing;
} zstd_contexts;

static tss_t contexts_key;

static void free_contexts(void *pointer)
{
    zstd_contexts *contexts = pointer;
    ZSTD_freeCCtx(contexts->compressing);
    ZSTD_freeDCtx(contexts->decompressing);
    free(contexts);
}

static void create_contexts_key(void)
{
    int result = tss_create(&contexts_key, free_contexts);
    assert(result == thrd_success);
}

static const zstd_contexts *thread_contexts(void)
{
    static once_flag once = ONCE_FLAG_INIT;
    call_once(&once, create_contexts_key);
    zstd_contexts *contexts = tss_get(contexts_key);
    if (contexts == NULL) {
        contexts = zd_alloc(1, sizeof *contexts);
        *contexts = (zstd_contexts){ZSTD_createCCtx(), ZSTD_createDCtx()};
        int result = tss_set(contexts_key, contexts);
        assert(result == thrd_success && contexts->compressing && contexts->decompressing);
    }
    return contexts;
}

static bool compress_zstd(zd_slice bytes, zd_buf *out)
{
    size_t room = ZSTD_compressBound(bytes.len);
    size_t len = ZSTD_compressCCtx(thread_contexts()->compressing, zd_buf_reserve(out, room), room,
                                   bytes.data, bytes.len, zstd_level);
    if (ZSTD_isError(len))
        return false;
    out->len += len;
    return true;
}

static bool decompress_zstd(zd_slice packed, size_t bytes_max, zd_buf *out)
{
    size_t len =
        ZSTD_decompressDCtx(thread_contexts()->decompressing, zd_buf_reserve(out, bytes_max),
                            bytes_max, packed.data, packed.len);
    if (ZSTD_isError(len))
        return false;
    out->len = len;
    return true;
}

static bool compress_snappy(zd_slice bytes, zd_buf *out)
{
    size_t len = snappy_max_compressed_length(bytes.len);
    if (snappy_compress(bytes.data, bytes.len, zd_buf_reserve(out, len), &len) != SNAPPY_OK)
        return false;
    out->len += len;
    return true;
}

static bool decompress_snappy(zd_slice packed, size_t bytes_max, zd_buf *out)
{
    size_t len;
    if (snappy_uncompressed_length(packed.data, packed.len, &len) != SNAPPY_OK || len > bytes_max ||
        snappy_uncompress(packed.data, packed.len, zd_buf_reserve(out, len), &len) != SNAPPY_OK)
        return false;
    out->len = len;
    return true;
}

/* zlib takes the framing as a part of this parameter. */
static int window_bits(zd_deflate_framing framing)
{
    return framing == ZD_DEFLATE_GZIP ? MAX_WBITS + 16 : -MAX_WBITS;
}

static bool compress_deflate(zd_deflate_framing framing, zd_slice bytes, zd_buf *out)
{
    z_stream stream = {.next_in = (Bytef *)bytes.data, .avail_in = (uInt)bytes.len};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, window_bits(framing),
                     zlib_memory_level, Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    stream.avail_out = (uInt)deflateBound(&stream, bytes.len);
    stream.next_out = (Bytef *)zd_buf_reserve(out, stream.avail_out);
    bool ok = deflate(&stream, Z_FINISH) == Z_STREAM_END;
    out->len += stream.total_out;
    deflateEnd(&stream);
    return ok;
}

static bool decompress_deflate(zd_deflate_framing framing, zd_slice packed, size_t bytes_max,
                               zd_buf *out)
{
    z_stream stream = {.next_in = (Bytef *)packed.data,
                       .avail_in = (uInt)packed.len,
                       .next_out = (Bytef *)zd_buf_reserve(out, bytes_max),
                       .avail_out = (uInt)bytes_max};
    bool ok = inflateInit2(&stream, window_bits(framing)) == Z_OK &&
              inflate(&stream, Z_FINISH) == Z_STREAM_END;
    out->len = stream.total_out;
    inflateEnd(&stream);
    return ok;
}

bool zd_compress(zd_codec codec, zd_deflate_framing framing, zd_slice bytes, zd_buf *out,
                 zd_error *err)
{
    bool ok = true;
    switch (codec) {
    case ZD_CODEC_NULL:
        zd_put(out, bytes);
        break;
    case ZD_CODEC_DEFLATE:
        ok = compress_deflate(framing, bytes, out);
        break;
    case ZD_CODEC_SNAPPY:
        ok = compress_snappy(bytes, out);
        break;
    case ZD_CODEC_ZSTD:
        ok = compress_zstd(bytes, out);
        break;
    }
    return ok ||
           zd_fail(err, "cannot compress %zu bytes with %s", bytes.len, zd_codec_names[codec]);
}

bool zd_decompress(zd_codec codec, zd_deflate_framing framing, zd_slice packed, size_t bytes_max,
                   zd_buf *out)
{
    out->len = 0;
    switch (codec) {
    case ZD_CODEC_NULL:
        zd_put(out, packed);
        return packed.len <= bytes_max;
    case ZD_CODEC_DEFLATE:
        return decompress_deflate(framing, packed, bytes_max, out);
    case ZD_CODEC_SNAPPY:
        return decompress_snappy(packed, bytes_max, out);
    case ZD_CODEC_ZSTD:
        return decompress_zstd(packed, bytes_max, out);
    }
    return false;
}

/* Appends one block, as long as `out` stays within `bytes_max`. */
static bool append_lz4(zd_slice packed, size_t bytes_max, zd_buf *out)
{
    size_t room = bytes_max - out->len;
    int len =
        LZ4_decompress_safe(packed.data, zd_buf_reserve(out, room), (int)packed.len, (int)room);
    out->len += (size_t)ZD_MAX(len, 0);
    return len >= 0;
}

/* Hadoop gives the size of some bytes, and then the blocks that hold them, each after its size. */
static bool decompress_hadoop_lz4(zd_slice packed, size_t bytes_max, zd_buf *out)
{
    zd_scan scan = zd_scan_of(packed);
    while (!zd_scan_done(&scan)) {
        size_t end = out->len + zd_take_u32(&scan);
        while (out->len < end)
            if (end > bytes_max || !append_lz4(zd_take(&scan, zd_take_u32(&scan)), end, out))
                return false;
    }
    return !scan.broken;
}

static bool decompress_bzip2(zd_slice packed, size_t bytes_max, zd_buf *out)
{
    unsigned len = (unsigned)bytes_max;
    if (BZ2_bzBuffToBuffDecompress(zd_buf_reserve(out, bytes_max), &len, (char *)packed.data,
                                   (unsigned)packed.len, 0, 0) != BZ_OK)
        return false;
    out->len = len;
    return true;
}

static bool decompress_xz(zd_slice packed, size_t bytes_max, zd_buf *out)
{
    uint64_t memory_max = 80 * ZD_MIB; /* enough for xz's highest level */
    uint8_t *room = (uint8_t *)zd_buf_reserve(out, bytes_max);
    return lzma_stream_buffer_decode(&memory_max, 0, NULL, (const uint8_t *)packed.data,
                                     &(size_t){0}, packed.len, room, &out->len,
                                     bytes_max) == LZMA_OK;
}

bool zd_decompress_any(zd_read_codec codec, zd_deflate_framing framing, zd_slice packed,
                       size_t bytes_max, zd_buf *out)
{
    out->len = 0;
    switch (codec) {
    case ZD_READ_LZ4_HADOOP:
        if (decompress_hadoop_lz4(packed, bytes_max, out))
            return true;
        /* Old releases of Arrow wrote bare blocks under this codec's number. */
        out->len = 0;
        return append_lz4(packed, bytes_max, out);
    case ZD_READ_LZ4_RAW:
        return append_lz4(packed, bytes_max, out);
    case ZD_READ_BZIP2:
        return decompress_bzip2(packed, bytes_max, out);
    case ZD_READ_XZ:
        return decompress_xz(packed, bytes_max, out);
    case ZD_UNREADABLE_CODEC:
        return false;
    default:
        return zd_decompress((zd_codec)codec, framing, packed, bytes_max, out);
    }
}
