/* Removes and adds changes in one write batch. */
#include "history.h"
#include "writes.h"

#include <stdlib.h>

static const size_t full_bytes = ZD_MIB;

/* Each pending edit is an entry whose key starts with one of these. */
typedef enum { put_change, delete_change, put_event, delete_event, mark_dirty } action;

static void add_edit(zd_edits *edits, action what, zd_slice key, zd_slice value)
{
    ZD_SCOPED(zd_buf_free) zd_buf marked = {0};
    zd_put_byte(&marked, what);
    zd_put(&marked, key);
    zd_put_entry(&edits->pending, zd_buf_slice(&marked), value);
}

static void edit_event(zd_edits *edits, action what, uint32_t table_id, const zd_change *event)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, record = {0};
    zd_put_u32(zd_key_in(&key, ZD_TABLE_EVENTS), table_id);
    zd_change_put_tag(&key, event);
    zd_change_put_record(&record, event);
    add_edit(edits, what, zd_buf_slice(&key), zd_buf_slice(&record));
}

void zd_edits_remove_event(zd_edits *edits, uint32_t table_id, const zd_change *event)
{
    edit_event(edits, delete_event, table_id, event);
}

void zd_edits_add_event(zd_edits *edits, uint32_t table_id, const zd_change *event)
{
    edit_event(edits, put_event, table_id, event);
}

void zd_edits_mark_dirty(zd_edits *edits, uint32_t table_id, zd_slice key)
{
    ZD_SCOPED(zd_buf_free) zd_buf chain = {0};
    zd_put_u32(&chain, table_id);
    zd_put(&chain, key);
    add_edit(edits, mark_dirty, zd_buf_slice(&chain), zd_slice_of(""));
}

static void add_pack(zd_edits *edits, zd_packer *packer, zd_slice chain, uint64_t number)
{
    zd_pair pack = zd_packer_finish(packer, chain, number);
    add_edit(edits, put_change, pack.key, pack.value);
}

/* Writes the entry that the reader is at again, without the removed changes. Damaged ones go too:
 * the history was read whole, so later entries have them. A base record has no changes to keep. */
static void filter_entry(zd_edits *edits, zd_history_reader *reader, const zd_changes *removed,
                         zd_packer *kept)
{
    zd_pair entry = zd_range_entry(reader->range);
    zd_pack_reader *pack = &reader->pack;
    for (zd_pack_open(pack, entry); zd_pack_next(pack);) {
        zd_change change;
        if (zd_change_read(zd_tag_slice(&pack->tag), pack->record, &change) &&
            (removed->count == 0 ||
             !bsearch(&change, removed->items, removed->count, sizeof change, zd_compare_tags)))
            zd_packer_add(kept, zd_tag_slice(&pack->tag), pack->record);
    }
    zd_slice chain = zd_buf_slice(&reader->key), suffix = zd_suffix_of(entry.key);
    if (kept->count == 0) {
        ZD_SCOPED(zd_buf_free) zd_buf key = {0};
        zd_put(&key, chain);
        zd_put(&key, suffix);
        add_edit(edits, delete_change, zd_buf_slice(&key), zd_slice_of(""));
    } else if (kept->count < pack->taken) {
        add_pack(edits, kept, chain, zd_pack_number(suffix));
    }
    zd_packer_clear(kept);
}

static bool add_changes(zd_edits *edits, zd_slice chain, const zd_changes *added, zd_packer *packer,
                        zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf change = {0};
    uint64_t number;
    if (!zd_reserve_pack_numbers(edits->store, added->count, &number, err))
        return false;
    for (size_t i = 0; i < added->count; i++) {
        change.len = 0;
        zd_change_put_tag(&change, &added->items[i]);
        zd_change_put_record(&change, &added->items[i]);
        zd_packer_add(packer, (zd_slice){change.data, sizeof(zd_tag)},
                      zd_slice_from(zd_buf_slice(&change), sizeof(zd_tag)));
        if (i + 1 == added->count || zd_packer_is_full(packer))
            add_pack(edits, packer, chain, number++);
    }
    return true;
}

bool zd_edits_replace(zd_edits *edits, const zd_stored_key *stored, zd_changes *removed,
                      const zd_changes *added, zd_error *err)
{
    if (removed->count + added->count == 0)
        return true;
    zd_history_reader *reader = stored->reader;
    zd_slice chain = zd_buf_slice(&reader->key);
    ZD_SCOPED(zd_packer_free) zd_packer packer = {0};
    ZD_SORT(*removed, zd_compare_tags);
    add_edit(edits, mark_dirty, chain, zd_slice_of(""));
    for (zd_history_seek(reader, &zd_base_suffix); zd_history_is_at_entry(reader);
         zd_range_next(reader->range))
        filter_entry(edits, reader, removed, &packer);
    return zd_range_check(reader->range, err) && add_changes(edits, chain, added, &packer, err);
}

static void apply(zd_store *store, rocksdb_writebatch_t *batch, zd_pair edit, zd_buf *scratch)
{
    action what = (action)edit.key.data[0];
    zd_slice key = zd_slice_from(edit.key, 1);
    zd_column_family family =
        what == put_event || what == delete_event ? ZD_DEFAULT_FAMILY : ZD_CHANGES_FAMILY;
    if (what == mark_dirty)
        zd_mark_dirty(store, batch, key, scratch);
    else if (what == put_change || what == put_event)
        zd_rocks_put(store, batch, family, key, edit.value);
    else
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
