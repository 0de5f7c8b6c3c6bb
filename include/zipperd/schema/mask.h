/* Turns clear values into masked ones. */
#pragma once

#include "zipperd/config/masks.h"
#include "zipperd/schema/cell.h"

/* Appends the column's cell for a clear cell of this type. A value is masked as zd_cell_print
 * writes it and, if it is JSON, without its spacing. Hashes are stored, so that may never change.
 */
void zd_cell_mask(zd_buf *out, zd_slice cell, zd_type type, bool is_json, const zd_table *table,
                  const zd_column *column);
/* The same for a cell that was stored before the column had its mask, possibly in a narrower type.
 * Returns false if the column's declared type does not hold it. */
bool zd_cell_mask_stored(zd_buf *out, zd_slice cell, zd_type type, bool is_json,
                         const zd_table *table, const zd_column *column);
/* Whether the mask can give this text. */
bool zd_is_masked_text(zd_mask mask, zd_slice text);
