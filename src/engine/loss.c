/* What a rebuild would lose. The new table may have another key, other types and another time
 * zone, so a change is known here by what the source sent, and a column by its name. */
#include "zipperd/engine/loss.h"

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
    const zd_loss_query *query;
    const zd_config *config;
    size_t words;                    /* of a summary */
    zd_buf *kept;                    /* the new table's summaries, end to end */
    ZD_LIST(uint64_t) lost, emptied; /* fingerprints, of one key */
    uint64_t *summary;               /* of the change in hand */
    zd_loss *loss;
} comparison;

static size_t words_of_summary(const zd_loss_query *query)
{
    return 2 + (query->columns - 1) / columns_per_word;
}

static comparison comparison_new(const zd_engine *engine, const zd_loss_query *query, zd_buf *kept)
{
    size_t words = words_of_summary(query);
    return (comparison){query, engine->config, words, kept,
                        .summary = zd_alloc(words, sizeof(uint64_t))};
}

static void comparison_free(comparison *work)
{
    free(work->lost.items);
    free(work->emptied.items);
    free(work->summary);
}

static precision precision_of(const zd_change *change)
{
    /* A plain row's log time is read from the row, by the config. */
    if (change->family == ZD_PLAIN)
        return by_row;
    return change->has_position ? by_position : by_log_time;
}

