/* An output's layout is what all of its files have in common: their format, their fields and their
 * partitioning. The only change that leaves the files in place is to append columns. */
#pragma once

#include "file_shape.h"

/* It is never 0. */
uint64_t zd_layout_digest(const zd_file_shape *shape);
/* If the shape is that of the listing with more columns after the table's last one, this gives the
 * listing the shape's layout, marks its files as missing those columns, and returns their number.
 * The caller then updates the listing's columns. Otherwise it returns 0. */
size_t zd_layout_append_columns(zd_output_listing *listing, const zd_file_shape *shape);
