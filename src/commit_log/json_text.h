/* A manifest is printed piece by piece, so that the entry of an unchanged file costs only a copy of
 * its cached text. These functions join the pieces, and read the values that several parts have. */
#pragma once

#include "zipperd/base/clock.h"
#include "zipperd/base/document.h"

#include <assert.h>

/* Prints all of the object but its closing brace, and frees it. */
static inline void zd_print_open(zd_buf *out, json_t *object)
{
    zd_document_print(out, object, JSON_COMPACT);
    out->len--;
    json_decref(object);
}

/* Replaces the comma after the last item, if there is an item, with the closing brackets. */
static inline void zd_end_list(zd_buf *out, const char *brackets)
{
    assert(out->data != NULL && out->len > 0);
    out->len -= out->data[out->len - 1] == ',';
    zd_put(out, zd_slice_of(brackets));
}

/* A missing number is 0. */
static inline bool zd_instant_from_json(const json_t *milliseconds, int64_t *out)
{
    json_int_t value = json_integer_value(milliseconds);
    if (value < ZD_TIME_MIN / ZD_MILLISECOND || value > ZD_TIME_MAX / ZD_MILLISECOND)
        return false;
    *out = value * ZD_MILLISECOND;
    return true;
}
