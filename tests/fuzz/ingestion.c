#include "ingestion.h"

#include "fuzzing.h"

#include "zipperd/json/json.h"
#include "zipperd/schema/cell.h"

#include <stdlib.h>

ingestion ingestion_open(const zd_config *config)
{
    size_t count = config->tables.count;
    ingestion in = {.decoder = zd_decoder_new(config), .tables.count = count};
    in.tables.items = zd_arena_alloc(&in.arena, count, sizeof(ingestion_table));
    in.mappings = zd_arena_alloc(&in.arena, count, sizeof(zd_mapping *));
    for (size_t i = 0; i < count; i++) {
        in.tables.items[i].schema = schema_of(&config->tables.items[i], &in.arena);
        in.mappings[i] = zd_mapping_new(&in.tables.items[i].schema, &(zd_names){0});
    }
    return in;
}

void ingestion_close(ingestion *in)
{
    for (size_t i = 0; i < in->tables.count; i++) {
        zd_review review = zd_mapping_review(in->mappings[i]);
        zd_review_free(&review);
        zd_mapping_free(in->mappings[i]);
        free(in->tables.items[i].changes.items);
        free(in->tables.items[i].truncates.items);
    }
    zd_decoder_free(in->decoder);
    zd_arena_free(&in->arena);
}

/* Takes a cell for each column. One that is wrong here would be wrong in an Avro file. */
static void check_cells(const zd_table *table, zd_scan *row)
{
    ZD_SCOPED(zd_buf_free) zd_buf printed = {0};
    ZD_EACH (column, table->columns) {
        zd_slice cell = zd_cell_take(row, column->type.kind);
        assert(!row->broken);
        if (zd_cell_has_value(cell))
            zd_cell_print(&printed, cell, column->type, table->zone);
        zd_put_byte(&printed, ' ');
    }
    assert(zd_json_is_utf8(zd_buf_slice(&printed)));
}

/* What is kept has been through the stored form. */
static void take_change(void *context, const zd_schema *schema, zd_slice key,
                        const zd_change *change)
{
    ingestion *in = context;
    in->answers++;
    if (change->op != ZD_TRUNCATE) {
        assert(key.len > 0);
        zd_scan body = zd_scan_of(change->body);
        assert(zd_json_is_utf8(zd_take_sized(&body)));
        check_cells(schema->table, &body);
        zd_cell_take(&body, ZD_STRING);
        while (!zd_scan_done(&body)) /* the columns that hold JSON */
            assert((uint64_t)zd_take_long(&body) < schema->table->columns.count);
        assert(!body.broken);
    }

    ZD_SCOPED(zd_buf_free) zd_buf stored = {0};
    zd_change_put_tag(&stored, change);
    zd_change_put_record(&stored, change);
    zd_slice kept = {zd_arena_copy(&in->arena, stored.data, stored.len), stored.len};
    zd_change read;
    assert(zd_change_read((zd_slice){kept.data, ZD_CHANGE_TAG_BYTES},
                          zd_slice_from(kept, ZD_CHANGE_TAG_BYTES), &read));

    /* All keys are folded as one here, and the two halves of a change of key share an origin. */
    read.origin.index = 2 * read.origin.index + (read.op != ZD_DELETE);
    ingestion_table *table = (ingestion_table *)schema;
    zd_changes *list = change->op == ZD_TRUNCATE ? &table->truncates : &table->changes;
    ZD_PUSH(*list, read);
}

static void take_rejection(void *context, const zd_schema *schema, int row, zd_cause cause,
                           const char *reason)
{
    assert(cause < ZD_CAUSES && (schema != NULL || row == ZD_ANY_ROW));
    check_message(reason);
    ingestion *in = context;
    in->answers++;
    in->past_a_limit += cause == ZD_CAUSE_LIMIT;
}

static void take_skip(void *context, zd_skip kind)
{
    assert(kind < ZD_SKIPS);
    ((ingestion *)context)->answers++;
}

/* Exactly as much as the decoder is promised. */
static char *padded(zd_slice bytes)
{
    char *copy = zd_alloc(bytes.len + ZD_MESSAGE_PADDING, 1);
    return bytes.len > 0 ? memcpy(copy, bytes.data, bytes.len) : copy;
}

static void offer(ingestion *in, zd_message message, zd_mapping *const *tables, size_t table_count)
{
    ZD_SCOPED(zd_text_free) char *value = padded(message.value);
    ZD_SCOPED(zd_text_free) char *key = padded(message.key);
    message.value.data = value;
    message.key.data = key;
    message.size = message.value.len;
    message.origin.place = in->messages++;
    message.only_row = ZD_ANY_ROW;

    in->answers = 0;
    zd_decode_sink sink = {in, take_change, take_rejection, take_skip, NULL};
    zd_error err;
    bool decoded = zd_decode(in->decoder, &message, tables, table_count, &sink, &err);
    /* No message vanishes, and one that will be offered again has left no trace. */
    assert(decoded == (in->answers > 0));
}

void ingestion_offer(ingestion *in, zd_message message)
{
    offer(in, message, in->mappings, in->tables.count);
}

void ingestion_offer_to(ingestion *in, const ingestion_table *table, zd_message message)
{
    offer(in, message, &in->mappings[table - in->tables.items], 1);
}

typedef struct {
    const zd_table *table;
    zd_version last;
    uint64_t digest;
} chain_so_far;

static bool take_version(void *context, const zd_version *version, zd_error *err)
{
    (void)err;
    chain_so_far *chain = context;
    assert(version->number == chain->last.number + 1);
    assert(version->number == 1 || (!chain->last.open && chain->last.end <= version->start));
    assert(version->open || version->start <= version->end);
    zd_scan row = zd_scan_of(version->row);
    check_cells(chain->table, &row);
    assert(zd_scan_done(&row));

    chain->last = *version;
    chain->digest = zd_hash(version->row, chain->digest * 31 + (uint64_t)version->start);
    return true;
}

static uint64_t digest_of_chain(const ingestion_table *table)
{
    chain_so_far so_far = {.table = table->schema.table};
    zd_fold *fold = zd_fold_new(&table->schema, &table->truncates);
    zd_fold_sink sink = {.context = &so_far, .version = take_version};
    zd_chain chain;
    zd_error err;
    assert(zd_fold_key(fold, &(zd_history){.changes = table->changes}, &sink, &chain, &err));
    zd_fold_free(fold);
    return so_far.digest;
}

static void reverse(zd_changes *changes)
{
    for (size_t i = 0; i < changes->count / 2; i++) {
        zd_change first = changes->items[i];
        changes->items[i] = changes->items[changes->count - 1 - i];
        changes->items[changes->count - 1 - i] = first;
    }
}

void ingestion_fold(ingestion *in)
{
    ZD_EACH (table, in->tables) {
        uint64_t digest = digest_of_chain(table);
        reverse(&table->changes);
        reverse(&table->truncates);
        assert(digest_of_chain(table) == digest);
    }
}
