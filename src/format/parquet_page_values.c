#include "parquet_page_values.h"

/* A page of nulls may have no bytes here at all, so damage shows only when a value is taken. */
bool zd_parquet_values_start(zd_parquet_page_values *values, const zd_parquet_type *type,
                             uint64_t encoding, zd_scan bytes)
{
    if (encoding > ZD_PARQUET_BYTE_STREAM_SPLIT)
        return false;
    values->value.len = 0;
    *values =
        (zd_parquet_page_values){(zd_parquet_encoding)encoding, bytes, .value = values->value};
    switch (encoding) {
    case ZD_PARQUET_PLAIN:
        /* Plain booleans are like one packed run without its header. */
        values->runs =
            (zd_rle_decoder){.scan = bytes, .width = 1, .left = UINT64_MAX, .is_packed = true};
        return true;
    case ZD_PARQUET_RLE:
        zd_parquet_take_length(&bytes);
        values->runs = (zd_rle_decoder){.scan = bytes, .width = 1};
        return type->physical == ZD_PARQUET_BOOLEAN;
    case ZD_PARQUET_PLAIN_DICTIONARY:
    case ZD_PARQUET_RLE_DICTIONARY:
        values->encoding = ZD_PARQUET_RLE_DICTIONARY;
        values->runs.width = zd_take_byte(&bytes);
        values->runs.scan = bytes;
        return values->runs.width <= ZD_RLE_WIDTH_MAX;
    case ZD_PARQUET_DELTA_BINARY_PACKED:
        values->numbers = zd_delta_open(bytes);
        return type->physical == ZD_PARQUET_INT32 || type->physical == ZD_PARQUET_INT64;
    case ZD_PARQUET_DELTA_BYTE_ARRAY:
    case ZD_PARQUET_DELTA_LENGTH_BYTE_ARRAY:
        if (encoding == ZD_PARQUET_DELTA_BYTE_ARRAY) {
            values->prefixes = zd_delta_open(bytes);
            bytes = zd_delta_rest(values->prefixes);
        }
        values->numbers = zd_delta_open(bytes);
        values->bytes = zd_delta_rest(values->numbers);
        return type->physical >= ZD_PARQUET_BYTE_ARRAY;
    case ZD_PARQUET_BYTE_STREAM_SPLIT:
        return type->width > 0 && zd_scan_rest(&bytes).len % type->width == 0;
    default:
        return false;
    }
}

static bool next_integer(zd_parquet_page_values *values, size_t width, zd_slice *out)
{
    uint64_t bits = htole64(zd_delta_next(&values->numbers));
    zd_buf_set(&values->value, (zd_slice){(const char *)&bits, width});
    *out = zd_buf_slice(&values->value);
    return !values->numbers.scan.broken;
}

/* In DELTA_BYTE_ARRAY, a value starts with a part of the one before it. */
static bool next_byte_array(zd_parquet_page_values *values, size_t width, zd_slice *out)
{
    *out = zd_take(&values->bytes, (uint32_t)zd_delta_next(&values->numbers));
    if (values->encoding == ZD_PARQUET_DELTA_BYTE_ARRAY) {
        uint32_t shared = (uint32_t)zd_delta_next(&values->prefixes);
        if (shared > values->value.len || values->prefixes.scan.broken)
            return false;
        values->value.len = shared;
        zd_put(&values->value, *out);
        *out = zd_buf_slice(&values->value);
    }
    return !values->bytes.broken && !values->numbers.scan.broken &&
           (width == 0 || out->len == width);
}

/* The first bytes of all values come first, then the second bytes, and so on. */
static bool next_of_streams(zd_parquet_page_values *values, size_t width, zd_slice *out)
{
    size_t count = zd_scan_rest(&values->bytes).len / width;
    if (values->index == count)
        return false;
    char *value = zd_buf_reserve(&values->value, width);
    for (size_t i = 0; i < width; i++)
        value[i] = values->bytes.at[i * count + values->index];
    values->index++;
    *out = (zd_slice){value, width};
    return true;
}

bool zd_parquet_values_next(zd_parquet_page_values *values, const zd_parquet_type *type,
                            const zd_parquet_entries *dictionary, zd_slice *out)
{
    switch (values->encoding) {
    case ZD_PARQUET_RLE_DICTIONARY: {
        size_t index = zd_rle_next(&values->runs);
        if (index >= dictionary->count)
            return false;
        *out = dictionary->items[index];
        return !values->runs.scan.broken;
    }
    case ZD_PARQUET_DELTA_BINARY_PACKED:
        return next_integer(values, type->width, out);
    case ZD_PARQUET_DELTA_LENGTH_BYTE_ARRAY:
    case ZD_PARQUET_DELTA_BYTE_ARRAY:
        return next_byte_array(values, type->width, out);
    case ZD_PARQUET_BYTE_STREAM_SPLIT:
        return next_of_streams(values, type->width, out);
    default:
        if (type->physical == ZD_PARQUET_BOOLEAN) {
            *out = (zd_slice){zd_rle_next(&values->runs) ? "\1" : "\0", 1};
            return !values->runs.scan.broken;
        }
        *out = zd_parquet_take_plain(&values->bytes, type);
        return !values->bytes.broken;
    }
}
