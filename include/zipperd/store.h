/* The state: every change, how far each partition was read, dead letters, and where each chain's
 * rows are. Any thread may use a store; what it hands out is for one thread at a time. */
#pragma once

#include "zipperd/document.h"
#include "zipperd/fold.h"
#include "zipperd/notation.h"

enum { ZD_STATE_FORMAT = 2 };

typedef struct zd_store zd_store;

bool zd_store_exists(const char *state_dir);
/* Whether its first writer is still making it, or died doing so. It holds nothing then. */
bool zd_store_is_unfinished(const char *state_dir);
/* These two are for a store that is closed. It goes, or moves, in one step. */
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
/* Stores the writes that are held in memory. A seal and a backup do this first. */
bool zd_store_drain(zd_store *store, zd_error *err);
/* Makes all that is stored durable. Without it a power cut loses a tail of it, in order.
 * Once a write or a sync has failed, all later ones do, until the store is opened again. */
bool zd_store_sync(zd_store *store, zd_error *err);

/* Adds a backup to backup.dir, and deletes all but the newest backup.keep. One at a time. It first
 * checks and repairs the files that it will share: all of them, or else a part of a large state. */
bool zd_store_back_up(zd_store *store, bool check_all, zd_error *err);

/* Small named documents. *out is NULL if there is none; otherwise the caller frees it. */
bool zd_store_get(zd_store *store, const char *name, json_t **out, zd_error *err);
bool zd_store_put(zd_store *store, const char *name, const json_t *document, zd_error *err);

bool zd_store_has_changes(zd_store *store, uint32_t table_id, bool *out, zd_error *err);
/* Deletes all that is stored under a table's id. */
bool zd_store_drop_table(zd_store *store, uint32_t table_id, zd_error *err);

/* Sources and cursors */

/* How far one table has read one partition. */
typedef struct {
    uint32_t table_id;
    int32_t partition;
    const char *topic;
    uint64_t source;
    int64_t next; /* offset; -1 if the table has read nothing */
    /* The last message read, by which a topic that was made again can be told. -1 for none. */
    int64_t last;
    uint64_t last_digest;
    int64_t logged; /* the newest log time below `next` that counts for the watermark, or 0 */
} zd_cursor;

typedef ZD_LIST(zd_cursor) zd_cursors;

bool zd_store_new_file_source(zd_store *store, const char *name, uint64_t *source, zd_error *err);
/* With `new_life`, the partition gets a new number, and loses its cursors. */
bool zd_store_partition_source(zd_store *store, const char *topic, int32_t partition,
                               bool new_incarnation, uint64_t *source, zd_error *err);
/* Takes table_id, topic, partition and source, and fills in the rest. */
bool zd_store_read_cursor(zd_store *store, zd_cursor *cursor, zd_error *err);

/* The numbers given out so far: {"last": serial, "partitions": {"TOPIC PARTITION": source}}. */
json_t *zd_store_export_sources(zd_store *store, zd_error *err);
bool zd_store_import_sources(zd_store *store, const json_t *sources, zd_error *err);
uint64_t zd_partition_source(int32_t partition, uint64_t serial);

/* Dead letters */

/* Release 0.1.0 did not store causes. */
enum { ZD_CAUSE_UNKNOWN = -1 };

typedef struct {
    /* What it is known by. */
    const char *table; /* empty where not known */
    int row;           /* -1 where not known */
    zd_slice message;
    size_t size; /* of the whole message, of which only the start may be kept */

    uint64_t number; /* in the order of arrival; the store sets it */
    int cause;       /* a zd_cause, or ZD_CAUSE_UNKNOWN */
    const char *reason, *where;
    /* What a retry needs. */
    zd_slice key;
    zd_origin origin;
    const char *topic;  /* empty for a file */
    const char *reader; /* the one table that it was meant for, or empty */
    bool csv_row, unusable;
    zd_notation notation; /* of that row of CSV */
} zd_dead_letter;

