/* Borrowed bytes, a growing buffer, and the integer encodings that keys and records use. */
#pragma once

#include "zipperd/base/memory.h"

#include <endian.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const char *data;
    size_t len;
} zd_slice;

/* For printf's "%.*s". */
#define ZD_SHOW(slice) (int)(slice).len, (slice).data

static inline zd_slice zd_slice_of(const char *text)
{
    return (zd_slice){text, strlen(text)};
}

static inline zd_slice zd_slice_from(zd_slice slice, size_t start)
{
    return (zd_slice){slice.data + start, slice.len - start};
}

static inline bool zd_slice_starts(zd_slice slice, zd_slice prefix)
{
    return slice.len >= prefix.len &&
           (prefix.len == 0 || memcmp(slice.data, prefix.data, prefix.len) == 0);
}

static inline bool zd_slice_equal(zd_slice a, zd_slice b)
{
    return a.len == b.len && zd_slice_starts(a, b);
}

static inline bool zd_slice_is(zd_slice slice, const char *text)
{
    return zd_slice_equal(slice, zd_slice_of(text));
}

static inline int zd_slice_compare(zd_slice a, zd_slice b)
{
    size_t shared = ZD_MIN(a.len, b.len);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : ZD_COMPARE(a.len, b.len);
}

/* XXH3. Digests are stored, so this never changes. */
uint64_t zd_hash(zd_slice bytes, uint64_t seed);

/* Zero is an empty buffer. */
typedef struct {
    char *data;
    size_t len, capacity;
} zd_buf;

void zd_buf_grow(zd_buf *buf, size_t more);
void zd_buf_free(zd_buf *buf);
/* Leaves a NUL after the contents. */
void zd_buf_printf(zd_buf *buf, const char *format, ...) ZD_PRINTF(2, 3);
void zd_buf_vprintf(zd_buf *buf, const char *format, va_list args) ZD_PRINTF(2, 0);

/* Makes room for `more` bytes and returns where they go. The caller advances len. */
static inline char *zd_buf_reserve(zd_buf *buf, size_t more)
{
    if (buf->data == NULL || buf->capacity - buf->len < more)
        zd_buf_grow(buf, more);
    return buf->data + buf->len;
}

static inline zd_slice zd_buf_slice(const zd_buf *buf)
{
    return (zd_slice){buf->data ? buf->data : "", buf->len};
}

/* The contents as a C string. */
static inline const char *zd_buf_text(zd_buf *buf)
{
    *zd_buf_reserve(buf, 1) = '\0';
    return buf->data;
}

static inline void zd_put(zd_buf *buf, zd_slice bytes)
{
    if (bytes.len > 0)
        memcpy(zd_buf_reserve(buf, bytes.len), bytes.data, bytes.len);
    buf->len += bytes.len;
}

/* Replaces the contents of the buffer. */
static inline void zd_buf_set(zd_buf *buf, zd_slice bytes)
{
    buf->len = 0;
    zd_put(buf, bytes);
}

static inline void zd_put_byte(zd_buf *buf, int byte)
{
    *zd_buf_reserve(buf, 1) = (char)byte;
    buf->len++;
}

/* Big-endian, so that bytes sort as the numbers do. */
static inline void zd_put_u32(zd_buf *buf, uint32_t value)
{
    value = htobe32(value);
    zd_put(buf, (zd_slice){(const char *)&value, sizeof value});
}

static inline void zd_put_u64(zd_buf *buf, uint64_t value)
{
    value = htobe64(value);
    zd_put(buf, (zd_slice){(const char *)&value, sizeof value});
}

#define ZD_SIGN_BIT ((uint64_t)1 << 63)

enum { ZD_LONG_BYTES_MAX = 10 };

/* Writes an Avro long: zigzag, seven bits a byte. Returns the address after its last byte. */
static inline char *zd_write_long(char *at, int64_t value)
{
    uint64_t bits = ((uint64_t)value << 1) ^ (uint64_t)(value >> 63);
    for (; bits >= 0x80; bits >>= 7)
        *at++ = (char)(bits | 0x80);
    *at++ = (char)bits;
    return at;
}

static inline void zd_put_long(zd_buf *buf, int64_t value)
{
    char *at = zd_buf_reserve(buf, ZD_LONG_BYTES_MAX);
    buf->len += (size_t)(zd_write_long(at, value) - at);
}

/* Avro's bytes: a length, then the contents. */
static inline void zd_put_sized(zd_buf *buf, zd_slice bytes)
{
    zd_put_long(buf, (int64_t)bytes.len);
    zd_put(buf, bytes);
}

/* Reads what the zd_put functions wrote. Reading past the end gives zeros and sets `broken`, so
 * one check at the end of a record is enough. */
typedef struct {
    const char *at, *end;
    bool broken;
} zd_scan;

static inline zd_scan zd_scan_of(zd_slice bytes)
{
    return bytes.len ? (zd_scan){bytes.data, bytes.data + bytes.len, false} : (zd_scan){0};
}

static inline bool zd_scan_done(const zd_scan *scan)
{
    return scan->at == scan->end;
}

static inline zd_slice zd_scan_rest(const zd_scan *scan)
{
    return (zd_slice){scan->at, (size_t)(scan->end - scan->at)};
}

static inline void zd_scan_break(zd_scan *scan)
{
    scan->at = scan->end;
    scan->broken = true;
}

static inline zd_slice zd_take(zd_scan *scan, size_t len)
{
    if (len > zd_scan_rest(scan).len)
        zd_scan_break(scan);
    if (scan->broken || len == 0)
        return (zd_slice){"", 0};
    scan->at += len;
    return (zd_slice){scan->at - len, len};
}

static inline uint8_t zd_take_byte(zd_scan *scan)
{
    return (uint8_t)zd_take(scan, 1).data[0];
}

static inline uint32_t zd_take_u32(zd_scan *scan)
{
    uint32_t value = 0;
    zd_slice bytes = zd_take(scan, sizeof value);
    if (bytes.len == sizeof value)
        memcpy(&value, bytes.data, sizeof value);
    return be32toh(value);
}

static inline uint64_t zd_take_u64(zd_scan *scan)
{
    uint64_t value = 0;
    zd_slice bytes = zd_take(scan, sizeof value);
    if (bytes.len == sizeof value)
        memcpy(&value, bytes.data, sizeof value);
    return be64toh(value);
}

static inline int64_t zd_take_long(zd_scan *scan)
{
    /* Fast path: most values are lengths that fit in one byte. */
    if (__builtin_expect(!zd_scan_done(scan) && (*scan->at & 0x81) == 0, true))
        return *scan->at++ >> 1;
    uint64_t bits = 0;
    for (unsigned shift = 0; shift < 64 && !zd_scan_done(scan); shift += 7) {
        uint8_t byte = (uint8_t)*scan->at++;
        bits |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return (int64_t)(bits >> 1) ^ -(int64_t)(bits & 1);
    }
    zd_scan_break(scan);
    return 0;
}

static inline zd_slice zd_take_sized(zd_scan *scan)
{
    return zd_take(scan, (size_t)zd_take_long(scan));
}

/* The text is stored with its NUL, so that a reader can point into the record. */
static inline void zd_put_c_string(zd_buf *out, const char *text)
{
    zd_put_sized(out, (zd_slice){text, strlen(text) + 1});
}

static inline const char *zd_take_c_string(zd_scan *scan)
{
    zd_slice text = zd_take_sized(scan);
    if (text.len > 0 && text.data[text.len - 1] == '\0')
        return text.data;
    zd_scan_break(scan);
    return "";
}
