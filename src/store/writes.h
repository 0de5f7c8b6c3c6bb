/* Writes on their way to the database. */
#pragma once

#include "rocks.h"

/* Each part is a sequence of entries, so two sets of writes join by appending. */
struct zd_writes {
    zd_store *store;
    zd_buf changes;
    zd_buf sizes;        /* a uint32_t for each change, to find them without visiting each */
    zd_buf whole_tables; /* ids of those that are touched in every key */
    zd_dead_letter_queue letters;
    zd_buf rest; /* truncates and cursors, for the default family */
};

/* An entry is this, then the key, then the value. It never leaves memory. */
typedef struct {
    uint32_t key_len, value_len;
} zd_entry_header;

static inline zd_pair zd_pair_at(const char *entry)
{
    zd_entry_header header;
    memcpy(&header, entry, sizeof header);
    const char *key = entry + sizeof header;
    return (zd_pair){{key, header.key_len}, {key + header.key_len, header.value_len}};
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `at` is a name being declared. */
#define ZD_PAIR_EACH(at, buf)                                                         \
    for (const char *at = (buf).data; (buf).len > 0 && (at) < (buf).data + (buf).len; \
         (at) = zd_pair_at(at).value.data + zd_pair_at(at).value.len)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Of a change's key: the table's id and the row key. */
static inline zd_slice zd_chain_key(zd_slice key)
{
    return (zd_slice){key.data, key.len - ZD_CHANGE_TAG_BYTES};
}

/* writes.c */
void zd_put_entry(zd_buf *out, zd_slice key, zd_slice value);
/* Makes room for that many bytes of changes, which a run will visit in no order. */
void zd_writes_reserve(zd_writes *writes, size_t bytes);
void zd_writes_append(zd_writes *writes, const zd_writes *more);
/* Empties them, and gives their memory back. */
void zd_writes_release(zd_writes *writes);
/* Through the log. */
bool zd_writes_log(const zd_writes *writes, zd_error *err);

/* run.c */
/* Writes the changes, and the keys that they touch, as sorted files. The epoch must hold still. */
bool zd_run_ingest(const zd_writes *writes, zd_error *err);
