/* A portion is all changes before some log time. Entries are mostly in the order of their first log
 * times. The others are late, and are read ahead when the first portion ends.
 *
 * A base record is its zd_base_coverage, and then the bytes that its user saved. */
#include "history.h"

#include <assert.h>
#include <stdlib.h>

/* A portion ends when its bodies no longer fit in memory, but has at least this many changes. */
enum { portion_min = 4096 };
/* Each portion sorts the changes that were read ahead, so with more than this there is only one. */
enum { read_ahead_max = 1 << 16 };

int zd_compare_tags(const void *left_change, const void *right_change)
{
    const zd_change *a = left_change, *b = right_change;
    if (a->log_time != b->log_time)
        return ZD_COMPARE(a->log_time, b->log_time);
    int order = zd_compare_origins(a, b);
    return order ? order : ZD_COMPARE(a->layout, b->layout);
}

static int compare_tags_and_packs(const void *left, const void *right)
{
    const zd_change *a = left, *b = right;
    int order = zd_compare_tags(a, b);
    return order ? order : ZD_COMPARE(a->locator, b->locator);
}

/* Keeps the last written of the changes that have one tag. */
static void sort_and_deduplicate(zd_changes *changes)
{
    ZD_SORT(*changes, compare_tags_and_packs);
    size_t kept = 0;
    for (size_t i = 0; i < changes->count; i++) {
        kept -= kept > 0 && zd_compare_tags(&changes->items[kept - 1], &changes->items[i]) == 0;
        if (kept++ < i)
            changes->items[kept - 1] = changes->items[i];
    }
    changes->count = kept;
}

static bool open_entry_of(zd_history_reader *reader, zd_slice key, zd_error *err)
{
    char *cause = NULL;
    zd_buf_set(&reader->fetched_key, key);
    rocksdb_pinnableslice_destroy(reader->fetched);
    reader->fetched = rocksdb_get_pinned_cf(reader->store->db, reader->range->options,
                                            reader->store->families[ZD_CHANGES_FAMILY], key.data,
                                            key.len, &cause);
    zd_slice value;
    value.data = rocksdb_pinnableslice_value(reader->fetched, &value.len);
    zd_pack_open(&reader->fetched_pack, (zd_pair){zd_buf_slice(&reader->fetched_key), value});
    return zd_rocks_check(reader->store, "read", cause, err);
}

static bool step_to_change(zd_pack_reader *pack, const zd_change *wanted, zd_slice *body)
{
    for (zd_change stored; zd_pack_next(pack);) {
        if (zd_change_read(zd_tag_slice(&pack->tag), pack->record, &stored) &&
            zd_compare_tags(&stored, wanted) == 0) {
            *body = stored.body;
            return true;
        }
    }
    return false;
}

/* A fold mostly asks for the next change of the same pack. */
static bool fetch_body(void *context, const zd_change *change, zd_slice *body, zd_error *err)
{
    zd_history_reader *reader = context;
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    zd_put(&key, zd_buf_slice(&reader->key));
    zd_tag suffix = zd_pack_suffix(change->locator);
    if (change->locator != 0)
        zd_put(&key, zd_tag_slice(&suffix));
    else
        zd_change_put_tag(&key, change);
    if (zd_slice_equal(zd_buf_slice(&key), zd_buf_slice(&reader->fetched_key)) &&
        step_to_change(&reader->fetched_pack, change, body))
        return true;
    return open_entry_of(reader, zd_buf_slice(&key), err) &&
           (step_to_change(&reader->fetched_pack, change, body) ||
            zd_rocks_damaged(reader->store, "change", err));
}

void zd_history_reader_init(zd_history_reader *reader, zd_store *store, uint32_t table_id)
{
    *reader = (zd_history_reader){store, .history = {.fetch = fetch_body, .context = reader}};
    zd_put_u32(&reader->key, table_id);
}

void zd_history_reader_free(zd_history_reader *reader)
{
    free(reader->changes.items);
    zd_buf_free(&reader->key);
    zd_buf_free(&reader->base);
    zd_pack_reader_free(&reader->pack);
    zd_arena_free(&reader->bodies);
    rocksdb_pinnableslice_destroy(reader->fetched);
    zd_buf_free(&reader->fetched_key);
    zd_pack_reader_free(&reader->fetched_pack);
}

