/* The catalog remembers each table's id, its columns' ids, and the settings that its stored changes
 * depend on. It also holds the tables that were discovered, and the definitions of those that
 * evolve. A definition never changes, but a newer one may take its place. Any thread may use it. */
#pragma once

#include "zipperd/base/document.h"
#include "zipperd/schema/schema.h"

typedef struct zd_catalog zd_catalog;

typedef struct {
    /* The name of a table that is about to be rebuilt, or "" for all, or NULL for none. The config
     * of such a table may differ in ways that its stored changes can't follow. */
    const char *rebuilding;
    /* Says whether anything is stored under a table's id. If it is NULL, something is. */
    bool (*has_changes)(void *context, uint32_t table_id, bool *out, zd_error *err);
    void *context;
    bool may_widen_keys, may_add_masks; /* the caller heeds a schema's stored_key_types */
    bool keeps_shards;                  /* the stored keys can't move to other shards */
} zd_catalog_options;

/* Updates a stored catalog, which may be NULL, for the config's tables. Refuses a config that the
 * stored changes can't follow. The catalog borrows the config. */
zd_catalog *zd_catalog_open(const zd_config *config, const json_t *stored,
                            zd_catalog_options options, zd_error *err);
/* Accepts NULL. */
void zd_catalog_free(zd_catalog *catalog);
/* The caller frees the result. */
json_t *zd_catalog_to_json(zd_catalog *catalog);
/* Grows whenever a table is discovered or evolves. Save the catalog before any change that it has
 * decoded since is stored or published. */
uint64_t zd_catalog_revision(const zd_catalog *catalog);

/* Where several processes keep one catalog. Each commits a definition there before it uses it. */
typedef struct {
    void *context;
    /* Returns the newest stored catalog that it knows, or NULL. After a conflict, that is a newer
     * one. The caller ends with zd_document_release. */
    json_t *(*read)(void *context, zd_error *err);
    /* `changes` is a stored catalog that has only the new entries. This fails with
     * ZD_ERROR_CONFLICT if the stored one has changed since `seen` was read. */
    bool (*commit)(void *context, const json_t *seen, json_t *changes, zd_error *err);
    /* The config may not be that of the others, so their tables are not followed. */
    bool has_own_config;
} zd_catalog_log;

/* `stored` is what the catalog was opened from. From now on, a function that would change the
 * catalog fails with ZD_ERROR_RETRY if it can't commit that to the log. */
void zd_catalog_share(zd_catalog *catalog, zd_catalog_log log, json_t *stored);
/* Takes in what the other processes have committed. */
bool zd_catalog_follow(zd_catalog *catalog, zd_error *err);
/* How often a change has failed with ZD_ERROR_RETRY. */
uint64_t zd_catalog_postponements(const zd_catalog *catalog);

/* What it takes to route a table's changes and to check them, with or without its config. */
typedef struct {
    uint32_t layouts; /* 0 if there is no such table */
    int shards;       /* as in zd_table */
} zd_stored_table;

typedef ZD_LIST(zd_stored_table) zd_stored_tables;

/* Replaces the list with one that has an item for each id that was ever given out, and for 0. */
void zd_catalog_list_stored(zd_catalog *catalog, zd_stored_tables *out);

/* The stored entry of a table that has only ever had this schema. The caller frees it. */
json_t *zd_schema_to_json(const zd_schema *schema);
/* The `masks` of the table that has this entry as text. Accepts NULL. */
uint64_t zd_masks_of_definition(const char *definition);
/* Fails if the config has lost a mask of this stored entry, or its mask_key. */
bool zd_check_stored_masks(const zd_config *config, const char *name, const json_t *stored,
                           zd_error *err);
/* Whether the table's config changes or removes masks of this stored entry, and masks no field
 * that was in clear. Only a rebuild can follow that. */
bool zd_only_replaces_masks(const zd_config *config, const zd_table *table, const json_t *stored);
/* Whether the stored changes have values or digests that the config's masks have yet to cover. */
bool zd_schema_lacks_masks(const zd_schema *schema);

/* Every table, schema and name that these functions return lasts as long as the catalog. */

typedef ZD_LIST(const zd_table *) zd_tables;

/* The listed tables, and then the discovered ones. Some may have no key yet. */
zd_tables zd_catalog_tables(zd_catalog *catalog);
void zd_tables_free(zd_tables *tables);
/* Returns NULL if there is no such table. The error then suggests a close name, if there is one. */
const zd_table *zd_catalog_table(zd_catalog *catalog, const char *name, zd_error *err);
/* The newest schema, whose table may be newer than the given one. It is NULL for a table that must
 * be rebuilt first. */
const zd_schema *zd_catalog_schema(zd_catalog *catalog, const zd_table *table);
/* The same for the table that has this id, even if it is still being rebuilt. */
const zd_schema *zd_catalog_schema_with_id(zd_catalog *catalog, uint32_t id);
/* The name of the table that now has this id, or NULL. It may have left the config. */
const char *zd_catalog_table_name(zd_catalog *catalog, uint32_t id);
/* The same, but NULL for a discovered table, whose offsets are those of its database. */
const char *zd_catalog_reader_name(zd_catalog *catalog, uint32_t id);
/* No table has a higher id. */
uint32_t zd_catalog_last_id(zd_catalog *catalog);

/* Finds or adds the table for a source table that the database takes. *out is NULL if a listed
 * table reads that source table instead. */
bool zd_catalog_discover(const zd_schema *database, zd_source_name source, const zd_schema **out,
                         zd_error *err);

typedef struct {
    const char *name;
    zd_source_type type;
} zd_source_column;

/* What one row shows of its source table. */
typedef struct {
    ZD_LIST(zd_source_column) fields;
    zd_texts key; /* the names of the key's fields, if the message declares them */
} zd_source_row;

/* Returns a schema of the same table that has room for all of the row, or NULL if there is none. */
const zd_schema *zd_catalog_evolve(const zd_schema *schema, const zd_source_row *row,
                                   zd_error *err);

/* Makes the schema of a new, empty table, which is unused until it is adopted. Returns NULL on
 * failure. */
const zd_schema *zd_catalog_start_rebuild(zd_catalog *catalog, const zd_table *table,
                                          zd_error *err);
/* The same for a table that has stored_key_types, but the new one has the same column lists. */
const zd_schema *zd_catalog_start_copy(zd_catalog *catalog, const zd_table *table);
/* Has such a table's entry describe its converted changes, for a copy into another state. */
void zd_catalog_convert_in_place(zd_catalog *catalog, const zd_table *table);
/* Returns a schema for reading the table that a rebuild would replace. It maps each stored column
 * to the config's column of the same name. */
const zd_schema *zd_catalog_replaced_schema(zd_catalog *catalog, const zd_table *table);
/* `entry` and `other` are stored entries that have both grown from `base`. Returns a copy of the
 * first in which no new column has an id that the other gave to a different column. */
json_t *zd_stored_entry_rebase(const json_t *entry, const json_t *base, const json_t *other);
/* Puts the rebuilt table in place of the old one, which becomes unused. Returns the old one's id.
 */
uint32_t zd_catalog_adopt(zd_catalog *catalog, const zd_schema *rebuilt);
/* Returns the id of some unused table, or 0. */
uint32_t zd_catalog_find_unused(zd_catalog *catalog);
/* Call once nothing is stored under the id of an unused table. */
void zd_catalog_forget(zd_catalog *catalog, uint32_t id);
