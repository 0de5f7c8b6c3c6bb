/* Removes and adds changes in one write batch. */
#include "writes.h"

static const size_t full_bytes = ZD_MIB;

/* Each pending edit is an entry whose key starts with one of these. */
typedef enum { remove_entry, add_entry, only_mark } action;

static void add_edit(zd_edits *edits, action what, uint32_t table_id, zd_slice key,
                     const zd_change *change)
{
    ZD_SCOPED(zd_buf_free) zd_buf stored_key = {0}, record = {0};
    zd_put_byte(&stored_key, what);
    zd_put_u32(&stored_key, table_id);
    zd_put(&stored_key, key);
    zd_change_put_tag(&stored_key, change);
    if (what == add_entry)
        zd_change_put_record(&record, change);
    zd_put_entry(&edits->pending, zd_buf_slice(&stored_key), zd_buf_slice(&record));
}

void zd_edits_remove(zd_edits *edits, uint32_t table_id, zd_slice key, const zd_change *change)
{
    add_edit(edits, remove_entry, table_id, key, change);
}

void zd_edits_add(zd_edits *edits, uint32_t table_id, zd_slice key, const zd_change *change)
{
    add_edit(edits, add_entry, table_id, key, change);
}

void zd_edits_mark_dirty(zd_edits *edits, uint32_t table_id, zd_slice key)
{
    add_edit(edits, only_mark, table_id, key, &(zd_change){0});
}

static void apply(zd_store *store, rocksdb_writebatch_t *batch, zd_pair edit, zd_buf *scratch)
{
    action what = (action)edit.key.data[0];
    zd_slice key = zd_slice_from(edit.key, 1);
    zd_column_family family = ZD_CHANGES_FAMILY;
    if (zd_chain_key(key).len > sizeof(uint32_t) || what == only_mark) {
        zd_mark_dirty(store, batch, zd_chain_key(key), scratch);
    } else {
        family = ZD_DEFAULT_FAMILY;
        zd_put(zd_key_in(scratch, ZD_TABLE_EVENTS), key);
        key = zd_buf_slice(scratch);
    }
    if (what == add_entry)
        zd_rocks_put(store, batch, family, key, edit.value);
    else if (what == remove_entry)
        rocksdb_writebatch_delete_cf(batch, store->families[family], key.data, key.len);
}

bool zd_edits_write(zd_edits *edits, zd_error *err)
{
    if (edits->pending.len == 0)
        return true;
    zd_store *store = edits->store;
    ZD_LOCK(&store->lock);
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    ZD_SCOPED(zd_buf_free) zd_buf scratch = {0};
    ZD_PAIR_EACH (at, edits->pending)
        apply(store, batch, zd_pair_at(at), &scratch);
    zd_rocks_guard_deletes(store, batch, ZD_CHANGES_FAMILY);
    edits->pending.len = 0;
    return zd_rocks_write(store, batch, err);
}

bool zd_edits_write_if_full(zd_edits *edits, zd_error *err)
{
    return edits->pending.len < full_bytes || zd_edits_write(edits, err);
}

void zd_edits_free(zd_edits *edits)
{
    zd_buf_free(&edits->pending);
}

bool zd_store_drop_key(zd_store *store, uint32_t table_id, zd_slice key, zd_error *err)
{
    ZD_LOCK(&store->lock);
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    ZD_SCOPED(zd_buf_free) zd_buf prefix = {0}, scratch = {0};
    zd_put_u32(&prefix, table_id);
    zd_put(&prefix, key);
    zd_mark_dirty(store, batch, zd_buf_slice(&prefix), &scratch);
    zd_rocks_delete_prefix(store, batch, ZD_CHANGES_FAMILY, zd_buf_slice(&prefix));
    return zd_rocks_write(store, batch, err);
}
