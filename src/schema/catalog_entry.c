/* Follows one table through changes of its definition. */
#include "catalog_entry.h"

#include "zipperd/config/masks.h"
#include "zipperd/schema/source_type.h"

#include <strings.h>

static const zd_stored_layout *newest_layout(const zd_catalog_entry *entry)
{
    static const zd_stored_layout none = {0};
    return entry->layouts.count > 0 ? &entry->layouts.items[entry->layouts.count - 1] : &none;
}

const zd_stored_column *zd_catalog_entry_column(const zd_catalog_entry *entry, const char *name)
{
    ZD_EACH (column, *newest_layout(entry))
        if (strcmp(column->name, name) == 0)
            return column;
    return NULL;
}

/* The index in the column's `from` of a field that the stored column kept, or -1. */
static int rank_in(const zd_column *column, const zd_stored_column *stored)
{
    for (size_t rank = 0; column->path == NULL && rank < column->from.count; rank++)
        ZD_EACH (field, stored->fields)
            if (strcasecmp(*field, column->from.items[rank]) == 0)
                return (int)rank;
    return -1;
}

/* In a table that evolves, a column that is gone leaves its values to one that reads its field. */
static const zd_column *column_reading(const zd_table *table, const zd_stored_column *stored)
{
    if (table->evolve)
        ZD_EACH (column, table->columns)
            if (rank_in(column, stored) >= 0)
                return column;
    return NULL;
}

/* Returns the column that gets the stored one's values, or NULL. While a table evolves, values
 * follow their field, since its name may have gone to a column that reads another. */
static const zd_column *successor_of(const zd_catalog_entry *entry, const zd_table *table,
                                     const zd_stored_column *stored)
{
    const zd_column *namesake = NULL;
    ZD_EACH (column, table->columns)
        if (strcmp(column->name, stored->name) == 0)
            namesake = column;
    if (namesake == NULL)
        return column_reading(table, stored);
    if (!newest_layout(entry)->is_extensible || rank_in(namesake, stored) >= 0)
        return namesake;
    bool are_both_derived =
        stored->fields.count == 0 && !zd_column_keeps_field(namesake, namesake->from.items[0]);
    return are_both_derived ? namesake : column_reading(table, stored);
}

static const zd_stored_column *namesake_of(const zd_catalog_entry *entry, const zd_table *table,
                                           const zd_column *column)
{
    const zd_stored_column *stored = zd_catalog_entry_column(entry, column->name);
    return stored != NULL && successor_of(entry, table, stored) == column ? stored : NULL;
}

static zd_texts key_names(zd_arena *arena, const zd_table *table)
{
    zd_texts names = {zd_arena_alloc(arena, table->key.count, sizeof(char *)), 0};
    if (zd_table_has_key(table))
        ZD_EACH (column, table->key)
            names.items[names.count++] = table->columns.items[*column].name;
    return names;
}

static zd_type stored_key_type(const zd_catalog_entry *entry, size_t index)
{
    const zd_stored_column *stored = zd_catalog_entry_column(entry, entry->key.items[index]);
    return zd_column_type_for(stored ? stored->values : (zd_source_type){0});
}

char *zd_catalog_entry_find_wider_key(const zd_catalog_entry *entry, const zd_table *table)
{
    for (size_t i = 0; i < entry->key.count; i++) {
        const zd_column *column = &table->columns.items[table->key.items[i]];
        zd_type old = stored_key_type(entry, i);
        if (column->mask == ZD_UNMASKED && !zd_widens_in_place(old, column->type))
            return zd_format("the key column \"%s\" has changed from %s to %s", column->name,
                             zd_type_name(old).text, zd_type_name(column->type).text);
    }
    return NULL;
}

void zd_catalog_entry_describe_key(zd_arena *arena, const zd_catalog_entry *entry,
                                   zd_schema *schema)
{
    zd_type *types = zd_arena_alloc(arena, entry->key.count, sizeof *types);
    zd_mask *masks = zd_arena_alloc(arena, entry->key.count, sizeof *masks);
    for (size_t i = 0; i < entry->key.count; i++) {
        const zd_stored_column *stored = zd_catalog_entry_column(entry, entry->key.items[i]);
        types[i] = stored_key_type(entry, i);
        masks[i] = stored ? stored->mask : ZD_UNMASKED;
    }
    schema->stored_key_types = types;
    schema->stored_key_masks = masks;
}

static bool has_same_key(const zd_catalog_entry *entry, const zd_table *table)
{
    bool same = zd_table_has_key(table) && table->key.count == entry->key.count;
    for (size_t i = 0; same && i < entry->key.count; i++) {
        const zd_stored_column *stored = zd_catalog_entry_column(entry, entry->key.items[i]);
        same = stored != NULL &&
               successor_of(entry, table, stored) == &table->columns.items[table->key.items[i]];
    }
    return same;
}

