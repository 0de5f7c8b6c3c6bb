/* Starts a key's chain with its stored versions. */
#pragma once

#include "key_state.h"

/* Fills fold->boundaries from fold->parts. `first_logged` may be NULL. */
bool zd_find_boundaries(zd_fold *fold, const zd_history *history, const zd_distinct *first_logged,
                        zd_error *err);
/* Applies the boundaries from the next one up to, and not including, that with the index `end`. */
bool zd_pass_boundaries(zd_fold *fold, const zd_history *history, size_t end, zd_error *err);

static inline bool zd_pass_all_boundaries(zd_fold *fold, const zd_history *history, zd_error *err)
{
    return fold->boundaries.next == fold->boundaries.count ||
           zd_pass_boundaries(fold, history, fold->boundaries.count, err);
}
