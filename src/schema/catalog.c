/* The list of tables, which is stored as
 *
 *   {"last_id": 2, "spare": {"2": entry}, "tables": {"orders": entry}}
 *
 * where "spare" has the unused ones. */
#include "internal.h"

#include "zipperd/config/masks.h"

#include <assert.h>
#include <stdlib.h>
#include <strings.h>

zd_catalog_entry *zd_catalog_entry_named(const zd_catalog *catalog, const char *name)
{
    ZD_EACH (entry, catalog->entries)
        if (entry->name != NULL && strcmp(entry->name, name) == 0)
            return entry;
    return NULL;
}

zd_catalog_entry *zd_catalog_entry_with_id(const zd_catalog *catalog, uint32_t id)
{
    ZD_EACH (entry, catalog->entries)
        if (entry->id == id)
            return entry;
    return NULL;
}

static zd_catalog_entry follow(zd_catalog *catalog, const zd_catalog_entry *old,
                               const zd_table *table, uint32_t id)
{
    zd_catalog_entry entry = zd_catalog_entry_follow(&catalog->arena, old, table, id);
    zd_schema *schema = zd_catalog_entry_schema(&catalog->arena, &entry, table);
    schema->catalog = catalog->original;
    entry.schema = schema;
    entry.settings = old->settings;
    catalog->revision++;
    return entry;
}

/* The entry that `old` gets once its stored changes are converted. */
static zd_catalog_entry follow_converted(zd_catalog *catalog, const zd_catalog_entry *old,
                                         const zd_table *table)
{
    zd_catalog_entry entry = follow(catalog, old, table, old->id);
    zd_catalog_entry_apply_masks(&catalog->arena, &entry, entry.schema);
    return follow(catalog, &entry, table, old->id);
}

const zd_schema *zd_catalog_update(zd_catalog *catalog, zd_catalog_entry *entry,
                                   const zd_table *table)
{
    const char *name = entry->name;
    *entry = follow(catalog, entry, table, entry->id);
    entry->name = name;
    if (name != NULL)
        catalog->tables.items[table->index] = (zd_registered_table){table, entry->schema};
    return entry->schema;
}

/* The entry stays as it is, since it describes what is stored until the copy is adopted. */
static const zd_schema *schema_to_convert(zd_catalog *catalog, const zd_catalog_entry *entry,
                                          const zd_table *table)
{
    zd_schema *schema = zd_arena_alloc(&catalog->arena, 1, sizeof *schema);
    *schema = *follow(catalog, entry, table, entry->id).schema;
    zd_catalog_entry_describe_key(&catalog->arena, entry, schema);
    return schema;
}

/* Describes why the stored changes must be converted, or returns NULL. The caller frees the text.
 */
static char *find_conversion(zd_catalog *catalog, const zd_catalog_entry *entry,
                             const zd_table *table, zd_catalog_options options, bool *is_allowed)
{
    char *wider_key = zd_catalog_entry_find_wider_key(entry, table);
    *is_allowed = wider_key != NULL ? options.may_widen_keys : options.may_add_masks;
    if (wider_key != NULL || table->masks == 0 ||
        !zd_schema_lacks_masks(follow(catalog, entry, table, entry->id).schema))
        return wider_key;
    return zd_format("it was stored before a mask or the 'mask_key' was added");
}

static bool is_rebuilding(zd_catalog_options options, const zd_table *table)
{
    return options.rebuilding &&
           (*options.rebuilding == '\0' || strcmp(options.rebuilding, table->name) == 0);
}

const zd_table *zd_define_stored(zd_catalog *catalog, const zd_table *settings,
                                 const zd_catalog_entry *entry, zd_error *err)
{
    return settings->evolve && !settings->is_database
               ? zd_define_table(&catalog->arena, settings, entry, NULL, err)
               : settings;
}

/* All tables share the mask_key, so a new one can't be taken a table at a time. */
static bool changes_key_of_several(const zd_catalog *catalog)
{
    size_t count = 0;
    ZD_EACH (entry, catalog->entries)
        count += entry->name != NULL && entry->mask_check != 0 &&
                 entry->mask_check != zd_mask_key_check(catalog->config->mask_key) &&
                 zd_config_settings(catalog->config, entry->name, &(zd_table){0}, &(zd_error){0});
    return count > 1;
}

