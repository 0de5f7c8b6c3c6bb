/* A partition's end is kept in memory. A file has a stored record, so that a shard's next owner
 * knows what was dropped of it. */
#include "run_sources.h"

/* A first lookup may read a very long history, which a few changes are not worth. */
enum { file_changes_min = 32 };

void zd_run_sources_free(zd_run_sources *sources)
{
    ZD_EACH (source, *sources)
        free(source->originals.items);
    free(sources->items);
}

/* Where a source is, or belongs, in a sorted list whose items start with their number. */
static size_t place_in(const void *items, size_t count, size_t size, uint64_t number)
{
    return ZD_LOWER_BOUND(i, count, *(const uint64_t *)((const char *)items + i * size) < number);
}

zd_run_source *zd_run_source_of(zd_run_sources *sources, uint64_t number)
{
    size_t at = place_in(sources->items, sources->count, sizeof(zd_run_source), number);
    if (at < sources->count && sources->items[at].number == number)
        return &sources->items[at];
    zd_run_source added = {number, .first_place = UINT64_MAX, .end.time = INT64_MIN,
                           .repeats_until = UINT64_MAX, .dropped.time = INT64_MIN};
    return ZD_PUSH_AT(*sources, at, added);
}

static zd_partition_end *end_of_partition(zd_store *store, uint64_t number)
{
    size_t at = place_in(store->partition_ends.items, store->partition_ends.count,
                         sizeof(zd_partition_end), number);
    if (at < store->partition_ends.count && store->partition_ends.items[at].source == number)
        return &store->partition_ends.items[at];
    return ZD_PUSH_AT(store->partition_ends, at, ((zd_partition_end){.source = number}));
}

static zd_original *original_of(const zd_run_source *file, uint64_t source)
{
    ZD_EACH (original, file->originals)
        if (original->source == source)
            return original;
    return NULL;
}

void zd_note_original(zd_run_source *file, zd_origin original)
{
    zd_original *known = original_of(file, original.source);
    if (known == NULL)
        known = ZD_PUSH(file->originals, (zd_original){original.source, original.place, 0});
    known->first_place = ZD_MIN(known->first_place, original.place);
    known->last_place = ZD_MAX(known->last_place, original.place);
}

bool zd_was_dropped(const zd_run_source *file, zd_origin original)
{
    const zd_original *known = original_of(file, original.source);
    return known != NULL && original.place >= known->first_place &&
           original.place <= ZD_MIN(known->last_place, file->dropped.place);
}

static zd_slice key_of_file(zd_buf *key, const zd_run_source *file)
{
    zd_put_u64(zd_key_in(key, ZD_REPLAYS), file->number);
    return zd_buf_slice(key);
}

static bool read_file(zd_store *store, zd_run_source *file, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, value = {0};
    bool is_known;
    if (!zd_rocks_get(store, key_of_file(&key, file), &value, &is_known, err))
        return false;
    file->may_repeat = file->changes >= file_changes_min;
    if (!is_known)
        return true;
    zd_scan record = zd_scan_of(zd_buf_slice(&value));
    file->may_repeat = zd_take_byte(&record);
    file->is_settled = !file->may_repeat;
    file->dropped.place = zd_take_u64(&record);
    file->dropped.time = zd_take_long(&record);
    while (!zd_scan_done(&record)) {
        zd_original *original = ZD_PUSH(file->originals, (zd_original){0});
        original->source = zd_take_u64(&record);
        original->first_place = zd_take_u64(&record);
        original->last_place = zd_take_u64(&record);
    }
    return !record.broken || zd_rocks_damaged(store, "record of a load", err);
}

static void extend(zd_source_end *end, zd_source_end other)
{
    *end = (zd_source_end){ZD_MAX(end->place, other.place), ZD_MAX(end->time, other.time)};
}

static void put_file(zd_store *store, rocksdb_writebatch_t *batch, const zd_run_source *file)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, value = {0};
    zd_source_end dropped = file->dropped;
    if (file->may_repeat)
        extend(&dropped, file->end);
    zd_put_byte(&value, file->may_repeat);
    zd_put_u64(&value, dropped.place);
    zd_put_long(&value, dropped.time);
    ZD_EACH (original, file->originals) {
        zd_put_u64(&value, original->source);
        zd_put_u64(&value, original->first_place);
        zd_put_u64(&value, original->last_place);
    }
    zd_rocks_put(store, batch, ZD_DEFAULT_FAMILY, key_of_file(&key, file), zd_buf_slice(&value));
}

bool zd_run_sources_read(zd_store *store, zd_run *run, zd_run_sources *out, zd_error *err)
{
    run->times = (zd_log_times){INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < run->count; i++) {
        __builtin_prefetch(run->items[ZD_MIN(i + ZD_LOOKAHEAD, run->count - 1)].entry);
        zd_change change = zd_tag_of_entry(run->items[i].entry);
        zd_run_widen_times(run, change.log_time);
        zd_run_source *source = zd_run_source_of(out, change.origin.source);
        source->changes++;
        source->first_place = ZD_MIN(source->first_place, change.origin.place);
        extend(&source->end, (zd_source_end){change.origin.place, change.log_time});
    }
    ZD_EACH (source, *out) {
        if (zd_is_partition(source->number)) {
            const zd_partition_end *end = end_of_partition(store, source->number);
            source->repeats_until = end->is_known ? end->place : UINT64_MAX;
            source->may_repeat = source->first_place <= source->repeats_until;
        } else if (!read_file(store, source, err)) {
            return false;
        }
    }
    return true;
}

/* The end of a partition is known once a run of it has had no repeat. */
bool zd_run_sources_save(zd_store *store, const zd_run_sources *sources, zd_error *err)
{
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    ZD_EACH (source, *sources) {
        if (zd_is_partition(source->number)) {
            zd_partition_end *end = end_of_partition(store, source->number);
            end->place = ZD_MAX(end->place, source->end.place);
            end->is_known |= !source->has_repeat;
        } else if (!source->is_settled) {
            put_file(store, batch, source);
        }
    }
    return zd_rocks_write(store, batch, err);
}
