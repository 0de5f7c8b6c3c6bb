/* Parquet's hybrid of run-length encoding and bit packing, for definition levels and for the
 * indexes into a dictionary. */
#pragma once

#include "zipperd/base/bytes.h"

typedef struct {
    uint32_t value, count;
} zd_rle_run;

typedef ZD_LIST(zd_rle_run) zd_rle_runs;

static inline void zd_rle_add(zd_rle_runs *runs, uint32_t value, uint32_t count)
{
    if (runs->count > 0 && runs->items[runs->count - 1].value == value)
        runs->items[runs->count - 1].count += count;
    else
        ZD_PUSH(*runs, (zd_rle_run){value, count});
}

/* Appends the values, each of which fits into `width` bits. */
void zd_rle_encode(zd_buf *out, const zd_rle_runs *runs, unsigned width);

enum { ZD_RLE_WIDTH_MAX = 32 };

/* Start with {.scan = bytes, .width = bits}. Reading past the end breaks the scan. */
typedef struct {
    zd_scan scan;
    unsigned width;
    uint64_t left; /* of the current run's values */
    bool is_packed;
    uint32_t value; /* of a run that is not packed */
    uint64_t bits;  /* read from a packed run, but not yet used */
    unsigned bit_count;
} zd_rle_decoder;

uint32_t zd_rle_next(zd_rle_decoder *decoder);
