/* In a dead letter, a stand-in takes the place of a masked value. It is a JSON string:
 *
 *   $zipperd-masked;LABEL=HEX;LABEL;digest=HEX
 *
 * Each label names one way of reading and masking the value, and has the masked text in hex, or no
 * text for a null. A retry takes that text as it is, so nothing is masked twice. `digest` is the
 * encrypted digest of the clear field, from which a retry gets the original's row digest.
 * Stand-ins are stored, so none of this may change. */
#pragma once

#include "convert.h"

#define ZD_STAND_IN "$zipperd-masked;"

static inline bool zd_is_stand_in(const zd_json *value)
{
    return zd_slice_starts(value->text, zd_slice_of(ZD_STAND_IN));
}

/* Whether there is one anywhere in the value, even in JSON that a string holds. */
bool zd_holds_stand_in(const zd_json *value);

/* A stand-in is written by these three, in this order. The second adds the cells of one masked
 * column. Where the value does not fit the column, it adds those that the usual fixes would give.
 */
void zd_stand_in_start(zd_buf *out);
void zd_stand_in_add(zd_buf *out, zd_converter *converter, const zd_column *column,
                     const zd_json *value, const zd_encoding *encoding, zd_source_type sent);
void zd_stand_in_finish(zd_buf *out, const zd_mask_key *key, uint64_t field_digest);

/* Appends the column's cell. Fails if the stand-in has none for the column as it is now. */
bool zd_stand_in_put_cell(const zd_converter *converter, const zd_column *column,
                          const zd_json *stand_in, zd_buf *cell, zd_error *err);
/* As zd_digest_field, but for the clear field if a stand-in tells its digest. `key` may be NULL. */
uint64_t zd_digest_clear_field(const zd_mask_key *key, uint64_t name, const zd_json *value);

/* As zd_convert, for a masked column. One that has no type reads the value as the type `sent`. */
bool zd_convert_as_masked(zd_converter *converter, const zd_column *column, const zd_json *value,
                          const zd_encoding *encoding, zd_source_type sent, zd_buf *cell,
                          zd_error *err);
