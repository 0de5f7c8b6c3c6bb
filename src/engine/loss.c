/* What a rebuild would lose. The new table may have another key, other types and another time
 * zone, so a change is known here by what the source sent, and a column by its name. */
#include "internal.h"

#include "zipperd/chain/body.h"
#include "zipperd/chain/snapshot.h"
#include "zipperd/config/masks.h"

#include <stdlib.h>

/* How much of a stored change is sure to be the same when its message is decoded again. */
typedef enum { by_position, by_log_time, by_row, precisions } precision;

/* A summary of a change is its fingerprint, then two bits for each column of the new table. An
 * empty text counts as a null, since it becomes one in any other type. */
enum { has_field = 1, has_value = 2, columns_per_word = 32 };

typedef struct {
    const zd_schema *old, *rebuilt;
    bool needed[precisions]; /* by some change of the old table */
    size_t words;            /* of a summary */
    uint64_t pass, passes;   /* each pass takes a share of the summaries, to fit in memory */
    ZD_LIST(uint64_t) kept;  /* the new table's summaries, end to end */
    ZD_LIST(uint64_t) lost, emptied; /* fingerprints, of one key */
    uint64_t *summary;               /* of the old change that is being compared */
    zd_loss *loss;
} comparison;

static precision precision_of(const zd_change *change)
{
    /* A plain row's log time is read from the row, by the config. */
    if (change->family == ZD_PLAIN)
        return by_row;
    return change->has_position ? by_position : by_log_time;
}

/* Only one of the two tables may have masks, and so encrypted digests. */
static uint64_t fingerprint_of(const zd_schema *schema, const zd_change *change, precision level)
{
    uint64_t row = schema->mask_check != 0 ? zd_decrypt_digest(schema->table->mask_key, change->row)
                                           : change->row;
    zd_position position = level == by_position ? change->position : (zd_position){0};
    uint64_t parts[] = {level == by_row ? 0 : (uint64_t)change->log_time,
                        row,
                        change->op == ZD_DELETE,
                        position.offset,
                        position.step,
                        position.file,
                        position.row};
    return zd_hash((zd_slice){(const char *)parts, sizeof parts}, level);
}

/* The delete that a change of key implies is left out, since another key may imply none. So
 * are the records that have no values. */
static bool in_pass(const comparison *work, const zd_change *change, uint64_t fingerprint)
{
    bool holds_nothing = change->op == ZD_HORIZON || zd_mark_kind_of(change) != ZD_NO_MARK ||
                         (change->op == ZD_STORED_VERSION && change->body.len == 0);
    return !(change->rekeyed && change->op == ZD_DELETE) && !holds_nothing &&
           fingerprint % work->passes == work->pass;
}

static uint64_t bits_of_cell(zd_slice cell, zd_kind kind)
{
    if (zd_cell_is_absent(cell))
        return 0;
    bool is_empty = !zd_cell_has_value(cell) ||
                    ((kind == ZD_STRING || kind == ZD_BYTES) && zd_cell_bytes(cell).len == 0);
    return is_empty ? has_field : has_field | has_value;
}

static bool summarize_body(zd_body body, size_t columns, uint64_t *bits)
{
    for (zd_stored_cell stored; zd_body_next(&body, &stored);) {
        int column = stored.slot->column;
        if (column != ZD_NO_COLUMN && (size_t)column < columns)
            bits[column / columns_per_word] |= bits_of_cell(stored.cell, stored.type.kind)
                                               << column % columns_per_word * 2;
    }
    for (size_t column = 0; body.is_complete && column < columns; column++)
        bits[column / columns_per_word] |= (uint64_t)has_field << column % columns_per_word * 2;
    return !body.scan.broken;
}

/* `bits` must be zero. */
static bool summarize_cells(const zd_schema *schema, const zd_change *change, uint64_t *bits,
                            zd_error *err)
{
    return change->op == ZD_TRUNCATE ||
           (change->layout < schema->layouts.count &&
            summarize_body(zd_body_open(change->body, &schema->layouts.items[change->layout]),
                           schema->table->columns.count, bits)) ||
           zd_fail(err,
                   "a stored change of \"%s\" is damaged, so the rebuilt table can't be compared "
                   "with it; switch over all the same with --force",
                   schema->table->name);
}

