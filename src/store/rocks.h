/* The store's internal types and its layout in RocksDB. Numbers in keys are big-endian.
 *
 *   family    key                            value
 *   changes   table, row key, a suffix       changes; see pack.h
 *   chains    table, row key                 where the chain's rows are
 *   touched   epoch, table, row key          nothing
 *   default   a zd_space, then its key
 *
 * "touched" is the stored name of the family of dirty keys, which the next flush must fold. An
 * entry with no row key marks every key of its table. In table 0, the row key is the number of a
 * bundle of dead letters. See also ZD_LANDMARKS.
 */
#pragma once

#include "sst.h"

#include "zipperd/base/thread.h"
#include "zipperd/store/store.h"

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
    ZD_DEAD_LETTER_NUMBERS = 'I', /* a dead letter's identity */
    ZD_DEAD_LETTERS = 'L',        /* number */
    ZD_PACK_NUMBERS = 'N',        /* nothing: the last one that is reserved */
    ZD_PARTITIONS = 'P',          /* partition, topic: its present source number */
    ZD_STAGED = 'R',              /* a part's first table and row key */
    ZD_SOURCES = 'S',             /* serial number: its name */
    ZD_TABLE_EVENTS = 'T',        /* table, change's tag */
    ZD_REPLAYS = 'Y',             /* a file's source number: the loads that it repeats */
} zd_space;

enum { ZD_DEAD_LETTERS_TABLE = 0, ZD_BUNDLE_LETTERS = 1024, ZD_RECENT_KEYS = 1 << 17 };

/* RocksDB starts a new MANIFEST once the old one is larger. A purge depends on that. */
enum { ZD_MANIFEST_BYTES_MAX = 1 << 20 };

/* A dirty key with this bit in its table id is a landmark: one of a sparse sample of the dirty
 * keys, which is used to split them among threads. */
#define ZD_LANDMARKS ((uint32_t)1 << 31)

static inline size_t zd_block_bytes(zd_column_family family)
{
    return family == ZD_CHANGES_FAMILY ? 16 * ZD_KIB : 4 * ZD_KIB;
}

/* How many bytes follow the row key, in the changes family or in the chain index. */
static inline size_t zd_suffix_bytes(zd_column_family family)
{
    return family == ZD_CHANGES_FAMILY ? ZD_CHANGE_TAG_BYTES : 0;
}

typedef struct {
    zd_slice key, value;
} zd_pair;

/* The last place of a partition that this process has stored. */
typedef struct {
    uint64_t source, place;
    bool is_known; /* no earlier process seems to have stored a later one */
} zd_partition_end;

typedef struct zd_backlog zd_backlog;

extern const zd_documents zd_documents_in_store;

struct zd_store {
    zd_documents documents; /* first, so that it can be cast to the store */
    const zd_config *config;
    char *path;
    bool writer;
    rocksdb_t *db;
    rocksdb_column_family_handle_t *families[ZD_FAMILIES];
    rocksdb_options_t *options[ZD_FAMILIES];
    rocksdb_readoptions_t *reading;
    rocksdb_writeoptions_t *writing;
    zd_backlog *backlog;
    atomic_bool backing_up;

    /* Held while SST files are ingested, and for any step that must not overlap with that. */
    pthread_mutex_t storing;
    ZD_LIST(zd_partition_end) partition_ends; /* sorted, and guarded by `storing` */

    pthread_mutex_t
        logging; /* held through each write and sync of the log; guards `first_failure` */
    /* The first failure of a write or sync; its text is empty until then. */
    zd_error first_failure;

    pthread_mutex_t lock;  /* guards the rest, and keeps a write within one epoch */
    uint64_t epoch;        /* keys that become dirty now belong to this epoch */
    uint64_t oldest_epoch; /* the oldest epoch whose dirty keys are not cleared */
    uint64_t next_letter, next_source, last_pack, last_reserved_pack;
    /* What the keys of all staged parts begin with. A scan of just those need not step over the
     * deleted parts of other tables. Until the first scan, it is empty and any part may exist. */
    zd_buf staged_prefix;
    bool has_nothing_staged;
    /* Digests of recently marked dirty keys, so that most keys are written only once per epoch. */
    uint64_t *recent;
};

