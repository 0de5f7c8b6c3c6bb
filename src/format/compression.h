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