/* What letters are counted by. */
typedef struct {
    const char *table; /* that refused them or that they were meant for, or empty */
    const char *topic; /* empty, unless the table is */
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
void zd_dead_letter_counts_free(zd_dead_letter_counts *counts);
/* Counts the letters of a state that has no counts yet, once, and stores the result. */
bool zd_store_start_counting_letters(zd_store *store, zd_error *err);

/* Writes: a cursor is never stored ahead of what was added before it */

typedef struct zd_writes zd_writes;

/* With no store, they can only be listed. */
zd_writes *zd_writes_new(zd_store *store);
void zd_writes_free(zd_writes *writes);
/* Each copies what it is given. */
void zd_writes_add_change(zd_writes *writes, uint32_t table_id, zd_slice key,
                          const zd_change *change);
void zd_writes_add_truncate(zd_writes *writes, uint32_t table_id, const zd_change *truncate,
                            bool touches_all);
void zd_writes_set_cursor(zd_writes *writes, const zd_cursor *cursor);

typedef enum {
    ZD_DEAD_LETTER_ADD,
    ZD_DEAD_LETTER_REPLACE,
    ZD_DEAD_LETTER_REMOVE
} zd_dead_letter_action;

/* Adding a letter that is already there changes nothing. */
void zd_writes_letter(zd_writes *writes, zd_dead_letter_action action,
                      const zd_dead_letter *letter);
/* Both leave the writes empty. If more follows at once, they may be held in memory, to be stored
 * with it. */
bool zd_writes_apply(zd_writes *writes, bool more_follows, zd_error *err);
void zd_writes_clear(zd_writes *writes);

/* Items: writes as bytes that may be kept, or sent to another store */

typedef struct {
    /* Sent between machines: append only. */
    enum {
        ZD_ITEM_CHANGE,
        ZD_ITEM_LETTER,
        ZD_ITEM_TRUNCATE,
        ZD_ITEM_TOUCH_ALL,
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
/* False if it is damaged. */
bool zd_writes_add_item(zd_writes *writes, const zd_item *item);
size_t zd_writes_size(const zd_writes *writes);
/* Of a change: its row key. Of a letter: its identity. The others concern all keys, and have none.
 */
zd_slice zd_item_subject(const zd_item *item);
bool zd_item_removes_letter(const zd_item *item);
/* Of a change. */
uint32_t zd_item_table(const zd_item *item);
int64_t zd_item_log_time(const zd_item *item);

/* Views: the store at one moment */

typedef struct zd_view zd_view;

zd_view *zd_store_view(zd_store *store);
/* A view that also knows what was touched since the last one that was retired. One at a time. */
zd_view *zd_store_freeze(zd_store *store, zd_error *err);
/* Says that all it saw touched has been published. */
bool zd_view_clear_dirty(zd_view *view, zd_error *err);
/* These leave a table's touched keys, or one key, to the next sealed view. Call before retiring. */
bool zd_view_defer_table(zd_view *view, uint32_t table_id, zd_error *err);
bool zd_view_defer_key(zd_view *view, uint32_t table_id, zd_slice key, zd_error *err);
/* Accepts NULL. */
void zd_view_free(zd_view *view);

typedef struct {
    uint32_t table_id;
    bool all; /* of its keys */
} zd_touch;

typedef ZD_LIST(zd_touch) zd_touches;

bool zd_view_dirty_tables(zd_view *view, zd_touches *out, zd_error *err);
/* As zd_store_get. */
bool zd_view_get(zd_view *view, const char *name, json_t **out, zd_error *err);
/* These two borrow from the view. */
bool zd_view_truncates(zd_view *view, uint32_t table_id, zd_changes *out, zd_error *err);
bool zd_view_cursors(zd_view *view, zd_cursors *out, zd_error *err);

/* Letters are numbered as they come, and grouped into bundles by number. */
typedef ZD_LIST(uint64_t) zd_bundles;
#define ZD_ALL_BUNDLES UINT64_MAX

bool zd_view_dirty_bundles(zd_view *view, zd_bundles *out, zd_error *err);
bool zd_view_all_bundles(zd_view *view, zd_bundles *out, zd_error *err);
bool zd_view_letters(zd_view *view, uint64_t bundle,
                     bool (*take)(void *context, const zd_dead_letter *letter, zd_error *err),
                     void *context, zd_error *err);
/* All letters from this number on. */
bool zd_view_letters_from(zd_view *view, uint64_t first,
                          bool (*take)(void *context, const zd_dead_letter *letter, zd_error *err),
                          void *context, zd_error *err);
bool zd_view_count_letters(zd_view *view, zd_dead_letter_counts *out, zd_error *err);

typedef struct {
    zd_slice key;
    const zd_history *history;
    zd_slice placed; /* what was last staged and adopted for it, or empty */
} zd_stored_key;

typedef struct {
    uint32_t table_id;
    enum { ZD_DIRTY_KEYS, ZD_ALL_KEYS, ZD_ONE_KEY } which;
    zd_slice key; /* the one, or else the least; empty for no bound */
    void *context;
    bool (*take)(void *context, const zd_stored_key *stored, zd_error *err);
    zd_slice end; /* the first key that is left out; empty for no bound */
    /* Takes a key that has a damaged change, with no history, and with the cause in err. If it is
     * NULL, such a key fails the walk. */
    bool (*take_damaged)(void *context, const zd_stored_key *stored, zd_error *err);
} zd_walk;

typedef ZD_LIST(zd_walk) zd_walks;

/* In key order. Threads may walk one view at once. */
bool zd_view_walk(zd_view *view, const zd_walk *walk, zd_error *err);
/* Divides a walk of a sealed view into parts of about equal size. They borrow from the view. */
bool zd_view_split(zd_view *view, const zd_walk *whole, size_t parts_max, zd_walks *out,
                   zd_error *err);

/* The chain index must follow the manifest, which is committed elsewhere. So its updates are staged
 * ahead of a commit, and then adopted or dropped by whether that commit was made. */

typedef struct {
    zd_store *store;
    zd_buf pending;
} zd_staging;

/* Keys ascend, and the ranges of different stagings do not overlap. */
bool zd_stage_placement(zd_staging *staging, uint32_t table_id, zd_slice key, zd_slice placed,
                        zd_error *err);
bool zd_staging_write(zd_staging *staging, zd_error *err);
void zd_staging_free(zd_staging *staging);
/* It may be repeated after any failure. */
bool zd_store_settle_staged(zd_store *store, bool adopt, zd_error *err);

/* A journal is a file of staged updates, by which a copy of the store follows a commit that it did
 * not make. Adopting one also touches its keys. */
bool zd_store_write_journal(zd_store *store, const char *path, zd_error *err);
bool zd_store_adopt_journal(zd_store *store, const char *path, zd_error *err);
