/* What the state remembers of each table's settings, and whether it can follow a change in them.
 *
 *   {"last_id": 2, "spare": {"2": entry}, "tables": {"orders": entry}}
 *   entry: {"id", "timezone", "key": [names], "deleted_field", "last_column",
 *           "layouts": [{"reading": digest, "columns": [{"id", "name", "type"}]}]}
 *
 * "spare" lists unused tables: a rebuild in progress, or a table that a rebuild replaced. The next
 * start deletes them. */
#include "parts.h"

#include <stdlib.h>

static json_t *newest_layout(const json_t *entry)
{
    const json_t *layouts = json_object_get(entry, "layouts");
    return json_array_get(layouts, json_array_size(layouts) - 1);
}

static const json_t *find_column(const json_t *layout, const char *name)
{
    size_t index;
    const json_t *column;
    json_array_foreach (json_object_get(layout, "columns"), index, column)
        if (strcmp(zd_member_text(column, "name"), name) == 0)
            return column;
    return NULL;
}

static zd_type stored_type(const json_t *column)
{
    zd_type type;
    zd_error never; /* zipperd wrote this text */
    zd_type_parse(zd_member_text(column, "type"), &type, &never);
    return type;
}

/* Returns whether every cell of type `old` is also a valid cell of type `now`. */
static bool can_become(zd_type old, zd_type now)
{
    if (old.kind == ZD_INT && now.kind == ZD_LONG)
        return true;
    return old.kind == now.kind && old.scale == now.scale && old.precision <= now.precision;
}

static json_t *key_names(const zd_table *table)
{
    json_t *names = json_array();
    ZD_EACH (column, table->key)
        json_array_append_new(names, json_string(table->columns.items[*column].name));
    return names;
}

/* Describes a config change that the stored changes can't follow, or returns NULL. The caller frees
 * the text. */
