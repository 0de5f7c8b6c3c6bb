/* Collects and writes statistics, in the order that Parquet defines for each type. */
#include "parquet_statistics.h"

#include "zipperd/base/text.h"

#include <math.h>

/* Enough for most keys and for every datetime. */
static const size_t short_bound_bytes = 48;

/* The column `file_path` of Iceberg's position delete files. Engines apply such a file to a single
 * data file only if the column's two bounds are equal, so they must be whole. */
enum { id_file_path = 2147483546 };

zd_parquet_statistics zd_parquet_statistics_for(const zd_field *field)
{
    return (zd_parquet_statistics){.type = zd_parquet_type_of(field->type),
                                   .bound_bytes_max = field->id == id_file_path
                                                          ? ZD_PARQUET_PAGE_BYTES_MAX
                                                          : short_bound_bytes};
}

static inline bool is_less(zd_parquet_physical physical, zd_slice a, zd_slice b)
{
    switch (physical) {
    case ZD_PARQUET_INT32:
    case ZD_PARQUET_INT64:
        return zd_parquet_integer(a) < zd_parquet_integer(b);
    case ZD_PARQUET_DOUBLE:
        return zd_parquet_double(a) < zd_parquet_double(b);
    case ZD_PARQUET_FIXED_LEN_BYTE_ARRAY: /* a decimal, whose first byte has the sign */
        if (a.data[0] != b.data[0])
            return (int8_t)a.data[0] < (int8_t)b.data[0];
        return zd_slice_compare(a, b) < 0;
    default:
        return zd_slice_compare(a, b) < 0;
    }
}

void zd_parquet_statistics_add(zd_parquet_statistics *statistics, zd_slice value, uint64_t count)
{
    zd_parquet_physical physical = statistics->type.physical;
    if (physical == ZD_PARQUET_DOUBLE && isnan(zd_parquet_double(value))) {
        statistics->nans += count;
        return;
    }
    /* Cutting values keeps their order. The extra byte tells later that a value was too long. */
    value.len = ZD_MIN(value.len, statistics->bound_bytes_max + 1);
    if (!statistics->has_values) {
        zd_buf_set(&statistics->least, value);
        zd_buf_set(&statistics->greatest, value);
        statistics->has_values = true;
    } else if (is_less(physical, zd_buf_slice(&statistics->greatest), value)) {
        zd_buf_set(&statistics->greatest, value);
    } else if (is_less(physical, value, zd_buf_slice(&statistics->least))) {
        zd_buf_set(&statistics->least, value);
    }
}

void zd_parquet_statistics_merge(zd_parquet_statistics *into, const zd_parquet_statistics *from)
{
    into->nulls += from->nulls;
    into->nans += from->nans;
    if (from->has_values) {
        zd_parquet_statistics_add(into, zd_buf_slice(&from->least), 0);
        zd_parquet_statistics_add(into, zd_buf_slice(&from->greatest), 0);
    }
}

/* A bound of a string must be valid UTF-8 too. */
static zd_slice prefix(const zd_parquet_statistics *statistics, zd_slice value, size_t len_max)
{
    return statistics->type.kind == ZD_BYTES ? (zd_slice){value.data, ZD_MIN(value.len, len_max)}
                                             : zd_clip(value, len_max);
}

/* Finds a short value above the greatest one, by raising the last byte of a prefix. */
static bool round_up(const zd_parquet_statistics *statistics, zd_buf *upper)
{
    zd_slice value = zd_buf_slice(&statistics->greatest);
    for (zd_slice start = prefix(statistics, value, statistics->bound_bytes_max); start.len > 0;
         start = prefix(statistics, value, start.len - 1)) {
        uint8_t last = (uint8_t)start.data[start.len - 1];
        if (statistics->type.kind == ZD_BYTES ? last != 0xff : last != 0x7f && last != 0xbf) {
            zd_buf_set(upper, start);
            upper->data[upper->len - 1] = (char)(last + 1);
            return true;
        }
    }
    return false;
}

/* Some readers order -0.0 before 0.0, so the specification has a bound of zero include both. */
static void set_sign_of_zero(zd_buf *bound, bool negative)
{
    uint64_t zero = htole64(negative ? ZD_SIGN_BIT : 0);
    if (zd_parquet_double(zd_buf_slice(bound)) == 0)
        zd_buf_set(bound, (zd_slice){(const char *)&zero, sizeof zero});
}

bool zd_parquet_statistics_bounds(const zd_parquet_statistics *statistics, zd_buf *lower,
                                  zd_buf *upper)
{
    /* Engines take NaN to be the greatest double, and would skip it by bounds that leave it out. */
    if (!statistics->has_values || statistics->nans > 0)
        return false;
    zd_buf_set(lower,
               prefix(statistics, zd_buf_slice(&statistics->least), statistics->bound_bytes_max));
    if (statistics->greatest.len > statistics->bound_bytes_max)
        return round_up(statistics, upper);
    zd_buf_set(upper, zd_buf_slice(&statistics->greatest));
    if (statistics->type.physical == ZD_PARQUET_DOUBLE) {
        set_sign_of_zero(lower, true);
        set_sign_of_zero(upper, false);
    }
    return true;
}

void zd_parquet_statistics_put(zd_compact_writer *writer, const zd_parquet_statistics *statistics)
{
    ZD_SCOPED(zd_buf_free) zd_buf lower = {0};
    ZD_SCOPED(zd_buf_free) zd_buf upper = {0};
    zd_compact_put_i64(writer, 3 /* null_count */, statistics->nulls);
    if (zd_parquet_statistics_bounds(statistics, &lower, &upper)) {
        zd_compact_put_binary(writer, 5 /* max_value */, zd_buf_slice(&upper));
        zd_compact_put_binary(writer, 6 /* min_value */, zd_buf_slice(&lower));
        zd_compact_put_bool(
            writer, 7 /* is_max_value_exact */,
            zd_slice_equal(zd_buf_slice(&upper), zd_buf_slice(&statistics->greatest)));
        zd_compact_put_bool(writer, 8 /* is_min_value_exact */,
                            zd_slice_equal(zd_buf_slice(&lower), zd_buf_slice(&statistics->least)));
    }
    if (statistics->type.physical == ZD_PARQUET_DOUBLE)
        zd_compact_put_i64(writer, 9 /* nan_count */, statistics->nans);
}

void zd_parquet_statistics_free(zd_parquet_statistics *statistics)
{
    zd_buf_free(&statistics->least);
    zd_buf_free(&statistics->greatest);
}
