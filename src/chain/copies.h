/* The stored copies of a key's changes, while they are being told apart. */
#pragma once

#include "order.h"

typedef struct {
    zd_copy *items;
    size_t count;
} zd_copies;

/* What happened to the row, wherever in a log that is written. */
static inline int zd_compare_effects(const zd_change *a, const zd_change *b)
{
    if (a->log_time != b->log_time)
        return ZD_COMPARE(a->log_time, b->log_time);
    if (a->row != b->row)
        return ZD_COMPARE(a->row, b->row);
    if (a->op != b->op)
        return a->op - b->op;
    /* Format 1 did not mark the insert of a changed key. */
    if (a->op == ZD_DELETE && a->rekeyed != b->rekeyed)
        return a->rekeyed - b->rekeyed;
    return ZD_COMPARE(a->source_table, b->source_table);
}

static inline bool zd_same_change(const zd_copy *a, const zd_copy *b)
{
    return a->content == b->content && a->occurrence == b->occurrence;
}

/* Gives one identity to a change that is stored under several. The copies are sorted by their
 * effects and identities, each change with the copy that counts first. False if there was none. */
bool zd_merge_aliases(zd_copies copies, zd_arena *scratch);
