/* The state in RocksDB: every change, how far each partition was read, dead letters, and where each
 * chain's rows are. Any thread may use a store. The objects that it returns are for one thread at a
 * time. */
#pragma once

#include "zipperd/base/console.h"
#include "zipperd/base/document.h"
#include "zipperd/chain/fold.h"
#include "zipperd/decode/notation.h"
#include "zipperd/decode/schema_id.h"
#include "zipperd/storage/documents.h"
#include "zipperd/store/offset_map.h"

enum { ZD_STATE_FORMAT = 3 };

typedef struct zd_store zd_store;

bool zd_store_exists(const char *state_dir);
/* Whether the first writer is still creating the store, or died while doing so. Such a store is
 * empty. */
bool zd_store_is_unfinished(const char *state_dir);
/* The store must be closed for these two functions. It is removed or moved atomically. */
bool zd_store_remove(const char *state_dir, zd_error *err);
bool zd_store_move(const char *from_dir, const char *to_dir, zd_error *err);

typedef enum {
    ZD_TO_READ,    /* changes nothing */
    ZD_TO_RUN_JOB, /* writes, flushes once, and exits */
    ZD_TO_SERVE,
} zd_store_purpose;

/* A writer must hold the state's lock, and creates the store if need be. */
zd_store *zd_store_open(const zd_config *config, zd_store_purpose purpose, zd_error *err);
/* Accepts NULL. */
void zd_store_close(zd_store *store);
/* Stores the writes that are buffered in memory. zd_store_freeze and a backup do this first. */
bool zd_store_drain(zd_store *store, zd_error *err);
/* Makes all stored writes durable. Without a sync, a power cut may lose the newest writes, but
 * leaves no gap. After a write or a sync has failed, all later ones fail until the store is
 * reopened. */
bool zd_store_sync(zd_store *store, zd_error *err);

/* Small named documents. *out is NULL if there is none; otherwise the caller frees it. */
bool zd_store_get(zd_store *store, const char *name, json_t **out, zd_error *err);
bool zd_store_put(zd_store *store, const char *name, const json_t *document, zd_error *err);

/* The same documents, through the common interface. The store owns the result. */
zd_documents *zd_store_documents(zd_store *store);

bool zd_store_has_changes(zd_store *store, uint32_t table_id, bool *out, zd_error *err);
/* Deletes all that is stored under a table's id. */
bool zd_store_drop_table(zd_store *store, uint32_t table_id, zd_error *err);
/* Deletes all changes of a key, even those that can't be read, and marks it as dirty. */
bool zd_store_drop_key(zd_store *store, uint32_t table_id, zd_slice key, zd_error *err);

/* Rewrites the files that hold the table's changes and chain index, without what was deleted. A
 * view that is open meanwhile keeps what it can see. */
bool zd_store_compact_table(zd_store *store, uint32_t table_id, zd_error *err);

/* Rewrites all of the store's files, so that none has anything that was deleted or overwritten
 * before the call. It waits for the views that are older than that. No backup may run meanwhile. */
bool zd_store_purge(zd_store *store, zd_console *console, zd_error *err);

/* Sources and offsets */

bool zd_store_new_file_source(zd_store *store, const char *name, uint64_t *source, zd_error *err);
/* With `new_incarnation`, which is for a recreated topic, the partition gets a new source number,
 * and its stored offsets are deleted. */
bool zd_store_partition_source(zd_store *store, const char *topic, int32_t partition,
                               bool new_incarnation, uint64_t *source, zd_error *err);
/* Takes table_id, topic, partition and source, and fills in the rest. */
bool zd_store_read_cursor(zd_store *store, zd_cursor *cursor, zd_error *err);

/* The source numbers that were given out. Zero means none. */
typedef struct {
    uint64_t last_serial;
    zd_offset_map partitions; /* each cursor has only its topic, partition and source */
} zd_source_numbers;

bool zd_store_export_sources(zd_store *store, zd_source_numbers *out, zd_error *err);
bool zd_store_import_sources(zd_store *store, const zd_source_numbers *sources, zd_error *err);
uint64_t zd_partition_source(int32_t partition, uint64_t serial);

/* Records the newest log time of a table's finished loads. 0 stands for none. */
bool zd_store_set_load_time(zd_store *store, uint32_t table_id, int64_t logged, zd_error *err);

/* Dead letters */

/* Release 0.1.0 did not store causes. */
enum { ZD_CAUSE_UNKNOWN = -1 };

