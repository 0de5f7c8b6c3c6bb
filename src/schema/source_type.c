/* Joins types, and converts cells to a wider type. */
#include "zipperd/schema/source_type.h"

#include "zipperd/schema/cell.h"

enum { int_digits = 10, long_digits = 19 };

zd_source_type zd_source_type_of(zd_type type)
{
    return (zd_source_type){type, .is_known = true,
                            .fits_double = type.kind == ZD_INT || type.kind == ZD_DOUBLE};
}

static bool is_integer(zd_type type)
{
    return type.kind == ZD_INT || type.kind == ZD_LONG;
}

static bool is_exact_number(zd_type type)
{
    return is_integer(type) || type.kind == ZD_DECIMAL;
}

static int whole_digits(zd_type type)
{
    return type.kind == ZD_DECIMAL ? type.precision - type.scale
           : type.kind == ZD_LONG  ? long_digits
                                   : int_digits;
}

static zd_type join_types(zd_type a, zd_type b, bool fit_double)
{
    if (zd_types_equal(a, b))
        return a;
    if (is_integer(a) && is_integer(b))
        return (zd_type){.kind = ZD_LONG};
    if (fit_double)
        return (zd_type){.kind = ZD_DOUBLE};
    int scale = ZD_MAX(a.scale, b.scale), digits = ZD_MAX(whole_digits(a), whole_digits(b)) + scale;
    if (is_exact_number(a) && is_exact_number(b) && digits <= ZD_DECIMAL_DIGITS_MAX)
        return (zd_type){ZD_DECIMAL, digits, scale};
    return (zd_type){.kind = ZD_STRING};
}

zd_source_type zd_source_type_join(zd_source_type a, zd_source_type b)
{
    if (!a.is_known || !b.is_known)
        return a.is_known ? a : b;
    bool fit_double = a.fits_double && b.fits_double;
    zd_type type = join_types(a.type, b.type, fit_double);
    return (zd_source_type){type, true, type.kind == ZD_DECIMAL && (a.is_unsized || b.is_unsized),
                            fit_double};
}

bool zd_source_type_covers(zd_source_type known, zd_source_type more)
{
    /* This runs for each field of each message, and nearly all have the type that is known. */
    if (known.is_known && zd_types_equal(known.type, more.type) && !more.is_unsized &&
        known.fits_double == more.fits_double)
        return true;
    zd_source_type joined = zd_source_type_join(known, more);
    return zd_types_equal(joined.type, known.type) && joined.is_known == known.is_known &&
           joined.is_unsized == known.is_unsized && joined.fits_double == known.fits_double;
}

zd_type zd_column_type_for(zd_source_type values)
{
    if (values.is_unsized)
        values.type.precision = ZD_DECIMAL_DIGITS_MAX;
    return values.is_known ? values.type : (zd_type){.kind = ZD_STRING};
}

bool zd_source_type_fits(zd_source_type values, zd_type type)
{
    return zd_types_equal(zd_column_type_for(zd_source_type_join(values, zd_source_type_of(type))),
                          type);
}

bool zd_cell_widen(zd_buf *out, zd_slice cell, zd_type old, zd_type now, const zd_zone *zone)
{
    if (!zd_cell_has_value(cell) || zd_widens_in_place(old, now)) {
        zd_put(out, cell);
    } else if (now.kind == ZD_STRING) {
        ZD_SCOPED(zd_buf_free) zd_buf text = {0};
        zd_cell_print(&text, cell, old, zone);
        zd_cell_put_bytes(out, zd_buf_slice(&text));
    } else if (now.kind == ZD_DOUBLE && is_integer(old)) {
        zd_cell_put_double(out, (double)zd_cell_long(cell));
    } else if (now.kind == ZD_DECIMAL && is_exact_number(old)) {
        zd_decimal number = {is_integer(old) ? zd_cell_long(cell) : zd_cell_unscaled(cell),
                             old.scale};
        zd_int128 unscaled;
        if (!zd_decimal_rescale(number, now.scale, now.precision, &unscaled))
            return false;
        zd_cell_put_decimal(out, unscaled);
    } else {
        return false;
    }
    return true;
}
