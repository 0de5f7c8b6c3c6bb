/* Compares one key with its row in a dump of the source. No I/O and no clock. */
#pragma once

#include "zipperd/chain/fold.h"

typedef struct {
    zd_slice key, body;
    uint32_t layout;
    /* One of its nulls was written in a way that may also stand for '' or for the text NULL. */
    bool has_vague_null;
    bool is_contradicted; /* the dump has another row with this key and other values */
} zd_dump_row;

void zd_dump_row_put(zd_buf *out, const zd_dump_row *row);
/* The result borrows from the scan. */
zd_dump_row zd_dump_row_take(zd_scan *scan);

/* The first four are differences. */
typedef enum {
    ZD_KEY_MISSING, /* from the table */
    ZD_KEY_EXTRA,
    ZD_KEY_DIFFERING,
    ZD_KEY_DUPLICATE,
    ZD_KEY_EQUAL,
    ZD_KEY_CHANGED_LATER,
    ZD_KEY_KEPT,    /* the source has deleted it, and the table ignores deletes */
    ZD_KEY_DELETED, /* in both */
    ZD_VERDICTS,
} zd_verdict;

enum { ZD_DIFFERENCES = ZD_KEY_EQUAL };
extern const char *const zd_verdict_names[];

/* Start with {at, now}, and use one for many keys of a table in turn. */
typedef struct {
    int64_t at, now;

    /* These describe the last key, and hold until the fold's next use. */
    zd_verdict verdict;
    const zd_slice *in_table, *in_dump; /* the cells of a difference; either may be NULL */
    bool *differs;                      /* by column */
    zd_change correction;               /* of a missing, extra or differing key; it has no origin */

    bool *is_compared; /* by column: some row of the dump has had it */
    zd_buf body;
} zd_comparison;

/* `row` is NULL if the dump lacks the key. */
bool zd_fold_compare(zd_fold *fold, const zd_history *history, const zd_dump_row *row,
                     zd_comparison *comparison, zd_error *err);
void zd_comparison_free(zd_comparison *comparison);
/* Whether the column holds a time, a position or a transaction of the log, which no dump has. */
bool zd_column_describes_log(const zd_column *column);