typedef struct {
    /* These members identify the dead letter. */
    const char *table; /* empty where not known */
    int row;           /* -1 where not known */
    zd_slice message;
    size_t size; /* of the whole message, of which only the start may be kept */

    uint64_t number; /* in the order of arrival; the store sets it */
    int cause;       /* a zd_cause, or ZD_CAUSE_UNKNOWN */
    const char *reason, *where;
    /* What a retry needs. */
    zd_slice key;
    zd_header_ids header_ids;
    zd_origin origin;
    const char *topic;  /* empty for a file */
    const char *reader; /* the one table that it was meant for, or empty */
    bool csv_row, unusable;
    zd_notation notation; /* of that row of CSV */
    zd_slice import;      /* the description of an imported row, or empty */
} zd_dead_letter;

/* The zd_hash of its identity, by which a cluster chooses its shard. */
uint64_t zd_dead_letter_hash(const zd_dead_letter *letter);

/* Dead letters are counted by these members. */
typedef struct {
    const char *table; /* the table that refused them or that they were meant for, or empty */
    const char *topic; /* set only if `table` is empty */
    int cause;
} zd_dead_letter_group;

typedef struct {
    zd_dead_letter_group group;
    int64_t letters;
} zd_dead_letter_count;

/* Sorted by group. Zero is an empty list. */
typedef struct {
    zd_dead_letter_count *items;
    size_t count, capacity;
    zd_arena arena;
} zd_dead_letter_counts;

zd_dead_letter_group zd_dead_letter_group_of(const zd_dead_letter *letter);
void zd_dead_letter_counts_add(zd_dead_letter_counts *counts, zd_dead_letter_group group,
                               int64_t more);
json_t *zd_dead_letter_counts_to_json(const zd_dead_letter_counts *counts);
void zd_dead_letter_counts_add_json(zd_dead_letter_counts *counts, const json_t *list);
/* Fills two empty buffers with the entry of the state that holds the counts. */
void zd_dead_letter_counts_encode(const zd_dead_letter_counts *counts, zd_buf *key, zd_buf *value);
void zd_dead_letter_counts_free(zd_dead_letter_counts *counts);
/* If the state has no counts of dead letters yet, counts them and stores the result. */
bool zd_store_start_counting_dead_letters(zd_store *store, zd_error *err);

/* Writes: an offset is never stored before the writes that were added earlier */

typedef struct zd_writes zd_writes;

zd_writes *zd_writes_new(void);
/* Accepts NULL. */
void zd_writes_free(zd_writes *writes);
/* These functions copy their arguments. */
void zd_writes_add_change(zd_writes *writes, uint32_t table_id, zd_slice key,
                          const zd_change *change);
void zd_writes_add_table_event(zd_writes *writes, uint32_t table_id, const zd_change *event,
                               bool marks_all_dirty);
void zd_writes_set_cursor(zd_writes *writes, const zd_cursor *cursor);

typedef enum {
    ZD_DEAD_LETTER_ADD,
    ZD_DEAD_LETTER_REPLACE,
    ZD_DEAD_LETTER_REMOVE
} zd_dead_letter_action;

/* Adding a dead letter that is already stored changes nothing. */
void zd_writes_dead_letter(zd_writes *writes, zd_dead_letter_action action,
                           const zd_dead_letter *letter);
/* Both functions leave the writes empty. With `more_follows`, the writes may be buffered in memory
 * and stored together with later ones. */
bool zd_store_write(zd_store *store, zd_writes *writes, bool more_follows, zd_error *err);
void zd_writes_clear(zd_writes *writes);

typedef bool zd_change_filter(void *context, uint32_t table_id, zd_slice key,
                              const zd_change *change);
/* Removes the changes for which `keeps` returns false. */
void zd_writes_filter(zd_writes *writes, zd_change_filter *keeps, void *context);

typedef enum { ZD_LETTER_KEPT, ZD_LETTER_CHANGED, ZD_LETTER_DROPPED } zd_letter_verdict;
/* What a changed letter points to must hold until the next call. */
typedef zd_letter_verdict zd_letter_filter(void *context, zd_dead_letter *letter);
/* Lets the filter change or drop each dead letter that is to be stored. */
void zd_writes_filter_letters(zd_writes *writes, zd_letter_filter *filter, void *context);

typedef bool zd_take_change(void *context, zd_slice key, const zd_change *change, zd_error *err);
/* Gives each change to `take`, in the order of their tables and keys. */
bool zd_writes_list_sorted(const zd_writes *writes, zd_take_change *take, void *context,
                           zd_error *err);

/* Items: writes as bytes that may be kept, or sent to another store */

typedef struct {
    /* These values are sent between machines, so add new ones only at the end. */
    enum {
        ZD_ITEM_CHANGE,
        ZD_ITEM_DEAD_LETTER,
        ZD_ITEM_TABLE_EVENT,
        ZD_ITEM_ALL_DIRTY,
        ZD_ITEM_KINDS
    } kind;
    zd_slice key, value;
} zd_item;

