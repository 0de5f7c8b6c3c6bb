/* Keeps a replay from storing changes again, where that can't alter any chain.
 *
 * A message of a partition has the same tag each time, so it is dropped if that tag is stored with
 * the same record. Only offsets that may have been stored before are looked up.
 *
 * Each load of a file is a new source. The fold needs all of a source's messages to tell a resend
 * from a value that flips back and forth, so single changes can't be dropped. A load is dropped for
 * as long as it repeats earlier ones, its originals, line for line. If it then goes on with other
 * lines, it gets back the dropped changes that have the key and the log time of one of those. */
#include "run.h"
#include "seeker.h"

/* A first lookup may read a very long history, which a few changes are not worth. */
enum { file_changes_min = 32 };

typedef struct {
    uint64_t number;
    size_t changes; /* these three are of this run */
    uint64_t first_place, last_place;
    bool is_looked_up, has_repeat;
    uint64_t looked_up_until; /* a place */
    const char *key;          /* the last one that it was listed for */
    bool is_settled;          /* what is stored of it can't change any more */

    /* The rest is for a file, and is stored. */
    bool is_replay;        /* all of it so far has repeated its originals */
    uint64_t last_dropped; /* a place */
    ZD_LIST(uint64_t) originals;
} source;

typedef struct {
    zd_store *store;
    zd_run *run;
    ZD_LIST(source) sources; /* sorted */
    size_t sources_looked_up;
    bool *is_repeat; /* for each item */
    zd_pack_reader pack;
    zd_buf tag;

    /* The items of the key in hand, and those of their sources that are looked up. */
    size_t first, end;
    ZD_LIST(source *) key_sources;
} filter;

static void filter_free(filter *work)
{
    ZD_EACH (each, work->sources)
        free(each->originals.items);
    free(work->sources.items);
    free(work->is_repeat);
    zd_pack_reader_free(&work->pack);
    zd_buf_free(&work->tag);
    free(work->key_sources.items);
}

static zd_change tag_of(zd_slice key)
{
    zd_change change;
    zd_change_read_tag(zd_suffix_of(key), &change);
    return change;
}

/* Where a source is, or belongs, in a sorted list whose items start with their number. */
static size_t place_in(const void *items, size_t count, size_t size, uint64_t number)
{
    size_t at = 0;
    for (size_t above = count; at < above;) {
        size_t middle = (at + above) / 2;
        if (*(const uint64_t *)((const char *)items + middle * size) < number)
            at = middle + 1;
        else
            above = middle;
    }
    return at;
}

static source *source_of(filter *work, uint64_t number)
{
    size_t at = place_in(work->sources.items, work->sources.count, sizeof(source), number);
    if (at < work->sources.count && work->sources.items[at].number == number)
        return &work->sources.items[at];
    return ZD_PUSH_AT(work->sources, at, ((source){number, .first_place = UINT64_MAX}));
}

static zd_partition_end *end_of_partition(zd_store *store, uint64_t number)
{
    size_t at = place_in(store->partition_ends.items, store->partition_ends.count,
                         sizeof(zd_partition_end), number);
    if (at < store->partition_ends.count && store->partition_ends.items[at].source == number)
        return &store->partition_ends.items[at];
    return ZD_PUSH_AT(store->partition_ends, at, ((zd_partition_end){.source = number}));
}

static zd_slice key_of_file(zd_buf *key, const source *file)
{
    zd_put_u64(zd_key_in(key, ZD_REPLAYS), file->number);
    return zd_buf_slice(key);
}

/* A failed read only means that the file is stored in full. */
static void read_file(zd_store *store, source *file)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, value = {0};
    bool is_known;
    if (!zd_rocks_get(store, key_of_file(&key, file), &value, &is_known, &(zd_error){0}))
        return;
    zd_scan record = zd_scan_of(zd_buf_slice(&value));
    file->is_replay = is_known ? zd_take_byte(&record) : file->changes >= file_changes_min;
    file->last_dropped = zd_take_u64(&record);
    while (!zd_scan_done(&record))
        ZD_PUSH(file->originals, zd_take_u64(&record));
    file->is_settled = is_known && !file->is_replay;
}

