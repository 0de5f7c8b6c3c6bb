#include "suppression.h"

#include "zipperd/base/log.h"

#include <stdlib.h>
#include <strings.h>

static bool are_same_columns(zd_erased_columns a, zd_erased_columns b)
{
    bool same = a.count == b.count;
    for (size_t i = 0; same && i < a.count; i++)
        same = strcmp(a.items[i].name, b.items[i].name) == 0 &&
               a.items[i].kind == b.items[i].kind && a.items[i].mask == b.items[i].mask;
    return same;
}

static zd_erased_columns copy_columns(zd_arena *arena, zd_erased_columns columns)
{
    zd_erased_columns copy = {zd_arena_alloc(arena, columns.count, sizeof *copy.items), 0};
    ZD_EACH (column, columns)
        copy.items[copy.count++] =
            (zd_erased_column){zd_arena_text(arena, column->name),
                               zd_arena_text(arena, column->field), column->kind, column->mask};
    return copy;
}

static zd_erased_set *set_for(zd_suppression *suppression, const zd_erasure *erasure,
                              bool is_of_values)
{
    zd_erased_columns columns = is_of_values ? erasure->where : erasure->key;
    ZD_EACH (set, suppression->sets)
        if (set->is_of_values == is_of_values && strcmp(set->table, erasure->table) == 0 &&
            memcmp(set->secret, erasure->secret, sizeof set->secret) == 0 &&
            are_same_columns(set->hasher.columns, columns))
            return set;
    zd_arena *arena = &suppression->arena;
    zd_erased_set made = {.table = zd_arena_text(arena, erasure->table),
                          .is_of_values = is_of_values,
                          .hasher =
                              zd_key_hasher_new(erasure->secret, copy_columns(arena, columns))};
    memcpy(made.secret, erasure->secret, sizeof made.secret);
    return ZD_PUSH(suppression->sets, made);
}

static void add_entries(zd_erased_set *set, const zd_erasure *erasure)
{
    ZD_EACH (digest, erasure->digests)
        ZD_PUSH(set->entries, (zd_erased_entry){*digest, erasure->time, !erasure->is_finished});
}

/* A key may have been erased several times. */
static void merge_entries(zd_erased_set *set)
{
    ZD_SORT(set->entries, zd_compare_keyed_digests);
    size_t kept = 0;
    ZD_EACH (entry, set->entries) {
        zd_erased_entry *last = &set->entries.items[ZD_MAX(kept, 1) - 1];
        if (kept == 0 || zd_compare_keyed_digests(last, entry) != 0) {
            set->entries.items[kept++] = *entry;
            continue;
        }
        last->time = ZD_MAX(last->time, entry->time);
        last->is_unfinished |= entry->is_unfinished;
    }
    set->entries.count = kept;
}

zd_suppression zd_suppression_new(const zd_config *config, zd_catalog *catalog,
                                  const zd_erasure *erasures, size_t count)
{
    zd_suppression suppression = {config, catalog, .latest = INT64_MIN};
    for (size_t i = 0; i < count; i++) {
        const zd_erasure *erasure = &erasures[i];
        suppression.latest = ZD_MAX(suppression.latest, erasure->latest);
        add_entries(set_for(&suppression, erasure, false), erasure);
        if (erasure->where.count > 0)
            add_entries(set_for(&suppression, erasure, true), erasure);
    }
    ZD_EACH (set, suppression.sets)
        merge_entries(set);
    return suppression;
}

void zd_suppression_free(zd_suppression *suppression)
{
    ZD_EACH (set, suppression->sets) {
        zd_key_hasher_free(&set->hasher);
        free(set->entries.items);
    }
    free(suppression->sets.items);
    zd_decoder_free(suppression->decoder);
    zd_arena_free(&suppression->arena);
    *suppression = (zd_suppression){0};
}

static int find_column(const zd_table *table, const zd_erased_column *wanted)
{
    ZD_EACH (column, table->columns)
        if (strcasecmp(column->name, wanted->name) == 0)
            return (int)(column - table->columns.items);
    ZD_EACH (column, table->columns)
        ZD_EACH (field, column->from)
            if (strcasecmp(*field, wanted->field) == 0)
                return (int)(column - table->columns.items);
    return ZD_NO_COLUMN;
}

