/* Messages for an entry of `databases`, forwards and backwards. Each line is a value, then a tab
 * and its key. Every change must fold, and the types must not depend on the order. */
#include "fuzzing.h"

#include "zipperd/chain/fold.h"
#include "zipperd/decode/decode.h"
#include "zipperd/schema/source_type.h"

#include <stdlib.h>
#include <strings.h>

typedef struct {
    const zd_table *table;
    zd_change change;
} stored_change;

typedef struct {
    zd_catalog *catalog;
    ZD_LIST(stored_change) changes;
    size_t rejections;
    zd_arena arena;
} run;

static void run_free(run *done)
{
    zd_catalog_free(done->catalog);
    free(done->changes.items);
    zd_arena_free(&done->arena);
}

static void take_change(void *context, const zd_schema *schema, zd_slice key,
                        const zd_change *change)
{
    (void)key;
    run *work = context;
    if (change->op == ZD_TRUNCATE)
        return;
    stored_change *stored = ZD_PUSH(work->changes, (stored_change){schema->table, *change});
    stored->change.body.data = zd_arena_copy(&work->arena, change->body.data, change->body.len);
}

static void take_rejection(void *context, const zd_schema *schema, int row, zd_cause cause,
                           const char *reason)
{
    (void)schema, (void)row, (void)cause;
    check_message(reason);
    ((run *)context)->rejections++;
}

static void take_skip(void *context, zd_skip kind)
{
    (void)context, (void)kind;
}

static zd_slice padded(zd_arena *arena, zd_slice bytes)
{
    char *copy = zd_arena_alloc(arena, bytes.len + ZD_MESSAGE_PADDING, 1);
    return (zd_slice){bytes.len > 0 ? memcpy(copy, bytes.data, bytes.len) : copy, bytes.len};
}

/* Leaves the catalog as a restart would read it. */
static run decode_lines(const zd_config *config, const zd_slice *lines, size_t count,
                        bool backwards)
{
    zd_error err;
    run work = {.catalog = zd_catalog_open(config, NULL, (zd_catalog_options){0}, &err)};
    zd_mapping *mapping =
        zd_mapping_new(zd_catalog_schema(work.catalog, config->tables.items), NULL);
    zd_decoder *decoder = zd_decoder_new(config);
    zd_decode_sink sink = {&work, take_change, take_rejection, take_skip, NULL};
    for (size_t i = 0; i < count; i++) {
        zd_slice key = lines[backwards ? count - 1 - i : i], value = take_until(&key, '\t');
        zd_message message = {padded(&work.arena, value), padded(&work.arena, key),
                              .size = value.len, .only_row = ZD_ANY_ROW};
        assert(zd_decode(decoder, &message, &mapping, 1, &sink, &err));
    }
    zd_decoder_free(decoder);
    zd_mapping_free(mapping);
    return work;
}

static void check_folds_after_restart(const zd_config *config, const run *done)
{
    zd_error err;
    ZD_SCOPED(zd_document_free) json_t *saved = zd_catalog_to_json(done->catalog);
    zd_catalog *catalog = zd_catalog_open(config, saved, (zd_catalog_options){0}, &err);
    assert(catalog != NULL);
    ZD_EACH (stored, done->changes) {
        const zd_table *table = zd_catalog_table(catalog, stored->table->name, &err);
        assert(table != NULL && zd_name_is_valid(table->name));
        zd_fold *fold = zd_fold_new(zd_catalog_schema(catalog, table), &(zd_changes){0});
        zd_history history = {.changes = {&stored->change, 1, 1}};
        assert(zd_fold_key(fold, &history, &(zd_fold_sink){0}, &(zd_chain){0}, &err));
        zd_fold_free(fold);
    }
    zd_catalog_free(catalog);
}

static bool has_column_like(const zd_table *table, const zd_column *wanted)
{
    ZD_EACH (column, table->columns)
        if (strcasecmp(column->from.items[0], wanted->from.items[0]) == 0)
            return zd_types_equal(column->type, wanted->type);
    return false;
}

static void check_types_among(const run *one, const run *other)
{
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(one->catalog);
    ZD_EACH (table, tables) {
        const zd_table *same = zd_catalog_table(other->catalog, (*table)->name, &(zd_error){0});
        ZD_EACH (column, (*table)->columns)
            assert(zd_name_is_valid(column->name) && same != NULL &&
                   (!column->source_type.is_known || has_column_like(same, column)));
    }
}

void fuzz(zd_slice input)
{
    static const zd_config *config;
    config = config ? config : config_of("databases = ({ max_tables = 8; });");
    ZD_LIST(zd_slice) lines = {0};
    while (input.len > 0) {
        zd_slice line = take_until(&input, '\n');
        ZD_PUSH(lines, line);
    }
    ZD_SCOPED(run_free) run forwards = decode_lines(config, lines.items, lines.count, false);
    ZD_SCOPED(run_free) run backwards = decode_lines(config, lines.items, lines.count, true);
    check_folds_after_restart(config, &forwards);
    if (forwards.rejections + backwards.rejections == 0)
        check_types_among(&forwards, &backwards);
    free(lines.items);
}