char *zd_catalog_entry_find_conflict(const zd_catalog_entry *entry, const zd_table *table)
{
    /* Until a table has a key, none of its rows is stored. */
    if (entry->key.count == 0)
        return NULL;
    char *conflict = zd_find_mask_key_conflict(entry, table);
    if (conflict != NULL)
        return conflict;
    if (!has_same_key(entry, table))
        return zd_format("its key has changed");
    if (strcmp(entry->timezone, zd_zone_name(table->zone)) != 0)
        return zd_format("timezone has changed from %s to %s", entry->timezone,
                         zd_zone_name(table->zone));
    if (table->deleted_field && strcmp(entry->deleted_field, table->deleted_field) != 0)
        return zd_format("deleted_when names the field \"%s\", which was not stored",
                         table->deleted_field);
    ZD_EACH (stored, *newest_layout(entry)) {
        const zd_column *column = successor_of(entry, table, stored);
        zd_type old = zd_column_type_for(stored->values);
        if (column != NULL && (conflict = zd_find_mask_conflict(stored, column)) != NULL)
            return conflict;
        if (column != NULL && !zd_mask_gives_text(column->mask) &&
            (!zd_source_type_fits(stored->values, column->type) ||
             (column->in_key && !zd_keeps_spelling(old, column->type))))
            return zd_format("the column \"%s\" has changed from %s to %s", column->name,
                             zd_type_name(old).text, zd_type_name(column->type).text);
    }
    return NULL;
}

/* Discovered columns are all read in one way, so they are left out. */
static uint64_t reading_digest(const zd_table *table)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_put_long(&text, table->decimals);
    if (table->evolve)
        zd_put_long(&text, table->invalid);
    ZD_EACH (column, table->columns) {
        if (column->is_discovered)
            continue;
        zd_put_sized(&text, zd_slice_of(column->from.items[0]));
        zd_put_sized(&text, zd_slice_of(column->path ? column->path : ""));
        zd_buf_printf(&text, "%s %d %d %d %d;", zd_zone_name(column->zone), column->epoch,
                      column->unit, column->source_scale, column->set);
        /* These add nothing where they are not set, so that stored digests still match. */
        for (size_t i = 1; i < column->from.count; i++)
            zd_buf_printf(&text, "or %zu %s;", strlen(column->from.items[i]),
                          column->from.items[i]);
        if (column->invalid != ZD_INVALID_REJECT)
            zd_buf_printf(&text, "invalid %d;", column->invalid);
        if (column->length > 0)
            zd_buf_printf(&text, "length %d;", column->length);
    }
    return zd_hash(zd_buf_slice(&text), 0);
}

/* Whether the changes that were stored by `old` can be read by `now`. */
static bool can_replace(const zd_stored_layout *now, const zd_stored_layout *old)
{
    bool same = now->reading == old->reading && now->is_extensible == old->is_extensible &&
                (now->count == old->count || (now->is_extensible && now->count > old->count));
    for (size_t i = 0; same && i < old->count; i++)
        same = now->items[i].id == old->items[i].id && now->items[i].mask == old->items[i].mask &&
               (!old->items[i].values.is_known ||
                zd_types_equal(zd_column_type_for(now->items[i].values),
                               zd_column_type_for(old->items[i].values)));
    return same;
}

/* The layouts are copied, because the old entry may still be in use. */
static void renumber(zd_arena *arena, zd_catalog_entry *entry, int old_id, int id)
{
    ZD_EACH (layout, entry->layouts) {
        zd_stored_column *columns = zd_arena_alloc(arena, layout->count, sizeof *columns);
        for (size_t i = 0; i < layout->count; i++) {
            columns[i] = layout->items[i];
            if (columns[i].id == old_id)
                columns[i].id = id;
        }
        layout->items = columns;
    }
}

/* The id is also the field's id in Iceberg, so most changes of type need a new one. */
static int id_for(zd_arena *arena, zd_catalog_entry *entry, const zd_stored_column *stored,
                  const zd_column *column)
{
    bool fits = stored != NULL && zd_source_type_fits(stored->values, column->type);
    if (fits && zd_widens_in_place(zd_column_type_for(stored->values), column->type))
        return stored->id;
    entry->last_column_id++;
    if (fits)
        renumber(arena, entry, stored->id, entry->last_column_id);
    return entry->last_column_id;
}

static zd_stored_column stored_column_of(zd_arena *arena, const zd_column *column, int id)
{
    zd_texts fields = {zd_arena_alloc(arena, column->from.count, sizeof(char *)), 0};
    ZD_EACH (field, column->from)
        if (zd_column_keeps_field(column, *field))
            fields.items[fields.count++] = *field;
    zd_source_type values =
        column->learns_type ? column->source_type : zd_source_type_of(column->type);
    zd_source_type clear_values =
        column->has_clear_type ? zd_source_type_of(column->clear_type) : (zd_source_type){0};
    return (zd_stored_column){
        id,           column->name, values, fields, !column->is_discovered && !values.is_known,
        column->mask, clear_values};
}