/* Only one of the two tables may have masks, and so encrypted digests. */
static uint64_t fingerprint_of(const comparison *work, const zd_compared_table *table,
                               const zd_change *change, precision level)
{
    uint64_t row =
        table->has_masks ? zd_decrypt_digest(work->config->mask_key, change->row) : change->row;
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
           fingerprint % work->query->passes == work->query->pass;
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

/* Fills work->summary. */
static bool summarize_change(comparison *work, const zd_compared_table *table,
                             const zd_change *change, uint64_t fingerprint, zd_error *err)
{
    memset(work->summary, 0, work->words * sizeof *work->summary);
    work->summary[0] = fingerprint;
    return change->op == ZD_TRUNCATE ||
           (change->layout < table->layouts.count &&
            summarize_body(zd_body_open(change->body, &table->layouts.items[change->layout]),
                           work->query->columns, &work->summary[1])) ||
           zd_fail(err,
                   "a stored change of \"%s\" is damaged, so the rebuilt table can't be compared "
                   "with it; switch over all the same with --force",
                   work->query->name);
}

static int compare_fingerprints(const void *a, const void *b)
{
    return ZD_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool note_kept(void *context, const zd_stored_key *stored, zd_error *err)
{
    comparison *work = context;
    const zd_compared_table *rebuilt = &work->query->rebuilt;
    ZD_EACH (change, stored->history->changes)
        for (precision level = 0; level < precisions; level++) {
            uint64_t fingerprint = fingerprint_of(work, rebuilt, change, level);
            if (!(work->query->precisions >> level & 1) || !in_pass(work, change, fingerprint))
                continue;
            if (!summarize_change(work, rebuilt, change, fingerprint, err))
                return false;
            zd_put(work->kept, (zd_slice){(char *)work->summary, work->words * sizeof(uint64_t)});
        }
    return true;
}

/* Leaves one summary for each fingerprint, with all that the repeats of its change hold. */
static void sort_and_merge_kept(comparison *work)
{
    size_t words = work->words, end = 0;
    uint64_t *kept = (void *)work->kept->data;
    size_t count = work->kept->len / (words * sizeof *kept);
    zd_sort(kept, count, words * sizeof *kept, compare_fingerprints);
    for (size_t at = 0; at < count * words; at += words) {
        bool repeat = end > 0 && kept[end - words] == kept[at];
        end += repeat ? 0 : words;
        for (size_t word = 0; word < words; word++)
            kept[end - words + word] = kept[at + word] | (repeat ? kept[end - words + word] : 0);
    }
    work->kept->len = end * sizeof *kept;
}

static const uint64_t *find_kept(const comparison *work, uint64_t fingerprint)
{
    size_t size = work->words * sizeof fingerprint;
    if (work->kept->len == 0)
        return NULL;
    return bsearch(&fingerprint, work->kept->data, work->kept->len / size, size,
                   compare_fingerprints);
}

static bool is_unread(const zd_loss_query *query, zd_origin origin)
{
    ZD_EACH (cursor, query->unread)
        if (cursor->source == origin.source)
            return (int64_t)origin.place >= cursor->next;
    return false;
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
    uint64_t fingerprint = fingerprint_of(work, &work->query->old, change, precision_of(change));
    if (!in_pass(work, change, fingerprint))
        return true;
    const uint64_t *kept = find_kept(work, fingerprint);
    if (kept == NULL && is_unread(work->query, change->origin))
        return true;
    if (kept == NULL) {
        ZD_PUSH(work->lost, fingerprint);
        loss->has_imported |=
            change->op == ZD_STORED_VERSION && change->version.kind == ZD_IMPORTED;
        loss->earliest = ZD_MIN(loss->earliest, change->log_time);
        loss->latest = ZD_MAX(loss->latest, change->log_time);
        return true;
    }
    if (!summarize_change(work, &work->query->old, change, fingerprint, err))
        return false;
    int column = first_emptied_column(work, kept);
    if (column != ZD_NO_COLUMN) {
        ZD_PUSH(work->emptied, fingerprint);
        loss->emptied_column = column;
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
    ZD_EACH (change, stored->history->changes)
        if (zd_mark_kind_of(change) == ZD_NO_MARK)
            *(unsigned *)context |= 1U << precision_of(change);
    return true;
}

static bool count_changes(void *context, const zd_stored_key *stored, zd_error *err)
{
    (void)err;
    *(uint64_t *)context += stored->history->changes.count;
    return true;
}

/* Each key's changes, and then the events as if they were one more key's. */
static bool walk_table(const zd_engine *engine, uint32_t table_id,
                       bool (*take)(void *, const zd_stored_key *, zd_error *), void *context,
                       zd_error *err)
{
    zd_view *view = zd_store_view(engine->store);
    zd_history events = {0};
    bool ok = zd_view_walk(
                  view,
                  &(zd_walk){
                      .table_id = table_id, .which = ZD_ALL_KEYS, .context = context, .take = take},
                  err) &&
              zd_view_table_events(view, table_id, &events.changes, err) &&
              take(context, &(zd_stored_key){.history = &events}, err);
    free(events.changes.items);
    zd_view_free(view);
    return ok;
}

static bool survey(void *context, const zd_loss_query *query, zd_loss_survey *out, zd_error *err)
{
    const zd_engine *engine = context;
    return zd_store_drain(engine->store, err) &&
           walk_table(engine, query->old.id, note_precisions, &out->precisions, err) &&
           walk_table(engine, query->rebuilt.id, count_changes, &out->changes, err);
}

static bool check_has_mask_key(const zd_engine *engine, const zd_loss_query *query, zd_error *err)
{
    return !(query->old.has_masks || query->rebuilt.has_masks) ||
           engine->config->mask_key != NULL ||
           zd_fail(err, "%s has no 'mask_key'", engine->config->path);
}

static bool summarize(void *engine, const zd_loss_query *query, zd_buf *out, zd_error *err)
{
    ZD_SCOPED(comparison_free) comparison work = comparison_new(engine, query, out);
    return check_has_mask_key(engine, query, err) &&
           walk_table(engine, query->rebuilt.id, note_kept, &work, err);
}

static bool compare(void *engine, const zd_loss_query *query, zd_buf *summaries, zd_loss *out,
                    zd_error *err)
{
    ZD_SCOPED(comparison_free) comparison work = comparison_new(engine, query, summaries);
    work.loss = out;
    sort_and_merge_kept(&work);
    return check_has_mask_key(engine, query, err) &&
           walk_table(engine, query->old.id, note_lost, &work, err);
}

zd_loss_steps zd_engine_loss_steps(zd_engine *engine)
{
    return (zd_loss_steps){engine, engine->config->memory_bytes / 8, {0}, survey, summarize,
                           compare};
}

static zd_compared_table compared_table_of(const zd_schema *schema)
{
    return (zd_compared_table){schema->id, schema->mask_check != 0, schema->layouts};
}

bool zd_measure_loss(zd_loss_steps steps, const zd_config *config, const zd_schema *rebuilt,
                     zd_loss *out, zd_error *err)
{
    *out = ZD_NO_LOSS;
    const zd_table *table = rebuilt->table;
    const zd_schema *old = zd_catalog_replaced_schema(rebuilt->catalog, table);
    if (old->mask_check != 0 && old->mask_check != zd_mask_key_check(config->mask_key))
        return zd_fail(
            err,
            "without its former 'mask_key', the rebuilt \"%s\" can't be compared with the "
            "stored history, so nothing was switched; switch over all the same with --force",
            table->name);
    zd_loss_query query = {table->name, compared_table_of(old), compared_table_of(rebuilt),
                           table->columns.count, .unread = steps.unread};
    zd_loss_survey found = {0};
    bool ok = steps.survey(steps.context, &query, &found, err);
    uint64_t summaries = found.changes * (uint64_t)__builtin_popcount(found.precisions);
    query.precisions = found.precisions;
    query.passes =
        1 + summaries * words_of_summary(&query) * sizeof(uint64_t) / steps.summary_bytes_max;
    for (; ok && query.pass < query.passes; query.pass++) {
        ZD_SCOPED(zd_buf_free) zd_buf kept = {0};
        ok = steps.summarize(steps.context, &query, &kept, err) &&
             steps.compare(steps.context, &query, &kept, out, err);
    }
    return ok;
}
