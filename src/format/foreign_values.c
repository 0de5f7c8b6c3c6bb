#include "foreign_values.h"

#include "zipperd/base/clock.h"
#include "zipperd/json/json.h"

static const int64_t nanos_per_micro = 1000, nanos_per_day = 1000 * ZD_DAY;
static const int64_t nanos_per_unit[] = {
    [ZD_SECONDS] = 1000000000, [ZD_MILLIS] = 1000000, [ZD_MICROS] = 1000, [ZD_NANOS] = 1};
enum { unsigned_long_digits = 20, uuid_bytes = 16 };

zd_source_type zd_logical_source_type(zd_logical_type logical, zd_kind stored)
{
    zd_type type = {.kind = ZD_STRING};
    switch (logical.kind) {
    case ZD_MEANS_ITSELF:
        type.kind = stored;
        break;
    case ZD_MEANS_UNSIGNED:
        type = stored == ZD_INT ? (zd_type){.kind = ZD_LONG}
                                : (zd_type){ZD_DECIMAL, unsigned_long_digits, 0};
        break;
    case ZD_MEANS_DECIMAL:
        if (logical.precision >= ZD_MAX(logical.scale, 1) &&
            logical.precision <= ZD_DECIMAL_DIGITS_MAX)
            type = (zd_type){ZD_DECIMAL, logical.precision, logical.scale};
        break;
    case ZD_MEANS_DATE:
        type.kind = ZD_DATE;
        break;
    case ZD_MEANS_INSTANT:
        type.kind = ZD_TIMESTAMP;
        break;
    case ZD_MEANS_WALL_TIME:
        type.kind = ZD_DATETIME;
        break;
    default:
        break;
    }
    return zd_source_type_of(type);
}

/* A day outside the years 1 to 9999 is printed as PostgreSQL's infinity, which is read alike. */
static bool print_if_infinite(zd_buf *out, int64_t day)
{
    if (day >= ZD_TIME_MIN / ZD_DAY && day <= ZD_TIME_MAX / ZD_DAY)
        return false;
    zd_put(out, zd_slice_of(day < 0 ? "\"-infinity\"" : "\"infinity\""));
    return true;
}

/* `skipped` is the number of characters to leave out at the start. */
static void print_clock(zd_buf *out, int64_t day, int64_t nanos, size_t skipped, const char *zone)
{
    zd_time_text time;
    int64_t micros = nanos / nanos_per_micro;
    size_t len = zd_wall_print(time.text, day * ZD_DAY + micros);
    zd_put_byte(out, '"');
    zd_put(out, (zd_slice){time.text + skipped, len - skipped});
    if (nanos % nanos_per_micro != 0)
        zd_buf_printf(out, "%s%03d", micros % ZD_SECOND == 0 ? ".000000" : "",
                      (int)(nanos % nanos_per_micro));
    zd_put(out, zd_slice_of(zone));
    zd_put_byte(out, '"');
}

void zd_print_time(zd_buf *out, int64_t day, int64_t nanos, bool is_instant)
{
    day += nanos / nanos_per_day - (nanos % nanos_per_day < 0);
    nanos = (nanos % nanos_per_day + nanos_per_day) % nanos_per_day;
    if (!print_if_infinite(out, day))
        print_clock(out, day, nanos, 0, is_instant ? "Z" : "");
}

void zd_print_logical_long(zd_buf *out, const zd_logical_type *logical, int64_t value)
{
    int64_t unit = nanos_per_unit[logical->unit], per_day = nanos_per_day / unit;
    switch (logical->kind) {
    case ZD_MEANS_DATE:
        if (!print_if_infinite(out, value))
            zd_json_print_string(out, zd_slice_of(zd_day_text((int32_t)value).text));
        return;
    case ZD_MEANS_INSTANT:
    case ZD_MEANS_WALL_TIME:
        zd_print_time(out, value / per_day, value % per_day * unit,
                      logical->kind == ZD_MEANS_INSTANT);
        return;
    case ZD_MEANS_TIME_OF_DAY:
        if (value < 0 || value >= per_day)
            break;
        print_clock(out, 0, value * unit, strlen("1970-01-01 "), "");
        return;
    case ZD_MEANS_UNSIGNED:
        zd_decimal_print(out, (zd_decimal){(uint64_t)value, 0});
        return;
    default:
        break;
    }
    zd_decimal_print(out,
                     (zd_decimal){value, logical->kind == ZD_MEANS_DECIMAL ? logical->scale : 0});
}

static void print_uuid(zd_buf *out, zd_slice bytes)
{
    static const size_t group_bytes[] = {4, 2, 2, 2, 6};
    zd_scan scan = zd_scan_of(bytes);
    for (size_t i = 0; i < ZD_COUNT(group_bytes); i++) {
        zd_put_byte(out, i == 0 ? '"' : '-');
        zd_put_hex(out, zd_take(&scan, group_bytes[i]));
    }
    zd_put_byte(out, '"');
}

bool zd_print_logical_bytes(zd_buf *out, const zd_logical_type *logical, zd_slice value)
{
    zd_decimal number = {.scale = logical->scale};
    if (logical->kind == ZD_MEANS_TEXT) {
        zd_json_print_string(out, value);
    } else if (logical->kind == ZD_MEANS_DECIMAL) {
        if (!zd_unscaled_read(value, &number.unscaled))
            return zd_unscaled_print(out, value, logical->scale);
        zd_decimal_print(out, number);
    } else if (logical->kind == ZD_MEANS_UUID && value.len == uuid_bytes) {
        print_uuid(out, value);
    } else {
        zd_put_byte(out, '"');
        zd_put_base64(out, value);
        zd_put_byte(out, '"');
    }
    return true;
}

void zd_print_real(zd_buf *out, zd_slice bytes)
{
    char text[ZD_JSON_REAL_BYTES];
    zd_json node = zd_json_of_real(bytes, text);
    zd_json_print(out, &node);
}
