/* The entries of the changes family. Each key is a table's id, a row key, and one of these:
 *
 *   suffix                         value
 *   zeros                          the row key's base record; see history.c
 *   a change's tag                 that change's record, from state formats 1 and 2
 *   8 bytes of ones, a number      a pack
 *
 * A pack has changes of one key that were written together: first all their tags, then the first
 * record, and then each further one as a delta. Packs are numbered as they are written, and only
 * an edit changes one. Of two changes with one tag, the one in the later entry counts. */
#pragma once

#include "rocks.h"

typedef struct {
    char bytes[ZD_CHANGE_TAG_BYTES];
} zd_tag;

static inline zd_slice zd_tag_slice(const zd_tag *tag)
{
    return (zd_slice){tag->bytes, sizeof tag->bytes};
}

/* Returns the part of an entry's key that is the table's id and the row key. */
static inline zd_slice zd_chain_key(zd_slice key)
{
    return (zd_slice){key.data, key.len - ZD_CHANGE_TAG_BYTES};
}

static inline zd_slice zd_suffix_of(zd_slice key)
{
    return zd_slice_from(key, zd_chain_key(key).len);
}

extern const zd_tag zd_base_suffix;

zd_tag zd_pack_suffix(uint64_t number);
/* Returns 0 if the suffix is not a pack's. */
uint64_t zd_pack_number(zd_slice suffix);

/* Reserves that many numbers, each greater than all before. */
bool zd_reserve_pack_numbers(zd_store *store, size_t count, uint64_t *first, zd_error *err);

/* Zero is a packer with no changes. */
typedef struct {
    zd_buf tags, records, last_record, last_delta, entry;
    size_t count;
    zd_tag last_tag;
} zd_packer;

void zd_packer_add(zd_packer *packer, zd_slice tag, zd_slice record);
bool zd_packer_is_full(const zd_packer *packer);
/* Empties the packer. The entry holds until the next call. */
zd_pair zd_packer_finish(zd_packer *packer, zd_slice chain_key, uint64_t number);
void zd_packer_clear(zd_packer *packer);
void zd_packer_free(zd_packer *packer);

/* Reads the changes of one entry at a time. It starts as zero. */
typedef struct {
    zd_tag tag;
    zd_slice record; /* empty if it is damaged */

    zd_scan tags, records;
    bool is_pack;
    size_t taken;
    zd_buf rebuilt[2];
} zd_pack_reader;

/* Borrows the entry. A base record has no changes. */
void zd_pack_open(zd_pack_reader *reader, zd_pair entry);
/* Returns false after the last change. If `tags.broken` is then set, there were more. */
bool zd_pack_next(zd_pack_reader *reader);
void zd_pack_reader_free(zd_pack_reader *reader);
