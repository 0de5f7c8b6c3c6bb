/* Stores writes. Their changes are sorted and packed, and then go one of two ways:
 *
 *   few    One batch of the write-ahead log has them, their dirty keys and the rest of the writes.
 *   many   They are ingested as SST files, and the rest goes through the log afterwards.
 *
 * The offsets always come last, so what a crash leaves without its offsets is read again. */
#include "run.h"

#include <assert.h>

enum { changes_per_landmark = 1024 };

static void run_free(zd_run *run)
{
    free(run->items);
    zd_buf_free(&run->restored);
}

static zd_run run_of(const zd_writes *writes)
{
    zd_run run = {.count = writes->sizes.len / sizeof(uint32_t)};
    run.items = zd_realloc(NULL, run.count + 1, sizeof *run.items);
    zd_scan sizes = zd_scan_of(zd_buf_slice(&writes->sizes));
    for (size_t i = 0, at = 0; i < run.count; i++, at += zd_take_u32(&sizes))
        run.items[i].entry = writes->changes.data + at;
    return run;
}

/* Takes each pack. Sets `starts_key` for the first of a key. */
typedef bool take_pack(void *context, zd_pair pack, bool starts_key, zd_error *err);

/* The packs of each key are numbered from `first_number` on. */
static bool pack_run(const zd_run *run, uint64_t first_number, take_pack *take, void *context,
                     zd_error *err)
{
    ZD_SCOPED(zd_packer_free) zd_packer packer = {0};
    uint64_t number = first_number;
    for (size_t i = 0; i < run->count; i++) {
        zd_pair change = zd_run_read(run, i);
        zd_slice chain = zd_chain_key(change.key),
                 next = i + 1 < run->count ? zd_pair_at(run->items[i + 1].entry).key : chain;
        bool ends_key = !zd_slice_starts(next, chain) || i + 1 == run->count;
        /* Of two writes of one change the later counts, and the sort has kept their order. */
        if (!ends_key && zd_slice_equal(change.key, next))
            continue;
        zd_packer_add(&packer, zd_suffix_of(change.key), change.value);
        if (!ends_key && !zd_packer_is_full(&packer))
            continue;
        if (!take(context, zd_packer_finish(&packer, chain, number), number == first_number, err))
            return false;
        number = ends_key ? first_number : number + 1;
    }
    return true;
}

typedef struct {
    zd_bulk changes, dirty;
    zd_buf scratch;
} files;

/* `flag` is 0 or ZD_LANDMARKS. */
static bool mark_in_file(files *out, zd_slice key, uint32_t flag, zd_error *err)
{
    zd_scan chain = zd_scan_of(zd_chain_key(key));
    zd_dirty_in(&out->scratch, out->dirty.store->epoch, zd_take_u32(&chain) | flag);
    zd_put(&out->scratch, zd_scan_rest(&chain));
    return zd_bulk_put(&out->dirty, zd_buf_slice(&out->scratch), zd_slice_of(""), err);
}

static bool put_in_file(void *context, zd_pair pack, bool starts_key, zd_error *err)
{
    files *out = context;
    return (!starts_key || mark_in_file(out, pack.key, 0, err)) &&
           zd_bulk_put(&out->changes, pack.key, pack.value, err);
}

static bool write_landmarks(files *out, const zd_run *run, zd_error *err)
{
    for (size_t i = changes_per_landmark; i < run->count; i += changes_per_landmark) {
        zd_slice key = zd_pair_at(run->items[i].entry).key,
                 earlier = zd_pair_at(run->items[i - changes_per_landmark].entry).key;
        if (!zd_slice_equal(zd_chain_key(key), zd_chain_key(earlier)) &&
            !mark_in_file(out, key, ZD_LANDMARKS, err))
            return false;
    }
    return true;
}

