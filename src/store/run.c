/* Stores a run: many changes that are sorted in memory and written as SST files. */
#include "sort.h"
#include "writes.h"

#include <stdlib.h>

enum { changes_per_landmark = 1024, usual_entry_bytes = 512 };

/* `flag` is 0 or ZD_LANDMARKS. */
static bool mark_dirty(zd_bulk *dirty, zd_slice key, uint32_t flag, zd_buf *scratch, zd_error *err)
{
    zd_scan chain = zd_scan_of(zd_chain_key(key));
    zd_dirty_in(scratch, dirty->store->epoch, zd_take_u32(&chain) | flag);
    zd_put(scratch, zd_scan_rest(&chain));
    return zd_bulk_put(dirty, zd_buf_slice(scratch), zd_slice_of(""), err);
}

static bool write_changes(zd_bulk *changes, zd_bulk *dirty, zd_buf *scratch,
                          const zd_sortable *items, size_t count, zd_error *err)
{
    zd_slice last = {0};
    for (size_t i = 0; i < count; i++) {
        zd_prefetch(items[ZD_MIN(i + ZD_LOOKAHEAD, count - 1)].entry, usual_entry_bytes);
        zd_pair change = zd_pair_at(items[i].entry);
        /* Of two writes of one change the later counts, as it does in the log. */
        if (i + 1 < count && zd_slice_equal(change.key, zd_pair_at(items[i + 1].entry).key))
            continue;
        bool starts_key =
            last.len == 0 || !zd_slice_equal(zd_chain_key(last), zd_chain_key(change.key));
        if ((starts_key && !mark_dirty(dirty, change.key, 0, scratch, err)) ||
            !zd_bulk_put(changes, change.key, change.value, err))
            return false;
        last = change.key;
    }
    return true;
}

static bool write_landmarks(zd_bulk *dirty, zd_buf *scratch, const zd_sortable *items, size_t count,
                            zd_error *err)
{
    for (size_t i = changes_per_landmark; i < count; i += changes_per_landmark) {
        zd_slice key = zd_pair_at(items[i].entry).key,
                 earlier = zd_pair_at(items[i - changes_per_landmark].entry).key;
        if (!zd_slice_equal(zd_chain_key(key), zd_chain_key(earlier)) &&
            !mark_dirty(dirty, key, ZD_LANDMARKS, scratch, err))
            return false;
    }
    return true;
}

static bool write_sorted(zd_store *store, const zd_sortable *items, size_t count, zd_error *err)
{
    ZD_SCOPED(zd_bulk_free) zd_bulk dirty = zd_bulk_start(store, ZD_DIRTY_FAMILY);
    ZD_SCOPED(zd_bulk_free) zd_bulk changes = zd_bulk_start(store, ZD_CHANGES_FAMILY);
    ZD_SCOPED(zd_buf_free) zd_buf scratch = {0};

    /* The dirty keys come first. After a crash, a needless dirty key is harmless, but no flush
     * would find a change whose key is not dirty. */
    return write_changes(&changes, &dirty, &scratch, items, count, err) &&
           write_landmarks(&dirty, &scratch, items, count, err) && zd_bulk_finish(&dirty, err) &&
           zd_bulk_finish(&changes, err);
}

/* The caller frees the result. */
static zd_sortable *sort_changes(const zd_writes *writes, size_t *count)
{
    *count = writes->sizes.len / sizeof(uint32_t);
    zd_sortable *items = zd_realloc(NULL, 2 * *count, sizeof *items);
    zd_scan sizes = zd_scan_of(zd_buf_slice(&writes->sizes));
    for (size_t i = 0, at = 0; i < *count; i++, at += zd_take_u32(&sizes))
        items[i].entry = writes->changes.data + at;
    zd_sort_entries(items, items + *count, *count);
    return items;
}

bool zd_run_ingest(zd_store *store, const zd_writes *writes, zd_error *err)
{
    size_t count;
    zd_sortable *items = sort_changes(writes, &count);
    bool ok = write_sorted(store, items, count, err);
    free(items);
    return ok;
}

bool zd_writes_list_sorted(const zd_writes *writes, zd_take_change *take, void *context,
                           zd_error *err)
{
    if (writes->changes.len == 0)
        return true;
    size_t count;
    zd_sortable *items = sort_changes(writes, &count);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        zd_prefetch(items[ZD_MIN(i + ZD_LOOKAHEAD, count - 1)].entry, usual_entry_bytes);
        zd_pair pair = zd_pair_at(items[i].entry);
        zd_slice chain = zd_chain_key(pair.key);
        zd_change change;
        ok = zd_change_read(zd_slice_from(pair.key, chain.len), pair.value, &change)
                 ? take(context, zd_slice_from(chain, sizeof(uint32_t)), &change, err)
                 : zd_fail_as(err, ZD_ERROR_CORRUPT, "a change is damaged");
    }
    free(items);
    return ok;
}
