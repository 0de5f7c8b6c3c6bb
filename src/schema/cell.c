#include "zipperd/schema/cell.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/text.h"

#include <math.h>
#include <stdlib.h>

void zd_cell_put_boolean(zd_buf *out, bool value)
{
    zd_put_byte(out, ZD_CELL_VALUE);
    zd_put_byte(out, value);
}

void zd_cell_put_double(zd_buf *out, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = htole64(bits);
    zd_put_byte(out, ZD_CELL_VALUE);
    zd_put(out, (zd_slice){(const char *)&bits, sizeof bits});
}

void zd_cell_put_decimal(zd_buf *out, zd_int128 unscaled)
{
    char bytes[16];
    zd_cell_put_bytes(out, zd_unscaled_write(unscaled, bytes));
}

void zd_cell_put_wall(zd_buf *out, int64_t wall)
{
    /* The text is short enough for its length to take one byte. */
    char *cell = zd_buf_reserve(out, 2 + sizeof(zd_time_text));
    size_t len = zd_wall_print(cell + 2, wall);
    cell[0] = ZD_CELL_VALUE;
    cell[1] = (char)(2 * len);
    out->len += 2 + len;
}

void zd_cell_put_time(zd_buf *out, zd_kind kind, const zd_zone *zone, int64_t instant)
{
    /* A zone's offset can carry 0001-01-01, a common stand-in for "unset", out of the years that
     * readers take. */
    int64_t time = kind == ZD_TIMESTAMP ? instant : zd_zone_wall(zone, instant);
    time = ZD_MAX(time, ZD_TIME_MIN);
    time = ZD_MIN(time, ZD_TIME_MAX);
    if (kind == ZD_DATETIME)
        zd_cell_put_wall(out, time);
    else
        zd_cell_put_long(out, kind == ZD_DATE ? zd_day_of(time) : time);
}

int64_t zd_cell_long(zd_slice cell)
{
    zd_scan scan = zd_scan_of(zd_slice_from(cell, 1));
    return zd_take_long(&scan);
}

zd_slice zd_cell_bytes(zd_slice cell)
{
    zd_scan scan = zd_scan_of(zd_slice_from(cell, 1));
    return zd_take_sized(&scan);
}

bool zd_cell_boolean(zd_slice cell)
{
    return cell.data[1] != 0;
}

static uint64_t double_bits(zd_slice cell)
{
    uint64_t bits;
    memcpy(&bits, cell.data + 1, sizeof bits);
    return le64toh(bits);
}

