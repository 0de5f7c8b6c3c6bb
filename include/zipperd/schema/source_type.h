/* How types widen:
 *
 *   int ─► long ─► decimal ─► decimal with more digits or scale ─► string ◄─ any other type
 *    └───────┴─► double, while a double holds each of the integers exactly
 *
 * The join of two types is the narrowest that holds the values of both. It is commutative and
 * associative, so a column's type does not depend on the order in which its values arrive. */
#pragma once

#include "zipperd/config/config.h"

/* Describes any value of the type. */
zd_source_type zd_source_type_of(zd_type type);
zd_source_type zd_source_type_join(zd_source_type a, zd_source_type b);
/* Whether joining `more` would change nothing. */
bool zd_source_type_covers(zd_source_type known, zd_source_type more);
/* The type of a column for these values. While nothing is known, that is string. */
zd_type zd_column_type_for(zd_source_type values);
/* Whether a column of that type holds all these values. */
bool zd_source_type_fits(zd_source_type values, zd_type type);

static inline bool zd_types_equal(zd_type a, zd_type b)
{
    return a.kind == b.kind && a.precision == b.precision && a.scale == b.scale;
}

/* Whether a cell or a key of type `old` means the same in the wider type `now`. These are also the
 * only changes of type that Iceberg allows a field. */
static inline bool zd_widens_in_place(zd_type old, zd_type now)
{
    return (old.kind == now.kind && old.scale == now.scale) ||
           (old.kind == ZD_INT && now.kind == ZD_LONG);
}

/* Appends a cell's value as a cell of a wider type. Returns false if that does not hold it. */
bool zd_cell_widen(zd_buf *out, zd_slice cell, zd_type old, zd_type now, const zd_zone *zone);
