/* Finds some columns' values in a message that a table has rejected. */
#pragma once

#include "zipperd/decode/decode.h"

typedef struct {
    void *context;
    /* Takes the values of one row, encoded as a row key. An update that changes them gives both the
     * old and the new ones. */
    void (*values)(void *context, int row, zd_slice key, int64_t log_time);
    /* Takes a row whose values can't be decoded, or ZD_ANY_ROW for the whole message. */
    void (*unreadable)(void *context, int row);
} zd_probe_sink;

/* Decodes the message as if the table had only these columns. The message needs no padding. Neither
 * callback is called for a message without rows, or of another source table. It fails only as
 * zd_decode does. */
bool zd_probe_message(zd_decoder *decoder, zd_message message, const zd_table *table,
                      const int *columns, size_t count, const zd_probe_sink *sink, zd_error *err);

typedef ZD_LIST(zd_slice) zd_slices;

/* For text that can't be decoded at all, these guess at a field's values. The first adds the values
 * that follow the field's name. The second adds every piece that may be a value, but with `numeric`
 * none that follows another name. The results point into the text or the arena. */
void zd_guess_named_values(zd_slice text, const char *field, zd_arena *arena, zd_slices *out);
void zd_guess_any_values(zd_slice text, bool numeric, zd_slices *out);
