/* Avro whose schema is in a registry. The schema's id is in a Kafka header, or else the message is
 * framed: a zero byte, the id, then the datum. */
#pragma once

#include "envelope.h"
#include "fault.h"
#include "registry.h"

/* Remembers the schemas that it has met. Use from one thread at a time. */
typedef struct zd_avro_decoder zd_avro_decoder;

/* JSON never starts with a zero byte. */
static inline bool zd_is_avro(zd_slice bytes, zd_schema_id header_id)
{
    return header_id.kind != ZD_NO_SCHEMA_ID || (bytes.len > 0 && bytes.data[0] == 0);
}

/* Borrows the registry, which is NULL if none is configured. */
zd_avro_decoder *zd_avro_decoder_new(zd_registry *registry, size_t values_max);
void zd_avro_decoder_free(zd_avro_decoder *decoder);
/* The contents are valid until the next call. */
zd_outcome zd_avro_decode(zd_avro_decoder *decoder, zd_slice bytes, zd_schema_id header_id,
                          zd_contents *out, zd_fault *fault);
