/* Decodes the values of a data page, in any encoding. They come as parquet_types.h describes. */
#pragma once

#include "parquet_delta.h"
#include "parquet_rle.h"
#include "parquet_types.h"

typedef ZD_LIST(zd_slice) zd_parquet_entries;

/* Zero is ready to be started. */
typedef struct {
    zd_parquet_encoding encoding;
    zd_scan bytes;
    zd_rle_decoder runs;                /* of indexes or booleans */
    zd_delta_decoder numbers, prefixes; /* the first has integers or lengths */
    size_t index;                       /* of the next value in split streams */
    zd_buf value;                       /* one that is not in the page as a whole */
} zd_parquet_page_values;

/* Borrows the bytes. False if the type has no such encoding. */
bool zd_parquet_values_start(zd_parquet_page_values *values, const zd_parquet_type *type,
                             uint64_t encoding, zd_scan bytes);
/* *out is valid until the next call. False if the page is damaged, or has no more. */
bool zd_parquet_values_next(zd_parquet_page_values *values, const zd_parquet_type *type,
                            const zd_parquet_entries *dictionary, zd_slice *out);
