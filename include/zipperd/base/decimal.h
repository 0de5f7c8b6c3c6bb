/* Exact decimal numbers of up to 38 digits. */
#pragma once

#include "zipperd/base/bytes.h"

__extension__ typedef __int128 zd_int128;

enum { ZD_DECIMAL_DIGITS_MAX = 38 };

/* unscaled * 10^-scale */
typedef struct {
    zd_int128 unscaled;
    int scale;
} zd_decimal;

/* Whether text is a number such as "-1.50" or "1e3", of any length. */
bool zd_is_numeral(zd_slice text);
/* False if text is no numeral, or has too many significant digits. */
bool zd_decimal_parse(zd_slice text, zd_decimal *out);
/* The unscaled value at `scale`. False if that would lose a digit or exceed `digits`. */
bool zd_decimal_rescale(zd_decimal number, int scale, int digits, zd_int128 *out);
bool zd_decimal_to_long(zd_decimal number, int scale, int64_t *out);
/* Both functions drop the digits past `scale`. The first rounds to the nearest value, with halves
 * away from zero. The second rounds down. */
zd_decimal zd_decimal_round(zd_decimal number, int scale);
zd_decimal zd_decimal_floor(zd_decimal number, int scale);
/* Takes any numeral that is exactly a 64-bit integer, such as "12.0". */
bool zd_parse_long(zd_slice text, int64_t *out);
bool zd_parse_unsigned(zd_slice text, uint64_t *out);
/* Plain digits, with `scale` of them after the point. */
void zd_decimal_print(zd_buf *out, zd_decimal number);

/* Big-endian two's complement, as Avro and Debezium carry decimals. */
bool zd_unscaled_read(zd_slice bytes, zd_int128 *out);
zd_slice zd_unscaled_write(zd_int128 unscaled, char bytes[16]);

/* This holds the 1,000 digits that PostgreSQL lets a column declare. */
enum { ZD_UNSCALED_BYTES_MAX = 416 };

/* Like zd_decimal_print, for a number that may be too large for a zd_decimal. False if there are no
 * bytes, or more than ZD_UNSCALED_BYTES_MAX. */
bool zd_unscaled_print(zd_buf *out, zd_slice bytes, int scale);
