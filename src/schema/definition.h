/* The complete definition of a table that evolves. */
#pragma once

#include "catalog_entry.h"

/* Combines the table's settings, the columns that its entry remembers, and what a row has just
 * shown, which may be NULL. The result is in the arena. Returns NULL if they make no valid table.
 */
const zd_table *zd_define_table(zd_arena *arena, const zd_table *settings,
                                const zd_catalog_entry *entry, const zd_source_row *row,
                                zd_error *err);
