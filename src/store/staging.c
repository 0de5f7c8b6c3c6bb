/* Keeps updates of the chain index in parts until the outcome of their commit is known. A part is
 * stored under its first key, so the parts are read back in key order, whichever thread staged
 * them. */
#include "rocks.h"

static const size_t part_bytes = 256 * ZD_KIB;

static void note_staged(zd_store *store, zd_slice key)
{
    ZD_LOCK(&store->lock);
    zd_buf *prefix = &store->staged_prefix;
    if (store->has_nothing_staged)
        zd_buf_set(prefix, key);
    store->has_nothing_staged = false;
    while (!zd_slice_starts(key, zd_buf_slice(prefix)))
        prefix->len--;
}

bool zd_staging_write(zd_staging *staging, zd_error *err)
{
    if (staging->pending.len == 0)
        return true;
    zd_scan part = zd_scan_of(zd_buf_slice(&staging->pending));
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    zd_slice first_key = zd_take_sized(&part);
    note_staged(staging->store, first_key);
    zd_put(zd_key_in(&key, ZD_STAGED), first_key);
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    zd_rocks_put(staging->store, batch, ZD_DEFAULT_FAMILY, zd_buf_slice(&key),
                 zd_buf_slice(&staging->pending));
    staging->pending.len = 0;
    return zd_rocks_write(staging->store, batch, err);
}

bool zd_stage_placement(zd_staging *staging, uint32_t table_id, zd_slice key, zd_slice placed,
                        zd_error *err)
{
    zd_put_long(&staging->pending, (int64_t)(sizeof table_id + key.len));
    zd_put_u32(&staging->pending, table_id);
    zd_put(&staging->pending, key);
    zd_put_sized(&staging->pending, placed);
    return staging->pending.len < part_bytes || zd_staging_write(staging, err);
}

void zd_staging_free(zd_staging *staging)
{
    zd_buf_free(&staging->pending);
}

static bool is_bulky(zd_store *store, zd_range *parts)
{
    size_t bytes = 0;
    ZD_RANGE_EACH (parts)
        if (zd_store_takes_bulk(store, bytes += parts->value.len))
            return true;
    return false;
}

static bool adopt_in_bulk(zd_store *store, zd_range *parts, zd_error *err)
{
    ZD_SCOPED(zd_bulk_free) zd_bulk chains = zd_bulk_start(store, ZD_CHAINS_FAMILY, 0);
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *deletes = rocksdb_writebatch_create();
    ZD_RANGE_EACH (parts) {
        for (zd_scan part = zd_scan_of(parts->value); !zd_scan_done(&part);) {
            zd_pair update = zd_take_update(&part);
            if (update.value.len == 0)
                zd_rocks_place(store, deletes, update);
            else if (!zd_bulk_put(&chains, update.key, update.value, err))
                return false;
        }
        if (!zd_rocks_write(store, deletes, err))
            return false;
    }
    return zd_range_check(parts, err) && zd_bulk_finish(&chains, err);
}

static bool adopt_through_log(zd_store *store, zd_range *parts, zd_error *err)
{
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    ZD_RANGE_EACH (parts) {
        for (zd_scan part = zd_scan_of(parts->value); !zd_scan_done(&part);)
            zd_rocks_place(store, batch, zd_take_update(&part));
        if (!zd_rocks_write(store, batch, err))
            return false;
    }
    return zd_range_check(parts, err);
}

static bool adopt_parts(zd_store *store, zd_range *parts, zd_error *err)
{
    ZD_LOCK(&store->storing);
    return (is_bulky(store, parts) ? adopt_in_bulk : adopt_through_log)(store, parts, err);
}

static bool drop_parts(zd_store *store, zd_slice prefix, zd_range *parts, zd_error *err)
{
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    size_t bytes = 0;
    ZD_RANGE_EACH (parts) {
        if ((bytes += parts->value.len) > part_bytes) {
            /* Later scans skip a deleted range, but decompress the value of each singly deleted
             * key. */
            zd_rocks_delete_prefix(store, batch, ZD_DEFAULT_FAMILY,
                                   zd_buf_slice(zd_key_in(&key, ZD_STAGED)));
            break;
        }
        zd_buf_set(&key, prefix);
        zd_put(&key, parts->key);
        zd_rocks_delete(store, batch, zd_buf_slice(&key));
    }
    return zd_range_check(parts, err) && zd_rocks_write(store, batch, err);
}

/* Returns false if nothing is staged. */
static bool find_staged(zd_store *store, zd_buf *prefix)
{
    ZD_LOCK(&store->lock);
    zd_put(zd_key_in(prefix, ZD_STAGED), zd_buf_slice(&store->staged_prefix));
    return !store->has_nothing_staged;
}

bool zd_store_resolve_staged(zd_store *store, bool adopt, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf prefix = {0};
    if (!find_staged(store, &prefix))
        return true;
    ZD_SCOPED(zd_range_close)
    zd_range parts = zd_range_open(store, NULL, ZD_DEFAULT_FAMILY, zd_buf_slice(&prefix));
    if ((adopt && !adopt_parts(store, &parts, err)) ||
        !drop_parts(store, zd_buf_slice(&prefix), &parts, err))
        return false;
    ZD_LOCK(&store->lock);
    store->has_nothing_staged = true;
    return true;
}
