/* What the store's files share. Numbers in keys are big-endian.
 *
 *   family    key                            value
 *   changes   table, row key, change's tag   change's record
 *   chains    table, row key                 where the chain's rows are
 *   touched   epoch, table, row key          nothing. No row key: every key. Table 0: a bundle.
 *                                            See also ZD_LANDMARKS.
 *   default   a zd_space, then its key
 */
#pragma once

#include "sst.h"

#include "zipperd/store.h"
#include "zipperd/thread.h"

#include <rocksdb/c.h>
#include <stdatomic.h>

typedef enum {
    ZD_DEFAULT_FAMILY,
    ZD_CHANGES_FAMILY,
    ZD_CHAINS_FAMILY,
    ZD_DIRTY_FAMILY,
    ZD_FAMILIES
} zd_column_family;

typedef enum {
    ZD_CURSORS = 'C',             /* table, partition, topic */
    ZD_DOCUMENTS = 'D',           /* name */
    ZD_DEAD_LETTER_NUMBERS = 'I', /* a letter's identity */
    ZD_DEAD_LETTERS = 'L',        /* number */
    ZD_PARTITIONS = 'P',          /* partition, topic: its present source number */
    ZD_STAGED = 'R',              /* a part's first table and row key */
    ZD_SOURCES = 'S',             /* serial number: its name */
    ZD_TRUNCATES = 'T',           /* table, change's tag */
} zd_space;

enum { ZD_DEAD_LETTERS_TABLE = 0, ZD_BUNDLE_LETTERS = 1024, ZD_RECENT_KEYS = 1 << 17 };

/* With this bit in its table, a touched key is one of a thin sample of them. */
#define ZD_LANDMARKS ((uint32_t)1 << 31)

static inline size_t zd_block_bytes(zd_column_family family)
{
    return family == ZD_CHANGES_FAMILY ? 16 * ZD_KIB : 4 * ZD_KIB;
}

typedef struct {
    zd_slice key, value;
} zd_pair;

typedef struct zd_backlog zd_backlog;

struct zd_store {
    const zd_config *config;
    char *path;
    bool writer;
    rocksdb_t *db;
    rocksdb_column_family_handle_t *families[ZD_FAMILIES];
    rocksdb_readoptions_t *reading;
    rocksdb_writeoptions_t *writing;
    zd_backlog *backlog;
    atomic_bool backing_up;

    /* Held while files are ingested, and to do anything that must fall between two of those. */
    pthread_mutex_t storing;

    pthread_mutex_t logging; /* held through each write and sync of the log; guards `breakdown` */
    zd_error breakdown;      /* the first of those that failed; its text is empty until then */

    pthread_mutex_t lock;  /* guards the rest, and keeps a write within one epoch */
    uint64_t epoch;        /* of what is touched now */
    uint64_t oldest_epoch; /* that is not retired */
    uint64_t next_letter, next_source;
    /* Digests of keys touched lately, so that most are written once an epoch. */
    uint64_t *recent;
};

struct zd_view {
    zd_store *store;
    const rocksdb_snapshot_t *snapshot;
    uint64_t epoch; /* 0 unless sealed */
    zd_arena arena;
};

/* The caller frees it. */
char *zd_store_path(const char *state_dir);

/* Takes a RocksDB call's error text, which is NULL for success, and frees it. */
bool zd_rocks_check(const zd_store *store, const char *doing, char *cause, zd_error *err);
bool zd_rocks_damaged(const zd_store *store, const char *what, zd_error *err);

bool zd_rocks_get(zd_store *store, zd_slice key, zd_buf *value, bool *found, zd_error *err);
/* Has every later write and sync fail with err or, if one has failed before, sets err to that. */
void zd_rocks_break_down(zd_store *store, zd_error *err);
/* False after a breakdown: RocksDB aborts if it flushes a memtable whose last flush could not start
 * a new log. */
bool zd_rocks_may_flush(zd_store *store, zd_error *err);
/* Follows a failed flush. If RocksDB has stopped taking writes, that becomes a breakdown. */
void zd_rocks_probe(zd_store *store);
/* Moves the family's memtable into a file. */
bool zd_rocks_flush(zd_store *store, zd_column_family family, zd_error *err);
/* Writes the batch and empties it. */
bool zd_rocks_write(zd_store *store, rocksdb_writebatch_t *batch, zd_error *err);
void zd_rocks_batch_free(rocksdb_writebatch_t **batch);

static inline bool zd_rocks_batch_is_full(rocksdb_writebatch_t *batch)
{
    size_t bytes;
    rocksdb_writebatch_data(batch, &bytes);
    return bytes > 4 * ZD_MIB;
}

static inline void zd_rocks_put(const zd_store *store, rocksdb_writebatch_t *batch,
                                zd_column_family family, zd_slice key, zd_slice value)
{
    rocksdb_writebatch_put_cf(batch, store->families[family], key.data, key.len, value.data,
                              value.len);
}

