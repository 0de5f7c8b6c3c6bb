/* Views of the store, and the epochs that separate the dirty keys of one flush from the next. */
#include "rocks.h"

#include "zipperd/base/thread.h"

#include <stdlib.h>

enum { carried_per_write = 10000, epochs_per_memtable = 256 };

zd_view *zd_store_view(zd_store *store)
{
    zd_view *view = zd_alloc(1, sizeof *view);
    view->store = store;
    view->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    view->snapshot = store->writer ? rocksdb_create_snapshot(store->db) : NULL;
    return view;
}

void zd_view_free(zd_view *view)
{
    if (view == NULL)
        return;
    if (view->snapshot != NULL)
        rocksdb_release_snapshot(view->store->db, view->snapshot);
    zd_arena_free(&view->arena);
    free(view);
}

static zd_range open_epoch(const zd_store *store, const rocksdb_snapshot_t *snapshot,
                           uint64_t epoch)
{
    ZD_SCOPED(zd_buf_free) zd_buf prefix = {0};
    zd_put_u64(&prefix, epoch);
    return zd_range_open(store, snapshot, ZD_DIRTY_FAMILY, zd_buf_slice(&prefix));
}

/* Deletes the dirty keys of the oldest epoch, in one write with the rest of the batch. */
static bool drop_oldest_epoch(zd_store *store, rocksdb_writebatch_t *batch, zd_error *err)
{
    ZD_SCOPED(zd_range_close) zd_range range = open_epoch(store, NULL, store->oldest_epoch);
    zd_range_seek(&range, (zd_slice){0});
    if (range.valid)
        zd_rocks_delete_prefix(store, batch, ZD_DIRTY_FAMILY,
                               (zd_slice){range.target.data, range.prefix_len});
    if (!zd_range_check(&range, err) || !zd_rocks_write(store, batch, err))
        return false;
    if (++store->oldest_epoch % epochs_per_memtable != 0)
        return true;

    /* Each range deletion in a memtable slows every iterator over it. */
    return zd_rocks_flush(store, ZD_DIRTY_FAMILY, err);
}

/* Copies a range of dirty keys into the current epoch. The last ones stay in the batch, for the
 * caller to write. */
static bool carry(zd_store *store, zd_range *range, rocksdb_writebatch_t *batch, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    ZD_RANGE_EACH (range) {
        zd_slice prefix = {range->target.data, range->prefix_len};
        key.len = 0;
        zd_put_u64(&key, store->epoch);
        zd_put(&key, zd_slice_from(prefix, sizeof store->epoch));
        zd_put(&key, range->key);
        zd_rocks_put(store, batch, ZD_DIRTY_FAMILY, zd_buf_slice(&key), range->value);
        if (rocksdb_writebatch_count(batch) == carried_per_write &&
            !zd_rocks_write(store, batch, err))
            return false;
    }
    return zd_range_check(range, err);
}

/* Moves the dirty keys that a failed flush left into the current epoch, so that a flush reads only
 * one epoch. */
static bool carry_oldest_epoch(zd_store *store, zd_error *err)
{
    ZD_SCOPED(zd_range_close) zd_range range = open_epoch(store, NULL, store->oldest_epoch);
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    return carry(store, &range, batch, err) && drop_oldest_epoch(store, batch, err);
}

bool zd_view_defer_table(zd_view *view, uint32_t table_id, zd_error *err)
{
    ZD_SCOPED(zd_range_close) zd_range range = zd_dirty_open(view, table_id);
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    return carry(view->store, &range, batch, err) && zd_rocks_write(view->store, batch, err);
}

bool zd_view_defer_key(zd_view *view, uint32_t table_id, zd_slice key, zd_error *err)
{
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    ZD_SCOPED(zd_buf_free) zd_buf dirty = {0};
    zd_put(zd_dirty_in(&dirty, view->store->epoch, table_id), key);
    zd_rocks_put(view->store, batch, ZD_DIRTY_FAMILY, zd_buf_slice(&dirty), zd_slice_of(""));
    return zd_rocks_write(view->store, batch, err);
}

static zd_view *end_epoch(zd_store *store)
{
    ZD_LOCK(&store->lock);
    zd_view *view = zd_store_view(store);
    view->epoch = store->epoch++;
    return view;
}

zd_view *zd_store_freeze(zd_store *store, zd_error *err)
{
    while (store->oldest_epoch < store->epoch)
        if (!carry_oldest_epoch(store, err))
            return NULL;
    ZD_LOCK(&store->storing);
    return zd_backlog_drain(store->backlog, err) ? end_epoch(store) : NULL;
}

bool zd_view_clear_dirty(zd_view *view, zd_error *err)
{
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    return drop_oldest_epoch(view->store, batch, err);
}

bool zd_view_dirty_tables(zd_view *view, zd_dirty_tables *out, zd_error *err)
{
    ZD_SCOPED(zd_range_close) zd_range range = open_epoch(view->store, view->snapshot, view->epoch);
    ZD_SCOPED(zd_buf_free) zd_buf next = {0};
    for (uint32_t table_id = ZD_DEAD_LETTERS_TABLE;;) {
        next.len = 0;
        zd_put_u32(&next, table_id + 1);
        zd_range_seek(&range, zd_buf_slice(&next));
        if (!range.valid)
            return zd_range_check(&range, err);
        zd_scan key = zd_scan_of(range.key);
        table_id = zd_take_u32(&key);
        if (table_id & ZD_LANDMARKS)
            return true;
        ZD_PUSH(*out, (zd_dirty_table){table_id, zd_scan_done(&key)});
    }
}

bool zd_view_table_events(zd_view *view, uint32_t table_id, zd_changes *out, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf prefix = {0};
    zd_put_u32(zd_key_in(&prefix, ZD_TABLE_EVENTS), table_id);
    ZD_SCOPED(zd_range_close)
    zd_range range =
        zd_range_open(view->store, view->snapshot, ZD_DEFAULT_FAMILY, zd_buf_slice(&prefix));
    ZD_LOCK(&view->lock);
    ZD_RANGE_EACH (&range) {
        zd_slice record = {zd_arena_copy(&view->arena, range.value.data, range.value.len),
                           range.value.len};
        if (!zd_change_read(range.key, record, ZD_PUSH(*out, (zd_change){0})))
            return zd_rocks_damaged(view->store, "table event", err);
    }
    return zd_range_check(&range, err);
}