static bool demand_rebuild(const zd_catalog *catalog, const zd_table *table, const char *conflict,
                           zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *remedy = changes_key_of_several(catalog)
                       ? zd_format("all tables afresh with `zipperd backfill --rebuild`")
                       : zd_format("the table afresh with `zipperd backfill --rebuild --table %s`",
                                   table->name);
    return zd_fail_usage(
        err,
        "%s:%d: the stored history of \"%s\" can't follow this config: %s. Undo that, or build %s",
        catalog->config->path, table->line, table->name, conflict, remedy);
}

bool zd_catalog_register(zd_catalog *catalog, const zd_table *settings, zd_catalog_options options,
                         zd_error *err)
{
    assert(settings->index == catalog->tables.count);
    zd_catalog_entry *entry = zd_catalog_entry_named(catalog, settings->name);
    zd_catalog_entry old = entry ? *entry : (zd_catalog_entry){0};
    old.settings = settings;
    const zd_table *table = zd_define_stored(catalog, settings, &old, err);
    if (table == NULL)
        return zd_fail_within(err, "%s:%d", catalog->config->path, settings->line);

    ZD_SCOPED(zd_text_free)
    char *conflict = entry ? zd_catalog_entry_find_conflict(entry, table) : NULL;
    if (conflict == NULL && options.keeps_shards && old.key.count > 0 &&
        old.shards != table->shards)
        conflict = zd_format("its 'shards' has changed");
    bool may_convert;
    if (entry != NULL && conflict == NULL &&
        (conflict = find_conversion(catalog, &old, table, options, &may_convert)) != NULL &&
        may_convert) {
        *entry = old;
        ZD_PUSH(catalog->tables,
                (zd_registered_table){table, schema_to_convert(catalog, entry, table)});
        return true;
    }
    bool has_changes = conflict != NULL;
    if (conflict && options.has_changes &&
        !options.has_changes(options.context, old.id, &has_changes, err))
        return false;
    if (has_changes && !is_rebuilding(options, table))
        return demand_rebuild(catalog, table, conflict, err);

    if (entry != NULL && has_changes) {
        *entry = old;
    } else if (entry != NULL && conflict == NULL) {
        *entry = follow(catalog, &old, table, old.id);
    } else {
        if (entry != NULL)
            entry->name = NULL;
        entry = ZD_PUSH(catalog->entries, follow(catalog, &old, table, ++catalog->last_id));
    }
    ZD_PUSH(catalog->tables, (zd_registered_table){table, entry->schema});
    return true;
}

static bool is_listed(const zd_config *config, const char *name)
{
    ZD_EACH (table, config->tables)
        if (strcasecmp(table->name, name) == 0)
            return true;
    return false;
}

static bool register_tables(zd_catalog *catalog, zd_catalog_options options, zd_error *err)
{
    ZD_EACH (table, catalog->config->tables)
        if (!zd_catalog_register(catalog, table, options, err))
            return false;
    for (size_t i = 0, count = catalog->entries.count; i < count; i++) {
        const zd_catalog_entry *entry = &catalog->entries.items[i];
        if (entry->name == NULL || entry->origin.table.len == 0 ||
            is_listed(catalog->config, entry->name))
            continue;
        const zd_table *settings = zd_discovered_settings(catalog, entry->name, entry->origin);
        if (settings != NULL && !zd_catalog_register(catalog, settings, options, err))
            return false;
    }
    return true;
}

