/* What the catalog's files share. */
#pragma once

#include "definition.h"

#include "zipperd/base/thread.h"

#include <stdatomic.h>

/* A table of the config, or one that was discovered. */
typedef struct {
    const zd_table *table;   /* its newest definition */
    const zd_schema *schema; /* NULL if it must be rebuilt first */
} zd_registered_table;

struct zd_catalog {
    const zd_config *config;
    zd_catalog *original; /* the catalog itself, unless this is a draft of it */
    _Atomic uint64_t revision, postponements;

    zd_catalog_log log;       /* its `commit` is NULL unless the catalog is shared */
    pthread_mutex_t changing; /* held to change a shared catalog; guards the next member */
    json_t *followed;         /* the stored catalog that it last took in */

    pthread_mutex_t lock; /* guards the rest */
    uint32_t last_id;
    ZD_LIST(zd_catalog_entry) entries;
    ZD_LIST(zd_registered_table) tables; /* by index */
    zd_arena arena;
};

/* Runs a change with the lock held. For a shared catalog it runs on a draft, perhaps more than
 * once, and takes effect when the draft is committed. A change that fails must leave no trace. */
typedef bool zd_catalog_edit(zd_catalog *catalog, void *context, zd_error *err);
bool zd_catalog_change(zd_catalog *catalog, zd_catalog_edit *edit, void *context, zd_error *err);
/* Puts an entry into a stored catalog. */
void zd_stored_catalog_add(json_t *stored, const zd_catalog_entry *entry);

/* The caller of each of these holds the lock. The first two return NULL if there is none. */
zd_catalog_entry *zd_catalog_entry_named(const zd_catalog *catalog, const char *name);
zd_catalog_entry *zd_catalog_entry_with_id(const zd_catalog *catalog, uint32_t id);
/* Brings the entry up to a definition that its stored changes can follow. */
const zd_schema *zd_catalog_update(zd_catalog *catalog, zd_catalog_entry *entry,
                                   const zd_table *table);
/* The definition that the settings and the entry give together, or NULL. */
const zd_table *zd_define_stored(zd_catalog *catalog, const zd_table *settings,
                                 const zd_catalog_entry *entry, zd_error *err);
/* Gives the table its place and its entry. If it fails, the catalog is as it was. */
bool zd_catalog_register(zd_catalog *catalog, const zd_table *settings, zd_catalog_options options,
                         zd_error *err);
/* The settings that the config gives this source table, or NULL if no database takes it under that
 * name. The result is in the arena, and has the next index. */
const zd_table *zd_discovered_settings(zd_catalog *catalog, const char *name,
                                       zd_source_name origin);
