/* Compresses and decompresses whole blocks of bytes. */
#pragma once

#include "zipperd/config/config.h"

/* Avro stores deflate's output bare, and Parquet wraps it as gzip does. */
typedef enum { ZD_DEFLATE_RAW, ZD_DEFLATE_GZIP } zd_deflate_framing;

/* Appends to `out`. */
bool zd_compress(zd_codec codec, zd_deflate_framing framing, zd_slice bytes, zd_buf *out,
                 zd_error *err);
/* Replaces the contents of `out`. False if the input is damaged, or holds more than `bytes_max`. */
bool zd_decompress(zd_codec codec, zd_deflate_framing framing, zd_slice packed, size_t bytes_max,
                   zd_buf *out);

/* The codecs that zipperd reads. It writes only the first four. */
typedef enum {
    ZD_READ_PLAIN = ZD_CODEC_NULL,
    ZD_READ_DEFLATE = ZD_CODEC_DEFLATE,
    ZD_READ_SNAPPY = ZD_CODEC_SNAPPY,
    ZD_READ_ZSTD = ZD_CODEC_ZSTD,
    ZD_READ_LZ4_RAW,
    ZD_READ_LZ4_HADOOP,
    ZD_READ_BZIP2,
    ZD_READ_XZ,
    ZD_UNREADABLE_CODEC,
} zd_read_codec;

/* As zd_decompress. `bytes_max` and the input must be smaller than 2 GiB. */
bool zd_decompress_any(zd_read_codec codec, zd_deflate_framing framing, zd_slice packed,
                       size_t bytes_max, zd_buf *out);