double zd_cell_double(zd_slice cell)
{
    uint64_t bits = double_bits(cell);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

zd_int128 zd_cell_unscaled(zd_slice cell)
{
    zd_int128 unscaled = 0;
    zd_unscaled_read(zd_cell_bytes(cell), &unscaled);
    return unscaled;
}

int64_t zd_cell_instant(zd_slice cell, zd_kind kind, const zd_zone *zone, int64_t near)
{
    if (kind == ZD_TIMESTAMP)
        return zd_cell_long(cell);
    if (kind == ZD_DATE)
        return zd_zone_instant(zone, zd_cell_long(cell) * ZD_DAY);
    zd_slice text = zd_cell_bytes(cell);
    int64_t wall = text.len >= ZD_WALL_BYTES_MIN ? zd_wall_read(text) : INT64_MIN;
    /* zipperd wrote this text, so only damage gives a time that is out of range. */
    return wall >= ZD_TIME_MIN && wall <= ZD_TIME_MAX ? zd_zone_instant_near(zone, wall, near)
                                                      : near;
}

int64_t zd_bound_instant(const zd_table *table, int64_t instant)
{
    zd_kind kind = zd_bound_kind(table);
    if (kind == ZD_TIMESTAMP)
        return instant;
    int64_t wall = zd_zone_wall(table->zone, instant);
    return zd_zone_instant(table->zone, kind == ZD_DATE ? zd_day_of(wall) * ZD_DAY : wall);
}

/* Unsigned numbers that sort as the doubles do, with NaN last and the two zeros as one. */
static uint64_t sortable_double(zd_slice cell)
{
    uint64_t bits = double_bits(cell);
    return bits & ZD_SIGN_BIT ? -bits : bits | ZD_SIGN_BIT;
}

int zd_cell_compare(zd_slice a, zd_slice b, zd_kind kind)
{
    switch (kind) {
    case ZD_STRING:
    case ZD_BYTES:
    case ZD_DATETIME:
        return zd_slice_compare(zd_cell_bytes(a), zd_cell_bytes(b));
    case ZD_DOUBLE:
        return ZD_COMPARE(sortable_double(a), sortable_double(b));
    case ZD_DECIMAL:
        return ZD_COMPARE(zd_cell_unscaled(a), zd_cell_unscaled(b));
    case ZD_BOOLEAN:
        return zd_cell_boolean(a) - zd_cell_boolean(b);
    default:
        return ZD_COMPARE(zd_cell_long(a), zd_cell_long(b));
    }
}

static void print_double(zd_buf *out, double value)
{
    if (!isfinite(value)) {
        zd_put(out, zd_slice_of(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity"));
        return;
    }
    /* The fewest digits that read back as the same number. */
    size_t start = out->len;
    int digits = 15;
    do {
        out->len = start;
        zd_buf_printf(out, "%.*g", digits++, value);
    } while (strtod(out->data + start, NULL) != value);
}

static void print_timestamp(zd_buf *out, int64_t instant, const zd_zone *zone)
{
    /* The last second of 9999 in UTC, a common "never", is in the year 10000 further east. */
    int64_t wall = zd_zone_wall(zone, instant);
    if (wall < ZD_TIME_MIN || wall > ZD_TIME_MAX)
        wall = instant;
    /* Old local mean times are off by seconds, which an ISO offset can't say. */
    int minutes = (int)((wall - instant) / (60 * ZD_SECOND));
    zd_buf_printf(out, "%s%c%02d:%02d", zd_wall_text(instant + ZD_SECOND * 60 * minutes).text,
                  minutes < 0 ? '-' : '+', abs(minutes) / 60, abs(minutes) % 60);
}

void zd_cell_print(zd_buf *out, zd_slice cell, zd_type type, const zd_zone *zone)
{
    switch (type.kind) {
    case ZD_STRING:
    case ZD_DATETIME:
        zd_put(out, zd_cell_bytes(cell));
        break;
    case ZD_BYTES:
        zd_put_base64(out, zd_cell_bytes(cell));
        break;
    case ZD_INT:
    case ZD_LONG:
        zd_decimal_print(out, (zd_decimal){zd_cell_long(cell), 0});
        break;
    case ZD_DOUBLE:
        print_double(out, zd_cell_double(cell));
        break;
    case ZD_BOOLEAN:
        zd_put(out, zd_slice_of(zd_cell_boolean(cell) ? "true" : "false"));
        break;
    case ZD_DECIMAL:
        zd_decimal_print(out, (zd_decimal){zd_cell_unscaled(cell), type.scale});
        break;
    case ZD_DATE:
        zd_put(out, zd_slice_of(zd_day_text((int32_t)zd_cell_long(cell)).text));
        break;
    case ZD_TIMESTAMP:
        print_timestamp(out, zd_cell_long(cell), zone);
        break;
    }
}

/* A NUL becomes 00 FF and the end is 00 01, so a text sorts ahead of all that extend it. */
static void put_terminated(zd_buf *key, zd_slice text)
{
    for (const char *nul; (nul = memchr(text.data, '\0', text.len)) != NULL;) {
        size_t len = (size_t)(nul - text.data) + 1;
        zd_put(key, (zd_slice){text.data, len});
        zd_put_byte(key, 0xff);
        text = zd_slice_from(text, len);
    }
    zd_put(key, text);
    zd_put(key, (zd_slice){"\0\1", 2});
}

void zd_key_put(zd_buf *key, zd_slice cell, zd_kind kind)
{
    switch (kind) {
    case ZD_STRING:
    case ZD_BYTES:
    case ZD_DATETIME:
        put_terminated(key, zd_cell_bytes(cell));
        break;
    case ZD_DOUBLE:
        zd_put_u64(key, sortable_double(cell));
        break;
    case ZD_DECIMAL:
        zd_put_u64(key, (uint64_t)(zd_cell_unscaled(cell) >> 64) ^ ZD_SIGN_BIT);
        zd_put_u64(key, (uint64_t)zd_cell_unscaled(cell));
        break;
    case ZD_BOOLEAN:
        zd_put_byte(key, zd_cell_boolean(cell));
        break;
    default: /* an int takes eight bytes too, so that it can be widened */
        zd_put_u64(key, (uint64_t)zd_cell_long(cell) ^ ZD_SIGN_BIT);
    }
}

static void take_terminated(zd_scan *key, zd_buf *text)
{
    while (!zd_scan_done(key)) {
        uint8_t byte = zd_take_byte(key);
        if (byte == 0 && zd_take_byte(key) != 0xff)
            return;
        zd_put_byte(text, byte);
    }
}

void zd_key_take_cell(zd_scan *key, zd_kind kind, zd_buf *cell)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    uint64_t bits;
    double real;
    switch (kind) {
    case ZD_STRING:
    case ZD_BYTES:
    case ZD_DATETIME:
        take_terminated(key, &text);
        zd_cell_put_bytes(cell, zd_buf_slice(&text));
        break;
    case ZD_DOUBLE:
        bits = zd_take_u64(key);
        bits = bits & ZD_SIGN_BIT ? bits ^ ZD_SIGN_BIT : -bits;
        memcpy(&real, &bits, sizeof real);
        zd_cell_put_double(cell, real);
        break;
    case ZD_DECIMAL:
        bits = zd_take_u64(key) ^ ZD_SIGN_BIT;
        zd_cell_put_decimal(cell, (int64_t)bits * ((zd_int128)1 << 64) + zd_take_u64(key));
        break;
    case ZD_BOOLEAN:
        zd_cell_put_boolean(cell, zd_take_byte(key));
        break;
    default:
        zd_cell_put_long(cell, (int64_t)(zd_take_u64(key) ^ ZD_SIGN_BIT));
    }
}

void zd_key_print(zd_buf *out, zd_slice key, const zd_table *table)
{
    zd_scan scan = zd_scan_of(key);
    ZD_EACH (index, table->key) {
        const zd_column *column = &table->columns.items[*index];
        const char *quote = column->type.kind == ZD_STRING ? "\"" : "";
        ZD_SCOPED(zd_buf_free) zd_buf cell = {0};
        zd_key_take_cell(&scan, column->type.kind, &cell);
        zd_buf_printf(out, "%s%s = %s", index == table->key.items ? "" : ", ", column->name, quote);
        zd_cell_print(out, zd_buf_slice(&cell), column->type, table->zone);
        zd_put(out, zd_slice_of(quote));
    }
}
