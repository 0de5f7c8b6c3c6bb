/* A shuffle batch is one message of the internal topic. It holds "zd", the format number, a
 * checksum of the rest, the revision of the metadata log that defines its tables, a flag that the
 * sender has more to send, and then entries. Each entry is a kind byte and its fields:
 *
 *   an item   its key and value, as the store has them
 *   a marker  a cursor, which says that the table's changes for this shard below that offset have
 *             all been sent; and the offset that earlier markers have reached
 *   a load    a table's id and the newest log time of files that were loaded to their end
 *
 * Any entry may arrive twice, and from two senders at once. */
#pragma once

#include "router.h"

/* Formats 1 and 2 have no checksum and no revision. */
enum { ZD_SHUFFLE_FORMAT = 3 };

void zd_shuffle_batch_start(zd_buf *batch, uint64_t revision, bool more_follows);
/* Call it after the last entry. */
void zd_shuffle_batch_seal(zd_buf *batch);
void zd_shuffle_batch_put_item(zd_buf *batch, const zd_item *item);
void zd_shuffle_batch_put_marker(zd_buf *batch, const zd_cursor *cursor, int64_t marked_before);
void zd_shuffle_batch_put_load(zd_buf *batch, uint32_t table_id, int64_t logged);

typedef struct {
    enum { ZD_SHUFFLE_ITEM, ZD_SHUFFLE_OFFSET_MARKER, ZD_SHUFFLE_LOAD, ZD_SHUFFLE_GAP } kind;
    zd_item item;
    zd_cursor cursor; /* a load has only table_id and logged */
    int64_t marked_before;
} zd_shuffle_entry;

typedef struct {
    int format; /* 0 if the message is not a shuffle batch */
    uint64_t revision;
    bool more_follows;
    zd_scan entries; /* marked as broken if the batch or an entry was damaged */
} zd_shuffle_batch;

zd_shuffle_batch zd_shuffle_batch_open(zd_slice message);
/* The entry borrows from the message. Returns false after the last valid entry. */
bool zd_shuffle_batch_next(zd_shuffle_batch *batch, zd_shuffle_entry *out);

/* What a batch is taken into. */
typedef struct {
    const zd_router *router;
    int shard; /* or -1 to take the items of any */
    zd_writes *writes;
    zd_offset_map *markers; /* how far the shard has got */
} zd_shuffle_target;

/* Takes the next entry. It adds an item to the writes, and notes a marker in the map, whose updated
 * cursor it gives back. A marker that does not follow the earlier ones is not noted, and comes back
 * as ZD_SHUFFLE_GAP. It skips the entries of forgotten tables. An item that the shard could not
 * read, or that belongs to another, counts as damage. */
bool zd_shuffle_batch_take(zd_shuffle_batch *batch, const zd_shuffle_target *target,
                           zd_shuffle_entry *out);
/* Call after the last entry. Fails with ZD_ERROR_CORRUPT if the batch is damaged, and also if it
 * has a newer format. */
bool zd_shuffle_batch_check(const zd_shuffle_batch *batch, zd_error *err);

/* Kafka can lose acknowledged messages, as a single broker does in a power cut, and then reuses
 * their offsets. The functions below detect and report that. */

/* Distinguishes two batches that were given the same offset. */
uint64_t zd_shuffle_batch_digest(zd_slice message, int64_t time);
bool zd_fail_topic_lost(zd_error *err);
