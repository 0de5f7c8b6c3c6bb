/* How the dates and numbers of a CSV file are written. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The notation of one file. With the zero value, most ambiguous values are rejected. Dead letters
 * store the notation. */
typedef struct {
    enum { ZD_DATE_ORDER_UNKNOWN, ZD_DAY_FIRST, ZD_MONTH_FIRST } date_order;
    enum { ZD_DECIMAL_MARK_UNKNOWN, ZD_DECIMAL_POINT, ZD_DECIMAL_COMMA } decimal_mark;
    bool semicolons;  /* fields are separated by ';', which suggests a decimal comma */
    bool shows_comma; /* a number in the first rows can only have a decimal comma */
    /* A row of a dump has a null that was written as an empty field or as NULL. It is not stored.
     */
    bool has_vague_null;
} zd_notation;

/* Returns the file's notation, overridden by the options that the user gave. */
static inline zd_notation zd_notation_with(zd_notation notation, zd_notation given)
{
    if (given.date_order != ZD_DATE_ORDER_UNKNOWN)
        notation.date_order = given.date_order;
    if (given.decimal_mark != ZD_DECIMAL_MARK_UNKNOWN)
        notation.decimal_mark = given.decimal_mark;
    return notation;
}

/* Packs the notation into one byte, which is stored. The zero notation packs to 0. */
static inline uint8_t zd_notation_pack(zd_notation notation)
{
    return (uint8_t)(notation.date_order | notation.decimal_mark << 2 | notation.semicolons << 4 |
                     notation.shows_comma << 5);
}

static inline zd_notation zd_notation_unpack(uint8_t byte)
{
    return (zd_notation){byte & 3, byte >> 2 & 3, byte >> 4 & 1, byte >> 5 & 1, false};
}

/* Bit flags for the notations that were seen in the values. */
enum {
    ZD_SAW_DAY_FIRST = 1 << 0,
    ZD_SAW_MONTH_FIRST = 1 << 1,
    ZD_SAW_DECIMAL_POINT = 1 << 2,
    ZD_SAW_DECIMAL_COMMA = 1 << 3,
    ZD_SAW_AMBIGUOUS_NUMBER = 1 << 4, /* a number such as 1.234, which can be read in two ways */
    ZD_SAW_SETTLED_VALUE = 1 << 5,    /* an ambiguous date or number that an option settled */
};

/* Facts about converted values that are reported to the user. */
typedef struct {
    uint64_t replaced;  /* values replaced by null or the nearest value, as `invalid` allows */
    unsigned notations; /* ZD_SAW_ bits */
} zd_value_notes;

static inline void zd_value_notes_add(zd_value_notes *total, zd_value_notes more)
{
    total->replaced += more.replaced;
    total->notations |= more.notations;
}