static bool ingest(zd_store *store, const zd_run *run, uint64_t first_number, zd_error *err)
{
    files out = {zd_bulk_start(store, ZD_CHANGES_FAMILY),
                 .dirty = zd_bulk_start(store, ZD_DIRTY_FAMILY)};
    /* The dirty keys come first. After a crash, a needless dirty key is harmless, but no flush
     * would find a change whose key is not dirty. */
    bool ok = pack_run(run, first_number, put_in_file, &out, err) &&
              write_landmarks(&out, run, err) && zd_bulk_finish(&out.dirty, err) &&
              zd_bulk_finish(&out.changes, err);
    zd_bulk_free(&out.changes);
    zd_bulk_free(&out.dirty);
    zd_buf_free(&out.scratch);
    return ok;
}

typedef struct {
    zd_store *store;
    rocksdb_writebatch_t *batch;
    zd_buf scratch;
} logging;

static bool put_in_batch(void *context, zd_pair pack, bool starts_key, zd_error *err)
{
    logging *out = context;
    if (starts_key)
        zd_mark_dirty(out->store, out->batch, zd_chain_key(pack.key), &out->scratch);
    zd_rocks_put(out->store, out->batch, ZD_CHANGES_FAMILY, pack.key, pack.value);
    return !zd_rocks_batch_is_full(out->batch) || zd_rocks_write(out->store, out->batch, err);
}

static bool log_the_rest(logging *out, const zd_writes *writes, zd_error *err)
{
    if (!zd_dead_letters_apply(out->store, out->batch, &writes->letters, err))
        return false;
    for (zd_scan ids = zd_scan_of(zd_buf_slice(&writes->whole_tables)); !zd_scan_done(&ids);)
        zd_mark_dirty(out->store, out->batch, zd_take(&ids, sizeof(uint32_t)), &out->scratch);
    ZD_PAIR_EACH (at, writes->rest)
        zd_rocks_put(out->store, out->batch, ZD_DEFAULT_FAMILY, zd_pair_at(at).key,
                     zd_pair_at(at).value);
    return zd_rocks_write(out->store, out->batch, err);
}

static bool log_writes(zd_store *store, const zd_run *run, uint64_t first_number,
                       const zd_writes *writes, zd_error *err)
{
    ZD_LOCK(&store->lock);
    logging out = {store, .batch = rocksdb_writebatch_create()};
    bool ok =
        pack_run(run, first_number, put_in_batch, &out, err) && log_the_rest(&out, writes, err);
    zd_rocks_batch_free(&out.batch);
    zd_buf_free(&out.scratch);
    return ok;
}

bool zd_writes_store(zd_store *store, const zd_writes *writes, zd_error *err)
{
    assert(zd_is_locked(&store->storing));
    ZD_SCOPED(run_free) zd_run run = run_of(writes);
    size_t average_bytes = writes->changes.len / ZD_MAX(run.count, 1);
    uint64_t first_number;
    if (!zd_run_sort_without_repeats(store, &run, err) ||
        !zd_reserve_pack_numbers(store, run.count, &first_number, err))
        return false;
    if (zd_store_takes_bulk(store, run.count * average_bytes)) {
        if (!ingest(store, &run, first_number, err))
            return false;
        run.count = 0;
    }
    return log_writes(store, &run, first_number, writes, err);
}

bool zd_writes_list_sorted(const zd_writes *writes, zd_take_change *take, void *context,
                           zd_error *err)
{
    ZD_SCOPED(run_free) zd_run run = run_of(writes);
    zd_run_sort(&run);
    for (size_t i = 0; i < run.count; i++) {
        zd_pair pair = zd_run_read(&run, i);
        zd_change change;
        if (!zd_change_read(zd_suffix_of(pair.key), pair.value, &change))
            return zd_fail_as(err, ZD_ERROR_CORRUPT, "a change is damaged");
        if (!take(context, zd_slice_from(zd_chain_key(pair.key), sizeof(uint32_t)), &change, err))
            return false;
    }
    return true;
}
