/* Follows one table through changes of its config. An entry is stored as
 *
 *   {"id", "timezone", "key": [names], "deleted_field", "last_column",
 *    "layouts": [{"reading": digest, "columns": [{"id", "name", "type"}]}]} */
#include "catalog_entry.h"

/* Returns whether every cell of type `old` is also a valid cell of type `now`. */
static bool can_become(zd_type old, zd_type now)
{
    if (old.kind == ZD_INT && now.kind == ZD_LONG)
        return true;
    return old.kind == now.kind && old.scale == now.scale && old.precision <= now.precision;
}

/* Looks in the newest layout. Returns NULL if the column is not there. */
static const zd_stored_column *find_column(const zd_catalog_entry *entry, const char *name)
{
    if (entry->layouts.count > 0)
        ZD_EACH (column, entry->layouts.items[entry->layouts.count - 1])
            if (strcmp(column->name, name) == 0)
                return column;
    return NULL;
}

static zd_texts key_names(zd_arena *arena, const zd_table *table)
{
    zd_texts names = {zd_arena_alloc(arena, table->key.count, sizeof(char *)), 0};
    ZD_EACH (column, table->key)
        names.items[names.count++] = table->columns.items[*column].name;
    return names;
}

char *zd_catalog_entry_find_conflict(const zd_catalog_entry *entry, const zd_table *table)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    if (!zd_texts_equal(key_names(&arena, table), entry->key))
        return zd_format("its key has changed");
    if (strcmp(entry->timezone, zd_zone_name(table->zone)) != 0)
        return zd_format("timezone has changed from %s to %s", entry->timezone,
                         zd_zone_name(table->zone));
    if (table->deleted_field && strcmp(entry->deleted_field, table->deleted_field) != 0)
        return zd_format("deleted_when names the field \"%s\", which was not stored",
                         table->deleted_field);
    ZD_EACH (column, table->columns) {
        const zd_stored_column *stored = find_column(entry, column->name);
        if (stored != NULL && !can_become(stored->type, column->type))
            return zd_format("the column \"%s\" has changed from %s to %s", column->name,
                             zd_type_name(stored->type).text, zd_type_name(column->type).text);
    }
    return NULL;
}

