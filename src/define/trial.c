/* Decodes a sample with its draft config, to check the guessed keys and to count rejected
 * messages. */
#include "trial.h"

#include "zipperd/base/clock.h"

#include <inttypes.h>
#include <stdlib.h>

static const size_t sample_bytes_max = 256 * ZD_MIB;
/* Rows with one key that are further apart may come from two snapshots. */
static const int64_t snapshot_gap_min = 60 * ZD_SECOND;

typedef struct {
    uint64_t key;      /* a digest of the row key, seeded by the count of truncates */
    uint64_t identity; /* the same for a change that was sent twice */
    uint64_t row, before, position;
    int64_t log_time;
    uint64_t line;
    size_t number; /* in the sample's order */
    zd_op op;
    bool plain, rekeyed;
} keyed_change;

/* The results for the draft table at the same index. */
typedef struct {
    zd_schema schema;
    ZD_LIST(keyed_change) changes;
    uint64_t truncates;
    uint64_t keyless_line; /* of the first row that has no usable key, or 0 */
} table_trial;

typedef struct {
    const zd_draft *draft;
    table_trial *tables;
    uint64_t line;
    uint64_t rejected_messages, rejected_line;
    zd_error first_rejection;
} decoding;

void zd_trial_free(zd_trial *trial)
{
    free(trial->messages.items);
    zd_arena_free(&trial->bytes);
}

void zd_trial_add(zd_trial *trial, zd_slice message, uint64_t line)
{
    if (trial->bytes.used > sample_bytes_max)
        return;
    zd_slice copy = zd_padded_copy(&trial->bytes, message);
    ZD_PUSH(trial->messages, (zd_message){.value = copy,
                                          .key = zd_slice_from(copy, copy.len),
                                          .size = message.len,
                                          .origin.place = line,
                                          .only_row = ZD_ANY_ROW});
}

#define DIGEST(...) \
    zd_hash(        \
        (zd_slice){(const char *)(uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__})}, 0)

static void note_change(void *context, const zd_schema *schema, zd_slice key,
                        const zd_change *change)
{
    decoding *work = context;
    table_trial *table = &work->tables[schema->id];
    if (change->op == ZD_TRUNCATE) {
        table->truncates++;
        return;
    }
    uint64_t position =
        DIGEST(change->position.file, change->position.offset, change->position.row);
    ZD_PUSH(table->changes,
            (keyed_change){.key = zd_hash(key, table->truncates),
                           .identity = DIGEST(change->row, position, (uint64_t)change->log_time,
                                              change->op, change->origin.index),
                           .row = change->row,
                           .before = change->before,
                           .position = position,
                           .log_time = change->log_time,
                           .line = work->line,
                           .number = table->changes.count,
                           .op = change->op,
                           .plain = change->family == ZD_PLAIN,
                           .rekeyed = change->rekeyed});
}

static void note_rejection(void *context, const zd_schema *schema, int row, zd_cause cause,
                           const char *reason)
{
    (void)row;
    decoding *work = context;
    if (schema != NULL && cause == ZD_CAUSE_KEY &&
        work->draft->tables.items[schema->id].key_basis != ZD_KEY_DECLARED) {
        table_trial *table = &work->tables[schema->id];
        table->keyless_line = table->keyless_line ? table->keyless_line : work->line;
        return;
    }
    if (work->rejected_messages == 0)
        zd_fail(&work->first_rejection, "line %" PRIu64 ": %s", work->line, reason);
    work->rejected_messages += work->rejected_line != work->line;
    work->rejected_line = work->line;
}

static void note_skip(void *context, zd_skip kind)
{
    (void)context, (void)kind;
}

static bool decode_all(const zd_trial *trial, const zd_config *config, decoding *work,
                       zd_error *err)
{
    ZD_LIST(zd_mapping *) mappings = {0};
    ZD_EACH (table, config->tables) {
        zd_schema *schema = &work->tables[mappings.count].schema;
        *schema = (zd_schema){.table = table, .id = (uint32_t)mappings.count};
        ZD_PUSH(mappings, zd_mapping_new(schema, &(zd_names){0}));
    }
    zd_decoder *decoder = zd_decoder_new(config);
    zd_decode_sink sink = {
        .context = work, .change = note_change, .reject = note_rejection, .skip = note_skip};
    bool ok = true;
    ZD_EACH (message, trial->messages) {
        work->line = message->origin.place;
        ok = ok && zd_decode(decoder, message, mappings.items, mappings.count, &sink, err);
    }
    zd_decoder_free(decoder);
    ZD_EACH (mapping, mappings)
        zd_mapping_free(*mapping);
    free(mappings.items);
    return ok;
}