static inline void zd_rocks_delete(const zd_store *store, rocksdb_writebatch_t *batch, zd_slice key)
{
    rocksdb_writebatch_delete_cf(batch, store->families[ZD_DEFAULT_FAMILY], key.data, key.len);
}

/* Leaves an empty key in the family, which means nothing. */
void zd_rocks_delete_prefix(const zd_store *store, rocksdb_writebatch_t *batch,
                            zd_column_family family, zd_slice prefix);

/* Empties the buffer, and starts a key of the default family in it. */
static inline zd_buf *zd_key_in(zd_buf *key, zd_space space)
{
    key->len = 0;
    zd_put_byte(key, space);
    return key;
}

/* The same for the touched family. */
static inline zd_buf *zd_dirty_in(zd_buf *key, uint64_t epoch, uint32_t table_id)
{
    key->len = 0;
    zd_put_u64(key, epoch);
    zd_put_u32(key, table_id);
    return key;
}

/* The entries whose keys start with a prefix. */
typedef struct {
    const zd_store *store;
    rocksdb_readoptions_t *options;
    rocksdb_iterator_t *iterator;
    zd_buf target, bound;
    size_t prefix_len;
    bool valid;
    zd_slice key, value; /* the key is short of the prefix */
} zd_range;

/* Stands nowhere until a seek. The snapshot may be NULL. */
zd_range zd_range_open(const zd_store *store, const rocksdb_snapshot_t *snapshot,
                       zd_column_family family, zd_slice prefix);
zd_range zd_space_open(const zd_store *store, const rocksdb_snapshot_t *snapshot, zd_space space);
zd_range zd_dirty_open(const zd_view *view, uint32_t table_id);
void zd_range_seek(zd_range *range, zd_slice key);
void zd_range_next(zd_range *range);
void zd_range_last(zd_range *range);
/* Tells an error from the end of the range. */
bool zd_range_check(const zd_range *range, zd_error *err);
void zd_range_close(zd_range *range);

#define ZD_RANGE_EACH(range) \
    for (zd_range_seek(range, (zd_slice){0}); (range)->valid; zd_range_next(range))

/* Whether that many bytes are better written as a file than through the log. A backup lists the
 * files first and copies the log later, so it would get the offsets of a file that it missed. */
static inline bool zd_store_takes_bulk(const zd_store *store, size_t bytes)
{
    return bytes >= store->config->memory_bytes / 128 && !store->backing_up;
}

/* One at a time for each family. */
typedef struct {
    zd_store *store;
    zd_column_family family;
    char *path;
    zd_sst *sst;
} zd_bulk;

zd_bulk zd_bulk_start(zd_store *store, zd_column_family family);
/* Each key must be greater than the last. */
bool zd_bulk_put(zd_bulk *bulk, zd_slice key, zd_slice value, zd_error *err);
/* The entries appear together, and durably. */
bool zd_bulk_finish(zd_bulk *bulk, zd_error *err);
void zd_bulk_free(zd_bulk *bulk);

zd_backlog *zd_backlog_start(zd_store *store);
/* Drops what was not drained. Accepts NULL. */
void zd_backlog_stop(zd_backlog *backlog);
/* The caller holds `storing`. */
bool zd_backlog_drain(zd_backlog *backlog, zd_error *err);

/* The caller holds the lock. */
void zd_touch_key(zd_store *store, rocksdb_writebatch_t *batch, zd_slice table_and_key,
                  zd_buf *scratch);
/* Letters on their way in. Those of one message share a copy of it. */
typedef struct {
    zd_buf bytes;
    zd_slice last_message;
} zd_dead_letter_queue;

typedef struct {
    zd_dead_letter_action action;
    zd_slice id, details, message;
} zd_queued_letter;

void zd_dead_letter_enqueue(zd_dead_letter_queue *queue, zd_dead_letter_action action,
                            const zd_dead_letter *letter);
/* Reads the queue's bytes. Pass the same `letter` each time. */
void zd_dead_letter_dequeue(zd_scan *bytes, zd_queued_letter *letter);
/* False if it is damaged. */
bool zd_dead_letter_requeue(zd_dead_letter_queue *queue, const zd_queued_letter *letter);
/* It may write the batch along the way. The caller holds the lock. */
bool zd_dead_letters_apply(zd_store *store, rocksdb_writebatch_t *batch,
                           const zd_dead_letter_queue *queue, zd_error *err);
void zd_dead_letter_counts_put(zd_store *store, rocksdb_writebatch_t *batch,
                               const zd_dead_letter_counts *counts);
void zd_cursor_put_key(zd_buf *out, const zd_cursor *cursor);
void zd_cursor_put_value(zd_buf *out, const zd_cursor *cursor);
/* The key is short of its space. False if it is damaged. */
bool zd_cursor_read(zd_slice key, zd_slice value, zd_arena *topics, zd_cursor *out);

/* A staged part is a sequence of these: a table's id with a row key, and where its rows are. */
static inline zd_pair zd_take_update(zd_scan *part)
{
    zd_slice chain = zd_take_sized(part);
    return (zd_pair){chain, zd_take_sized(part)};
}
