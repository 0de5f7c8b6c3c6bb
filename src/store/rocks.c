/* Wraps RocksDB's C API with this project's errors, slices and key ranges. */
#include "rocks.h"

#include "compact_all.h"

bool zd_rocks_check(const zd_store *store, const char *doing, char *cause, zd_error *err)
{
    if (cause == NULL)
        return true;
    zd_fail(err, "cannot %s the state in %s: %s", doing, store->path, cause);
    /* The C API gives the status only as text. */
    if (zd_slice_starts(zd_slice_of(cause), zd_slice_of("Corruption:")))
        err->kind = ZD_ERROR_CORRUPT;
    rocksdb_free(cause);
    return false;
}

bool zd_rocks_damaged(const zd_store *store, const char *what, zd_error *err)
{
    return zd_fail_as(err, ZD_ERROR_CORRUPT, "the state in %s holds a damaged %s", store->path,
                      what);
}

bool zd_rocks_get(zd_store *store, zd_slice key, zd_buf *value, bool *found, zd_error *err)
{
    char *cause = NULL;
    size_t len = 0;
    char *data = rocksdb_get(store->db, store->reading, key.data, key.len, &len, &cause);
    *found = data != NULL;
    value->len = 0;
    if (data != NULL)
        zd_put(value, (zd_slice){data, len});
    rocksdb_free(data);
    return zd_rocks_check(store, "read", cause, err);
}

/* Appends the batch to the write-ahead log, or syncs the log if `batch` is NULL. After one failure,
 * all later calls fail: the log's contents are then unknown, and RocksDB aborts if it is asked to
 * sync that log. */
static bool use_log(zd_store *store, rocksdb_writebatch_t *batch, zd_error *err)
{
    ZD_LOCK(&store->logging);
    if (*store->first_failure.text == '\0') {
        char *cause = NULL;
        if (batch == NULL)
            rocksdb_flush_wal(store->db, true, &cause);
        else
            rocksdb_write(store->db, store->writing, batch, &cause);
        if (zd_rocks_check(store, batch ? "write" : "sync", cause, &store->first_failure))
            return true;
    }
    *err = store->first_failure;
    return false;
}

void zd_rocks_fail_permanently(zd_store *store, zd_error *err)
{
    ZD_LOCK(&store->logging);
    if (*store->first_failure.text == '\0')
        store->first_failure = *err;
    *err = store->first_failure;
}

bool zd_rocks_may_flush(zd_store *store, zd_error *err)
{
    ZD_LOCK(&store->logging);
    if (*store->first_failure.text == '\0')
        return true;
    *err = store->first_failure;
    return false;
}

void zd_rocks_probe(zd_store *store)
{
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *nothing = rocksdb_writebatch_create();
    use_log(store, nothing, &(zd_error){0});
}

bool zd_rocks_flush(zd_store *store, zd_column_family family, zd_error *err)
{
    if (!zd_rocks_may_flush(store, err))
        return false;
    char *cause = NULL;
    rocksdb_flushoptions_t *options = rocksdb_flushoptions_create();
    rocksdb_flush_cf(store->db, options, store->families[family], &cause);
    rocksdb_flushoptions_destroy(options);
    if (cause != NULL)
        zd_rocks_probe(store);
    return zd_rocks_check(store, "write", cause, err);
}

bool zd_rocks_write(zd_store *store, rocksdb_writebatch_t *batch, zd_error *err)
{
    bool ok = rocksdb_writebatch_count(batch) == 0 || use_log(store, batch, err);
    rocksdb_writebatch_clear(batch);
    return ok;
}

bool zd_store_sync(zd_store *store, zd_error *err)
{
    return use_log(store, NULL, err);
}

void zd_rocks_batch_free(rocksdb_writebatch_t **batch)
{
    rocksdb_writebatch_destroy(*batch);
}

/* The first key after all keys that have the prefix. It is empty if there is none. */
static zd_buf end_of(zd_slice prefix)
{
    zd_buf end = {0};
    zd_put(&end, prefix);
    while (end.len > 0 && (uint8_t)end.data[end.len - 1] == UINT8_MAX)
        end.len--;
    if (end.len > 0)
        ((uint8_t *)end.data)[end.len - 1]++;
    return end;
}

void zd_rocks_delete_prefix(const zd_store *store, rocksdb_writebatch_t *batch,
                            zd_column_family family, zd_slice prefix)
{
    ZD_SCOPED(zd_buf_free) zd_buf end = end_of(prefix);
    rocksdb_writebatch_delete_range_cf(batch, store->families[family], prefix.data, prefix.len,
                                       end.data, end.len);
    zd_rocks_guard_deletes(store, batch, family);
}

void zd_rocks_place(const zd_store *store, rocksdb_writebatch_t *batch, zd_pair update)
{
    if (update.value.len > 0) {
        zd_rocks_put(store, batch, ZD_CHAINS_FAMILY, update.key, update.value);
        return;
    }
    rocksdb_writebatch_delete_cf(batch, store->families[ZD_CHAINS_FAMILY], update.key.data,
                                 update.key.len);
    zd_rocks_guard_deletes(store, batch, ZD_CHAINS_FAMILY);
}

