/* The catalog remembers each table's id, its columns' ids, and the settings that its stored changes
 * depend on. Any thread may use it. */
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
} zd_catalog_options;

/* Updates a stored catalog, which may be NULL, for the config's tables. Refuses a config that the
 * stored changes can't follow. The catalog borrows the config. */
zd_catalog *zd_catalog_open(const zd_config *config, const json_t *stored,
                            zd_catalog_options options, zd_error *err);
/* Accepts NULL. */
void zd_catalog_free(zd_catalog *catalog);
/* The caller frees the result. */
json_t *zd_catalog_to_json(zd_catalog *catalog);

/* Every schema and name that these functions return lasts as long as the catalog. */

/* NULL for a table that must be rebuilt first. */
const zd_schema *zd_catalog_schema(zd_catalog *catalog, const zd_table *table);
/* The name of the table that now has this id, or NULL. It may have left the config. */
const char *zd_catalog_table_name(zd_catalog *catalog, uint32_t id);
/* No table has a higher id. */
uint32_t zd_catalog_last_id(zd_catalog *catalog);

/* Makes the schema of a new, empty table, which is unused until it is adopted. */
const zd_schema *zd_catalog_start_rebuild(zd_catalog *catalog, const zd_table *table);
/* Returns a schema for reading the table that a rebuild would replace. It maps each stored column
 * to the config's column of the same name. */
const zd_schema *zd_catalog_replaced_schema(zd_catalog *catalog, const zd_table *table);
/* Puts the rebuilt table in place of the old one, which becomes unused. Returns the old one's id.
 */
uint32_t zd_catalog_adopt(zd_catalog *catalog, const zd_schema *rebuilt);
/* Returns the id of some unused table, or 0. */
uint32_t zd_catalog_find_unused(zd_catalog *catalog);
/* Call once nothing is stored under the id of an unused table. */
void zd_catalog_forget(zd_catalog *catalog, uint32_t id);
