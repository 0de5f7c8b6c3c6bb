/* The bytes of a base. */
#pragma once

#include "key_state.h"

/* What the changes before a base say about those that may follow it. */
typedef struct {
    zd_segment_start start;
    ZD_LIST(zd_origin) last_origins; /* one for each partition, and one for all files */
    bool has_repeats;                /* or flips, which look like them */
    uint64_t interleaved;            /* a digest of such changes after the base, or 0 */
} zd_base_limits;

/* Both take or set the state of the key in `fold`. */
bool zd_base_record_put(zd_buf *out, zd_fold *fold, const zd_history *history,
                        zd_base_limits *limits, zd_error *err);
/* The results borrow from the record and the fold's scratch memory. Returns false if the record is
 * damaged, or was made with other table events. */
bool zd_base_record_take(zd_slice record, zd_fold *fold, zd_base_limits *limits);
