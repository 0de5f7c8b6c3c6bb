/* Compresses and frames a block of an Avro file: its count of rows, its size, and its contents. */
#include "zipperd/format/avro_file.h"

#include "compression.h"

#include <libdeflate.h>

enum { header_bytes_max = 2 * ZD_LONG_BYTES_MAX };

bool zd_avro_pack(zd_avro_block *block, zd_codec codec, zd_buf *scratch, zd_error *err)
{
    /* The header depends on the compressed size. Leaving room for it saves moving the contents. */
    scratch->len = 0;
    zd_buf_reserve(scratch, header_bytes_max);
    scratch->len = header_bytes_max;
    if (!zd_compress(codec, ZD_DEFLATE_RAW, block->rows, scratch, err))
        return false;
    /* Unlike zlib, libdeflate computes the CRC with the processor's instructions if it has them. */
    if (codec == ZD_CODEC_SNAPPY)
        zd_put_u32(scratch, libdeflate_crc32(0, block->rows.data, block->rows.len));

    char header[header_bytes_max];
    char *end = zd_write_long(header, (int64_t)block->row_count);
    end = zd_write_long(end, (int64_t)(scratch->len - header_bytes_max));
    size_t len = (size_t)(end - header), start = header_bytes_max - len;
    memcpy(scratch->data + start, header, len);
    block->stored = zd_slice_from(zd_buf_slice(scratch), start);
    return true;
}