struct zd_view {
    zd_store *store;
    const rocksdb_snapshot_t *snapshot;
    uint64_t epoch;       /* 0 unless the view is frozen */
    pthread_mutex_t lock; /* guards the arena while several threads read truncates */
    zd_arena arena;
};

/* The caller frees the path. */
char *zd_store_path(const char *state_dir);

/* Takes a RocksDB call's error text, which is NULL for success, and frees it. */
bool zd_rocks_check(const zd_store *store, const char *doing, char *cause, zd_error *err);
bool zd_rocks_damaged(const zd_store *store, const char *what, zd_error *err);

bool zd_rocks_get(zd_store *store, zd_slice key, zd_buf *value, bool *found, zd_error *err);
/* Makes every later write and sync fail with err. If one has already failed, sets err to that first
 * failure instead. */
void zd_rocks_fail_permanently(zd_store *store, zd_error *err);
/* Returns false after a write or sync has failed, because RocksDB aborts if it flushes a memtable
 * whose last flush could not start a new log. */
bool zd_rocks_may_flush(zd_store *store, zd_error *err);
/* Call after a failed flush. If RocksDB no longer accepts writes, records that as the first
 * failure. */
void zd_rocks_probe(zd_store *store);
/* Moves the family's memtable into a file. */
bool zd_rocks_flush(zd_store *store, zd_column_family family, zd_error *err);
/* The same, but it writes a file even if the memtable was empty. */
bool zd_rocks_guard_and_flush(zd_store *store, zd_column_family family, zd_error *err);
/* Compacts all of the family into new files. */
bool zd_rocks_rewrite(zd_store *store, zd_column_family family, zd_error *err);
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

/* Call once for a batch that deletes from the family. Compacting a deletion can produce a file with
 * no key, and RocksDB aborts if it fails to write such a file. This empty key prevents that. */
static inline void zd_rocks_guard_deletes(const zd_store *store, rocksdb_writebatch_t *batch,
                                          zd_column_family family)
{
    zd_rocks_put(store, batch, family, zd_slice_of(""), zd_slice_of(""));
}

/* Sets a chain's placement record or, if that is empty, deletes it. */
void zd_rocks_place(const zd_store *store, rocksdb_writebatch_t *batch, zd_pair update);

/* Also writes an empty key to the family, which readers must ignore. */
void zd_rocks_delete_prefix(const zd_store *store, rocksdb_writebatch_t *batch,
                            zd_column_family family, zd_slice prefix);

/* Empties the buffer, and starts a key of the default family in it. */
static inline zd_buf *zd_key_in(zd_buf *key, zd_space space)
{
    key->len = 0;
    zd_put_byte(key, space);
    return key;
}

/* Empties the buffer, and starts a key of the dirty family in it. */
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
    zd_slice key, value; /* the key does not include the prefix */
} zd_range;

/* The range has no position until a seek. The snapshot may be NULL. */
zd_range zd_range_open(const zd_store *store, const rocksdb_snapshot_t *snapshot,
                       zd_column_family family, zd_slice prefix);

/* What a range may leave out, to read fewer files. */
typedef struct {
    bool has_one_key;          /* a seek need find only the entries of its target's row key */
    const zd_log_times *times; /* changes of other log times may be missing; NULL for none */
} zd_range_limits;

zd_range zd_limited_range_open(const zd_store *store, const rocksdb_snapshot_t *snapshot,
                               zd_column_family family, zd_slice prefix, zd_range_limits limits);
zd_range zd_space_open(const zd_store *store, const rocksdb_snapshot_t *snapshot, zd_space space);
zd_range zd_dirty_open(const zd_view *view, uint32_t table_id);
void zd_range_seek(zd_range *range, zd_slice key);
void zd_range_next(zd_range *range);
/* Steps on to the first entry that is not less than the key. Returns false, short of it, once a
 * seek would be cheaper. */
bool zd_range_step_to(zd_range *range, zd_slice key);
void zd_range_last(zd_range *range);
/* Fails if the iteration stopped because of an error, and not at the end of the range. */
bool zd_range_check(const zd_range *range, zd_error *err);
void zd_range_close(zd_range *range);

static inline zd_pair zd_range_entry(const zd_range *range)
{
    return (zd_pair){range->key, range->value};
}

