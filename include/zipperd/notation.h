/* How the dates and numbers of a CSV file are written. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What is known of the file. Zero leaves ambiguous values unread. Dead letters store these. */
typedef struct {
    enum { ZD_DATE_ORDER_UNKNOWN, ZD_DAY_FIRST, ZD_MONTH_FIRST } date_order;
    enum { ZD_DECIMAL_MARK_UNKNOWN, ZD_DECIMAL_POINT, ZD_DECIMAL_COMMA } decimal_mark;
    bool semicolons;  /* separate the fields, which hints at a decimal comma */
    bool shows_comma; /* a number in the first rows can only have a decimal comma */
} zd_notation;

/* What is known of a file, with what the user has said taking precedence. */
static inline zd_notation zd_notation_with(zd_notation notation, zd_notation given)
{
    if (given.date_order != ZD_DATE_ORDER_UNKNOWN)
        notation.date_order = given.date_order;
    if (given.decimal_mark != ZD_DECIMAL_MARK_UNKNOWN)
        notation.decimal_mark = given.decimal_mark;
    return notation;
}

/* As one byte, which is stored. That of the zero notation is 0. */
static inline uint8_t zd_notation_pack(zd_notation notation)
{
    return (uint8_t)(notation.date_order | notation.decimal_mark << 2 | notation.semicolons << 4 |
                     notation.shows_comma << 5);
}

static inline zd_notation zd_notation_unpack(uint8_t byte)
{
    return (zd_notation){byte & 3, byte >> 2 & 3, byte >> 4 & 1, byte >> 5 & 1};
}

/* What the values themselves showed, as bits. */
enum {
    ZD_SAW_DAY_FIRST = 1 << 0,
    ZD_SAW_MONTH_FIRST = 1 << 1,
    ZD_SAW_DECIMAL_POINT = 1 << 2,
    ZD_SAW_DECIMAL_COMMA = 1 << 3,
    ZD_SAW_AMBIGUOUS_NUMBER = 1 << 4, /* such as 1.234, which was read all the same */
    ZD_SAW_SETTLED_VALUE = 1 << 5,    /* an ambiguous date or number that an option settled */
};

/* What the user should hear of values that were converted. */
typedef struct {
    uint64_t replaced;  /* by null or the nearest value, as `invalid` allows */
    unsigned notations; /* ZD_SAW_ bits */
} zd_value_notes;

static inline void zd_value_notes_add(zd_value_notes *total, zd_value_notes more)
{
    total->replaced += more.replaced;
    total->notations |= more.notations;
}
