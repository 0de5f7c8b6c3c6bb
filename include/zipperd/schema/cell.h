/* A cell is one value in Avro's encoding of ["null", type]. Values are stored, folded and written
 * in this form, so they are encoded once. A row is its cells, end to end. */
#pragma once

#include "zipperd/base/decimal.h"
#include "zipperd/config/config.h"

/* The first byte. The first two are the branches of the union, and the rest are only stored. */
enum {
    ZD_CELL_NULL = 0,
    ZD_CELL_VALUE = 2,
    ZD_CELL_ABSENT = 4,    /* the message lacked the field */
    ZD_CELL_UNCHANGED = 6, /* a row that has every field had a placeholder for this one */
    ZD_CELL_TYPED = 8,     /* see zd_body_put_type */
};

/* For int, long, date and timestamp. */
static inline void zd_cell_put_long(zd_buf *out, int64_t value)
{
    char *at = zd_buf_reserve(out, 1 + ZD_LONG_BYTES_MAX);
    *at = ZD_CELL_VALUE;
    out->len += (size_t)(zd_write_long(at + 1, value) - at);
}

/* For string, bytes and datetime. */
static inline void zd_cell_put_bytes(zd_buf *out, zd_slice value)
{
    char *at = zd_buf_reserve(out, 1 + ZD_LONG_BYTES_MAX + value.len);
    *at = ZD_CELL_VALUE;
    char *contents = zd_write_long(at + 1, (int64_t)value.len);
    out->len += (size_t)(contents - at) + value.len;
    if (value.len > 0)
        memcpy(contents, value.data, value.len);
}

void zd_cell_put_boolean(zd_buf *out, bool value);
void zd_cell_put_double(zd_buf *out, double value);
void zd_cell_put_decimal(zd_buf *out, zd_int128 unscaled);
/* For datetime. */
void zd_cell_put_wall(zd_buf *out, int64_t wall);
/* An instant as a timestamp, or as a datetime or date on the zone's clock. */
void zd_cell_put_time(zd_buf *out, zd_kind kind, const zd_zone *zone, int64_t instant);

/* The next cell of a row. */
static inline zd_slice zd_cell_take(zd_scan *row, zd_kind kind)
{
    const char *start = row->at;
    if (!zd_scan_done(row)) {
        size_t len = 0; /* of what is left after the branch and any number */
        if (*row->at++ != ZD_CELL_VALUE)
            return (zd_slice){start, 1};
        if (kind == ZD_STRING || kind == ZD_DATETIME || kind == ZD_BYTES || kind == ZD_DECIMAL)
            len = (size_t)zd_take_long(row);
        else if (kind == ZD_DOUBLE || kind == ZD_BOOLEAN)
            len = kind == ZD_DOUBLE ? sizeof(double) : 1;
        else
            zd_take_long(row);
        if (!row->broken && len <= zd_scan_rest(row).len) {
            row->at += len;
            return (zd_slice){start, (size_t)(row->at - start)};
        }
    }
    zd_scan_break(row);
    return (zd_slice){"", 1};
}

static inline bool zd_cell_has_value(zd_slice cell)
{
    return cell.data[0] == ZD_CELL_VALUE;
}

static inline bool zd_cell_is_absent(zd_slice cell)
{
    return cell.data[0] == ZD_CELL_ABSENT;
}

/* These take a cell that has a value. */
int64_t zd_cell_long(zd_slice cell);
zd_slice zd_cell_bytes(zd_slice cell);
bool zd_cell_boolean(zd_slice cell);
double zd_cell_double(zd_slice cell);
zd_int128 zd_cell_unscaled(zd_slice cell);
/* `near` settles a wall time that the clock showed twice. */
int64_t zd_cell_instant(zd_slice cell, zd_kind kind, const zd_zone *zone, int64_t near);
/* The instant that is read back from a zipper bound that was written for this one. */
int64_t zd_bound_instant(const zd_table *table, int64_t instant);
int zd_cell_compare(zd_slice a, zd_slice b, zd_kind kind);
/* As people write it: bytes in base64, and a timestamp on the zone's clock with its offset. */
void zd_cell_print(zd_buf *out, zd_slice cell, zd_type type, const zd_zone *zone);

/* Appends one column of a row key. Keys sort as their values do,
 * and none is a prefix of another. */
void zd_key_put(zd_buf *key, zd_slice cell, zd_kind kind);
/* Undoes that: appends the cell of the key's next column. */
void zd_key_take_cell(zd_scan *key, zd_kind kind, zd_buf *cell);
/* A whole row key for a message, as in `id = 7, region = "EU"`. */
void zd_key_print(zd_buf *out, zd_slice key, const zd_table *table);