static inline bool zd_range_is_at_changes_of(const zd_range *range, zd_slice row_key)
{
    return range->valid && range->key.len == row_key.len + ZD_CHANGE_TAG_BYTES &&
           zd_slice_starts(range->key, row_key);
}

#define ZD_RANGE_EACH(range) \
    for (zd_range_seek(range, (zd_slice){0}); (range)->valid; zd_range_next(range))

/* Whether to write that many bytes as an SST file instead of through the log. Never during a
 * backup: it lists the files first and copies the log later, so it could get offsets without the
 * file that holds their changes. */
static inline bool zd_store_takes_bulk(const zd_store *store, size_t bytes)
{
    return bytes >= store->config->memory_bytes / 128 && !store->backing_up;
}

enum { ZD_RUN_FILES_MAX = 4 };

/* How many files the changes of one bulk write are divided into, each for a thread. */
static inline size_t zd_run_files(void)
{
    return ZD_MAX(2, ZD_MIN(zd_core_count() / 4, ZD_RUN_FILES_MAX));
}

/* A bulk write. Those that run at the same time in one family must differ in their `part`. */
typedef struct {
    zd_store *store;
    zd_column_family family;
    char *path;
    zd_sst *sst;
    const zd_log_times *times; /* may be set before the first entry */
} zd_bulk;

zd_bulk zd_bulk_start(zd_store *store, zd_column_family family, size_t part);
/* Each key must be greater than the last. */
bool zd_bulk_put(zd_bulk *bulk, zd_slice key, zd_slice value, zd_error *err);
/* Makes all entries visible atomically, and durable. */
bool zd_bulk_finish(zd_bulk *bulk, zd_error *err);
void zd_bulk_free(zd_bulk *bulk);

zd_backlog *zd_backlog_start(zd_store *store);
/* Drops what was not drained. Accepts NULL. */
void zd_backlog_stop(zd_backlog *backlog);
/* The caller holds `storing`. */
bool zd_backlog_drain(zd_backlog *backlog, zd_error *err);

/* Marks a key as dirty in the current epoch. The caller holds the store's lock. */
void zd_mark_dirty(zd_store *store, rocksdb_writebatch_t *batch, zd_slice table_and_key,
                   zd_buf *scratch);
/* Dead letters that are waiting to be stored. Those from one message share one copy of it. */
typedef struct {
    zd_buf bytes;
    zd_slice last_message;
} zd_dead_letter_queue;

typedef struct {
    zd_dead_letter_action action;
    zd_slice id, details, message;
} zd_queued_dead_letter;

void zd_dead_letter_enqueue(zd_dead_letter_queue *queue, zd_dead_letter_action action,
                            const zd_dead_letter *letter);
/* Reads the queue's bytes. Pass the same `letter` each time. */
void zd_dead_letter_dequeue(zd_scan *bytes, zd_queued_dead_letter *letter);
/* Returns false if the dead letter is damaged. */
bool zd_dead_letter_requeue(zd_dead_letter_queue *queue, const zd_queued_dead_letter *letter);
void zd_dead_letter_queue_filter(zd_dead_letter_queue *queue, zd_letter_filter *filter,
                                 void *context);
/* This may write the batch before it returns. The caller holds the store's lock. */
bool zd_dead_letters_apply(zd_store *store, rocksdb_writebatch_t *batch,
                           const zd_dead_letter_queue *queue, zd_error *err);
void zd_dead_letter_counts_put(zd_store *store, rocksdb_writebatch_t *batch,
                               const zd_dead_letter_counts *counts);
void zd_cursor_put_key(zd_buf *out, const zd_cursor *cursor);
void zd_cursor_put_value(zd_buf *out, const zd_cursor *cursor);
/* The key does not include its zd_space byte. Returns false if the entry is damaged. */
bool zd_cursor_read(zd_slice key, zd_slice value, zd_arena *topics, zd_cursor *out);

/* Reads one update of a staged part: a table's id with a row key, and the key's placement
 * record. */
static inline zd_pair zd_take_update(zd_scan *part)
{
    zd_slice chain = zd_take_sized(part);
    return (zd_pair){chain, zd_take_sized(part)};
}