static uint64_t reading_digest(const zd_table *table)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_put_long(&text, table->decimals);
    ZD_EACH (column, table->columns) {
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

static bool layouts_equal(const zd_stored_layout *a, const zd_stored_layout *b)
{
    bool equal = a->reading == b->reading && a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = a->items[i].id == b->items[i].id &&
                memcmp(&a->items[i].type, &b->items[i].type, sizeof(zd_type)) == 0;
    return equal;
}

zd_catalog_entry zd_catalog_entry_follow(zd_arena *arena, const zd_catalog_entry *old,
                                         const zd_table *table, uint32_t id)
{
    size_t kept = id == old->id ? old->layouts.count : 0;
    zd_catalog_entry entry = {table->name,
                              id,
                              zd_zone_name(table->zone),
                              table->deleted_field ? table->deleted_field : "",
                              key_names(arena, table),
                              old->last_column_id,
                              {zd_arena_alloc(arena, kept + 1, sizeof(zd_stored_layout)), kept}};
    for (size_t i = 0; i < kept; i++)
        entry.layouts.items[i] = old->layouts.items[i];

    zd_stored_layout layout = {
        reading_digest(table),
        zd_arena_alloc(arena, table->columns.count, sizeof(zd_stored_column)), 0};
    ZD_EACH (column, table->columns) {
        const zd_stored_column *stored = find_column(old, column->name);
        int column_id =
            stored && can_become(stored->type, column->type) ? stored->id : ++entry.last_column_id;
        layout.items[layout.count++] = (zd_stored_column){column_id, column->name, column->type};
    }
    if (kept == 0 || !layouts_equal(&layout, &entry.layouts.items[kept - 1]))
        entry.layouts.items[entry.layouts.count++] = layout;
    return entry;
}

static zd_layout layout_of(zd_arena *arena, const zd_stored_layout *stored, const zd_schema *schema)
{
    int count = (int)schema->table->columns.count;
    zd_layout layout = {zd_arena_alloc(arena, stored->count + 1, sizeof(zd_slot)), 0};
    ZD_EACH (column, *stored) {
        int now = count - 1;
        while (now > ZD_NO_COLUMN && schema->column_ids[now] != column->id)
            now--;
        layout.items[layout.count++] = (zd_slot){column->type.kind, now};
    }
    layout.items[layout.count++] = (zd_slot){ZD_STRING, count};
    return layout;
}

const zd_schema *zd_catalog_entry_schema(zd_arena *arena, const zd_catalog_entry *entry,
                                         const zd_table *table)
{
    int *ids = zd_arena_alloc(arena, table->columns.count, sizeof *ids);
    for (size_t i = 0; i < table->columns.count; i++) {
        const zd_stored_column *stored = find_column(entry, table->columns.items[i].name);
        ids[i] = stored ? stored->id : 0;
    }
    zd_schema *schema = zd_arena_alloc(arena, 1, sizeof *schema);
    *schema = (zd_schema){.table = table, .id = entry->id, .column_ids = ids};
    schema->layouts.items = zd_arena_alloc(arena, entry->layouts.count, sizeof(zd_layout));
    ZD_EACH (layout, entry->layouts)
        schema->layouts.items[schema->layouts.count++] = layout_of(arena, layout, schema);
    return schema;
}

json_t *zd_catalog_entry_to_json(const zd_catalog_entry *entry)
{
    json_t *key = json_array(), *layouts = json_array();
    ZD_EACH (name, entry->key)
        json_array_append_new(key, json_string(*name));
    ZD_EACH (layout, entry->layouts) {
        json_t *columns = json_array();
        ZD_EACH (column, *layout)
            json_array_append_new(columns,
                                  json_pack("{si ss ss}", "id", column->id, "name", column->name,
                                            "type", zd_type_name(column->type).text));
        json_array_append_new(
            layouts,
            json_pack("{so so}", "reading", zd_document_hex(layout->reading), "columns", columns));
    }
    return json_pack("{sI ss so ss si so}", "id", (json_int_t)entry->id, "timezone",
                     entry->timezone, "key", key, "deleted_field", entry->deleted_field,
                     "last_column", entry->last_column_id, "layouts", layouts);
}

static zd_stored_layout layout_from_json(zd_arena *arena, const json_t *json)
{
    const json_t *columns = json_object_get(json, "columns"), *column;
    zd_stored_layout layout = {
        zd_member_hex(json, "reading"),
        zd_arena_alloc(arena, json_array_size(columns), sizeof(zd_stored_column)),
        json_array_size(columns)};
    size_t index;
    json_array_foreach (columns, index, column) {
        zd_error never; /* zipperd wrote this text */
        layout.items[index] =
            (zd_stored_column){.id = (int)zd_member_long(column, "id"),
                               .name = zd_arena_text(arena, zd_member_text(column, "name"))};
        zd_type_parse(zd_member_text(column, "type"), &layout.items[index].type, &never);
    }
    return layout;
}

zd_catalog_entry zd_catalog_entry_from_json(zd_arena *arena, const char *name, const json_t *json)
{
    const json_t *key = json_object_get(json, "key"), *layouts = json_object_get(json, "layouts"),
                 *item;
    zd_catalog_entry entry = {
        .name = name ? zd_arena_text(arena, name) : NULL,
        .id = (uint32_t)zd_member_long(json, "id"),
        .timezone = zd_arena_text(arena, zd_member_text(json, "timezone")),
        .deleted_field = zd_arena_text(arena, zd_member_text(json, "deleted_field")),
        .key.items = zd_arena_alloc(arena, json_array_size(key), sizeof(char *)),
        .last_column_id = (int)zd_member_long(json, "last_column"),
        .layouts.items = zd_arena_alloc(arena, json_array_size(layouts), sizeof(zd_stored_layout)),
    };
    size_t index;
    json_array_foreach (key, index, item)
        entry.key.items[entry.key.count++] =
            zd_arena_copy(arena, json_string_value(item), json_string_length(item));
    json_array_foreach (layouts, index, item)
        entry.layouts.items[entry.layouts.count++] = layout_from_json(arena, item);
    return entry;
}
