/* Digests of what the source sent. They are stored, so no definition here may ever change.
 *
 * A row's digest is the sum of its fields'. It does not depend on their order, on the letter case
 * of their names, on blanks or escapes, or on the config. */
#pragma once

#include "zipperd/chain/change.h"
#include "zipperd/json/json.h"

/* Ignores the case of A to Z. */
uint64_t zd_digest_name(zd_slice name);
uint64_t zd_digest_field(uint64_t name, const zd_json *value);

/* Returns a row's digest from the sum of its fields' digests. Zero is reserved to mean no row. */
static inline uint64_t zd_digest_row(uint64_t sum)
{
    return sum != 0 ? sum : ZD_EMPTY_ROW;
}
