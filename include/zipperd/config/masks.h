/* What the config's masks cover, and the functions that depend on mask_key. */
#pragma once

#include "zipperd/base/file.h"
#include "zipperd/config/config.h"

enum { ZD_HASH_TEXT_BYTES = 64 };

/* Appends the HMAC-SHA256 of the text, in lower-case hex. */
void zd_mask_key_put_hash(const zd_mask_key *key, zd_buf *out, zd_slice text);
/* A number that tells keys apart and may be stored. It is 0 only for NULL. */
uint64_t zd_mask_key_check(const zd_mask_key *key);
/* Equal digests stay equal, but only a holder of the key can test a guess of what was digested. 0
 * and 1 stay as they are, since they are no digests. */
uint64_t zd_encrypt_digest(const zd_mask_key *key, uint64_t digest);
uint64_t zd_decrypt_digest(const zd_mask_key *key, uint64_t encrypted);

static inline bool zd_mask_gives_text(zd_mask mask)
{
    return mask == ZD_MASK_HASH || mask == ZD_MASK_LAST4;
}

/* Covers the column's name, its fields and its path, and this mask. */
uint64_t zd_digest_of_mask(const zd_column *column, zd_mask mask);
/* Makes a table's `masks` from the sum of those digests. */
uint64_t zd_digest_of_masks(uint64_t sum, uint64_t key_check);

/* Whether the column takes all or a part of the field. */
bool zd_column_reads_field(const zd_table *table, const zd_column *column, zd_slice field);
/* Whether a masked column takes all or a part of the field. */
bool zd_table_masks_field(const zd_table *table, const char *field);
/* Whether a masked column has a path into the field. Such a field is not discovered. */
bool zd_table_masks_part_of(const zd_table *table, const char *field);
/* Whether the table stores all that the masked column reads of the field, and does not mask it. */
bool zd_table_exposes(const zd_table *table, zd_slice field, const zd_column *masked);
/* Whether a table with masks may read the topic. */
bool zd_config_masks_topic(const zd_config *config, const char *topic);
/* Whether the two read a topic in common, as far as their `topics` tell. */
bool zd_tables_share_topic(const zd_table *a, const zd_table *b);
/* Adds a text for each way in which this config may store more than its masks suggest. */
void zd_config_mask_warnings(const zd_config *config, zd_names *out);