zd_catalog_entry zd_catalog_entry_follow(zd_arena *arena, const zd_catalog_entry *old,
                                         const zd_table *table, uint32_t id)
{
    size_t kept = id == old->id && old->key.count > 0 ? old->layouts.count : 0;
    zd_catalog_entry entry = {table->name,
                              id,
                              zd_zone_name(table->zone),
                              table->deleted_field ? table->deleted_field : "",
                              key_names(arena, table),
                              old->last_column_id,
                              {zd_arena_alloc(arena, kept + 1, sizeof(zd_stored_layout)), kept},
                              .origin = table->origin,
                              .shards = table->shards,
                              .masks = table->masks};
    entry.mask_check = kept > 0            ? old->mask_check
                       : table->masks != 0 ? zd_mask_key_check(table->mask_key)
                                           : 0;
    for (size_t i = 0; i < kept; i++)
        entry.layouts.items[i] = old->layouts.items[i];

    zd_stored_layout layout = {
        reading_digest(table), table->evolve,
        zd_arena_alloc(arena, table->columns.count, sizeof(zd_stored_column)), 0};
    ZD_EACH (column, table->columns)
        layout.items[layout.count++] = stored_column_of(
            arena, column, id_for(arena, &entry, namesake_of(old, table, column), column));
    if (kept > 0 && can_replace(&layout, &entry.layouts.items[kept - 1]))
        entry.layouts.count--;
    entry.layouts.items[entry.layouts.count++] = layout;
    return entry;
}

zd_catalog_entry zd_catalog_entry_of(zd_arena *arena, const zd_schema *schema)
{
    zd_catalog_entry entry =
        zd_catalog_entry_follow(arena, &(zd_catalog_entry){0}, schema->table, schema->id);
    for (size_t i = 0; i < schema->table->columns.count; i++)
        entry.layouts.items[0].items[i].id = schema->column_ids[i];
    entry.last_column_id = schema->last_column_id;
    entry.mask_check = schema->mask_check;
    return entry;
}

static zd_slot slot_of(const zd_stored_column *stored, const zd_schema *schema)
{
    const zd_table *table = schema->table;
    const zd_column *column = NULL;
    for (size_t i = 0; column == NULL && i < table->columns.count; i++)
        if (schema->column_ids[i] == stored->id)
            column = &table->columns.items[i];
    if (column == NULL && (column = column_reading(table, stored)) != NULL &&
        !zd_source_type_fits(stored->values, column->type))
        column = NULL;
    if (column != NULL && stored->mask != ZD_UNMASKED && stored->mask != column->mask)
        column = NULL;

    zd_type type = zd_column_type_for(stored->values);
    bool lacks_mask = zd_lacks_mask(stored, table, column);
    if (column == NULL)
        return (zd_slot){type.kind, ZD_NO_COLUMN, type.scale, .lacks_mask = lacks_mask};
    return (zd_slot){type.kind, (int)(column - table->columns.items), type.scale,
                     table->evolve ? ZD_MAX(rank_in(column, stored), 0) : 0, lacks_mask};
}

static zd_layout layout_of(zd_arena *arena, const zd_stored_layout *stored, const zd_schema *schema)
{
    zd_layout layout = {zd_arena_alloc(arena, stored->count + 1, sizeof(zd_slot)), 0,
                        stored->is_extensible};
    ZD_EACH (column, *stored)
        layout.items[layout.count++] = slot_of(column, schema);
    layout.items[layout.count++] =
        (zd_slot){ZD_STRING, .column = (int)schema->table->columns.count};
    return layout;
}

zd_schema *zd_catalog_entry_schema(zd_arena *arena, const zd_catalog_entry *entry,
                                   const zd_table *table)
{
    int *ids = zd_arena_alloc(arena, table->columns.count, sizeof *ids);
    for (size_t i = 0; i < table->columns.count; i++) {
        const zd_stored_column *stored =
            zd_catalog_entry_column(entry, table->columns.items[i].name);
        ids[i] = stored ? stored->id : 0;
    }
    zd_schema *schema = zd_arena_alloc(arena, 1, sizeof *schema);
    *schema = (zd_schema){.table = table,
                          .id = entry->id,
                          .column_ids = ids,
                          .last_column_id = entry->last_column_id,
                          .mask_check = entry->mask_check};
    schema->layouts.items = zd_arena_alloc(arena, entry->layouts.count, sizeof(zd_layout));
    ZD_EACH (layout, entry->layouts)
        schema->layouts.items[schema->layouts.count++] = layout_of(arena, layout, schema);
    return schema;
}
