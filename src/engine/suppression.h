/* Tells whether some erasures cover a change. Use it from one thread at a time. */
#pragma once

#include "key_hasher.h"

#include "zipperd/chain/body.h"
#include "zipperd/decode/decode.h"

typedef struct {
    zd_keyed_digest digest;
    int64_t time;
    bool is_unfinished;
} zd_erased_entry;

/* The digests of one table that have the same secret and columns. */
typedef struct {
    const char *table;
    uint8_t secret[ZD_ERASURE_SECRET_BYTES];
    bool is_of_values; /* of a `where`, so it concerns only dead letters */
    zd_key_hasher hasher;
    ZD_LIST(zd_erased_entry) entries; /* by digest */

    /* Where `schema` has the hasher's columns. `columns` is NULL if it lacks one. */
    const zd_schema *schema;
    int *columns;
} zd_erased_set;

typedef struct {
    const zd_config *config;
    zd_catalog *catalog;
    ZD_LIST(zd_erased_set) sets;
    int64_t latest; /* no change with a greater log time is covered */
    /* If this is set, it covers a key at any time, and the draft gains the digests for that. */
    zd_erasure *draft;
    zd_decoder *decoder; /* NULL until a dead letter needs it */
    zd_arena arena;
} zd_suppression;

/* It copies what it needs of the erasures. */
zd_suppression zd_suppression_new(const zd_config *config, zd_catalog *catalog,
                                  const zd_erasure *erasures, size_t count);
void zd_suppression_free(zd_suppression *suppression);

/* Finds the set's columns in the schema. False if it is of another table, or no longer has one of
 * them as it was. */
bool zd_erased_set_bind(zd_suppression *suppression, zd_erased_set *set, const zd_schema *schema);
/* NULL if the set lacks it. */
const zd_erased_entry *zd_erased_set_find(const zd_erased_set *set, zd_keyed_digest digest);
/* Whether it covers something of that key, or with that value, which was logged at this time. */
bool zd_erased_set_covers(zd_suppression *suppression, zd_erased_set *set, zd_keyed_digest digest,
                          int64_t log_time);

/* The change's body must be there. */
bool zd_suppression_covers(zd_suppression *suppression, const zd_schema *schema, zd_slice key,
                           const zd_change *change);
/* Makes the draft cover the key and all its changes. The history is NULL if it is damaged. */
void zd_suppression_draft_key(zd_suppression *suppression, const zd_schema *schema, zd_slice key,
                              const zd_history *history);
/* Looks at the key alone. `maybe` means that an erasure knew the row by other columns. */
typedef enum { ZD_NOT_ERASED, ZD_MAYBE_ERASED, ZD_ERASED } zd_key_verdict;
zd_key_verdict zd_suppression_judge_key(zd_suppression *suppression, const zd_schema *schema,
                                        zd_slice key);
/* Whether an unfinished erasure has the key with these cells, whose types may be older ones. */
bool zd_suppression_is_erasing(zd_suppression *suppression, const zd_schema *schema,
                               const zd_type *types, const zd_slice *cells);

/* Gives the next value that the body has for the column. Returns false after the last. */
bool zd_body_next_value(zd_body *body, int column, zd_stored_cell *out);
