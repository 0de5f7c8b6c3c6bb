/* Converts a table's stored changes for its copy: widens their keys, and applies new masks. */
#pragma once

#include "zipperd/chain/change.h"
#include "zipperd/config/masks.h"

/* Start with a schema that has stored_key_types. */
typedef struct {
    const zd_schema *old;
    zd_buf key, body;
} zd_conversion;

/* The new key and the change's new body hold until the next call. */
bool zd_convert_change(zd_conversion *conversion, zd_slice *key, zd_change *change, zd_error *err);
void zd_conversion_free(zd_conversion *conversion);

static inline void zd_encrypt_digests(zd_change *change, const zd_mask_key *key)
{
    change->row = zd_encrypt_digest(key, change->row);
    change->before = zd_encrypt_digest(key, change->before);
}