typedef struct {
    void *context;
    bool (*item)(void *context, const zd_item *item, zd_error *err);
    /* Called last. May be NULL. */
    void (*cursor)(void *context, const zd_cursor *cursor);
} zd_item_sink;

bool zd_writes_list(const zd_writes *writes, const zd_item_sink *sink, zd_error *err);
/* Whether the key has the form that its kind calls for. The functions below need that. */
bool zd_item_has_valid_key(const zd_item *item);
/* Returns false if the item is damaged. */
bool zd_writes_add_item(zd_writes *writes, const zd_item *item);
size_t zd_writes_size(const zd_writes *writes);
bool zd_writes_have_changes(const zd_writes *writes);
bool zd_writes_have_table_events(const zd_writes *writes);
/* Returns the row key of a change, or the identity of a dead letter. Other items concern all keys,
 * and give an empty slice. */
zd_slice zd_item_subject(const zd_item *item);
bool zd_item_removes_dead_letter(const zd_item *item);
/* These two take an item of that kind, and return false if it is damaged. *out borrows from it. */
bool zd_item_read_change(const zd_item *item, zd_change *out);
bool zd_item_read_dead_letter(const zd_item *item, zd_dead_letter_action *action,
                              zd_dead_letter *out);
/* The item must not be a dead letter. */
uint32_t zd_item_table(const zd_item *item);
/* The item must be a change. */
int64_t zd_item_log_time(const zd_item *item);

/* Views: the store at one moment */

typedef struct zd_view zd_view;

zd_view *zd_store_view(zd_store *store);
/* Ends the current epoch, and returns a frozen view: one that also knows which keys became dirty
 * since the last zd_view_clear_dirty. Only one frozen view may exist at a time. */
zd_view *zd_store_freeze(zd_store *store, zd_error *err);
/* Clears the view's dirty keys. Call after they have been published. */
bool zd_view_clear_dirty(zd_view *view, zd_error *err);
/* These functions keep a table's dirty keys, or one key, dirty for the next frozen view. Call them
 * before zd_view_clear_dirty. */
bool zd_view_defer_table(zd_view *view, uint32_t table_id, zd_error *err);
bool zd_view_defer_key(zd_view *view, uint32_t table_id, zd_slice key, zd_error *err);
/* Accepts NULL. */
void zd_view_free(zd_view *view);

typedef struct {
    uint32_t table_id;
    bool all; /* every key of the table is dirty */
} zd_dirty_table;

typedef ZD_LIST(zd_dirty_table) zd_dirty_tables;

bool zd_view_dirty_tables(zd_view *view, zd_dirty_tables *out, zd_error *err);
/* As zd_store_get. */
bool zd_view_get(zd_view *view, const char *name, json_t **out, zd_error *err);
/* The result borrows from the view. Several threads may call this, and the next, at once. */
bool zd_view_table_events(zd_view *view, uint32_t table_id, zd_changes *out, zd_error *err);
/* A fold that has the table's events, or NULL. */
zd_fold *zd_view_new_fold(zd_view *view, const zd_schema *schema, zd_error *err);
bool zd_view_cursors(zd_view *view, zd_offset_map *out, zd_error *err);
bool zd_view_load_time(zd_view *view, uint32_t table_id, int64_t *logged, zd_error *err);
/* Both read the store as it is now. */
bool zd_store_cursors(zd_store *store, zd_offset_map *out, zd_error *err);
bool zd_store_load_time(zd_store *store, uint32_t table_id, int64_t *logged, zd_error *err);

/* Dead letters are numbered in order of arrival. A bundle is a fixed range of these numbers. */
typedef ZD_LIST(uint64_t) zd_bundles;
#define ZD_ALL_BUNDLES UINT64_MAX

bool zd_view_dirty_bundles(zd_view *view, zd_bundles *out, zd_error *err);
bool zd_view_all_bundles(zd_view *view, zd_bundles *out, zd_error *err);
bool zd_view_dead_letters(zd_view *view, uint64_t bundle,
                          bool (*take)(void *context, const zd_dead_letter *letter, zd_error *err),
                          void *context, zd_error *err);
/* Visits the dead letters from this number on. */
bool zd_view_dead_letters_from(zd_view *view, uint64_t first,
                               bool (*take)(void *context, const zd_dead_letter *letter,
                                            zd_error *err),
                               void *context, zd_error *err);
bool zd_view_count_dead_letters(zd_view *view, zd_dead_letter_counts *out, zd_error *err);

typedef struct zd_history_reader zd_history_reader;

typedef struct {
    zd_slice key;
    const zd_history *history; /* in the order of the log times */
    zd_slice placed;           /* the key's last adopted placement record, or empty */
    zd_history_reader *reader;
} zd_stored_key;

