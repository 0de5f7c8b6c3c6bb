/* Computes the digests in the record of an erasure. A value is hashed as text, in a form that no
 * widening of its column changes. */
#pragma once

#include "zipperd/engine/erasure.h"

#include <nettle/hmac.h>

/* Use from one thread at a time. */
typedef struct {
    struct hmac_sha256_ctx hmac;
    zd_erased_columns columns; /* borrowed */
    size_t next;               /* the column whose value comes next */
    zd_buf message, text, row;
} zd_key_hasher;

zd_key_hasher zd_key_hasher_new(const uint8_t *secret, zd_erased_columns columns);
void zd_key_hasher_free(zd_key_hasher *hasher);

/* Add a value for each column in turn, and then take the digest. The zone is the table's, or NULL
 * if that is not known. */
void zd_key_hasher_add_text(zd_key_hasher *hasher, zd_slice text, const zd_zone *zone);
void zd_key_hasher_add_cell(zd_key_hasher *hasher, zd_slice cell, zd_type type,
                            const zd_zone *zone);
zd_keyed_digest zd_key_hasher_finish(zd_key_hasher *hasher);
/* Drops the values that were added. */
void zd_key_hasher_reset(zd_key_hasher *hasher);

/* Does all that for a row key, which these columns of the table make up. */
zd_keyed_digest zd_key_hasher_hash_key(zd_key_hasher *hasher, const zd_table *table,
                                       const int *columns, zd_slice key);
/* The digest of the changes of one key that have this log time. */
zd_keyed_digest zd_key_hasher_hash_change(zd_key_hasher *hasher, zd_keyed_digest key,
                                          int64_t log_time);

/* The `mask` of a zd_erased_column. */
uint64_t zd_mask_digest(const zd_table *table, const zd_column *column);

/* It also compares two structs that start with a digest. */
int zd_compare_keyed_digests(const void *a, const void *b);
