/* Decodes Parquet's DELTA_BINARY_PACKED, which holds integers, or the lengths of byte arrays. */
#pragma once

#include "zipperd/base/bytes.h"

typedef struct {
    zd_scan scan; /* whatever is wrong breaks it, and so does reading past the last value */
    uint64_t miniblocks, miniblock_values;
    uint64_t left; /* of all values */
    bool is_started;
    uint64_t value, min_delta;

    zd_scan widths; /* of the block's remaining miniblocks */
    zd_slice bits;  /* of the current miniblock */
    unsigned width;
    uint64_t index; /* of its next value */
} zd_delta_decoder;

zd_delta_decoder zd_delta_open(zd_scan bytes);
/* The result wraps around, so the low half of it is right for an INT32. */
uint64_t zd_delta_next(zd_delta_decoder *decoder);
/* Returns what follows the values of a decoder that has just been opened. */
zd_scan zd_delta_rest(zd_delta_decoder decoder);
