/* One input of a merge: the rows of an old file, or the inserts. It is positioned either at one
 * row, or at a whole block that has not been decoded, and which the merge may be able to copy. */
#pragma once

#include "commit.h"

typedef struct {
    bool is_done;
    bool is_whole;          /* it is positioned at `block`, and not at a row */
    bool needs_key_deletes; /* the merge must still apply the deletes of keys to it */
    zd_keyed_row row;       /* for a whole block, only its first key */
    zd_row_block block;     /* the last key of an old file's block is only an upper bound */
    uint64_t oldest, newest, widest_row;

    /* The rows come from the file if it is open, and otherwise from the stream. */
    char *path;
    zd_file_reader file;
    zd_stream_reader stream;
    zd_row_blocks from_state;
    const zd_deleted_rows *deleted; /* the rows of the file to skip, or NULL */
    uint64_t position;              /* of the next row of the file */
    zd_row_parser parser;
    zd_scan unread; /* of the block */
    zd_buf unpacked, first_key, last_key;
} zd_merge_input;

/* Both functions go to the first row or block. The input must not be moved afterwards, and must be
 * closed even if they fail. The spool takes the rows that the state supplies. */
bool zd_merge_input_open_file(zd_merge_input *in, const zd_partition_update *update,
                              const zd_partition_file *file, zd_spool *spool, zd_error *err);
bool zd_merge_input_open_inserts(zd_merge_input *in, const zd_partition_update *update,
                                 zd_error *err);
/* Goes from a whole block to its first row. */
bool zd_merge_input_unpack(zd_merge_input *in, zd_error *err);
/* Goes past the row or the whole block. */
bool zd_merge_input_advance(zd_merge_input *in, zd_error *err);
void zd_merge_input_close(zd_merge_input *in);