typedef enum {
    ZD_READ_WHOLE,
    ZD_READ_IN_PORTIONS, /* a history that is too large for memory is partial */
    ZD_READ_FROM_BASE,   /* the same, and without the changes that a saved base stands for */
} zd_history_extent;

/* These two change the history that the walk has given out. The second drops the changes that were
 * logged until that time, and adds the next portion. */
bool zd_history_read_again(zd_history_reader *reader, zd_history_extent extent, zd_error *err);
bool zd_history_read_after(zd_history_reader *reader, int64_t time, zd_error *err);
/* The base that the reading started from, or empty. */
zd_slice zd_history_saved_base(const zd_history_reader *reader);
/* Saves a base that stands for the changes that zd_history_read_after has dropped, the last time
 * with this `time`. The view must be frozen, and no edit may have been written since. A change that
 * is written later is never left out for that base, whenever it was logged. */
bool zd_history_save_base(zd_history_reader *reader, int64_t time, zd_slice base, zd_error *err);

typedef struct {
    uint32_t table_id;
    enum { ZD_DIRTY_KEYS, ZD_ALL_KEYS, ZD_ONE_KEY, ZD_CHOSEN_KEYS } which;
    zd_slice key; /* the key for ZD_ONE_KEY; otherwise the first key, or empty for no bound */
    void *context;
    bool (*take)(void *context, const zd_stored_key *stored, zd_error *err);
    zd_slice end; /* the first key that is left out; empty for no bound */
    /* Called for a key that has a damaged change, with no history, and with the cause in err. If
     * this callback is NULL, such a key fails the walk. */
    bool (*take_damaged)(void *context, const zd_stored_key *stored, zd_error *err);
    /* For ZD_CHOSEN_KEYS: gives a key that is greater than the one before, or returns false. */
    bool (*next_key)(void *context, zd_slice *key);
    zd_history_extent extent;
} zd_walk;

typedef ZD_LIST(zd_walk) zd_walks;

/* Visits keys in order, including those that have a placement record but no changes. Several
 * threads may walk one view at once. */
bool zd_view_walk(zd_view *view, const zd_walk *walk, zd_error *err);
/* Divides a walk of a frozen view into parts of about equal size, which borrow from the view. */
bool zd_view_split(zd_view *view, const zd_walk *whole, size_t parts_max, zd_walks *out,
                   zd_error *err);

/* Edits remove and add changes atomically. Unlike writes, they are not buffered, and do not pass
 * between machines. Start with {store}. They are applied in the order of the calls. */
typedef struct {
    zd_store *store;
    zd_buf pending;
} zd_edits;

/* Edits the key that a walk has just read whole, and marks it as dirty, unless both lists are
 * empty. It sorts `removed`. */
bool zd_edits_replace(zd_edits *edits, const zd_stored_key *stored, zd_changes *removed,
                      const zd_changes *added, zd_error *err);
void zd_edits_remove_event(zd_edits *edits, uint32_t table_id, const zd_change *event);
void zd_edits_add_event(zd_edits *edits, uint32_t table_id, const zd_change *event);
/* An empty key stands for all keys. */
void zd_edits_mark_dirty(zd_edits *edits, uint32_t table_id, zd_slice key);
/* Both leave the edits empty if they write them. The second does so only if there are many. */
bool zd_edits_write(zd_edits *edits, zd_error *err);
bool zd_edits_write_if_full(zd_edits *edits, zd_error *err);
void zd_edits_free(zd_edits *edits);

/* The chain index must match the manifest, which is committed outside RocksDB. So updates of the
 * index are staged before a commit. They are then adopted if the commit was made, or else
 * dropped. */

typedef struct {
    zd_store *store;
    zd_buf pending;
} zd_staging;

/* Keys ascend, and the ranges of different stagings do not overlap. An empty record removes the key
 * from the index. */
bool zd_stage_placement(zd_staging *staging, uint32_t table_id, zd_slice key, zd_slice placed,
                        zd_error *err);
bool zd_staging_write(zd_staging *staging, zd_error *err);
void zd_staging_free(zd_staging *staging);
/* Adopts or drops the staged updates. It is safe to call again after any failure. */
bool zd_store_resolve_staged(zd_store *store, bool adopt, zd_error *err);

/* A journal is a file of staged updates. It lets a copy of the store catch up with a commit that
 * the copy did not make. Adopting a journal also marks its keys as dirty. */
bool zd_store_write_journal(zd_store *store, zd_storage *storage, const char *path, zd_error *err);
bool zd_write_empty_journal(zd_storage *storage, const char *path, zd_error *err);
bool zd_store_adopt_journal(zd_store *store, zd_storage *storage, const char *path, zd_error *err);
