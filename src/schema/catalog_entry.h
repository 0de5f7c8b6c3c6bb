/* What the catalog remembers of one table. All of it is in the catalog's arena. */
#pragma once

#include "zipperd/schema/catalog.h"

typedef struct {
    int id;
    const char *name;
    zd_source_type values;
    zd_texts fields; /* whose values it keeps as they are; see zd_column_keeps_field */
    bool is_unseen;  /* the config names it, and no row has had a value for it */
    zd_mask mask;
    zd_source_type clear_values; /* the declared type of a masked column, if it has one */
} zd_stored_column;

/* One version of a table's column list. */
typedef struct {
    uint64_t reading;   /* a digest of the settings that say how the columns are read */
    bool is_extensible; /* as in zd_layout */
    zd_stored_column *items;
    size_t count;
} zd_stored_layout;

typedef struct {
    const char *name; /* NULL if it is unused: a rebuild in progress, or what a rebuild replaced */
    uint32_t id;
    const char *timezone, *deleted_field; /* the second may be empty */
    zd_texts key;                         /* empty until it is known */
    int last_column_id;
    struct {
        zd_stored_layout *items;
        size_t count;
    } layouts;             /* oldest first */
    zd_source_name origin; /* its table is empty unless the table was discovered */
    int shards;            /* as in zd_table */
    uint64_t masks;        /* as in zd_table */
    uint64_t mask_check;   /* as in zd_schema */

    /* These two are not stored, and are NULL for a table that has left the config. */
    const zd_table *settings;
    const zd_schema *schema;
} zd_catalog_entry;

/* Looks in the newest layout. Returns NULL if the column is not there. */
const zd_stored_column *zd_catalog_entry_column(const zd_catalog_entry *entry, const char *name);
/* Builds the entry for the table as it is defined now. Columns keep their ids where they can.
 * If the id is that of `old`, the entry keeps its earlier layouts too. */
zd_catalog_entry zd_catalog_entry_follow(zd_arena *arena, const zd_catalog_entry *old,
                                         const zd_table *table, uint32_t id);
/* The entry of a table that has only ever had this schema. */
zd_catalog_entry zd_catalog_entry_of(zd_arena *arena, const zd_schema *schema);
/* Describes a change of the definition that the stored changes can't follow, or returns NULL. The
 * caller frees the text. */
char *zd_catalog_entry_find_conflict(const zd_catalog_entry *entry, const zd_table *table);
/* Likewise describes a widening that changes the encoding of the keys. There must be no conflict.
 */
char *zd_catalog_entry_find_wider_key(const zd_catalog_entry *entry, const zd_table *table);
/* Sets the schema's stored_key_types and stored_key_masks. */
void zd_catalog_entry_describe_key(zd_arena *arena, const zd_catalog_entry *entry,
                                   zd_schema *schema);
/* A column that the entry lacks gets the id 0, which no stored column has. */
zd_schema *zd_catalog_entry_schema(zd_arena *arena, const zd_catalog_entry *entry,
                                   const zd_table *table);

/* catalog_masks.c */
/* A `string` column takes a value as its producer writes it. Only a whole number is sure to be
 * written as its stored cell is printed, and a key with two spellings would have two chains. */
bool zd_keeps_spelling(zd_type old, zd_type now);
/* These two are parts of zd_catalog_entry_find_conflict. */
char *zd_find_mask_conflict(const zd_stored_column *stored, const zd_column *column);
char *zd_find_mask_key_conflict(const zd_catalog_entry *entry, const zd_table *table);
/* `column` gets the stored one's values, and may be NULL. */
bool zd_lacks_mask(const zd_stored_column *stored, const zd_table *table, const zd_column *column);
/* Has an entry describe its changes as they are once converted. The schema is the entry's. */
void zd_catalog_entry_apply_masks(zd_arena *arena, zd_catalog_entry *entry,
                                  const zd_schema *schema);

/* catalog_json.c */
json_t *zd_catalog_entry_to_json(const zd_catalog_entry *entry);
zd_catalog_entry zd_catalog_entry_from_json(zd_arena *arena, const char *name, const json_t *json);