bool zd_rocks_guard_and_flush(zd_store *store, zd_column_family family, zd_error *err)
{
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    zd_rocks_guard_deletes(store, batch, family);
    return zd_rocks_write(store, batch, err) && zd_rocks_flush(store, family, err);
}

bool zd_rocks_rewrite(zd_store *store, zd_column_family family, zd_error *err)
{
    char *cause = NULL;
    if (!zd_rocks_guard_and_flush(store, family, err))
        return false;
    zd_rocks_compact_all(store->db, store->families[family], &cause);
    if (cause != NULL)
        zd_rocks_probe(store);
    return zd_rocks_check(store, "compact", cause, err);
}

static bool compact_prefix(zd_store *store, zd_column_family family, zd_slice prefix, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf end = end_of(prefix);
    if (!zd_rocks_flush(store, family, err))
        return false;
    rocksdb_compact_range_cf(store->db, store->families[family], prefix.data, prefix.len, end.data,
                             end.len);
    /* The C API does not return a compaction's result, but after a failure it takes no writes. */
    zd_rocks_probe(store);
    return zd_rocks_may_flush(store, err);
}

bool zd_store_compact_table(zd_store *store, uint32_t table_id, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf prefix = {0};
    zd_put_u32(&prefix, table_id);
    return compact_prefix(store, ZD_CHANGES_FAMILY, zd_buf_slice(&prefix), err) &&
           compact_prefix(store, ZD_CHAINS_FAMILY, zd_buf_slice(&prefix), err);
}

zd_range zd_limited_range_open(const zd_store *store, const rocksdb_snapshot_t *snapshot,
                               zd_column_family family, zd_slice prefix, zd_range_limits limits)
{
    zd_range range = {.store = store,
                      .options = rocksdb_readoptions_create(),
                      .bound = end_of(prefix),
                      .prefix_len = prefix.len};
    zd_put(&range.target, prefix);
    rocksdb_readoptions_set_snapshot(range.options, snapshot);
    rocksdb_readoptions_set_total_order_seek(range.options, !limits.has_one_key);
    rocksdb_readoptions_set_prefix_same_as_start(range.options, limits.has_one_key);
    if (limits.times != NULL)
        zd_rocks_skip_other_times(range.options, *limits.times);
    if (range.bound.len > 0)
        rocksdb_readoptions_set_iterate_upper_bound(range.options, range.bound.data,
                                                    range.bound.len);
    range.iterator = rocksdb_create_iterator_cf(store->db, range.options, store->families[family]);
    return range;
}

zd_range zd_range_open(const zd_store *store, const rocksdb_snapshot_t *snapshot,
                       zd_column_family family, zd_slice prefix)
{
    return zd_limited_range_open(store, snapshot, family, prefix, (zd_range_limits){0});
}

zd_range zd_space_open(const zd_store *store, const rocksdb_snapshot_t *snapshot, zd_space space)
{
    return zd_range_open(store, snapshot, ZD_DEFAULT_FAMILY, (zd_slice){(char[]){(char)space}, 1});
}

zd_range zd_dirty_open(const zd_view *view, uint32_t table_id)
{
    ZD_SCOPED(zd_buf_free) zd_buf prefix = {0};
    return zd_range_open(view->store, view->snapshot, ZD_DIRTY_FAMILY,
                         zd_buf_slice(zd_dirty_in(&prefix, view->epoch, table_id)));
}

static void read_position(zd_range *range)
{
    range->valid = rocksdb_iter_valid(range->iterator);
    if (!range->valid)
        return;
    zd_slice key;
    key.data = rocksdb_iter_key(range->iterator, &key.len);
    range->valid =
        zd_slice_starts(key, (zd_slice){zd_buf_slice(&range->target).data, range->prefix_len});
    range->key = zd_slice_from(key, ZD_MIN(key.len, range->prefix_len));
    range->value.data = rocksdb_iter_value(range->iterator, &range->value.len);
}

void zd_range_seek(zd_range *range, zd_slice key)
{
    range->target.len = range->prefix_len;
    zd_put(&range->target, key);
    rocksdb_iter_seek(range->iterator, zd_buf_slice(&range->target).data, range->target.len);
    read_position(range);
}

void zd_range_next(zd_range *range)
{
    rocksdb_iter_next(range->iterator);
    read_position(range);
}

bool zd_range_step_to(zd_range *range, zd_slice key)
{
    enum { steps_per_seek = 16 };
    for (int steps = 0; range->valid && zd_slice_compare(range->key, key) < 0; steps++) {
        if (steps == steps_per_seek)
            return false;
        zd_range_next(range);
    }
    return true;
}

void zd_range_last(zd_range *range)
{
    rocksdb_iter_seek_to_last(range->iterator);
    read_position(range);
}

bool zd_range_check(const zd_range *range, zd_error *err)
{
    if (range->valid)
        return true;
    char *cause = NULL;
    rocksdb_iter_get_error(range->iterator, &cause);
    return zd_rocks_check(range->store, "read", cause, err);
}

void zd_range_close(zd_range *range)
{
    rocksdb_iter_destroy(range->iterator);
    rocksdb_readoptions_destroy(range->options);
    zd_buf_free(&range->target);
    zd_buf_free(&range->bound);
}
