/* A base is the fold's state after all of a key's changes up to some log time. A fold that starts
 * there, with only the later changes, gives the rest of the very same chain. It refuses a base if
 * it can't be sure of that. */
#pragma once

#include "zipperd/chain/fold.h"

/* Zero is the start of a history. */
typedef struct {
    int64_t time;
    zd_buf record;
} zd_base;

/* A history with fewer changes has no place for a later base. */
enum { ZD_BASE_CHANGES_MIN = 512 };

typedef enum {
    ZD_BASE_REFUSED, /* what the sink was given is of no use */
    ZD_BASE_KEPT,
    ZD_BASE_MOVED,
} zd_base_outcome;

/* Both take the changes that the base does not stand for, in the order of their log times. The base
 * must be of a fold of the same schema. */

/* Moves the base on if it can, and gives the sink what lies in between. It stays some way behind
 * the last change, so that it outlasts changes that arrive a little late. */
bool zd_fold_to_base(zd_fold *fold, const zd_history *history, const zd_fold_sink *sink,
                     zd_base *base, zd_base_outcome *outcome, zd_error *err);
/* Gives the sink the rest of the chain. */
bool zd_fold_from_base(zd_fold *fold, const zd_history *history, const zd_fold_sink *sink,
                       const zd_base *base, zd_chain *out, zd_base_outcome *outcome, zd_error *err);
