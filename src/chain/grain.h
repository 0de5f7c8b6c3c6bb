/* The last stage of the fold: thins versions to the table's grain, numbers those that stay, and
 * leaves out those that ended before the horizon. */
#pragma once

#include "zipperd/chain/fold.h"

typedef struct {
    zd_version version;
    zd_buf row;
    bool present;
    bool gap_follows; /* a delete lies between it and the next version that may stay */
} zd_held_version;

typedef struct {
    const zd_table *table;
    const zd_fold_sink *sink;
    int64_t horizon;
    int32_t numbered, shown, expired;
    /* With grain = "day": the last version of an earlier day, and the last so far of the newest. */
    zd_held_version kept, candidate;
} zd_grain;

void zd_grain_start(zd_grain *grain, const zd_table *table, int64_t horizon,
                    const zd_fold_sink *sink);
/* Takes each version once its end is known, in order. */
bool zd_grain_add(zd_grain *grain, zd_version version, bool gap_follows, zd_error *err);
bool zd_grain_finish(zd_grain *grain, zd_error *err);
void zd_grain_free(zd_grain *grain);
