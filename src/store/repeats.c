/* Keeps a replay from storing changes again, where that can't alter any chain.
 *
 * A message of a partition has the same tag each time, so it is dropped if that tag is stored with
 * the same record. Only offsets that may have been stored before are looked up.
 *
 * Each load of a file is a new source. The fold needs all of a source's messages to tell a resend
 * from a value that flips back and forth, so single changes can't be dropped. A load is dropped for
 * as long as it repeats earlier ones, its originals, line for line. It may then go on with other
 * lines. A key for which one of those is no later than a dropped change gets all of them back. */
#include "run.h"
#include "run_sources.h"
#include "seeker.h"

typedef struct {
    zd_store *store;
    zd_run *run;
    zd_run_sources sources;
    bool *is_repeat; /* for each item */
    zd_pack_reader pack;
    zd_buf tag;

    /* The key in hand, its items, and those of their sources that it is looked up for. */
    zd_slice chain;
    size_t first, end;
    ZD_LIST(zd_run_source *) key_sources;
} filter;

static void filter_free(filter *work)
{
    zd_run_sources_free(&work->sources);
    free(work->is_repeat);
    zd_pack_reader_free(&work->pack);
    zd_buf_free(&work->tag);
    free(work->key_sources.items);
}

static zd_pair item_at(const filter *work, size_t index)
{
    return zd_pair_at(work->run->items[index].entry);
}

static zd_run_source *source_of(filter *work, const char *entry)
{
    return zd_run_source_of(&work->sources, zd_tag_of_entry(entry).origin.source);
}

typedef bool wants_lookup(const zd_run_source *source, const zd_change *change);

/* Moves on to the next key of the run. Returns false after the last. */
static bool take_key(filter *work, wants_lookup *wants)
{
    if ((work->first = work->end) == work->run->count)
        return false;
    work->key_sources.count = 0;
    work->chain = zd_chain_key(item_at(work, work->first).key);
    for (; work->end < work->run->count &&
           zd_slice_starts(zd_run_read(work->run, work->end).key, work->chain);
         work->end++) {
        zd_change change = zd_tag_of_entry(work->run->items[work->end].entry);
        zd_run_source *source = zd_run_source_of(&work->sources, change.origin.source);
        if (!source->is_listed && wants(source, &change)) {
            source->is_listed = true;
            source->first_time_of_key = change.log_time;
            ZD_PUSH(work->key_sources, source);
        }
    }
    ZD_EACH (source, work->key_sources)
        (*source)->is_listed = false;
    return true;
}

/* `stored` is the change that work->pack is at. If that is damaged, it has only its tag. */
typedef void take_stored(filter *work, zd_run_source *source, zd_change stored);

static bool read_key(filter *work, zd_seeker *seeker, take_stored *take, zd_error *err)
{
    zd_range *range = zd_seeker_find(seeker, work->chain);
    for (; zd_range_is_at_changes_of(range, work->chain); zd_range_next(range)) {
        for (zd_pack_open(&work->pack, zd_range_entry(range)); zd_pack_next(&work->pack);) {
            zd_change stored;
            zd_change_read(zd_tag_slice(&work->pack.tag), work->pack.record, &stored);
            ZD_EACH (source, work->key_sources)
                take(work, *source, stored);
        }
    }
    return zd_range_check(range, err);
}

/* The first of the key's items whose tag is not less than work->tag. */
static size_t find_item(const filter *work)
{
    zd_slice tag = zd_buf_slice(&work->tag);
    return work->first +
           ZD_LOWER_BOUND(i, work->end - work->first,
                          zd_slice_compare(zd_suffix_of(item_at(work, work->first + i).key), tag) <
                              0);
}

/* Returns whether the item with the change's tag has the record that the pack is at. Of several
 * items with that tag, the last counts. */
static bool mark_repeats(filter *work, const zd_change *change)
{
    work->tag.len = 0;
    zd_change_put_tag(&work->tag, change);
    size_t first = find_item(work), end = first;
    while (end < work->end &&
           zd_slice_equal(zd_suffix_of(item_at(work, end).key), zd_buf_slice(&work->tag)))
        end++;
    bool is_repeat = end > first && zd_slice_equal(item_at(work, end - 1).value, work->pack.record);
    for (size_t at = first; at < end; at++)
        work->is_repeat[at] = is_repeat;
    return is_repeat;
}

static bool may_be_repeat(const zd_run_source *source, const zd_change *change)
{
    return source->may_repeat && change->origin.place <= source->repeats_until;
}

