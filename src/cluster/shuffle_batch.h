/* A parcel is one message of the internal topic: "zd", the format, whether the sender has more at
 * hand, and then entries. Each is a kind and what that kind has:
 *
 *   an item   its key and value, as the store has them
 *   a mark    a cursor: all that its table has for this shard below that offset came earlier;
 *             and the offset up to which earlier marks have said the same
 *   a load    a table's id and the newest log time of files that were loaded to their end
 *
 * Any of them may come twice, and from two senders at once. */
#pragma once

#include "offset_map.h"

/* Format 2 differs from 1 only in that its items may be records of state format 2. */
enum { ZD_SHUFFLE_FORMAT = 2 };

void zd_shuffle_batch_start(zd_buf *batch, bool more_follows);
void zd_shuffle_batch_put_item(zd_buf *batch, const zd_item *item);
void zd_shuffle_batch_put_marker(zd_buf *batch, const zd_cursor *cursor, int64_t marked_before);
void zd_shuffle_batch_put_load(zd_buf *batch, uint32_t table_id, int64_t logged);

typedef struct {
    enum { ZD_SHUFFLE_ITEM, ZD_SHUFFLE_OFFSET_MARKER, ZD_SHUFFLE_LOAD } kind;
    zd_item item;
    zd_cursor cursor; /* a load has only table_id and logged */
    int64_t marked_before;
} zd_shuffle_entry;

typedef struct {
    int format; /* 0 if the message is no parcel */
    bool more_follows;
    zd_scan entries; /* broken if one was damaged */
} zd_shuffle_batch;

zd_shuffle_batch zd_shuffle_batch_open(zd_slice message);
/* The entry borrows from the message. False after the last sound one. */
bool zd_shuffle_batch_next(zd_shuffle_batch *batch, zd_shuffle_entry *out);

/* Kafka can lose what it has acknowledged, as a lone broker does in a power cut, and then gives
 * those offsets out again. These tell. */

/* Whether the marks that came before this one are in the book. */
bool zd_marker_follows(const zd_shuffle_entry *marker, const zd_offset_map *offset_map);
/* Tells one parcel from another at the same offset. */
uint64_t zd_shuffle_batch_digest(zd_slice message, int64_t time);
bool zd_fail_topic_lost(zd_error *err);
