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

/* Takes each pack. `is_first` says that it is the first of its key. */
typedef bool take_pack(void *context, zd_pair pack, bool is_first, zd_error *err);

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

/* Threads write the files of one run: one for each part of its keys, and one of dirty keys. */
typedef struct {
    const zd_run *run;
    uint64_t first_number;
    size_t parts;
    zd_bulk changes[ZD_RUN_FILES_MAX], dirty;
} files;

static bool starts_key(const zd_run *run, size_t index, size_t earlier)
{
    return index == 0 || !zd_slice_starts(zd_pair_at(run->items[index].entry).key,
                                          zd_chain_key(zd_pair_at(run->items[earlier].entry).key));
}

/* Marks the key of every `step`th change. `flag` is 0 or ZD_LANDMARKS. */
static bool write_dirty_keys(files *out, size_t step, uint32_t flag, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    const zd_run *run = out->run;
    for (size_t i = 0; i < run->count; i += step) {
        __builtin_prefetch(run->items[ZD_MIN(i + ZD_LOOKAHEAD, run->count - 1)].entry);
        if (!starts_key(run, i, i - step))
            continue;
        zd_scan chain = zd_scan_of(zd_chain_key(zd_pair_at(run->items[i].entry).key));
        zd_dirty_in(&key, out->dirty.store->epoch, zd_take_u32(&chain) | flag);
        zd_put(&key, zd_scan_rest(&chain));
        if (!zd_bulk_put(&out->dirty, zd_buf_slice(&key), zd_slice_of(""), err))
            return false;
    }
    return true;
}

static size_t start_of_part(const files *out, size_t part)
{
    size_t at = part * out->run->count / out->parts;
    while (at < out->run->count && !starts_key(out->run, at, at - 1))
        at++;
    return at;
}

static bool put_in_file(void *context, zd_pair pack, bool is_first, zd_error *err)
{
    (void)is_first;
    return zd_bulk_put(context, pack.key, pack.value, err);
}

static bool write_file(void *context, size_t part, zd_error *err)
{
    files *out = context;
    if (part == out->parts)
        return write_dirty_keys(out, 1, 0, err) &&
               write_dirty_keys(out, changes_per_landmark, ZD_LANDMARKS, err);
    size_t start = start_of_part(out, part);
    zd_run changes = {out->run->items + start, .count = start_of_part(out, part + 1) - start};
    out->changes[part].times = &out->run->times;
    return pack_run(&changes, out->first_number, put_in_file, &out->changes[part], err);
}

static bool ingest(zd_store *store, const zd_run *run, uint64_t first_number, zd_error *err)
{
    files out = {run, first_number, zd_run_files(),
                 .dirty = zd_bulk_start(store, ZD_DIRTY_FAMILY, 0)};
    for (size_t part = 0; part < out.parts; part++)
        out.changes[part] = zd_bulk_start(store, ZD_CHANGES_FAMILY, part);
    /* The dirty keys come first. After a crash, a needless dirty key is harmless, but no flush
     * would find a change whose key is not dirty. */
    bool ok = zd_run_parallel(out.parts + 1, out.parts, write_file, &out, err) &&
              zd_bulk_finish(&out.dirty, err);
    zd_bulk_free(&out.dirty);
    for (size_t part = 0; part < out.parts; part++) {
        ok = ok && zd_bulk_finish(&out.changes[part], err);
        zd_bulk_free(&out.changes[part]);
    }
    return ok;
}

typedef struct {
    zd_store *store;
    rocksdb_writebatch_t *batch;
    zd_buf scratch;
} logging;

static bool put_in_batch(void *context, zd_pair pack, bool is_first, zd_error *err)
{
    logging *out = context;
    if (is_first)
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
