/* Adds tables and columns to the catalog as rows call for them. */
#include "internal.h"

#include "zipperd/base/log.h"
#include "zipperd/config/masks.h"
#include "zipperd/schema/source_type.h"

#include <assert.h>
#include <strings.h>

static zd_slice copy_part(zd_arena *arena, zd_slice part)
{
    return zd_slice_of(zd_arena_copy(arena, part.data, part.len));
}

const zd_table *zd_discovered_settings(zd_catalog *catalog, const char *name, zd_source_name origin)
{
    ZD_EACH (database, catalog->config->tables) {
        if (!database->is_database || !zd_table_takes_source(database, origin))
            continue;
        ZD_SCOPED(zd_text_free) char *given = zd_table_name_for(database, origin);
        if (strcmp(given, name) != 0)
            continue;
        zd_arena *arena = &catalog->arena;
        zd_table *settings = zd_arena_alloc(arena, 1, sizeof *settings);
        *settings = *zd_database_settings(database, name);
        settings->name = zd_arena_text(arena, name);
        settings->index = catalog->tables.count;
        settings->is_database = false;
        settings->origin =
            (zd_source_name){copy_part(arena, origin.database), copy_part(arena, origin.schema),
                             copy_part(arena, origin.table)};
        return settings;
    }
    return NULL;
}

/* SQL engines ignore letter case, so names that differ only in that are one name. */
static const zd_registered_table *find_namesake(const zd_catalog *catalog, const char *name)
{
    ZD_EACH (registered, catalog->tables)
        if (strcasecmp(registered->table->name, name) == 0)
            return registered;
    return NULL;
}

static bool refuse_name(const char *name, zd_error *err)
{
    return zd_fail(err,
                   "another table already has its name, \"%s\"; put this source table into "
                   "'exclude', and list it in 'tables' with its own 'name', 'topics' and 'source'",
                   name);
}

static bool take_namesake(const zd_registered_table *found, const zd_table *database,
                          zd_source_name source, const zd_schema **out, zd_error *err)
{
    const zd_table *table = found->table;
    bool is_same = zd_table_is_discovered(table)
                       ? zd_same_origin(database, table->origin, source)
                       : zd_table_takes_source(table, source) &&
                             (table->topics.count > 0 || database->topics.count == 0);
    *out = is_same && zd_table_is_discovered(table) ? found->schema : NULL;
    return is_same || refuse_name(table->name, err);
}

static bool check_room(const zd_catalog *catalog, const zd_table *database, const char *name,
                       zd_error *err)
{
    if (strlen(name) > ZD_TABLE_NAME_MAX)
        return zd_fail(err,
                       "its name would have more than %d characters; put it into 'exclude', and "
                       "list it in 'tables' with its own 'name', 'topics' and 'source'",
                       ZD_TABLE_NAME_MAX);
    int count = 0;
    ZD_EACH (registered, catalog->tables)
        count += registered->table->reader == database && !registered->table->is_database;
    return count < database->tables_max ||
           zd_fail(err,
                   "the database at %s:%d already has as many tables as 'max_tables' allows, which "
                   "is %d; raise that, or narrow 'source' or 'exclude'",
                   catalog->config->path, database->line, database->tables_max);
}

/* A table that was listed may have had more shards than a discovered one gets. */
static bool check_same_shards(const zd_catalog *catalog, const zd_catalog_entry *stored,
                              const zd_table *settings, zd_error *err)
{
    int all = catalog->config->cluster.shards;
    return all == 0 || stored == NULL || stored->key.count == 0 ||
           stored->shards == settings->shards ||
           zd_fail(
               err,
               "\"%s\" has a stored history in other shards. Add { name = \"%s\"; shards = %d; } "
               "to 'tables', and run `zipperd reload` and `zipperd load --rejected`",
               stored->name, stored->name, stored->shards > 0 ? stored->shards : all);
}

typedef struct {
    const zd_table *database;
    zd_source_name source;
    const zd_schema **out;
} discovery;

static bool discover(zd_catalog *catalog, void *context, zd_error *err)
{
    const discovery *work = context;
    const zd_table *database = work->database;
    zd_source_name source = work->source;
    ZD_SCOPED(zd_text_free) char *name = zd_table_name_for(database, source);
    const zd_registered_table *namesake = find_namesake(catalog, name);
    if (namesake != NULL)
        return take_namesake(namesake, database, source, work->out, err);
    /* A table that is no longer included still has its history under its name. */
    const zd_catalog_entry *stored = zd_catalog_entry_named(catalog, name);
    if (stored != NULL && stored->origin.table.len > 0 &&
        !zd_same_origin(database, stored->origin, source))
        return refuse_name(name, err);
    if (!check_room(catalog, database, name, err))
        return false;
    const zd_table *settings = zd_discovered_settings(catalog, name, source);
    if (!check_same_shards(catalog, stored, settings, err) ||
        !zd_catalog_register(catalog, settings, (zd_catalog_options){0}, err))
        return false;
    *work->out = catalog->tables.items[catalog->tables.count - 1].schema;
    return true;
}