zd_catalog *zd_catalog_open(const zd_config *config, const json_t *stored,
                            zd_catalog_options options, zd_error *err)
{
    zd_catalog *catalog = zd_alloc(1, sizeof *catalog);
    *catalog = (zd_catalog){config, catalog, .changing = PTHREAD_MUTEX_INITIALIZER,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .last_id = (uint32_t)zd_member_long(stored, "last_id")};
    const char *name;
    const json_t *entry;
    json_object_foreach (json_object_get(stored, "tables"), name, entry)
        ZD_PUSH(catalog->entries, zd_catalog_entry_from_json(&catalog->arena, name, entry));
    json_object_foreach (json_object_get(stored, "spare"), name, entry)
        ZD_PUSH(catalog->entries, zd_catalog_entry_from_json(&catalog->arena, NULL, entry));
    if (register_tables(catalog, options, err))
        return catalog;
    zd_catalog_free(catalog);
    return NULL;
}

void zd_catalog_free(zd_catalog *catalog)
{
    if (catalog == NULL)
        return;
    zd_document_release(&catalog->followed);
    free(catalog->entries.items);
    free(catalog->tables.items);
    zd_arena_free(&catalog->arena);
    free(catalog);
}

uint64_t zd_catalog_revision(const zd_catalog *catalog)
{
    return catalog->revision;
}

void zd_stored_catalog_add(json_t *stored, const zd_catalog_entry *entry)
{
    ZD_SCOPED(zd_text_free) char *id = zd_format("%u", entry->id);
    json_object_set_new_nocheck(json_object_get(stored, entry->name ? "tables" : "spare"),
                                entry->name ? entry->name : id, zd_catalog_entry_to_json(entry));
}

json_t *zd_catalog_to_json(zd_catalog *catalog)
{
    ZD_LOCK(&catalog->lock);
    json_t *stored =
        json_pack("{sI s{} s{}}", "last_id", (json_int_t)catalog->last_id, "spare", "tables");
    ZD_EACH (entry, catalog->entries)
        zd_stored_catalog_add(stored, entry);
    return stored;
}

void zd_catalog_list_stored(zd_catalog *catalog, zd_stored_tables *out)
{
    ZD_LOCK(&catalog->lock);
    for (out->count = 0; out->count <= catalog->last_id;)
        ZD_PUSH(*out, (zd_stored_table){0});
    ZD_EACH (entry, catalog->entries)
        if (entry->id < out->count)
            out->items[entry->id] =
                (zd_stored_table){(uint32_t)entry->layouts.count, entry->shards};
}

zd_tables zd_catalog_tables(zd_catalog *catalog)
{
    ZD_LOCK(&catalog->lock);
    zd_tables tables = {0};
    ZD_EACH (registered, catalog->tables)
        if (!registered->table->is_database)
            ZD_PUSH(tables, registered->table);
    return tables;
}

void zd_tables_free(zd_tables *tables)
{
    free(tables->items);
    *tables = (zd_tables){0};
}

const zd_table *zd_catalog_table(zd_catalog *catalog, const char *name, zd_error *err)
{
    ZD_LOCK(&catalog->lock);
    ZD_EACH (registered, catalog->tables)
        if (!registered->table->is_database && strcmp(registered->table->name, name) == 0)
            return registered->table;
    zd_nearest nearest = {.wanted = name};
    ZD_EACH (registered, catalog->tables)
        if (!registered->table->is_database)
            zd_nearest_offer(&nearest, registered->table->name);
    zd_fail_no_table(catalog->config, &nearest, err);
    return NULL;
}

const zd_schema *zd_catalog_schema(zd_catalog *catalog, const zd_table *table)
{
    ZD_LOCK(&catalog->lock);
    return catalog->tables.items[table->index].schema;
}

const zd_schema *zd_catalog_schema_with_id(zd_catalog *catalog, uint32_t id)
{
    ZD_LOCK(&catalog->lock);
    const zd_catalog_entry *entry = zd_catalog_entry_with_id(catalog, id);
    return entry ? entry->schema : NULL;
}

const char *zd_catalog_table_name(zd_catalog *catalog, uint32_t id)
{
    ZD_LOCK(&catalog->lock);
    const zd_catalog_entry *entry = zd_catalog_entry_with_id(catalog, id);
    return entry ? entry->name : NULL;
}

const char *zd_catalog_reader_name(zd_catalog *catalog, uint32_t id)
{
    ZD_LOCK(&catalog->lock);
    const zd_catalog_entry *entry = zd_catalog_entry_with_id(catalog, id);
    return entry && entry->origin.table.len == 0 ? entry->name : NULL;
}

