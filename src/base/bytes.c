/* Hashing and growable byte buffers. */
#include "zipperd/base/bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t zd_hash(zd_slice bytes, uint64_t seed)
{
    if (bytes.len <= XXH3_MIDSIZE_MAX)
        return XXH3_64bits_withSeed(bytes.data, bytes.len, seed);
    /* For long input, XXH3 derives a whole secret from a seed. So mix the seed in afterwards. */
    uint64_t digest = htole64(XXH3_64bits(bytes.data, bytes.len));
    return XXH3_64bits_withSeed(&digest, sizeof digest, seed);
}

void zd_buf_grow(zd_buf *buf, size_t more)
{
    size_t needed = ZD_MAX(buf->len + more, 64);
    buf->capacity = ZD_MAX(needed, 2 * buf->capacity);
    buf->data = zd_realloc(buf->data, buf->capacity, 1);
}

void zd_buf_free(zd_buf *buf)
{
    free(buf->data);
    *buf = (zd_buf){0};
}

void zd_buf_vprintf(zd_buf *buf, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    size_t len = (size_t)vsnprintf(NULL, 0, format, args);
    (void)vsnprintf(zd_buf_reserve(buf, len + 1), len + 1, format, again);
    buf->len += len;
    va_end(again);
}

void zd_buf_printf(zd_buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    zd_buf_vprintf(buf, format, args);
    va_end(args);
}
