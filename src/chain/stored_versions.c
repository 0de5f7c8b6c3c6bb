#include "stored_versions.h"

typedef struct {
    zd_copy *items;
    size_t count;
} copy_list;

static int compare_bounds(const zd_change *a, const zd_change *b)
{
    return a->log_time != b->log_time ? ZD_COMPARE(a->log_time, b->log_time)
                                      : ZD_COMPARE(zd_end_of(a), zd_end_of(b));
}

static int compare_by_bounds(const void *left, const void *right)
{
    const zd_change *a = ((const zd_copy *)left)->change, *b = ((const zd_copy *)right)->change;
    int order = compare_bounds(a, b);
    /* The copies that have been given a number come first, since the first copy counts. */
    if (order == 0)
        order = ZD_COMPARE((uint32_t)a->version.number - 1, (uint32_t)b->version.number - 1);
    /* An empty version's index is its number in the file, if the file has numbers. */
    if (order == 0)
        order = ZD_COMPARE(a->origin.index - 1, b->origin.index - 1);
    return order ? order : zd_compare_origins(a, b);
}

/* Their starts need not ascend, since a wall time in the hour that repeats has two instants. */
static int compare_by_number(const void *left, const void *right)
{
    return ZD_COMPARE(((const zd_copy *)left)->change->version.number,
                      ((const zd_copy *)right)->change->version.number);
}

static int compare_by_time(const void *left, const void *right)
{
    const zd_change *a = ((const zd_copy *)left)->change, *b = ((const zd_copy *)right)->change;
    return a->log_time != b->log_time ? ZD_COMPARE(a->log_time, b->log_time)
                                      : zd_compare_origins(a, b);
}

static zd_sequence one_each(copy_list copies, zd_arena *scratch)
{
    zd_sequence sequence = {zd_arena_alloc(scratch, copies.count, sizeof(zd_distinct)), 0};
    ZD_EACH (copy, copies)
        sequence.items[sequence.count++] = (zd_distinct){copy, 1};
    return sequence;
}

static bool agree(const zd_slice *a, const zd_slice *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!zd_cell_is_absent(a[i]) && !zd_cell_is_absent(b[i]) && !zd_slice_equal(a[i], b[i]))
            return false;
    return true;
}

