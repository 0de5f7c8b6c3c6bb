/* A field of an imported row that has a column's name holds that column's final value, and takes
 * the place of its source field. */
#pragma once

#include "zipperd/config/config.h"
#include "zipperd/json/json.h"

/* Both lists have an item for each column, and then one for deleted_when. */
typedef struct {
    const zd_column *columns; /* from zd_final_columns */
    const zd_json **values;   /* NULL where the source row counts */
    const zd_json *row;
} zd_final_values;

/* The table's columns as they read such values. The result is in the arena. */
const zd_column *zd_final_columns(const zd_table *table, zd_arena *arena);
/* Whether the row is one of zipperd's own zipper files. */
bool zd_is_own_row(const zd_json *row);
/* Whether the value is one that zipperd wrote for a column with that mask. */
bool zd_is_masked_already(const zd_column *column, const zd_json *row, const zd_json *value);