bool zd_erased_set_bind(zd_suppression *suppression, zd_erased_set *set, const zd_schema *schema)
{
    if (set->schema == schema)
        return set->columns != NULL;
    if (strcmp(set->table, schema->table->name) != 0)
        return false;
    zd_erased_columns wanted = set->hasher.columns;
    set->schema = schema;
    if (set->columns == NULL)
        set->columns = zd_arena_alloc(&suppression->arena, wanted.count, sizeof(int));
    for (size_t i = 0; i < wanted.count; i++) {
        const zd_table *table = schema->table;
        int column = set->columns[i] = find_column(table, &wanted.items[i]);
        if (column != ZD_NO_COLUMN &&
            zd_mask_digest(table, &table->columns.items[column]) == wanted.items[i].mask)
            continue;
        static zd_throttle throttle;
        if (!set->is_of_values && zd_throttle_allows(&throttle, 1))
            zd_log(ZD_WARNING,
                   "the column \"%s\" of \"%s\" %s since an erasure, so a replay can bring those "
                   "keys back unless they have been erased again",
                   wanted.items[i].name, set->table,
                   column == ZD_NO_COLUMN ? "has been removed" : "has got another mask");
        set->columns = NULL;
        return false;
    }
    return true;
}

const zd_erased_entry *zd_erased_set_find(const zd_erased_set *set, zd_keyed_digest digest)
{
    return set->entries.count > 0 ? bsearch(&digest, set->entries.items, set->entries.count,
                                            sizeof(zd_erased_entry), zd_compare_keyed_digests)
                                  : NULL;
}

static void draft_if_later(zd_erasure *draft, zd_erased_set *set, zd_keyed_digest digest,
                           int64_t log_time, int64_t made_at)
{
    if (made_at <= draft->time)
        return;
    ZD_PUSH(draft->digests, zd_key_hasher_hash_change(&set->hasher, digest, log_time));
    draft->latest = ZD_MAX(draft->latest, log_time);
}

/* `made_at` is the latest that the changes behind a stored version may have been logged. Its start
 * may lie before the erasure, although they came after it. But the files of an unfinished erasure
 * may have old versions beside later changes of other keys, so there the start decides. */
static bool covers(zd_erased_set *set, zd_keyed_digest digest, int64_t log_time, int64_t made_at)
{
    const zd_erased_entry *entry = zd_erased_set_find(set, digest);
    return entry != NULL &&
           ((entry->is_unfinished ? log_time : made_at) <= entry->time ||
            zd_erased_set_find(set, zd_key_hasher_hash_change(&set->hasher, digest, log_time)));
}

bool zd_erased_set_covers(zd_suppression *suppression, zd_erased_set *set, zd_keyed_digest digest,
                          int64_t log_time)
{
    if (suppression->draft == NULL)
        return covers(set, digest, log_time, log_time);
    if (zd_erased_set_find(set, digest) == NULL)
        return false;
    draft_if_later(suppression->draft, set, digest, log_time, log_time);
    return true;
}

static int64_t time_made(const zd_change *change)
{
    if (change->op != ZD_STORED_VERSION)
        return change->log_time;
    zd_version_kind kind = change->version.kind;
    return kind == ZD_RECOVERED || kind == ZD_RETAINED || kind == ZD_EXPIRED
               ? ZD_MAX(change->log_time, change->version.covers_until)
               : change->log_time;
}

bool zd_body_next_value(zd_body *body, int column, zd_stored_cell *out)
{
    while (!body->scan.broken && zd_body_next(body, out))
        if (out->slot->column == column && !body->scan.broken && zd_cell_has_value(out->cell))
            return true;
    return false;
}

/* The place of the column in the key, or the key's length if it is not in it. */
static size_t place_in_key(const zd_table *table, int column)
{
    size_t place = 0;
    while (place < table->key.count && table->key.items[place] != column)
        place++;
    return place;
}

static void add_key_cell(zd_key_hasher *hasher, const zd_schema *schema, zd_slice key, size_t place)
{
    const zd_table *table = schema->table;
    zd_scan scan = zd_scan_of(key);
    zd_type type = {0};
    for (size_t i = 0; i <= place; i++) {
        type = schema->stored_key_types ? schema->stored_key_types[i]
                                        : table->columns.items[table->key.items[i]].type;
        hasher->row.len = 0;
        zd_key_take_cell(&scan, type.kind, &hasher->row);
    }
    zd_key_hasher_add_cell(hasher, zd_buf_slice(&hasher->row), type, table->zone);
}