static bool has_nul(zd_slice part)
{
    return part.len > 0 && memchr(part.data, '\0', part.len) != NULL;
}

bool zd_catalog_discover(const zd_schema *database, zd_source_name source, const zd_schema **out,
                         zd_error *err)
{
    if (has_nul(source.database) || has_nul(source.schema) || has_nul(source.table))
        return zd_fail(err, "the name of its source table has a NUL character");
    if (zd_catalog_change(database->catalog, discover, &(discovery){database->table, source, out},
                          err))
        return true;
    ZD_SCOPED(zd_text_free) char *text = zd_source_name_text(source);
    return zd_fail_within(err, "the source table %s gets no table", text);
}

static bool has_news(const zd_table *table, zd_source_column field)
{
    bool is_kept = false;
    ZD_EACH (column, table->columns) {
        if (!zd_column_keeps_field(column, field.name))
            continue;
        if (column->learns_type && !zd_source_type_covers(column->source_type, field.type))
            return true;
        is_kept = true;
    }
    return !is_kept && !zd_table_masks_part_of(table, field.name);
}

static bool adds_to(const zd_table *table, const zd_source_row *row)
{
    ZD_EACH (field, row->fields)
        if (has_news(table, *field))
            return true;
    return table->key.count == 0 && row->key.count > 0;
}

static bool check_can_follow(const zd_catalog_entry *entry, const zd_table *table, bool is_cluster,
                             zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *conflict = zd_catalog_entry_find_conflict(entry, table);
    if (conflict != NULL)
        return zd_fail(err,
                       "the stored history can't follow the source: %s. Correct the table's "
                       "'columns', and run `zipperd backfill --rebuild --table %s`",
                       conflict, table->name);
    ZD_SCOPED(zd_text_free) char *wider_key = zd_catalog_entry_find_wider_key(entry, table);
    return wider_key == NULL ||
           zd_fail(err,
                   "%s in the source. List that column with its new type for \"%s\" in 'tables', "
                   "and run %s",
                   wider_key, table->name,
                   is_cluster ? "`zipperd backfill --rebuild --table` for it"
                              : "`zipperd reload` and `zipperd load --rejected`");
}

static void log_changes(const zd_table *old, const zd_table *now)
{
    if (!zd_table_has_key(old)) {
        if (zd_table_has_key(now))
            zd_log(ZD_DEBUG, "table \"%s\" starts with %zu columns", now->name, now->columns.count);
        return;
    }
    for (size_t i = 0; i < now->columns.count; i++) {
        const zd_column *column = &now->columns.items[i];
        /* It may be a masked field under a new name. */
        if (i >= old->columns.count && now->masks != 0)
            zd_log(ZD_WARNING,
                   "table \"%s\" gains the %s column \"%s\", which is stored in clear; if it "
                   "needs a mask, list it with one",
                   now->name, zd_type_name(column->type).text, column->name);
        else if (i >= old->columns.count)
            zd_log(ZD_INFO, "table \"%s\" gains the %s column \"%s\"", now->name,
                   zd_type_name(column->type).text, column->name);
        else if (!zd_types_equal(old->columns.items[i].type, column->type))
            zd_log(ZD_INFO, "the column \"%s\" of table \"%s\" becomes %s", column->name, now->name,
                   zd_type_name(column->type).text);
    }
}

typedef struct {
    const zd_source_row *row;
    const zd_schema *old, *evolved;
} evolution;

static bool evolve(zd_catalog *catalog, void *context, zd_error *err)
{
    evolution *work = context;
    zd_catalog_entry *entry = zd_catalog_entry_with_id(catalog, work->old->id);
    assert(entry != NULL && work->old->table->evolve);
    work->old = work->evolved = entry->schema;
    if (!adds_to(work->old->table, work->row))
        return true;
    /* The definition starts in an arena of its own, since each of a million rows may be refused. */
    ZD_SCOPED(zd_arena_free) zd_arena trial = {0};
    const zd_table *table = zd_define_table(&trial, entry->settings, entry, work->row, err);
    if (table == NULL || !check_can_follow(entry, table, catalog->config->cluster.shards > 0, err))
        return false;
    zd_arena_absorb(&catalog->arena, &trial);
    work->evolved = zd_catalog_update(catalog, entry, table);
    return true;
}

const zd_schema *zd_catalog_evolve(const zd_schema *schema, const zd_source_row *row, zd_error *err)
{
    const zd_schema *newest = zd_catalog_schema_with_id(schema->catalog, schema->id);
    if (!adds_to(newest->table, row))
        return newest;
    evolution work = {row, schema, NULL};
    if (!zd_catalog_change(schema->catalog, evolve, &work, err))
        return NULL;
    log_changes(work.old->table, work.evolved->table);
    return work.evolved;
}