static int compare_fingerprints(const void *a, const void *b)
{
    return ZD_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool note_kept(void *context, const zd_stored_key *stored, zd_error *err)
{
    comparison *work = context;
    ZD_EACH (change, stored->history->changes)
        for (precision level = 0; level < precisions; level++) {
            uint64_t fingerprint = fingerprint_of(work->rebuilt, change, level);
            if (!work->needed[level] || !in_pass(work, change, fingerprint))
                continue;
            size_t start = work->kept.count;
            for (size_t word = 0; word < work->words; word++)
                ZD_PUSH(work->kept, word == 0 ? fingerprint : 0);
            if (!summarize_cells(work->rebuilt, change, &work->kept.items[start + 1], err))
                return false;
        }
    return true;
}

/* Leaves one summary for each fingerprint, with all that the repeats of its change hold. */
static void sort_and_merge_kept(comparison *work)
{
    size_t words = work->words, end = 0;
    uint64_t *kept = work->kept.items;
    if (work->kept.count > 0)
        qsort(kept, work->kept.count / words, words * sizeof *kept, compare_fingerprints);
    for (size_t at = 0; at < work->kept.count; at += words) {
        bool repeat = end > 0 && kept[end - words] == kept[at];
        end += repeat ? 0 : words;
        for (size_t word = 0; word < words; word++)
            kept[end - words + word] = kept[at + word] | (repeat ? kept[end - words + word] : 0);
    }
    work->kept.count = end;
}

static const uint64_t *find_kept(const comparison *work, uint64_t fingerprint)
{
    if (work->kept.count == 0)
        return NULL;
    return bsearch(&fingerprint, work->kept.items, work->kept.count / work->words,
                   work->words * sizeof fingerprint, compare_fingerprints);
}

/* The first column of which the old change holds more than the new one, or ZD_NO_COLUMN. */
static int first_emptied_column(const comparison *work, const uint64_t *kept)
{
    for (size_t word = 1; word < work->words; word++) {
        uint64_t lost = work->summary[word] & ~kept[word];
        if (lost != 0)
            return (int)(word - 1) * columns_per_word + __builtin_ctzll(lost) / 2;
    }
    return ZD_NO_COLUMN;
}

static bool compare_change(comparison *work, const zd_change *change, zd_error *err)
{
    zd_loss *loss = work->loss;
    uint64_t fingerprint = fingerprint_of(work->old, change, precision_of(change));
    if (!in_pass(work, change, fingerprint))
        return true;
    const uint64_t *kept = find_kept(work, fingerprint);
    if (kept == NULL) {
        ZD_PUSH(work->lost, fingerprint);
        loss->has_imported |=
            change->op == ZD_STORED_VERSION && change->version.kind == ZD_IMPORTED;
        loss->earliest = ZD_MIN(loss->earliest, change->log_time);
        loss->latest = ZD_MAX(loss->latest, change->log_time);
        return true;
    }
    memset(work->summary, 0, work->words * sizeof *work->summary);
    if (!summarize_cells(work->old, change, &work->summary[1], err))
        return false;
    int column = first_emptied_column(work, kept);
    if (column != ZD_NO_COLUMN) {
        ZD_PUSH(work->emptied, fingerprint);
        loss->emptied_column = &work->rebuilt->table->columns.items[column];
    }
    return true;
}

/* The repeats of a change are stored too, and count once. */
static uint64_t count_distinct(uint64_t *fingerprints, size_t count)
{
    uint64_t distinct = 0;
    if (count > 0)
        qsort(fingerprints, count, sizeof *fingerprints, compare_fingerprints);
    for (size_t i = 0; i < count; i++)
        distinct += i == 0 || fingerprints[i] != fingerprints[i - 1];
    return distinct;
}

static bool note_lost(void *context, const zd_stored_key *stored, zd_error *err)
{
    comparison *work = context;
    work->lost.count = work->emptied.count = 0;
    ZD_EACH (change, stored->history->changes)
        if (!compare_change(work, change, err))
            return false;
    work->loss->changes += count_distinct(work->lost.items, work->lost.count);
    work->loss->emptied_changes += count_distinct(work->emptied.items, work->emptied.count);
    return true;
}

static bool note_precisions(void *context, const zd_stored_key *stored, zd_error *err)
{
    (void)err;
    comparison *work = context;
    ZD_EACH (change, stored->history->changes)
        work->needed[precision_of(change)] |= zd_mark_kind_of(change) == ZD_NO_MARK;
    return true;
}

static bool count_changes(void *context, const zd_stored_key *stored, zd_error *err)
{
    (void)err;
    *(uint64_t *)context += stored->history->changes.count;
    return true;
}

/* Each key's changes, and then the events as if they were one more key's. */
static bool walk_table(zd_view *view, uint32_t table_id,
                       bool (*take)(void *, const zd_stored_key *, zd_error *), void *context,
                       zd_error *err)
{
    zd_history events = {0};
    bool ok = zd_view_walk(
                  view,
                  &(zd_walk){
                      .table_id = table_id, .which = ZD_ALL_KEYS, .context = context, .take = take},
                  err) &&
              zd_view_table_events(view, table_id, &events.changes, err) &&
              take(context, &(zd_stored_key){.history = &events}, err);
    free(events.changes.items);
    return ok;
}

bool zd_engine_measure_loss(zd_engine *engine, const zd_schema *rebuilt, zd_loss *out,
                            zd_error *err)
{
    *out = (zd_loss){.earliest = INT64_MAX, .latest = INT64_MIN};
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    comparison work = {.old = zd_catalog_replaced_schema(engine->catalog, rebuilt->table),
                       .rebuilt = rebuilt,
                       .words = 2 + (rebuilt->table->columns.count - 1) / columns_per_word,
                       .loss = out};
    if (work.old->mask_check != 0 &&
        work.old->mask_check != zd_mask_key_check(engine->config->mask_key))
        return zd_fail(
            err,
            "without its former 'mask_key', the rebuilt \"%s\" can't be compared with the "
            "stored history, so nothing was switched; switch over all the same with --force",
            rebuilt->table->name);
    work.summary = zd_arena_alloc(&arena, work.words, sizeof *work.summary);
    zd_view *view = zd_store_view(engine->store);
    uint64_t changes = 0, bytes = 0;
    bool ok = walk_table(view, work.old->id, note_precisions, &work, err) &&
              walk_table(view, rebuilt->id, count_changes, &changes, err);
    for (precision level = 0; level < precisions; level++)
        bytes += work.needed[level] ? changes * work.words * sizeof(uint64_t) : 0;

    work.passes = 1 + bytes / (engine->config->memory_bytes / 8);
    for (; ok && work.pass < work.passes; work.pass++) {
        work.kept.count = 0;
        ok = walk_table(view, rebuilt->id, note_kept, &work, err);
        sort_and_merge_kept(&work);
        ok = ok && walk_table(view, work.old->id, note_lost, &work, err);
    }
    free(work.kept.items);
    free(work.lost.items);
    free(work.emptied.items);
    zd_view_free(view);
    return ok;
}
