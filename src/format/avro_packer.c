/* Uses Avro-C to frame and compress blocks. Avro-C can't be trusted to write a whole file: its
 * header drops logical types, docs and field ids, it reports success after losing the end of the
 * file, and it never syncs. So it writes to a stream in memory, and the blocks are taken from
 * there. It lacks zstd, so those blocks are made without it. */
#include "zipperd/format/avro_file.h"

#include "compression.h"

#include <avro.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct zd_avro_packer {
    zd_codec codec;
    FILE *stream;
    avro_file_writer_t avro;
    size_t capacity; /* of Avro-C's block, which it fixes at the start */
    zd_buf written;
    zd_buf compressed; /* only for zstd */
};

static ssize_t take_from_avro(void *cookie, const char *data, size_t len)
{
    zd_put(cookie, (zd_slice){data, len});
    return (ssize_t)len;
}

static void stop(zd_avro_packer *packer)
{
    if (packer->avro != NULL)
        avro_file_writer_close(packer->avro);
    if (packer->stream != NULL)
        (void)fclose(packer->stream);
    zd_buf_free(&packer->written);
    zd_buf_free(&packer->compressed);
    *packer = (zd_avro_packer){.codec = packer->codec};
}

/* start() and pack() return an errno, because avro_strerror() is shared between threads. */
static int start(zd_avro_packer *packer, size_t capacity)
{
    stop(packer);
    packer->stream =
        fopencookie(&packer->written, "w", (cookie_io_functions_t){.write = take_from_avro});
    if (packer->stream == NULL || setvbuf(packer->stream, NULL, _IONBF, 0) != 0)
        return ENOMEM;

    /* Rows arrive encoded, so any schema will do. */
    avro_schema_t any = avro_schema_null();
    avro_file_writer_t avro;
    int result = avro_file_writer_create_with_codec_fp(packer->stream, "memory", false, any, &avro,
                                                       zd_codec_names[packer->codec], capacity);
    avro_schema_decref(any);
    if (result == 0) {
        packer->avro = avro;
        packer->capacity = capacity;
    }
    return result;
}

static int pack(zd_avro_packer *packer, const zd_avro_block *block)
{
    /* A large buffer that a huge row needed is released when small blocks follow. */
    size_t wanted = ZD_MAX(block->rows.len, 2 * (size_t)ZD_BLOCK_BYTES);
    int result =
        packer->capacity < wanted || packer->capacity > 4 * wanted ? start(packer, wanted) : 0;
    packer->written.len = 0;
    /* Avro-C only appends the bytes and counts the calls, so the first call passes all rows. */
    for (uint64_t row = 0; result == 0 && row < block->row_count; row++)
        result = avro_file_writer_append_encoded(packer->avro, block->rows.data,
                                                 row == 0 ? (int64_t)block->rows.len : 0);
    return result ? result : avro_file_writer_sync(packer->avro);
}

static bool pack_with_zstd(zd_avro_packer *packer, zd_avro_block *block, zd_error *err)
{
    packer->written.len = packer->compressed.len = 0;
    if (!zd_compress(ZD_CODEC_ZSTD, ZD_DEFLATE_RAW, block->rows, &packer->compressed, err))
        return false;
    zd_put_long(&packer->written, (int64_t)block->row_count);
    zd_put_sized(&packer->written, zd_buf_slice(&packer->compressed));
    block->stored = zd_buf_slice(&packer->written);
    return true;
}

zd_avro_packer *zd_avro_packer_new(zd_codec codec)
{
    zd_avro_packer *packer = zd_alloc(1, sizeof *packer);
    packer->codec = codec;
    return packer;
}

bool zd_avro_pack(zd_avro_packer *packer, zd_avro_block *block, zd_error *err)
{
    if (packer->codec == ZD_CODEC_ZSTD)
        return pack_with_zstd(packer, block, err);
    errno = pack(packer, block);
    if (errno != 0)
        return zd_fail_errno(err, "cannot compress a block of rows with %s",
                             zd_codec_names[packer->codec]);
    block->stored = (zd_slice){packer->written.data, packer->written.len - ZD_SYNC_BYTES};
    return true;
}

void zd_avro_packer_free(zd_avro_packer *packer)
{
    if (packer != NULL)
        stop(packer);
    free(packer);
}
