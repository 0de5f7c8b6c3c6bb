/* Tables' `source` globs, with the answers remembered. */
#pragma once

#include "envelope.h"

/* Zero is ready for use. The globs must outlive it. */
typedef struct {
    struct {
        const char *glob;
        uint64_t source_table;
        bool matches;
    } answers[1024];
} zd_source_filter;

/* A table with no glob takes everything, and every table takes a message that names no table. */
bool zd_source_matches(zd_source_filter *filter, const zd_table *table,
                       const zd_envelope *envelope);