uint32_t zd_catalog_last_id(zd_catalog *catalog)
{
    ZD_LOCK(&catalog->lock);
    return catalog->last_id;
}

static const zd_schema *add_unused(zd_catalog *catalog, const zd_table *table, bool keeps_layouts)
{
    zd_catalog_entry old = *zd_catalog_entry_named(catalog, table->name);
    uint32_t id = ++catalog->last_id;
    if (keeps_layouts)
        old.id = id;
    table = catalog->tables.items[table->index].table;
    zd_catalog_entry added =
        keeps_layouts ? follow_converted(catalog, &old, table) : follow(catalog, &old, table, id);
    added.name = NULL;
    return ZD_PUSH(catalog->entries, added)->schema;
}

typedef struct {
    const zd_table *table;
    const zd_schema *schema;
} rebuild_start;

static bool start_rebuild(zd_catalog *catalog, void *context, zd_error *err)
{
    (void)err;
    rebuild_start *start = context;
    start->schema = add_unused(catalog, start->table, false);
    return true;
}

const zd_schema *zd_catalog_start_rebuild(zd_catalog *catalog, const zd_table *table, zd_error *err)
{
    rebuild_start start = {table, NULL};
    return zd_catalog_change(catalog, start_rebuild, &start, err) ? start.schema : NULL;
}

const zd_schema *zd_catalog_start_copy(zd_catalog *catalog, const zd_table *table)
{
    ZD_LOCK(&catalog->lock);
    return add_unused(catalog, table, true);
}

void zd_catalog_convert_in_place(zd_catalog *catalog, const zd_table *table)
{
    ZD_LOCK(&catalog->lock);
    zd_catalog_entry *entry = zd_catalog_entry_named(catalog, table->name);
    *entry = follow_converted(catalog, entry, table);
    catalog->tables.items[table->index].schema = entry->schema;
}

/* It is NULL unless the catalog is shared. The caller frees it. */
static json_t *shared_entry(zd_catalog *catalog, const char *name)
{
    ZD_LOCK(&catalog->changing);
    return json_deep_copy(json_object_get(json_object_get(catalog->followed, "tables"), name));
}

const zd_schema *zd_catalog_replaced_schema(zd_catalog *catalog, const zd_table *table)
{
    /* Other processes may have evolved it. */
    ZD_SCOPED(zd_document_free) json_t *shared = shared_entry(catalog, table->name);
    ZD_LOCK(&catalog->lock);
    zd_catalog_entry entry = shared != NULL
                                 ? zd_catalog_entry_from_json(&catalog->arena, table->name, shared)
                                 : *zd_catalog_entry_named(catalog, table->name);
    return zd_catalog_entry_schema(&catalog->arena, &entry, table);
}

uint32_t zd_catalog_adopt(zd_catalog *catalog, const zd_schema *rebuilt)
{
    ZD_LOCK(&catalog->lock);
    zd_catalog_entry *old = zd_catalog_entry_named(catalog, rebuilt->table->name),
                     *entry = zd_catalog_entry_with_id(catalog, rebuilt->id);
    assert(old != NULL && entry != NULL && entry->schema == rebuilt);
    old->name = NULL;
    entry->name = rebuilt->table->name;
    catalog->tables.items[rebuilt->table->index] = (zd_registered_table){rebuilt->table, rebuilt};
    return old->id;
}

uint32_t zd_catalog_find_unused(zd_catalog *catalog)
{
    ZD_LOCK(&catalog->lock);
    ZD_EACH (entry, catalog->entries)
        if (entry->name == NULL)
            return entry->id;
    return 0;
}

void zd_catalog_forget(zd_catalog *catalog, uint32_t id)
{
    ZD_LOCK(&catalog->lock);
    zd_catalog_entry *entry = zd_catalog_entry_with_id(catalog, id);
    assert(entry != NULL && entry->name == NULL);
    *entry = catalog->entries.items[--catalog->entries.count];
}
