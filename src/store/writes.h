/* The in-memory form of writes that are not stored yet. */
#pragma once

#include "pack.h"

/* Each part is a sequence of entries, so two sets of writes join by appending. */
struct zd_writes {

    zd_buf changes;
    zd_buf sizes;        /* a uint32_t for each change, to find them without visiting each */
    zd_buf whole_tables; /* ids of the tables in which every key becomes dirty */
    zd_dead_letter_queue letters;
    zd_buf rest; /* table events and offsets, for the default family */
};

/* An entry is this header, then the key, then the value. This format is never stored or sent. */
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

/* writes.c */
void zd_put_entry(zd_buf *out, zd_slice key, zd_slice value);
/* Reserves that many bytes for changes, which the sort of a run will access in random order. */
void zd_writes_reserve(zd_writes *writes, size_t bytes);
void zd_writes_append(zd_writes *writes, const zd_writes *more);
/* Empties the writes, and frees their buffers. */
void zd_writes_release(zd_writes *writes);

/* run.c */
/* The caller holds `storing`. */
bool zd_writes_store(zd_store *store, const zd_writes *writes, zd_error *err);
