/* Keeps the catalogs of several processes the same, by optimistic concurrency control. A change is
 * made on a draft, which no other thread sees until the log has taken it. */
#include "internal.h"

#include <stdlib.h>

void zd_catalog_share(zd_catalog *catalog, zd_catalog_log log, json_t *stored)
{
    catalog->log = log;
    catalog->followed = zd_document_hold(stored);
}

uint64_t zd_catalog_postponements(const zd_catalog *catalog)
{
    return catalog->postponements;
}

static bool matches(const zd_catalog_entry *entry, const json_t *stored)
{
    ZD_SCOPED(zd_document_free) json_t *own = entry ? zd_catalog_entry_to_json(entry) : NULL;
    return json_equal(own, stored);
}

/* A change that is stored under a column list of this process alone could not be read elsewhere. */
static bool check_same_layouts(const zd_catalog_entry *entry, const zd_catalog_entry *stored,
                               zd_error *err)
{
    return (entry->layouts.count == stored->layouts.count &&
            entry->last_column_id == stored->last_column_id) ||
           zd_fail(err,
                   "another node defines the table \"%s\" in a way that this one does not; run the "
                   "same release on all nodes",
                   stored->name);
}

/* `name` is NULL for an unused table, which has a schema only in the process that rebuilds it. */
static bool take_entry(zd_catalog *catalog, const char *name, const json_t *json, zd_error *err)
{
    zd_catalog_entry *entry =
        zd_catalog_entry_with_id(catalog, (uint32_t)zd_member_long(json, "id"));
    if (matches(entry, json))
        return true;
    zd_catalog_entry stored = zd_catalog_entry_from_json(&catalog->arena, name, json);
    stored.settings = entry ? entry->settings : NULL;
    entry = entry ? entry : ZD_PUSH(catalog->entries, stored);
    *entry = stored;
    catalog->revision++;
    if (name == NULL)
        return true;
    if (stored.settings == NULL) {
        const zd_table *settings = zd_discovered_settings(catalog, stored.name, stored.origin);
        return (settings == NULL ||
                zd_catalog_register(catalog, settings, (zd_catalog_options){0}, err)) &&
               check_same_layouts(zd_catalog_entry_named(catalog, name), &stored, err);
    }
    const zd_table *table = zd_define_stored(catalog, stored.settings, entry, err);
    return table != NULL && zd_catalog_update(catalog, entry, table) != NULL &&
           check_same_layouts(entry, &stored, err);
}

static bool take_entries(zd_catalog *draft, const json_t *stored, bool are_named, zd_error *err)
{
    const char *member = are_named ? "tables" : "spare", *name;
    const json_t *known = json_object_get(draft->original->followed, member), *entry;
    json_object_foreach (json_object_get(stored, member), name, entry)
        if (!json_equal(entry, json_object_get(known, name)) &&
            !take_entry(draft, are_named ? name : NULL, entry, err))
            return false;
    return true;
}

static void draft_start(zd_catalog *draft, zd_catalog *catalog)
{
    ZD_LOCK(&catalog->lock);
    *draft = (zd_catalog){catalog->config, catalog, .last_id = catalog->last_id};
    ZD_EACH (entry, catalog->entries)
        ZD_PUSH(draft->entries, *entry);
    ZD_EACH (table, catalog->tables)
        ZD_PUSH(draft->tables, *table);
}

static void draft_free(zd_catalog *draft)
{
    free(draft->entries.items);
    free(draft->tables.items);
    zd_arena_free(&draft->arena);
}

/* Leaves the catalog's former lists in the draft. */
static void draft_apply(zd_catalog *draft)
{
    zd_catalog *catalog = draft->original;
    ZD_LOCK(&catalog->lock);
    __typeof__(catalog->entries) entries = catalog->entries;
    __typeof__(catalog->tables) tables = catalog->tables;
    catalog->entries = draft->entries;
    catalog->tables = draft->tables;
    draft->entries = entries;
    draft->tables = tables;
    catalog->last_id = draft->last_id;
    zd_arena_absorb(&catalog->arena, &draft->arena);
    catalog->revision += draft->revision;
}

/* The caller of this function and of the next holds `changing`. */
static bool follow_log(zd_catalog *catalog, zd_error *err)
{
    ZD_SCOPED(zd_document_release) json_t *stored = catalog->log.read(catalog->log.context, err);
    if (stored == NULL || stored == catalog->followed)
        return stored != NULL;
    ZD_SCOPED(draft_free) zd_catalog draft;
    draft_start(&draft, catalog);
    draft.last_id = ZD_MAX(draft.last_id, (uint32_t)zd_member_long(stored, "last_id"));
    if (!catalog->log.has_own_config &&
        !(take_entries(&draft, stored, true, err) && take_entries(&draft, stored, false, err)))
        return false;
    draft_apply(&draft);
    zd_document_release(&catalog->followed);
    catalog->followed = zd_document_hold(stored);
    return true;
}

static bool commit_draft(const zd_catalog *draft, zd_error *err)
{
    const zd_catalog *catalog = draft->original;
    ZD_SCOPED(zd_document_free)
    json_t *changes =
        json_pack("{sI s{} s{}}", "last_id", (json_int_t)draft->last_id, "spare", "tables");
    for (size_t i = 0; i < draft->entries.count; i++)
        if (i >= catalog->entries.count ||
            draft->entries.items[i].schema != catalog->entries.items[i].schema)
            zd_stored_catalog_add(changes, &draft->entries.items[i]);
    return catalog->log.commit(catalog->log.context, catalog->followed, changes, err);
}

bool zd_catalog_follow(zd_catalog *catalog, zd_error *err)
{
    ZD_LOCK(&catalog->changing);
    return follow_log(catalog, err);
}

static bool change_shared(zd_catalog *catalog, zd_catalog_edit *edit, void *context, zd_error *err)
{
    ZD_LOCK(&catalog->changing);
    do {
        ZD_SCOPED(draft_free) zd_catalog draft;
        draft_start(&draft, catalog);
        if (!edit(&draft, context, err))
            return false;
        if (draft.revision == 0 || commit_draft(&draft, err)) {
            draft_apply(&draft);
            return true;
        }
    } while (err->kind == ZD_ERROR_CONFLICT && follow_log(catalog, err));
    catalog->postponements++;
    err->kind = ZD_ERROR_RETRY;
    return zd_fail_within(err, "cannot commit the table's definition");
}

bool zd_catalog_change(zd_catalog *catalog, zd_catalog_edit *edit, void *context, zd_error *err)
{
    if (catalog->log.commit != NULL)
        return change_shared(catalog, edit, context, err);
    ZD_LOCK(&catalog->lock);
    return edit(catalog, context, err);
}