void zd_history_seek(zd_history_reader *reader, const zd_tag *suffix)
{
    ZD_SCOPED(zd_buf_free) zd_buf target = {0};
    zd_put(&target, zd_history_row_key(reader));
    zd_put(&target, zd_tag_slice(suffix));
    zd_range_seek(reader->range, zd_buf_slice(&target));
}

bool zd_history_is_at_entry(const zd_history_reader *reader)
{
    return zd_range_is_at_changes_of(reader->range, zd_history_row_key(reader));
}

static size_t body_budget(const zd_history_reader *reader)
{
    return reader->store->config->memory_bytes / 64;
}

/* A damaged change gets the op ZD_OPS, since a later entry may still have it whole. */
static void take_entry(zd_history_reader *reader)
{
    uint64_t number = zd_pack_number(zd_suffix_of(reader->range->key));
    zd_pack_reader *pack = &reader->pack;
    for (zd_pack_open(pack, zd_range_entry(reader->range)); zd_pack_next(pack);) {
        zd_change *change = ZD_PUSH(reader->changes, (zd_change){0});
        if (!zd_change_read(zd_tag_slice(&pack->tag), pack->record, change))
            change->op = ZD_OPS;
        change->locator = number;
        if (reader->base.len > 0 && number <= reader->skipped.last_pack &&
            change->log_time <= reader->skipped.time) {
            reader->changes.count--;
            continue;
        }
        zd_slice *body = &change->body;
        bool fits = reader->bodies.used + body->len <= body_budget(reader);
        body->data = fits && change->op != ZD_OPS
                         ? zd_arena_copy(&reader->bodies, body->data, body->len)
                         : NULL;
        reader->is_full |= !fits;
    }
    reader->is_damaged |= pack->tags.broken;
    reader->last_pack = ZD_MAX(reader->last_pack, number);
}

/* Moves past the packs that the base stands for. Returns false after the key's last entry. */
static bool find_entry(zd_history_reader *reader)
{
    if (!zd_history_is_at_entry(reader))
        return false;
    uint64_t number = zd_pack_number(zd_suffix_of(reader->range->key));
    if (number != 0 && number < reader->skipped.first_pack) {
        zd_tag suffix = zd_pack_suffix(reader->skipped.first_pack);
        zd_history_seek(reader, &suffix);
    }
    return zd_history_is_at_entry(reader);
}

/* `latest` is the first log time of the last entry that was not late. */
static bool is_late(zd_history_reader *reader, int64_t *latest)
{
    zd_change first = {.log_time = *latest};
    zd_pack_open(&reader->pack, zd_range_entry(reader->range));
    if (zd_pack_next(&reader->pack))
        zd_change_read_tag(zd_tag_slice(&reader->pack.tag), &first);
    *latest = ZD_MAX(*latest, first.log_time);
    return first.log_time < *latest;
}

static bool check_range(const zd_history_reader *reader, zd_error *err)
{
    return zd_range_check(reader->range, err);
}

/* The range is at an entry that is not late, and comes back to it. */
static bool read_late_entries(zd_history_reader *reader, zd_error *err)
{
    zd_tag here;
    memcpy(&here, zd_suffix_of(reader->range->key).data, sizeof here);
    for (int64_t latest = reader->latest; find_entry(reader); zd_range_next(reader->range))
        if (is_late(reader, &latest))
            take_entry(reader);
    if (!check_range(reader, err))
        return false;
    zd_history_seek(reader, &here);
    reader->has_read_ahead = true;
    return true;
}

static void show_changes(zd_history_reader *reader)
{
    sort_and_deduplicate(&reader->changes);
    zd_history *history = &reader->history;
    history->changes = (zd_changes){.items = reader->changes.items};
    ZD_EACH (change, reader->changes) {
        if (history->is_partial && change->log_time >= reader->latest)
            break;
        history->changes.count++;
        reader->is_damaged |= change->op == ZD_OPS;
    }
}

