/* Parquet's constants and types, and the conversion between cells and Parquet's values. Here a
 * value is in the plain encoding, but a byte array lacks its length and a boolean is a whole byte.
 */
#pragma once

#include "compression.h"

#include "zipperd/format/output.h"
#include "zipperd/schema/cell.h"

#define ZD_PARQUET_MAGIC "PAR1"

/* The numbers of these enums, and the ids of all Thrift fields, are those of parquet.thrift. */

typedef enum {
    ZD_PARQUET_BOOLEAN = 0,
    ZD_PARQUET_INT32 = 1,
    ZD_PARQUET_INT64 = 2,
    ZD_PARQUET_INT96 = 3,
    ZD_PARQUET_FLOAT = 4,
    ZD_PARQUET_DOUBLE = 5,
    ZD_PARQUET_BYTE_ARRAY = 6,
    ZD_PARQUET_FIXED_LEN_BYTE_ARRAY = 7,
} zd_parquet_physical;

typedef enum {
    ZD_PARQUET_PLAIN = 0,
    ZD_PARQUET_PLAIN_DICTIONARY = 2,
    ZD_PARQUET_RLE = 3,
    ZD_PARQUET_DELTA_BINARY_PACKED = 5,
    ZD_PARQUET_DELTA_LENGTH_BYTE_ARRAY = 6,
    ZD_PARQUET_DELTA_BYTE_ARRAY = 7,
    ZD_PARQUET_RLE_DICTIONARY = 8,
    ZD_PARQUET_BYTE_STREAM_SPLIT = 9,
} zd_parquet_encoding;

typedef enum {
    ZD_PARQUET_DATA_PAGE = 0,
    ZD_PARQUET_DICTIONARY_PAGE = 2,
    ZD_PARQUET_DATA_PAGE_V2 = 3
} zd_parquet_page_type;

int zd_parquet_codec_number(zd_codec codec);
zd_read_codec zd_parquet_codec_of(uint64_t number);

/* A page's size is an i32. Half of that range leaves room for what compression may add. */
enum { ZD_PARQUET_PAGE_BYTES_MAX = 1 << 30, ZD_PARQUET_WIDTH_MAX = 16 };

typedef struct {
    zd_kind kind;
    zd_parquet_physical physical;
    size_t width; /* of a value, or 0 for a byte array */
} zd_parquet_type;

zd_parquet_type zd_parquet_type_of(zd_type type);

/* Appends the items of FileMetaData.schema: the root, and then one for each field. */
void zd_parquet_put_schema(zd_buf *out, zd_fields fields);

/* The cell must have a value. The result points into the cell or into the scratch. */
zd_slice zd_parquet_value_of(const zd_parquet_type *type, zd_slice cell,
                             char scratch[static ZD_PARQUET_WIDTH_MAX]);
void zd_parquet_put_cell(zd_buf *out, const zd_parquet_type *type, zd_slice value);

/* These take a value of the physical type INT32 or INT64, and DOUBLE. */
static inline int64_t zd_parquet_integer(zd_slice value)
{
    uint32_t narrow;
    uint64_t wide;
    if (value.len == sizeof narrow) {
        memcpy(&narrow, value.data, sizeof narrow);
        return (int32_t)le32toh(narrow);
    }
    memcpy(&wide, value.data, sizeof wide);
    return (int64_t)le64toh(wide);
}

static inline double zd_parquet_double(zd_slice value)
{
    int64_t bits = zd_parquet_integer(value);
    double real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

/* A length, as four bytes in little-endian order. */
static inline void zd_parquet_write_length(char *at, size_t len)
{
    uint32_t stored = htole32((uint32_t)len);
    memcpy(at, &stored, sizeof stored);
}

static inline size_t zd_parquet_take_length(zd_scan *scan)
{
    return __builtin_bswap32(zd_take_u32(scan));
}

/* The size of a value in a plain page. */
static inline size_t zd_parquet_plain_size(const zd_parquet_type *type, zd_slice value)
{
    return value.len + (type->width ? 0 : sizeof(uint32_t));
}

/* Appends the value `count` times. */
static inline void zd_parquet_put_plain(zd_buf *out, const zd_parquet_type *type, zd_slice value,
                                        size_t count)
{
    size_t size = zd_parquet_plain_size(type, value);
    char *at = zd_buf_reserve(out, count * size);
    out->len += count * size;
    for (; count > 0; count--, at += size) {
        if (type->width == 0)
            zd_parquet_write_length(at, value.len);
        memcpy(at + size - value.len, value.data, value.len);
    }
}

static inline zd_slice zd_parquet_take_plain(zd_scan *scan, const zd_parquet_type *type)
{
    return zd_take(scan, type->width ? type->width : zd_parquet_take_length(scan));
}
