/* The types that Avro and Parquet files declare, and how a value of each is printed as JSON. Times
 * and decimals are printed as people write them, so a row can be read without its file's schema. */
#pragma once

#include "zipperd/base/decimal.h"
#include "zipperd/schema/logical_type.h"
#include "zipperd/schema/source_type.h"

/* The type of a column for the values. `stored` is the type that they have without a meaning. */
zd_source_type zd_logical_source_type(zd_logical_type logical, zd_kind stored);

void zd_print_logical_long(zd_buf *out, const zd_logical_type *logical, int64_t value);
/* False if the bytes are no value of that type. */
bool zd_print_logical_bytes(zd_buf *out, const zd_logical_type *logical, zd_slice value);
/* `bytes` is a float or a double, in little-endian order. */
void zd_print_real(zd_buf *out, zd_slice bytes);
/* Prints the time that lies `nanos` after the start of the day. */
void zd_print_time(zd_buf *out, int64_t day, int64_t nanos, bool is_instant);