static bool read_entries(zd_history_reader *reader, bool in_portions, zd_error *err)
{
    size_t enough = reader->changes.count + portion_min;
    reader->history.is_partial = reader->is_full = false;
    for (; find_entry(reader); zd_range_next(reader->range)) {
        bool may_end = in_portions && reader->is_full && reader->changes.count >= enough;
        if ((may_end || reader->has_read_ahead) && is_late(reader, &reader->latest))
            continue;
        size_t count = reader->changes.count;
        if (may_end && !reader->has_read_ahead && !read_late_entries(reader, err))
            return false;
        in_portions &= reader->changes.count - count <= read_ahead_max;
        if ((reader->history.is_partial = may_end && in_portions))
            break;
        take_entry(reader);
    }
    show_changes(reader);
    return check_range(reader, err);
}

/* A base record that can't be read is ignored, since the changes are all there. */
static void start_at_base(zd_history_reader *reader)
{
    zd_range *range = reader->range;
    if (!zd_history_is_at_entry(reader) ||
        !zd_slice_equal(zd_slice_from(range->key, zd_history_row_key(reader).len),
                        zd_tag_slice(&zd_base_suffix)))
        return;
    zd_scan record = zd_scan_of(range->value);
    zd_base_coverage coverage = {.time = zd_take_long(&record)};
    coverage.first_pack = (uint64_t)zd_take_long(&record);
    coverage.last_pack = (uint64_t)zd_take_long(&record);
    if (zd_scan_done(&record))
        return;
    zd_put(&reader->base, zd_scan_rest(&record));
    reader->skipped = coverage;
    reader->last_pack = coverage.last_pack;

    ZD_SCOPED(zd_buf_free) zd_buf target = {0};
    zd_put(&target, zd_history_row_key(reader));
    zd_change_put_tag(&target, &(zd_change){.log_time = coverage.time});
    zd_range_seek(range, zd_buf_slice(&target));
}

static bool read_from_start(zd_history_reader *reader, zd_history_extent extent, zd_error *err)
{
    reader->changes.count = reader->base.len = reader->last_pack = 0;
    reader->skipped = (zd_base_coverage){0};
    reader->latest = INT64_MIN;
    reader->is_damaged = reader->has_read_ahead = false;
    zd_arena_reset(&reader->bodies);
    if (extent == ZD_READ_FROM_BASE)
        start_at_base(reader);
    return read_entries(reader, extent != ZD_READ_WHOLE, err);
}

bool zd_history_read(zd_history_reader *reader, zd_slice row_key, zd_range *range,
                     zd_history_extent extent, zd_error *err)
{
    reader->key.len = sizeof(uint32_t);
    zd_put(&reader->key, row_key);
    reader->range = range;
    return read_from_start(reader, extent, err);
}

static bool check_intact(const zd_history_reader *reader, zd_error *err)
{
    return !reader->is_damaged || zd_rocks_damaged(reader->store, "change", err);
}

bool zd_history_read_again(zd_history_reader *reader, zd_history_extent extent, zd_error *err)
{
    zd_history_seek(reader, &zd_base_suffix);
    return read_from_start(reader, extent, err) && check_intact(reader, err);
}

bool zd_history_read_after(zd_history_reader *reader, int64_t time, zd_error *err)
{
    zd_changes *changes = &reader->changes;
    size_t kept = 0;
    ZD_EACH (change, *changes) {
        change->body.data = NULL;
        if (change->log_time > time)
            changes->items[kept++] = *change;
    }
    changes->count = kept;
    zd_arena_reset(&reader->bodies);
    return read_entries(reader, true, err) && check_intact(reader, err);
}

zd_slice zd_history_saved_base(const zd_history_reader *reader)
{
    return zd_buf_slice(&reader->base);
}

bool zd_history_save_base(zd_history_reader *reader, int64_t time, zd_slice base, zd_error *err)
{
    assert(!reader->history.is_partial);
    uint64_t first_pack = reader->last_pack + 1;
    ZD_EACH (change, reader->history.changes)
        if (change->locator != 0)
            first_pack = ZD_MIN(first_pack, change->locator);

    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, record = {0};
    zd_put(&key, zd_buf_slice(&reader->key));
    zd_put(&key, zd_tag_slice(&zd_base_suffix));
    zd_put_long(&record, time);
    zd_put_long(&record, (int64_t)first_pack);
    zd_put_long(&record, (int64_t)reader->last_pack);
    zd_put(&record, base);
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    zd_rocks_put(reader->store, batch, ZD_CHANGES_FAMILY, zd_buf_slice(&key),
                 zd_buf_slice(&record));
    return zd_rocks_write(reader->store, batch, err);
}
