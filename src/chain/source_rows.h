/* The rows that the source has under one key. There is one, except while a statement swaps or
 * shifts keys, while a row moves between merged tables, or if the key is not unique. The chain
 * follows the row that was written last, so the delete of another row must not end it. */
#pragma once

#include "order.h"

/* Beyond these, the oldest is forgotten. */
enum { ZD_SOURCE_ROWS_MAX = 8 };

typedef struct {
    const zd_change *insert; /* NULL if it was not seen */
    const zd_distinct *last; /* that wrote it */
    int64_t since;           /* the earliest log time that is known of it */
    bool conflicts;          /* it was counted in `conflicts` when another row met it */
} zd_source_row;

/* Zero is a key with no history. It borrows the changes. */
typedef struct {
    zd_source_row items[ZD_SOURCE_ROWS_MAX]; /* the one written last is last */
    size_t count;
    uint32_t conflicts;
    const zd_change *newest_by_connector;
    bool had_bootstrap; /* Maxwell's first one runs beside its stream, so it implies no gap */
    int64_t resnapshot_time;
} zd_source_rows;

/* Takes each of the key's changes in order, and returns the change that the chain is to apply. That
 * is the same one, except for a delete that leaves a row under the key: then it is NULL if the
 * chain follows that row already, and otherwise the last change that wrote it. */
const zd_distinct *zd_source_rows_take(zd_source_rows *rows, const zd_distinct *next);