static void put_file(zd_store *store, rocksdb_writebatch_t *batch, const source *file)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, value = {0};
    zd_put_byte(&value, file->is_replay);
    zd_put_u64(&value,
               file->is_replay ? ZD_MAX(file->last_dropped, file->last_place) : file->last_dropped);
    ZD_EACH (original, file->originals)
        zd_put_u64(&value, *original);
    zd_rocks_put(store, batch, ZD_DEFAULT_FAMILY, key_of_file(&key, file), zd_buf_slice(&value));
}

/* The run is not sorted yet, so this reads its entries in the order of their addresses. */
static void find_sources(filter *work)
{
    zd_log_times *times = &work->run->times;
    *times = (zd_log_times){INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < work->run->count; i++) {
        __builtin_prefetch(work->run->items[ZD_MIN(i + ZD_LOOKAHEAD, work->run->count - 1)].entry);
        zd_change change = tag_of(zd_pair_at(work->run->items[i].entry).key);
        times->first = ZD_MIN(times->first, change.log_time);
        times->last = ZD_MAX(times->last, change.log_time);
        zd_origin origin = change.origin;
        source *its = source_of(work, origin.source);
        its->changes++;
        its->first_place = ZD_MIN(its->first_place, origin.place);
        its->last_place = ZD_MAX(its->last_place, origin.place);
    }
    ZD_EACH (each, work->sources) {
        each->looked_up_until = UINT64_MAX;
        if (zd_is_partition(each->number)) {
            const zd_partition_end *end = end_of_partition(work->store, each->number);
            each->looked_up_until = end->is_known ? end->place : UINT64_MAX;
            each->is_looked_up = each->first_place <= each->looked_up_until;
        } else {
            read_file(work->store, each);
            each->is_looked_up = each->is_replay || each->last_dropped > 0;
        }
        work->sources_looked_up += each->is_looked_up;
    }
}

static zd_pair item_at(const filter *work, size_t index)
{
    return zd_pair_at(work->run->items[index].entry);
}

/* Takes the next key's items, and returns that key. */
static zd_slice take_key(filter *work)
{
    work->first = work->end;
    work->key_sources.count = 0;
    zd_slice chain = zd_chain_key(item_at(work, work->first).key);
    for (; work->end < work->run->count; work->end++) {
        zd_slice key = zd_run_read(work->run, work->end).key;
        if (!zd_slice_starts(key, chain))
            break;
        zd_origin origin = tag_of(key).origin;
        source *its = source_of(work, origin.source);
        if (its->is_looked_up && origin.place <= its->looked_up_until && its->key != chain.data) {
            its->key = chain.data;
            ZD_PUSH(work->key_sources, its);
        }
    }
    return chain;
}

/* The first of the key's items whose tag is not less than this change's. */
static size_t find_item(filter *work, const zd_change *change)
{
    work->tag.len = 0;
    zd_change_put_tag(&work->tag, change);
    size_t at = work->first;
    for (size_t above = work->end; at < above;) {
        size_t middle = (at + above) / 2;
        if (zd_slice_compare(zd_suffix_of(item_at(work, middle).key), zd_buf_slice(&work->tag)) < 0)
            at = middle + 1;
        else
            above = middle;
    }
    return at;
}

/* Returns whether the item with the change's tag has the record that the pack is at. Of several
 * items with that tag, the last counts. */
static bool mark_repeats(filter *work, const zd_change *change)
{
    size_t first = find_item(work, change), end = first;
    while (end < work->end &&
           zd_slice_equal(zd_suffix_of(item_at(work, end).key), zd_buf_slice(&work->tag)))
        end++;
    bool is_repeat = end > first && zd_slice_equal(item_at(work, end - 1).value, work->pack.record);
    for (size_t at = first; at < end; at++)
        work->is_repeat[at] = is_repeat;
    return is_repeat;
}

static bool is_original(const source *file, uint64_t number)
{
    ZD_EACH (original, file->originals)
        if (*original == number)
            return true;
    return false;
}

static bool has_item_in_instant(filter *work, const source *file, int64_t log_time)
{
    size_t at = find_item(work, &(zd_change){log_time, .origin.source = file->number});
    zd_change found = at < work->end ? tag_of(item_at(work, at).key) : (zd_change){0};
    return found.log_time == log_time && found.origin.source == file->number;
}

