/* Sorts the entries of a run by key. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Comparing keys in place would miss the cache each time, so eight bytes of each are kept here. */
typedef struct {
    uint64_t digit;
    const char *entry;
} zd_sortable;

/* How many entries ahead it pays to prefetch. */
enum { ZD_LOOKAHEAD = 12 };

/* `scratch` must have room for `count` items. No key may be a prefix of another. */
void zd_sort_entries(zd_sortable *items, zd_sortable *scratch, size_t count);
