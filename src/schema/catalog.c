/* The list of tables, which is stored as
 *
 *   {"last_id": 2, "spare": {"2": entry}, "tables": {"orders": entry}}
 *
 * where "spare" has the unused ones. */
#include "catalog_entry.h"

#include "zipperd/base/thread.h"

#include <assert.h>
#include <stdlib.h>

struct zd_catalog {
    const zd_config *config;
    pthread_mutex_t lock; /* guards the rest */
    uint32_t last_id;
    ZD_LIST(zd_catalog_entry) entries;
    const zd_schema **schemas; /* one for each of the config's tables */
    zd_arena arena;
};

/* These two return NULL if there is no such entry. */
static zd_catalog_entry *entry_named(const zd_catalog *catalog, const char *name)
{
    ZD_EACH (entry, catalog->entries)
        if (entry->name != NULL && strcmp(entry->name, name) == 0)
            return entry;
    return NULL;
}

static zd_catalog_entry *entry_with_id(const zd_catalog *catalog, uint32_t id)
{
    ZD_EACH (entry, catalog->entries)
        if (entry->id == id)
            return entry;
    return NULL;
}

static const zd_schema **schema_slot(const zd_catalog *catalog, const zd_table *table)
{
    return &catalog->schemas[table - catalog->config->tables.items];
}

static zd_catalog_entry *add_entry(zd_catalog *catalog, const zd_catalog_entry *old,
                                   const zd_table *table)
{
    zd_catalog_entry entry = zd_catalog_entry_follow(
        &catalog->arena, old ? old : &(zd_catalog_entry){0}, table, ++catalog->last_id);
    return ZD_PUSH(catalog->entries, entry);
}

static bool bind_table(zd_catalog *catalog, const zd_table *table, zd_catalog_options options,
                       zd_error *err)
{
    zd_catalog_entry *entry = entry_named(catalog, table->name);
    ZD_SCOPED(zd_text_free)
    char *conflict = entry ? zd_catalog_entry_find_conflict(entry, table) : NULL;
    bool has_changes = conflict != NULL;
    if (conflict && options.has_changes &&
        !options.has_changes(options.context, entry->id, &has_changes, err))
        return false;
    if (has_changes)
        return (options.rebuilding &&
                (*options.rebuilding == '\0' || strcmp(options.rebuilding, table->name) == 0)) ||
               zd_fail_usage(
                   err,
                   "%s:%d: the stored history of \"%s\" can't follow this config: %s. Undo that, or build "
                   "the table afresh with `zipperd backfill --rebuild --table %s`",
                   catalog->config->path, table->line, table->name, conflict, table->name);
    if (conflict != NULL)
        entry->name = NULL;
    if (entry != NULL && conflict == NULL)
        *entry = zd_catalog_entry_follow(&catalog->arena, entry, table, entry->id);
    else
        entry = add_entry(catalog, entry, table);
    *schema_slot(catalog, table) = zd_catalog_entry_schema(&catalog->arena, entry, table);
    return true;
}

zd_catalog *zd_catalog_open(const zd_config *config, const json_t *stored,
                            zd_catalog_options options, zd_error *err)
{
    zd_catalog *catalog = zd_alloc(1, sizeof *catalog);
    *catalog = (zd_catalog){config, PTHREAD_MUTEX_INITIALIZER,
                            .last_id = (uint32_t)zd_member_long(stored, "last_id")};
    catalog->schemas = zd_arena_alloc(&catalog->arena, config->tables.count, sizeof(zd_schema *));
    const char *name;
    const json_t *entry;
    json_object_foreach (json_object_get(stored, "tables"), name, entry)
        ZD_PUSH(catalog->entries, zd_catalog_entry_from_json(&catalog->arena, name, entry));
    json_object_foreach (json_object_get(stored, "spare"), name, entry)
        ZD_PUSH(catalog->entries, zd_catalog_entry_from_json(&catalog->arena, NULL, entry));
    ZD_EACH (table, config->tables) {
        if (!bind_table(catalog, table, options, err)) {
            zd_catalog_free(catalog);
            return NULL;
        }
    }
    return catalog;
}

void zd_catalog_free(zd_catalog *catalog)
{
    if (catalog == NULL)
        return;
    free(catalog->entries.items);
    zd_arena_free(&catalog->arena);
    free(catalog);
}

json_t *zd_catalog_to_json(zd_catalog *catalog)
{
    ZD_LOCK(&catalog->lock);
    json_t *tables = json_object(), *unused = json_object();
    ZD_EACH (entry, catalog->entries) {
        ZD_SCOPED(zd_text_free) char *id = zd_format("%u", entry->id);
        json_object_set_new(entry->name ? tables : unused, entry->name ? entry->name : id,
                            zd_catalog_entry_to_json(entry));
    }
    return json_pack("{sI so so}", "last_id", (json_int_t)catalog->last_id, "spare", unused,
                     "tables", tables);
}

const zd_schema *zd_catalog_schema(zd_catalog *catalog, const zd_table *table)
{
    ZD_LOCK(&catalog->lock);
    return *schema_slot(catalog, table);
}

const char *zd_catalog_table_name(zd_catalog *catalog, uint32_t id)
{
    ZD_LOCK(&catalog->lock);
    const zd_catalog_entry *entry = entry_with_id(catalog, id);
    return entry ? entry->name : NULL;
}

uint32_t zd_catalog_last_id(zd_catalog *catalog)
{
    ZD_LOCK(&catalog->lock);
    return catalog->last_id;
}

const zd_schema *zd_catalog_start_rebuild(zd_catalog *catalog, const zd_table *table)
{
    ZD_LOCK(&catalog->lock);
    zd_catalog_entry *entry = add_entry(catalog, entry_named(catalog, table->name), table);
    entry->name = NULL;
    return zd_catalog_entry_schema(&catalog->arena, entry, table);
}

const zd_schema *zd_catalog_replaced_schema(zd_catalog *catalog, const zd_table *table)
{
    ZD_LOCK(&catalog->lock);
    return zd_catalog_entry_schema(&catalog->arena, entry_named(catalog, table->name), table);
}

uint32_t zd_catalog_adopt(zd_catalog *catalog, const zd_schema *rebuilt)
{
    ZD_LOCK(&catalog->lock);
    zd_catalog_entry *old = entry_named(catalog, rebuilt->table->name),
                     *entry = entry_with_id(catalog, rebuilt->id);
    assert(old != NULL && entry != NULL);
    old->name = NULL;
    entry->name = rebuilt->table->name;
    *schema_slot(catalog, rebuilt->table) = rebuilt;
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
    zd_catalog_entry *entry = entry_with_id(catalog, id);
    assert(entry != NULL && entry->name == NULL);
    *entry = catalog->entries.items[--catalog->entries.count];
}