/* What an import or a correction does depends on which of them came last, so they are kept. */
static void compare_with_items(filter *work, zd_run_source *source, zd_change stored)
{
    zd_origin original = stored.origin;
    if (zd_is_partition(source->number)) {
        source->has_repeat |= original.source == source->number && mark_repeats(work, &stored);
    } else if (original.source < source->number && stored.op != ZD_STORED_VERSION &&
               !stored.is_correction) {
        stored.origin.source = source->number;
        if (mark_repeats(work, &stored))
            zd_note_original(source, original);
    }
}

static void find_repeats(filter *work)
{
    size_t wanted = 0;
    ZD_EACH (source, work->sources)
        wanted += source->may_repeat;
    if (wanted == 0)
        return;
    work->is_repeat = zd_alloc(work->run->count, sizeof(bool));
    ZD_SCOPED(zd_seeker_close)
    zd_seeker stored =
        zd_seeker_open(work->store, NULL, ZD_CHANGES_FAMILY, zd_slice_of(""), &work->run->times);
    while (wanted > 0 && take_key(work, may_be_repeat)) {
        /* A change that can't be read is no repeat, and the flush reports it. */
        if (work->key_sources.count > 0)
            read_key(work, &stored, compare_with_items, &(zd_error){0});
        for (size_t at = work->first; at < work->end; at++) {
            zd_run_source *source = source_of(work, work->run->items[at].entry);
            if (!work->is_repeat[at] && source->may_repeat && !zd_is_partition(source->number)) {
                source->may_repeat = false;
                wanted--;
            }
        }
    }
}

static void drop_repeats(filter *work)
{
    zd_run *run = work->run;
    size_t kept = 0;
    for (size_t i = 0; i < run->count; i++)
        if (!work->is_repeat[i] || !source_of(work, run->items[i].entry)->may_repeat)
            run->items[kept++] = run->items[i];
    run->count = kept;
}

static bool may_need_dropped(const zd_run_source *source, const zd_change *change)
{
    return source->dropped.place > 0 && change->log_time <= source->dropped.time;
}

static void check_if_needed(filter *work, zd_run_source *source, zd_change stored)
{
    (void)work;
    source->needs_dropped |=
        zd_was_dropped(source, stored.origin) && stored.log_time >= source->first_time_of_key;
}

static void restore_if_dropped(filter *work, zd_run_source *source, zd_change stored)
{
    if (!source->needs_dropped || !zd_was_dropped(source, stored.origin))
        return;
    stored.origin.source = source->number;
    zd_buf_set(&work->tag, work->chain);
    zd_change_put_tag(&work->tag, &stored);
    zd_put_entry(&work->run->restored, zd_buf_slice(&work->tag), work->pack.record);
}

/* Each key is read twice, because its last dropped change decides about its first. */
static bool find_dropped(filter *work, zd_error *err)
{
    zd_slice all = zd_slice_of("");
    ZD_SCOPED(zd_seeker_close)
    zd_seeker checked = zd_seeker_open(work->store, NULL, ZD_CHANGES_FAMILY, all, NULL),
              copied = zd_seeker_open(work->store, NULL, ZD_CHANGES_FAMILY, all, NULL);
    for (work->end = 0; take_key(work, may_need_dropped);) {
        if (work->key_sources.count > 0 && !read_key(work, &checked, check_if_needed, err))
            return false;
        bool is_needed = false;
        ZD_EACH (source, work->key_sources)
            is_needed |= (*source)->needs_dropped;
        if (is_needed && !read_key(work, &copied, restore_if_dropped, err))
            return false;
        ZD_EACH (source, work->key_sources)
            (*source)->needs_dropped = false;
    }
    return true;
}

static bool restore_dropped(filter *work, zd_error *err)
{
    bool goes_on = false;
    ZD_EACH (source, work->sources)
        goes_on |= !source->may_repeat && source->dropped.place > 0;
    if (goes_on && !find_dropped(work, err))
        return false;
    zd_run *run = work->run;
    if (run->restored.len == 0)
        return true;
    run->items =
        zd_realloc(run->items, run->count + run->restored.len / sizeof(zd_tag), sizeof *run->items);
    ZD_PAIR_EACH (entry, run->restored) {
        run->items[run->count++].entry = entry;
        zd_run_widen_times(run, zd_tag_of_entry(entry).log_time);
    }
    zd_run_sort(run);
    return true;
}

bool zd_run_sort_without_repeats(zd_store *store, zd_run *run, zd_error *err)
{
    ZD_SCOPED(filter_free) filter work = {store, .run = run};
    if (!zd_run_sources_read(store, run, &work.sources, err))
        return false;
    zd_run_sort(run);
    find_repeats(&work);
    if (work.is_repeat != NULL)
        drop_repeats(&work);
    return restore_dropped(&work, err) && zd_run_sources_save(store, &work.sources, err);
}