/* Returns a copy of the version's cells, or NULL. */
static const zd_slice *copy_values(const zd_history *history, zd_unpacker *row,
                                   const zd_distinct *version, zd_arena *arena, zd_error *err)
{
    if (!zd_unpack(row, history, version, err))
        return NULL;
    size_t count = row->schema->table->columns.count + 1;
    zd_slice *values = zd_arena_alloc(arena, count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (zd_slice){zd_arena_copy(arena, row->cells[i].data, row->cells[i].len),
                               row->cells[i].len};
    return values;
}

/* A key may return to the same values within one instant, and only the numbers then tell. */
static bool may_repeat(const zd_change *a, const zd_change *b)
{
    return a->origin.index == b->origin.index || a->origin.index == 0 || b->origin.index == 0;
}

/* Moves the repeats of the first copy up behind it, and counts them in *version. */
static bool gather_repeats(const zd_history *history, zd_unpacker *row, copy_list rest,
                           zd_distinct *version, zd_error *err)
{
    *version = (zd_distinct){rest.items, 1};
    const zd_change *first = rest.items[0].change;
    if (rest.count == 1 || compare_bounds(first, rest.items[1].change) != 0)
        return true;
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    const zd_slice *values = copy_values(history, row, version, &arena, err);
    if (values == NULL)
        return false;
    for (size_t i = 1; i < rest.count && compare_bounds(first, rest.items[i].change) == 0; i++) {
        zd_copy copy = rest.items[i], *place = &rest.items[version->copy_count];
        if (!may_repeat(first, copy.change))
            continue;
        if (!zd_unpack(row, history, &(zd_distinct){&copy, 1}, err))
            return false;
        if (!agree(values, row->cells, row->schema->table->columns.count + 1))
            continue;
        memmove(place + 1, place, (i - version->copy_count) * sizeof *place);
        *place = copy;
        version->copy_count++;
    }
    return true;
}

/* All rows of one import have one source number, and a later import has a higher one. */
static uint64_t latest_import_of(const zd_distinct *version)
{
    uint64_t latest = 0;
    for (uint32_t i = 0; i < version->copy_count; i++)
        latest = ZD_MAX(latest, version->copies[i].change->origin.source);
    return latest;
}

/* Whether a later import has the same row with the same start, and so has corrected its end. */
static bool find_correction(const zd_history *history, zd_unpacker *row, zd_sequence same_start,
                            const zd_distinct *version, bool *found, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    const zd_slice *values = NULL;
    *found = false;
    ZD_EACH (other, same_start) {
        if (*found || latest_import_of(other) <= latest_import_of(version))
            continue;
        if ((values == NULL &&
             (values = copy_values(history, row, version, &arena, err)) == NULL) ||
            !zd_unpack(row, history, other, err))
            return false;
        *found = agree(values, row->cells, row->schema->table->columns.count + 1);
    }
    return true;
}

static bool drop_corrected(const zd_history *history, zd_unpacker *row, zd_sequence *versions,
                           zd_arena *scratch, zd_error *err)
{
    zd_sequence kept = {zd_arena_alloc(scratch, versions->count, sizeof(zd_distinct)), 0};
    zd_sequence same_start = {versions->items, 0};
    ZD_EACH (version, *versions) {
        const zd_change *stored = zd_record_of(version);
        if (version == same_start.items + same_start.count)
            for (same_start = (zd_sequence){version, 1};
                 version + same_start.count < versions->items + versions->count &&
                 zd_record_of(version + same_start.count)->log_time == stored->log_time;)
                same_start.count++;
        bool is_corrected = false;
        if (same_start.count > 1 &&
            !find_correction(history, row, same_start, version, &is_corrected, err))
            return false;
        if (!is_corrected)
            kept.items[kept.count++] = *version;
    }
    *versions = kept;
    return true;
}

/* Under these settings, a condensed version may stand for several imported rows. */
static void drop_condensed_rows(const zd_table *table, zd_sequence *versions)
{
    if (!table->daily_grain && table->deletes != ZD_DELETES_IGNORE)
        return;
    size_t count = 0;
    const zd_change *condensed = NULL;
    ZD_EACH (version, *versions) {
        const zd_change *stored = zd_record_of(version);
        if (stored->version.number > 0)
            condensed = stored;
        else if (condensed != NULL && stored->log_time < zd_end_of(condensed) &&
                 zd_end_of(stored) <= zd_end_of(condensed))
            continue;
        versions->items[count++] = *version;
    }
    versions->count = count;
}

/* Nothing tells which of two versions that overlap is right, so both are set aside. */
static void set_overlaps_aside(zd_sequence versions, zd_arena *scratch, zd_history_parts *out)
{
    const zd_distinct **others = zd_arena_alloc(scratch, versions.count, sizeof(zd_distinct *));
    const zd_distinct *longest = NULL;
    ZD_EACH (version, versions) {
        int64_t reach = longest ? zd_end_of(zd_record_of(longest)) : INT64_MIN;
        if (longest != NULL && zd_record_of(version)->log_time < reach) {
            others[version - versions.items] = longest;
            others[longest - versions.items] = version;
        }
        if (zd_end_of(zd_record_of(version)) > reach)
            longest = version;
    }
    out->imported.items = zd_arena_alloc(scratch, versions.count, sizeof(zd_distinct));
    out->overlaps.items = zd_arena_alloc(scratch, versions.count, sizeof(zd_overlapping_pair));
    for (size_t i = 0; i < versions.count; i++) {
        if (others[i] == NULL)
            out->imported.items[out->imported.count++] = versions.items[i];
        else
            out->overlaps.items[out->overlaps.count++] =
                (zd_overlapping_pair){&versions.items[i], others[i]};
    }
}

static bool sort_imported(const zd_history *history, zd_unpacker *row, copy_list copies,
                          zd_arena *scratch, zd_history_parts *out, zd_error *err)
{
    ZD_SORT(copies, compare_by_bounds);
    zd_sequence versions = {zd_arena_alloc(scratch, copies.count, sizeof(zd_distinct)), 0};
    for (size_t at = 0; at < copies.count; at += versions.items[versions.count++].copy_count)
        if (!gather_repeats(history, row, (copy_list){copies.items + at, copies.count - at},
                            &versions.items[versions.count], err))
            return false;
    /* The chain keeps its numbers and its day, whatever a later import puts in front. */
    ZD_EACH (version, versions)
        if (out->expired == NULL && zd_record_of(version)->version.number > 0)
            out->expired = zd_record_of(version);
    if (!drop_corrected(history, row, &versions, scratch, err))
        return false;
    drop_condensed_rows(row->schema->table, &versions);
    set_overlaps_aside(versions, scratch, out);
    return true;
}

static copy_list copies_of_kind(const zd_history *history, zd_version_kind kind,
                                zd_version_kind other_kind, size_t most, zd_arena *scratch)
{
    copy_list copies = {0};
    ZD_EACH (change, history->changes) {
        if (change->op != ZD_STORED_VERSION ||
            (change->version.kind != kind && change->version.kind != other_kind))
            continue;
        if (copies.items == NULL)
            copies.items = zd_arena_alloc(scratch, most, sizeof(zd_copy));
        copies.items[copies.count++].change = change;
    }
    return copies;
}

bool zd_split_history(const zd_history *history, zd_unpacker *row, zd_arena *scratch,
                      zd_history_parts *out, zd_error *err)
{
    *out = (zd_history_parts){.logged = history->changes};
    size_t stored = 0;
    ZD_EACH (change, history->changes)
        stored += change->op == ZD_STORED_VERSION;
    if (stored == 0)
        return true;

    out->logged = (zd_changes){
        .items = zd_arena_alloc(scratch, history->changes.count - stored, sizeof(zd_change))};
    ZD_EACH (change, history->changes) {
        if (change->op != ZD_STORED_VERSION)
            out->logged.items[out->logged.count++] = *change;
        else if (change->version.kind == ZD_EXPIRED)
            out->expired = change;
    }
    copy_list numbered = copies_of_kind(history, ZD_RECOVERED, ZD_RETAINED, stored, scratch),
              events =
                  copies_of_kind(history, ZD_RECOVERED_EVENT, ZD_RECOVERED_EVENT, stored, scratch),
              imported = copies_of_kind(history, ZD_IMPORTED, ZD_IMPORTED, stored, scratch);
    ZD_SORT(numbered, compare_by_number);
    ZD_SORT(events, compare_by_time);
    out->numbered = one_each(numbered, scratch);
    out->events = one_each(events, scratch);
    return imported.count == 0 || sort_imported(history, row, imported, scratch, out, err);
}
