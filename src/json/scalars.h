/* Reads numbers, true, false and null, which both the general parser and the templates do. */
#pragma once

#include "zipperd/json/json.h"

/* Skips digits eight bytes at a time, which the padding allows. In `others`, a byte's top bit is
 * set if the byte is not a digit. */
static inline const char *zd_past_digits(const char *at)
{
    static const uint64_t each = 0x0101010101010101;
    for (uint64_t word;; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word);
        uint64_t others = ((word - '0' * each) | (word + (0x7f - '9') * each)) & 0x80 * each;
        if (others != 0)
            return at + __builtin_ctzll(others) / 8;
    }
}

/* Returns the end of the number, or NULL if the text is not a number. */
static inline const char *zd_past_number(const char *at)
{
    const char *digits = at + (*at == '-');
    at = *digits == '0' ? digits + 1 : zd_past_digits(digits);
    if (at != digits && *at == '.') {
        digits = at + 1;
        at = zd_past_digits(digits);
    }
    if (at != digits && (*at == 'e' || *at == 'E')) {
        digits = at + 1 + (at[1] == '+' || at[1] == '-');
        at = zd_past_digits(digits);
    }
    return at != digits ? at : NULL;
}

/* Sets the type of the scalar that starts here and is no string. Returns its end, or NULL if there
 * is none. The text must go on with a bracket, which bounds the search. */
static inline const char *zd_past_word(const char *at, zd_json_type *type)
{
    if (memcmp(at, "null", 4) == 0) {
        *type = ZD_JSON_NULL;
        return at + 4;
    }
    if (memcmp(at, "true", 4) == 0 || memcmp(at, "false", 5) == 0) {
        *type = ZD_JSON_BOOLEAN;
        return at + (*at == 't' ? 4 : 5);
    }
    *type = ZD_JSON_NUMBER;
    return zd_past_number(at);
}
