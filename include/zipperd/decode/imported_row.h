/* An imported row is a JSON object of one version's values and bounds. It comes with a description,
 * which all rows of a file share, and which its dead letter keeps for a retry. */
#pragma once

#include "zipperd/schema/catalog.h"

typedef struct {
    const char *start, *end; /* the names of the fields */
    bool end_inclusive;
} zd_import_bounds;

/* Appends a description. `fields` has the types that the file declares, if it has any. */
void zd_import_describe(zd_buf *out, zd_import_bounds bounds, const zd_source_column *fields,
                        size_t field_count);

/* The column that has the field's name, ignoring letter case, or ZD_NO_COLUMN. */
int zd_column_named(const zd_table *table, zd_slice field);
/* Whether the field fills the column. A field that has a column's name holds that column's final
 * value. So it fills other columns only if it is that column's source field too. */
bool zd_import_fills(const zd_table *table, zd_slice field, const zd_column *column);
/* Whether a column, `deleted_when` or the version itself takes the field. */
bool zd_import_takes(const zd_table *table, zd_import_bounds bounds, zd_slice field);
