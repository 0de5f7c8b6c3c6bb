/* Keeps the catalog in the state, and deletes the tables that it no longer uses. */
#include "internal.h"

#include <stdlib.h>

static bool has_changes(void *store, uint32_t table_id, bool *out, zd_error *err)
{
    return zd_store_has_changes(store, table_id, out, err);
}

static bool save(zd_engine *engine, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *catalog = zd_catalog_to_json(engine->catalog);
    return zd_store_put(engine->store, "catalog", catalog, err);
}

/* Saves the catalog first, so that the stored catalog never uses a table that was deleted. */
static bool save_and_drop(zd_engine *engine, uint32_t unused_id, zd_error *err)
{
    if (!save(engine, err) || !zd_store_drop_table(engine->store, unused_id, err))
        return false;
    zd_catalog_forget(engine->catalog, unused_id);
    return true;
}

/* The copy is saved as unused first, so that a start after a crash deletes what there is of it. */
static bool convert_table(zd_engine *engine, const zd_table *table, zd_error *err)
{
    const zd_schema *old = zd_catalog_schema(engine->catalog, table);
    if (old == NULL || old->stored_key_types == NULL)
        return true;
    const zd_schema *copy = zd_catalog_start_copy(engine->catalog, table);
    return save(engine, err) && zd_store_sync(engine->store, err) &&
           zd_copy_converted(engine->store, old, copy, err) &&
           save_and_drop(engine, zd_catalog_adopt(engine->catalog, copy), err);
}

/* A catalog that is kept elsewhere forgets a table as soon as it is unused. */
static bool drop_forgotten_tables(zd_engine *engine, zd_error *err)
{
    zd_stored_tables tables = {0};
    zd_catalog_list_stored(engine->catalog, &tables);
    bool ok = true;
    for (uint32_t id = 1; ok && id < tables.count; id++) {
        bool had_changes = false;
        ok = tables.items[id].layouts > 0 || (has_changes(engine->store, id, &had_changes, err) &&
                                              zd_store_drop_table(engine->store, id, err));
        engine->has_dropped_table |= had_changes;
    }
    free(tables.items);
    return ok;
}

bool zd_engine_open_tables(zd_engine *engine, zd_error *err)
{
    const zd_engine_setup *setup = &engine->setup;
    if ((engine->catalog = setup->catalog) != NULL)
        return drop_forgotten_tables(engine, err);
    ZD_SCOPED(zd_document_free) json_t *stored = NULL;
    if (!engine->documents->get(engine->documents, "catalog", &stored, err))
        return false;
    zd_catalog_options options = {setup->rebuilding, engine->store ? has_changes : NULL,
                                  engine->store, .may_widen_keys = true, .may_add_masks = true};
    engine->is_new = stored == NULL;
    engine->catalog = zd_catalog_open(engine->config, stored, options, err);
    if (engine->catalog == NULL || !setup->writer)
        return engine->catalog != NULL;
    for (uint32_t id; (id = zd_catalog_find_unused(engine->catalog)) != 0;)
        if (!save_and_drop(engine, id, err))
            return false;
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(engine->catalog);
    ZD_EACH (table, tables)
        if (!convert_table(engine, *table, err))
            return false;
    engine->saved_revision = zd_catalog_revision(engine->catalog);
    return save(engine, err);
}

/* A backlog's changes are durable as soon as they are written, so the catalog must be too. */
bool zd_engine_save_discoveries(zd_engine *engine, zd_error *err)
{
    if (engine->setup.catalog != NULL ||
        engine->saved_revision == zd_catalog_revision(engine->catalog))
        return true;
    ZD_LOCK(&engine->changing_tables);
    uint64_t revision = zd_catalog_revision(engine->catalog);
    if (!save(engine, err) || !zd_store_sync(engine->store, err))
        return false;
    engine->saved_revision = revision;
    return true;
}

/* The schema is taken last, so that it knows the column list of every change in the view. */
zd_view *zd_engine_view_table(zd_engine *engine, const zd_table *table, const zd_schema **schema)
{
    ZD_LOCK(&engine->changing_tables);
    zd_view *view = zd_store_view(engine->store);
    *schema = zd_catalog_schema(engine->catalog, table);
    return view;
}

bool zd_fail_evolved(const zd_table *table, zd_error *err)
{
    return zd_fail(err, "the columns of \"%s\" have just changed; run this again", table->name);
}

bool zd_check_no_rebuild(zd_engine *engine, zd_error *err)
{
    return zd_catalog_find_unused(engine->catalog) == 0 ||
           zd_fail(err, "a rebuild is under way; wait for it, or stop it%s",
                   engine->setup.catalog ? " with `zipperd reload`" : "");
}

const zd_schema *zd_engine_start_rebuild(zd_engine *engine, const zd_table *table, zd_error *err)
{
    ZD_LOCK(&engine->changing_tables);
    const zd_schema *schema = zd_catalog_start_rebuild(engine->catalog, table, err);
    return schema != NULL && save(engine, err) ? schema : NULL;
}

static bool end_table(zd_engine *engine, const zd_schema *rebuilt, bool adopt, zd_error *err)
{
    ZD_LOCK(&engine->changing_tables);
    return save_and_drop(engine, adopt ? zd_catalog_adopt(engine->catalog, rebuilt) : rebuilt->id,
                         err);
}

bool zd_engine_end_rebuild(zd_engine *engine, const zd_schema *const *rebuilt, size_t count,
                           bool adopt, zd_error *err)
{
    ZD_LOCK(&engine->publishing);
    engine->has_new_marks = true;
    bool ok = true;
    for (size_t i = 0; i < count; i++)
        ok = end_table(engine, rebuilt[i], adopt, err) && ok;
    return ok;
}