static bool add_body_cell(zd_key_hasher *hasher, const zd_schema *schema, const zd_change *change,
                          int column)
{
    if (change == NULL || change->layout >= schema->layouts.count)
        return false;
    zd_body body = zd_body_open(change->body, &schema->layouts.items[change->layout]);
    zd_stored_cell stored;
    if (!zd_body_next_value(&body, column, &stored))
        return false;
    zd_key_hasher_add_cell(hasher, stored.cell, stored.type, schema->table->zone);
    return true;
}

/* After a rebuild with another key, some of the values come from the change, which may be NULL.
 * Returns false if one is not known. */
static bool hash(zd_erased_set *set, zd_slice key, const zd_change *change, zd_keyed_digest *out)
{
    const zd_schema *schema = set->schema;
    for (size_t i = 0; i < set->hasher.columns.count; i++) {
        size_t place = place_in_key(schema->table, set->columns[i]);
        if (place < schema->table->key.count) {
            add_key_cell(&set->hasher, schema, key, place);
        } else if (!add_body_cell(&set->hasher, schema, change, set->columns[i])) {
            zd_key_hasher_reset(&set->hasher);
            return false;
        }
    }
    *out = zd_key_hasher_finish(&set->hasher);
    return true;
}

static bool has_keys_of(zd_suppression *suppression, zd_erased_set *set, const zd_schema *schema)
{
    return !set->is_of_values && zd_erased_set_bind(suppression, set, schema);
}

bool zd_suppression_covers(zd_suppression *suppression, const zd_schema *schema, zd_slice key,
                           const zd_change *change)
{
    zd_keyed_digest digest;
    ZD_EACH (set, suppression->sets)
        if (has_keys_of(suppression, set, schema) && hash(set, key, change, &digest) &&
            covers(set, digest, change->log_time, time_made(change)))
            return true;
    return false;
}

void zd_suppression_draft_key(zd_suppression *suppression, const zd_schema *schema, zd_slice key,
                              const zd_history *history)
{
    zd_erasure *draft = suppression->draft;
    zd_keyed_digest digest;
    ZD_EACH (set, suppression->sets) {
        if (!has_keys_of(suppression, set, schema) || !hash(set, key, NULL, &digest))
            continue;
        if (zd_erased_set_find(set, digest) == NULL)
            ZD_PUSH(draft->digests, digest);
        for (size_t i = 0; history != NULL && i < history->changes.count; i++) {
            const zd_change *change = &history->changes.items[i];
            draft_if_later(draft, set, digest, change->log_time, time_made(change));
        }
    }
}

zd_key_verdict zd_suppression_judge_key(zd_suppression *suppression, const zd_schema *schema,
                                        zd_slice key)
{
    zd_key_verdict verdict = ZD_NOT_ERASED;
    zd_keyed_digest digest;
    ZD_EACH (set, suppression->sets) {
        if (!has_keys_of(suppression, set, schema))
            continue;
        if (!hash(set, key, NULL, &digest))
            verdict = ZD_MAYBE_ERASED;
        else if (zd_erased_set_find(set, digest) != NULL)
            return ZD_ERASED;
    }
    return verdict;
}

static bool hash_cells(zd_erased_set *set, const zd_type *types, const zd_slice *cells,
                       zd_keyed_digest *out)
{
    const zd_table *table = set->schema->table;
    for (size_t i = 0; i < set->hasher.columns.count; i++) {
        size_t place = place_in_key(table, set->columns[i]);
        if (place == table->key.count || !zd_cell_has_value(cells[place])) {
            zd_key_hasher_reset(&set->hasher);
            return false;
        }
        zd_key_hasher_add_cell(&set->hasher, cells[place], types[place], table->zone);
    }
    *out = zd_key_hasher_finish(&set->hasher);
    return true;
}

bool zd_suppression_is_erasing(zd_suppression *suppression, const zd_schema *schema,
                               const zd_type *types, const zd_slice *cells)
{
    zd_keyed_digest digest;
    ZD_EACH (set, suppression->sets) {
        if (!has_keys_of(suppression, set, schema) || !hash_cells(set, types, cells, &digest))
            continue;
        const zd_erased_entry *entry = zd_erased_set_find(set, digest);
        if (entry != NULL && entry->is_unfinished)
            return true;
    }
    return false;
}
