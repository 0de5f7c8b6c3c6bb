/* Reads the entries of one key into its history. */
#pragma once

#include "pack.h"

/* Which of a key's changes its base record stands for: those that were logged until `time`, in the
 * packs up to `last_pack`. The others are all in `first_pack` or later, or in no pack. */
typedef struct {
    int64_t time;
    uint64_t first_pack, last_pack;
} zd_base_coverage;

struct zd_history_reader {
    zd_store *store;
    zd_changes changes;
    zd_history history; /* it borrows those of the changes that belong to the portion */
    zd_buf key;         /* the table's id, then the row key */
    zd_range *range;

    zd_buf base;
    zd_base_coverage skipped; /* zero without a base */
    uint64_t last_pack;       /* that was read or skipped */
    bool is_full;             /* a body did not fit in memory */
    bool is_damaged, has_read_ahead;
    int64_t latest; /* the first log time of the last entry that was not late */
    zd_pack_reader pack;
    zd_arena bodies;

    /* The entry that a body was last fetched from. */
    rocksdb_pinnableslice_t *fetched;
    zd_buf fetched_key;
    zd_pack_reader fetched_pack;
};

/* The reader must not move afterwards. */
void zd_history_reader_init(zd_history_reader *reader, zd_store *store, uint32_t table_id);
void zd_history_reader_free(zd_history_reader *reader);
/* The range, whose prefix is the table's id, is at the key's first entry. It is left after the
 * last, unless the history is partial. A damaged change only sets `is_damaged`. */
bool zd_history_read(zd_history_reader *reader, zd_slice row_key, zd_range *range,
                     zd_history_extent extent, zd_error *err);

static inline zd_slice zd_history_row_key(const zd_history_reader *reader)
{
    return zd_slice_from(zd_buf_slice(&reader->key), sizeof(uint32_t));
}

/* Moves the range to the key's first entry whose suffix is not less than this one. */
void zd_history_seek(zd_history_reader *reader, const zd_tag *suffix);
bool zd_history_is_at_entry(const zd_history_reader *reader);

/* As the bytes of their tags compare. */
int zd_compare_tags(const void *left_change, const void *right_change);