static char *find_conflict(const json_t *entry, const zd_table *table)
{
    ZD_SCOPED(zd_document_free) json_t *key = key_names(table);
    if (!json_equal(key, json_object_get(entry, "key")))
        return zd_format("its key has changed");
    if (strcmp(zd_member_text(entry, "timezone"), zd_zone_name(table->zone)) != 0)
        return zd_format("timezone has changed from %s to %s", zd_member_text(entry, "timezone"),
                         zd_zone_name(table->zone));
    if (table->deleted_field &&
        strcmp(zd_member_text(entry, "deleted_field"), table->deleted_field) != 0)
        return zd_format("deleted_when names the field \"%s\", which was not stored",
                         table->deleted_field);
    ZD_EACH (column, table->columns) {
        const json_t *stored = find_column(newest_layout(entry), column->name);
        if (stored != NULL && !can_become(stored_type(stored), column->type))
            return zd_format("the column \"%s\" has changed from %s to %s", column->name,
                             zd_member_text(stored, "type"), zd_type_name(column->type).text);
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

/* Builds the entry for the table as it is configured now. Columns keep their ids where they can.
 * With a `new_id`, the entry has no earlier layouts. With 0, it continues `old`. */
static json_t *next_entry(const json_t *old, const zd_table *table, int64_t new_id)
{
    json_int_t last_column = zd_member_long(old, "last_column");
    json_t *columns = json_array();
    ZD_EACH (column, table->columns) {
        const json_t *stored = find_column(newest_layout(old), column->name);
        json_int_t id = stored && can_become(stored_type(stored), column->type)
                            ? zd_member_long(stored, "id")
                            : ++last_column;
        json_array_append_new(columns, json_pack("{sI ss ss}", "id", id, "name", column->name,
                                                 "type", zd_type_name(column->type).text));
    }
    ZD_SCOPED(zd_document_free)
    json_t *layout =
        json_pack("{so so}", "reading", zd_document_hex(reading_digest(table)), "columns", columns);
    json_t *layouts = new_id ? json_array() : json_copy(json_object_get(old, "layouts"));
    if (new_id || !json_equal(layout, newest_layout(old)))
        json_array_append(layouts, layout);
    return json_pack("{sI ss so ss sI so}", "id",
                     (json_int_t)(new_id ? new_id : zd_member_long(old, "id")), "timezone",
                     zd_zone_name(table->zone), "key", key_names(table), "deleted_field",
                     table->deleted_field ? table->deleted_field : "", "last_column", last_column,
                     "layouts", layouts);
}

static zd_layout layout_of(zd_arena *arena, const json_t *stored, const zd_schema *schema)
{
    const json_t *columns = json_object_get(stored, "columns"), *column;
    int count = (int)schema->table->columns.count;
    zd_layout layout = {zd_arena_alloc(arena, json_array_size(columns) + 1, sizeof(zd_slot)), 0};
    size_t index;
    json_array_foreach (columns, index, column) {
        int64_t id = zd_member_long(column, "id");
        int now = count - 1;
        while (now > ZD_NO_COLUMN && schema->column_ids[now] != id)
            now--;
        layout.items[layout.count++] = (zd_slot){stored_type(column).kind, now};
    }
    layout.items[layout.count++] = (zd_slot){ZD_STRING, count};
    return layout;
}

/* A column that the entry lacks gets the id 0, which no stored column has. */
static const zd_schema *schema_of(zd_arena *arena, const json_t *entry, const zd_table *table)
{
    size_t index;
    const json_t *item, *layouts = json_object_get(entry, "layouts");
    int *ids = zd_arena_alloc(arena, table->columns.count, sizeof *ids);
    for (size_t i = 0; i < table->columns.count; i++)
        ids[i] = (int)zd_member_long(
            find_column(newest_layout(entry), table->columns.items[i].name), "id");

    zd_schema *schema = zd_arena_alloc(arena, 1, sizeof *schema);
    *schema =
        (zd_schema){.table = table, .id = (uint32_t)zd_member_long(entry, "id"), .column_ids = ids};
    schema->layouts.items = zd_arena_alloc(arena, json_array_size(layouts), sizeof(zd_layout));
    json_array_foreach (layouts, index, item)
        schema->layouts.items[schema->layouts.count++] = layout_of(arena, item, schema);
    return schema;
}

static json_t *current_entry(const zd_shard *shard, const zd_table *table)
{
    return json_object_get(json_object_get(shard->catalog, "tables"), table->name);
}

static int64_t take_id(zd_shard *shard)
{
    int64_t id = zd_member_long(shard->catalog, "last_id") + 1;
    json_object_set_new(shard->catalog, "last_id", json_integer(id));
    return id;
}

static void mark_unused(zd_shard *shard, json_t *entry)
{
    ZD_SCOPED(zd_text_free) char *id = zd_format("%u", (unsigned)zd_member_long(entry, "id"));
    json_object_set(json_object_get(shard->catalog, "spare"), id, entry);
}

static bool bind_table(zd_shard *shard, const zd_table *table, const char *rebuilding,
                       zd_error *err)
{
    json_t *old = current_entry(shard, table);
    ZD_SCOPED(zd_text_free) char *conflict = old ? find_conflict(old, table) : NULL;
    /* With no store to ask, assume the worst. */
    bool has_changes = conflict != NULL;
    if (conflict && shard->store != NULL &&
        !zd_store_has_changes(shard->store, (uint32_t)zd_member_long(old, "id"), &has_changes, err))
        return false;
    if (has_changes)
        return (rebuilding && (*rebuilding == '\0' || strcmp(rebuilding, table->name) == 0)) ||
               zd_fail_usage(
                   err,
                   "%s:%d: the stored history of \"%s\" can't follow this config: %s. Undo that, or build "
                   "the table afresh with `zipperd backfill --rebuild --table %s`",
                   shard->config->path, table->line, table->name, conflict, table->name);
    if (conflict != NULL)
        mark_unused(shard, old);

    json_t *entry = next_entry(old, table, old && !conflict ? 0 : take_id(shard));
    *zd_schema_slot(shard, table) = schema_of(&shard->arena, entry, table);
    json_object_set_new(json_object_get(shard->catalog, "tables"), table->name, entry);
    return true;
}

static bool save(zd_shard *shard, zd_error *err)
{
    return zd_store_put(shard->store, "catalog", shard->catalog, err);
}

/* Saves the catalog first, so that the stored catalog never uses a table that was deleted. */
static bool save_and_drop_unused(zd_shard *shard, uint32_t id, zd_error *err)
{
    if (!save(shard, err) || !zd_store_drop_table(shard->store, id, err))
        return false;
    ZD_SCOPED(zd_text_free) char *name = zd_format("%u", id);
    json_object_del(json_object_get(shard->catalog, "spare"), name);
    return true;
}

bool zd_catalog_open(zd_shard *shard, zd_shard_mode mode, zd_error *err)
{
    if (shard->catalog == NULL && shard->store != NULL &&
        !zd_store_get(shard->store, "catalog", &shard->catalog, err))
        return false;
    if (shard->catalog == NULL)
        shard->catalog = json_pack("{si s{} s{}}", "last_id", 0, "spare", "tables");
    shard->schemas =
        zd_arena_alloc(&shard->arena, shard->config->tables.count, sizeof(zd_schema *));
    ZD_EACH (table, shard->config->tables)
        if (!bind_table(shard, table, mode.rebuilding, err))
            return false;
    if (!mode.writer)
        return true;

    for (void *unused;
         (unused = json_object_iter(json_object_get(shard->catalog, "spare"))) != NULL;)
        if (!save_and_drop_unused(
                shard, (uint32_t)zd_member_long(json_object_iter_value(unused), "id"), err))
            return false;
    return save(shard, err);
}

json_t *zd_shard_catalog(zd_shard *shard)
{
    ZD_LOCK(&shard->catalog_lock);
    return json_deep_copy(shard->catalog);
}

uint32_t zd_catalog_table_id(zd_shard *shard, const zd_table *table)
{
    ZD_LOCK(&shard->catalog_lock);
    return (uint32_t)zd_member_long(current_entry(shard, table), "id");
}

const zd_schema *zd_catalog_replaced_schema(zd_shard *shard, const zd_table *table, zd_arena *arena)
{
    ZD_LOCK(&shard->catalog_lock);
    return schema_of(arena, current_entry(shard, table), table);
}

char *zd_catalog_table_name(zd_shard *shard, uint32_t id)
{
    ZD_LOCK(&shard->catalog_lock);
    const char *name;
    const json_t *entry;
    json_object_foreach (json_object_get(shard->catalog, "tables"), name, entry)
        if (zd_member_long(entry, "id") == id)
            return zd_format("%s", name);
    return NULL;
}

const zd_schema *zd_shard_start_rebuild(zd_shard *shard, const zd_table *table, zd_error *err)
{
    ZD_LOCK(&shard->catalog_lock);
    ZD_SCOPED(zd_document_free)
    json_t *entry = next_entry(current_entry(shard, table), table, take_id(shard));
    mark_unused(shard, entry);
    return save(shard, err) ? schema_of(&shard->arena, entry, table) : NULL;
}

static bool adopt_rebuilt(zd_shard *shard, const zd_schema *rebuilt, zd_error *err)
{
    ZD_LOCK(&shard->catalog_lock);
    json_t *unused = json_object_get(shard->catalog, "spare"),
           *old = current_entry(shard, rebuilt->table);
    uint32_t old_id = (uint32_t)zd_member_long(old, "id");
    ZD_SCOPED(zd_text_free) char *id = zd_format("%u", rebuilt->id);
    mark_unused(shard, old);
    json_object_set(json_object_get(shard->catalog, "tables"), rebuilt->table->name,
                    json_object_get(unused, id));
    json_object_del(unused, id);
    *zd_schema_slot(shard, rebuilt->table) = rebuilt;
    return save_and_drop_unused(shard, old_id, err);
}

bool zd_shard_end_rebuild(zd_shard *shard, const zd_schema *rebuilt, bool adopt, zd_error *err)
{
    if (adopt) {
        ZD_LOCK(&shard->publishing);
        return adopt_rebuilt(shard, rebuilt, err);
    }
    ZD_LOCK(&shard->catalog_lock);
    return save_and_drop_unused(shard, rebuilt->id, err);
}