static void compare_with_file(filter *work, zd_slice chain, source *file, zd_change stored)
{
    uint64_t original = stored.origin.source;
    /* What an import or a correction does depends on which of them came last. */
    if (zd_is_partition(original) || original >= file->number || stored.op == ZD_STORED_VERSION ||
        stored.is_correction)
        return;
    stored.origin.source = file->number;
    if (stored.origin.place <= file->last_dropped && is_original(file, original) &&
        has_item_in_instant(work, file, stored.log_time)) {
        zd_buf_set(&work->tag, chain);
        zd_change_put_tag(&work->tag, &stored);
        zd_put_entry(&work->run->restored, zd_buf_slice(&work->tag), work->pack.record);
    }
    if (file->is_replay && mark_repeats(work, &stored) && !is_original(file, original))
        ZD_PUSH(file->originals, original);
}

static void compare_with_pack(filter *work, zd_slice chain)
{
    zd_change stored;
    bool is_intact = zd_change_read(zd_tag_slice(&work->pack.tag), work->pack.record, &stored);
    ZD_EACH (its, work->key_sources) {
        if (!zd_is_partition((*its)->number) && is_intact)
            compare_with_file(work, chain, *its, stored);
        else if (zd_is_partition((*its)->number) && stored.origin.source == (*its)->number)
            (*its)->has_repeat |= mark_repeats(work, &stored);
    }
}

static void end_replays(filter *work)
{
    for (size_t at = work->first; at < work->end; at++) {
        source *its = work->is_repeat[at]
                          ? NULL
                          : source_of(work, tag_of(item_at(work, at).key).origin.source);
        if (its == NULL || !its->is_replay)
            continue;
        its->is_replay = false;
        its->is_looked_up = its->last_dropped > 0;
        work->sources_looked_up -= !its->is_looked_up;
    }
}

/* A change that can't be read is no repeat, and the flush reports it. */
static void look_up_keys(filter *work)
{
    ZD_SCOPED(zd_seeker_close)
    zd_seeker stored =
        zd_seeker_open(work->store, NULL, ZD_CHANGES_FAMILY, zd_slice_of(""), &work->run->times);
    while (work->end < work->run->count && work->sources_looked_up > 0) {
        zd_slice chain = take_key(work);
        if (work->key_sources.count == 0)
            continue;
        zd_range *range = zd_seeker_find(&stored, chain);
        for (; range->valid && zd_slice_starts(range->key, chain) &&
               range->key.len == chain.len + ZD_CHANGE_TAG_BYTES;
             zd_range_next(range))
            for (zd_pack_open(&work->pack, (zd_pair){range->key, range->value});
                 zd_pack_next(&work->pack);)
                compare_with_pack(work, chain);
        end_replays(work);
    }
}

static bool is_dropped(filter *work, const char *entry)
{
    const source *its = source_of(work, tag_of(zd_pair_at(entry).key).origin.source);
    return zd_is_partition(its->number) || its->is_replay;
}

static void drop_and_restore(filter *work)
{
    zd_run *run = work->run;
    size_t kept = 0;
    for (size_t i = 0; i < run->count; i++)
        if (!work->is_repeat[i] || !is_dropped(work, run->items[i].entry))
            run->items[kept++] = run->items[i];
    run->count = kept;
    run->items =
        zd_realloc(run->items, kept + run->restored.len / sizeof(zd_tag) + 1, sizeof *run->items);
    ZD_PAIR_EACH (entry, run->restored)
        if (!is_dropped(work, entry))
            run->items[run->count++].entry = entry;
    if (run->count > kept)
        zd_run_sort(run);
}

/* The end of a partition is known once a run of it has had no repeat. */
static bool save_sources(filter *work, zd_error *err)
{
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    ZD_EACH (each, work->sources) {
        if (zd_is_partition(each->number)) {
            zd_partition_end *end = end_of_partition(work->store, each->number);
            end->place = ZD_MAX(end->place, each->last_place);
            end->is_known |= !each->has_repeat;
        } else if (!each->is_settled) {
            put_file(work->store, batch, each);
        }
    }
    return zd_rocks_write(work->store, batch, err);
}

bool zd_run_sort_without_repeats(zd_store *store, zd_run *run, zd_error *err)
{
    ZD_SCOPED(filter_free) filter work = {store, .run = run};
    find_sources(&work);
    zd_run_sort(run);
    if (work.sources_looked_up > 0) {
        work.is_repeat = zd_alloc(run->count, sizeof(bool));
        look_up_keys(&work);
        drop_and_restore(&work);
    }
    return save_sources(&work, err);
}
