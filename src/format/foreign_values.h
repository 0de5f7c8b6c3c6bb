/* The types that Avro and Parquet files declare, and how a value of each is printed as JSON. Times
 * and decimals are printed as people write them, so a row can be read without its file's schema. */
#pragma once

#include "zipperd/base/decimal.h"
#include "zipperd/schema/source_type.h"

typedef struct {
    enum {
        ZD_MEANS_ITSELF, /* a boolean, a number or bytes, as it is stored */
        ZD_MEANS_TEXT,
        ZD_MEANS_UNSIGNED,
        ZD_MEANS_DECIMAL,
        ZD_MEANS_DATE,
        ZD_MEANS_TIME_OF_DAY,
        ZD_MEANS_INSTANT,
        ZD_MEANS_WALL_TIME,
        ZD_MEANS_UUID,
        ZD_MEANS_OTHER, /* zipperd can't read it */
    } kind;
    zd_unit unit;
    int precision, scale;
} zd_logical_type;

/* The type of a column for the values. `stored` is the type that they have without a meaning. */
zd_source_type zd_logical_source_type(zd_logical_type logical, zd_kind stored);

void zd_print_logical_long(zd_buf *out, const zd_logical_type *logical, int64_t value);
/* False if the bytes are no value of that type. */
bool zd_print_logical_bytes(zd_buf *out, const zd_logical_type *logical, zd_slice value);
/* `bytes` is a float or a double, in little-endian order. */
void zd_print_real(zd_buf *out, zd_slice bytes);
/* Prints the time that lies `nanos` after the start of the day. */
void zd_print_time(zd_buf *out, int64_t day, int64_t nanos, bool is_instant);
