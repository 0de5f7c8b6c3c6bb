/* A chain is a pure function of one key's changes. No I/O and no clock. */
#pragma once

#include "zipperd/chain/change.h"

typedef ZD_LIST(zd_change) zd_changes;

/* All that is stored for one key, in any order. */
typedef struct {
    zd_changes changes;
    /* Fetches a body that was left out (body.data is NULL) to bound memory. It holds until the next
     * call. */
    bool (*fetch)(void *context, const zd_change *change, zd_slice *body, zd_error *err);
    void *context;
    bool is_partial; /* the key has more changes, which its store has not read yet */
} zd_history;

typedef struct {
    zd_slice row; /* a cell for each of the table's columns */
    int64_t start, end;
    bool open;    /* it has no end yet */
    bool deleted; /* it marks the gap after a delete */
    int32_t number;
} zd_version;

/* One change, with its values as sent. */
typedef struct {
    zd_slice row, position;
    zd_op op;
    int64_t log_time;
} zd_event;

/* Either callback may be NULL. What they are given holds until they return. */
typedef struct {
    void *context;
    bool (*version)(void *context, const zd_version *version, zd_error *err);
    bool (*event)(void *context, const zd_event *event, zd_error *err);
} zd_fold_sink;

typedef struct {
    bool exists; /* it has a version */
    bool closed, live;
    int32_t day;     /* of its partition */
    zd_slice latest; /* the newest state of a live key, until the next fold */
    /* How often an insert, or another row of one snapshot, met the key while it was live. It does
     * not count a row that was deleted afterwards, as in a swap of keys or a move between tables.
     */
    uint32_t key_conflicts;
    /* The log time of the newest row of a full snapshot that came after a connector had already
     * sent the key, or 0. */
    int64_t resnapshot_time;
    int64_t newest_log_time; /* of the changes behind it, or 0 */
} zd_chain;

/* Working memory for one table's folds. Use from one thread at a time. */
typedef struct zd_fold zd_fold;

#define ZD_NO_HORIZON INT64_MIN

/* The latest horizon among a table's events. */
int64_t zd_horizon_of(const zd_changes *table_events);

/* Borrows the schema, and copies the table's events. */
zd_fold *zd_fold_new(const zd_schema *schema, const zd_changes *table_events);
/* Accepts NULL. */
void zd_fold_free(zd_fold *fold);
bool zd_fold_key(zd_fold *fold, const zd_history *history, const zd_fold_sink *sink, zd_chain *out,
                 zd_error *err);

/* An imported version that overlaps another. The fold leaves both out. */
typedef struct {
    zd_version version, other; /* the other has only its bounds */
    zd_changes copies;         /* as they are stored */
} zd_overlap;

/* What `take` is given holds until it returns. */
bool zd_fold_overlaps(zd_fold *fold, const zd_history *history,
                      bool (*take)(void *context, const zd_overlap *overlap, zd_error *err),
                      void *context, zd_error *err);

/* How to store a key without its history before the horizon. It gives the same chain. Zero is
 * empty, and one may be used for many keys in turn. */
typedef struct {
    bool is_affected; /* the horizon may have taken rows from the chain */
    zd_changes removed, added;
    zd_arena bodies;
} zd_condensed;

/* Leaves both lists empty if nothing can be removed yet. */
bool zd_fold_condense(zd_fold *fold, const zd_history *history, zd_condensed *out, zd_error *err);
void zd_condensed_free(zd_condensed *condensed);
