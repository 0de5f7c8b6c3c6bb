/* Keeps a mapping for each discovered table, and remembers where each source table's rows go. */
#include "database.h"

#include "mapping.h"

#include <stdlib.h>

/* A source may use data as table names, and those that are not taken count here too. */
enum { routes_max = 200000 };

typedef struct {
    bool is_set;
    uint64_t source_table;
    zd_mapping *mapping; /* NULL if the rows are not taken */
    char *refusal;       /* or why they can't be */
} route;

struct zd_database {
    const zd_schema *schema;
    pthread_mutex_t lock; /* guards the rest */
    /* A hash table by the source table's digest: open addressing, at most half full. */
    route *routes;
    size_t route_count, route_slots;
    zd_mappings mappings; /* by the table's index; NULL for other tables */
};

zd_database *zd_database_new(const zd_schema *schema)
{
    zd_database *database = zd_alloc(1, sizeof *database);
    *database = (zd_database){schema, .lock = PTHREAD_MUTEX_INITIALIZER};
    return database;
}

static void forget_routes(zd_database *database)
{
    for (size_t i = 0; i < database->route_slots; i++)
        free(database->routes[i].refusal);
    free(database->routes);
    database->routes = NULL;
    database->route_count = database->route_slots = 0;
}

void zd_mapping_forget_tables(zd_mapping *mapping)
{
    zd_database *database = mapping->database;
    ZD_LOCK(&database->lock);
    forget_routes(database);
    ZD_EACH (each, database->mappings)
        zd_mapping_free(*each);
    database->mappings.count = 0;
}

void zd_database_free(zd_database *database)
{
    if (database == NULL)
        return;
    forget_routes(database);
    ZD_EACH (each, database->mappings)
        zd_mapping_free(*each);
    free(database->mappings.items);
    free(database);
}

static zd_mapping *mapping_of(zd_database *database, const zd_schema *schema)
{
    size_t index = schema->table->index;
    while (database->mappings.count <= index)
        ZD_PUSH(database->mappings, NULL);
    if (database->mappings.items[index] == NULL)
        database->mappings.items[index] = zd_mapping_new(schema, NULL);
    return database->mappings.items[index];
}

zd_mapping *zd_mapping_of_discovered(zd_mapping *mapping, const zd_schema *schema)
{
    ZD_LOCK(&mapping->database->lock);
    return mapping_of(mapping->database, schema);
}

void zd_mapping_list_tables(zd_mapping *mapping, zd_mappings *out)
{
    if (mapping->database == NULL) {
        ZD_PUSH(*out, mapping);
        return;
    }
    ZD_LOCK(&mapping->database->lock);
    ZD_EACH (each, mapping->database->mappings)
        if (*each != NULL)
            ZD_PUSH(*out, *each);
}

/* The route is not set if the table can't be discovered just now. */
static route new_route(zd_database *database, const zd_envelope *envelope, zd_error *err)
{
    route made = {true, .source_table = envelope->change.source_table};
    zd_source_name source = zd_envelope_source(envelope);
    const zd_schema *schema = NULL;
    if (!zd_table_takes_source(database->schema->table, source))
        return made;
    if (zd_catalog_discover(database->schema, source, &schema, err))
        made.mapping = schema ? mapping_of(database, schema) : NULL;
    else if (err->kind == ZD_ERROR_RETRY)
        made.is_set = false;
    else
        made.refusal = zd_format("%s", err->text);
    return made;
}

/* Returns the slot that has the source table, or else the free slot where it belongs. */
static route *slot_of(const zd_database *database, uint64_t source_table)
{
    for (size_t at = source_table >> 32;; at++) {
        route *slot = &database->routes[at & (database->route_slots - 1)];
        if (!slot->is_set || slot->source_table == source_table)
            return slot;
    }
}

static void make_room(zd_database *database)
{
    if (database->route_count == routes_max)
        forget_routes(database);
    if (2 * database->route_count < database->route_slots)
        return;
    route *old = database->routes;
    size_t old_slots = database->route_slots;
    database->route_slots = ZD_MAX(2 * old_slots, 16);
    database->routes = zd_alloc(database->route_slots, sizeof(route));
    for (size_t i = 0; i < old_slots; i++)
        if (old[i].is_set)
            *slot_of(database, old[i].source_table) = old[i];
    free(old);
}

static const route *find_route(zd_database *database, const zd_envelope *envelope, zd_error *err)
{
    make_room(database);
    route *slot = slot_of(database, envelope->change.source_table);
    if (!slot->is_set) {
        *slot = new_route(database, envelope, err);
        database->route_count += slot->is_set;
    }
    return slot;
}

bool zd_database_find(zd_database *database, const zd_envelope *envelope, zd_mapping **out,
                      zd_error *err)
{
    *out = NULL;
    if (envelope->table.len == 0)
        return zd_fail(err, "it names no source table, so no table can be discovered for it; %s",
                       envelope->flattened ? "add db and table to Debezium's add.fields"
                                           : "load it with --table");
    ZD_LOCK(&database->lock);
    const route *found = find_route(database, envelope, err);
    *out = found->mapping;
    return found->is_set && (found->refusal == NULL || zd_fail(err, "%s", found->refusal));
}
