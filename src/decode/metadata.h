/* The values of the names in `from` that start with "$". */
#pragma once

#include "envelope.h"

/* Zero is ready for use. */
typedef struct {
    zd_json values[ZD_METADATA_FIELDS];
    zd_buf log_time, position;
} zd_metadata;

/* The value holds until the next call for that field. Returns NULL for a source name that the
 * message omits, so that the column keeps what it had. */
const zd_json *zd_metadata_value(zd_metadata *metadata, const zd_envelope *envelope,
                                 zd_metadata_field field, zd_encoding *encoding);
void zd_metadata_free(zd_metadata *metadata);
/* Appends the position's text, which may be empty. */
void zd_put_position(zd_buf *out, const zd_envelope *envelope);
