/* What catalog.c and discovery.c share. */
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
    _Atomic uint64_t revision;
    pthread_mutex_t lock; /* guards the rest */
    uint32_t last_id;
    ZD_LIST(zd_catalog_entry) entries;
    ZD_LIST(zd_registered_table) tables; /* by index */
    zd_arena arena;
};

/* The caller of each of these holds the lock. The first two return NULL if there is none. */
zd_catalog_entry *zd_catalog_entry_named(const zd_catalog *catalog, const char *name);
zd_catalog_entry *zd_catalog_entry_with_id(const zd_catalog *catalog, uint32_t id);
/* Brings the entry up to a definition that its stored changes can follow. */
const zd_schema *zd_catalog_update(zd_catalog *catalog, zd_catalog_entry *entry,
                                   const zd_table *table);
/* Gives the table its place and its entry. If it fails, the catalog is as it was. */
bool zd_catalog_register(zd_catalog *catalog, const zd_table *settings, zd_catalog_options options,
                         zd_error *err);
/* The settings that the config gives this source table, or NULL if no database takes it under that
 * name. The result is in the arena, and has the next index. */
const zd_table *zd_discovered_settings(zd_catalog *catalog, const char *name,
                                       zd_source_name origin);