static int compare_by_order(const void *first, const void *second)
{
    const keyed_change *a = first, *b = second;
    return a->key != b->key ? ZD_COMPARE(a->key, b->key) : ZD_COMPARE(a->number, b->number);
}

static int compare_by_identity(const void *first, const void *second)
{
    const keyed_change *a = first, *b = second;
    return a->identity != b->identity ? ZD_COMPARE(a->identity, b->identity)
                                      : compare_by_order(a, b);
}

/* Leaves each change once, by key and then in the sample's order. */
static void drop_repeats(table_trial *table)
{
    ZD_SORT(table->changes, compare_by_identity);
    keyed_change *changes = table->changes.items;
    size_t kept = 0;
    for (size_t i = 0; i < table->changes.count; i++)
        if (kept == 0 || changes[i].identity != changes[kept - 1].identity)
            changes[kept++] = changes[i];
    table->changes.count = kept;
    ZD_SORT(table->changes, compare_by_order);
}

/* Whether two snapshot rows could be one row, read twice. */
static bool are_from_two_snapshots(const keyed_change *a, const keyed_change *b)
{
    if (a->plain)
        return a->log_time != b->log_time;
    return llabs(b->log_time - a->log_time) > snapshot_gap_min &&
           (a->position != b->position || a->row == b->row);
}

/* Whether two consecutive changes with the same key belong to different rows. The test is stricter
 * for a key that is only a weak guess. */
static bool is_of_another_row(const keyed_change *last, const keyed_change *next, bool weak)
{
    bool live = last->op != ZD_DELETE, after_snapshot = last->op == ZD_SNAPSHOT_ROW;
    switch (next->op) {
    case ZD_INSERT:
        /* The log may send an insert that the snapshot has already seen. */
        return live &&
               !(after_snapshot && (next->row == last->row || next->log_time < last->log_time));
    case ZD_SNAPSHOT_ROW:
        return after_snapshot &&
               !(are_from_two_snapshots(last, next) && (!weak || next->row == last->row));
    case ZD_UPDATE:
        return weak && (!live || (next->before != 0 && next->before != last->row));
    default:
        return weak && !live;
    }
}

static void check_guessed_key(zd_draft *draft, zd_draft_table *table, table_trial *tried)
{
    if (table->key_basis != ZD_KEY_NAMED && table->key_basis != ZD_KEY_WEAK_GUESS)
        return;
    const char *name = table->columns.items[table->key.items[0]].name;
    if (tried->keyless_line != 0) {
        zd_draft_withdraw_key(draft, table,
                              "the row on line %" PRIu64 " has no usable value of \"%s\"",
                              tried->keyless_line, name);
        return;
    }
    bool weak = table->key_basis == ZD_KEY_WEAK_GUESS;
    drop_repeats(tried);
    ZD_EACH (next, tried->changes) {
        if (weak && next->rekeyed) {
            zd_draft_withdraw_key(draft, table, "the update on line %" PRIu64 " changes \"%s\"",
                                  next->line, name);
            return;
        }
        if (next > tried->changes.items && next[-1].key == next->key &&
            is_of_another_row(next - 1, next, weak)) {
            zd_draft_withdraw_key(
                draft, table, "the rows on lines %" PRIu64 " and %" PRIu64 " have the same \"%s\"",
                next[-1].line, next->line, name);
            return;
        }
    }
}

bool zd_trial_run(const zd_trial *trial, zd_draft *draft, zd_error *err)
{
    zd_config *config = zd_draft_parse(draft, err);
    if (config == NULL)
        return false;
    decoding work = {draft, .tables = zd_alloc(draft->tables.count, sizeof(table_trial))};
    bool ok = decode_all(trial, config, &work, err);
    for (size_t i = 0; i < draft->tables.count; i++) {
        check_guessed_key(draft, &draft->tables.items[i], &work.tables[i]);
        free(work.tables[i].changes.items);
    }
    free(work.tables);
    zd_config_free(config);

    if (work.rejected_messages > 0)
        zd_console_log(draft->console, ZD_WARNING,
                       "this config would reject %s of %s. The first is on %s",
                       zd_count_of(work.rejected_messages, "message").text, draft->file_name,
                       work.first_rejection.text);
    if (trial->bytes.used > sample_bytes_max)
        zd_console_log(draft->console, ZD_WARNING,
                       "the config was tried only on the first %zu MiB of %s",
                       sample_bytes_max / ZD_MIB, draft->file_name);
    return ok;
}
