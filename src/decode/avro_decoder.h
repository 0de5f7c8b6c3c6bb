/* Avro in Confluent's framing: a zero byte, a schema's id, then a datum. */
#pragma once

#include "envelope.h"
#include "fault.h"
#include "registry.h"

/* Remembers the schemas that it has met. Use from one thread at a time. */
typedef struct zd_avro_decoder zd_avro_decoder;

/* JSON never starts with a zero byte. */
static inline bool zd_is_framed_avro(zd_slice bytes)
{
    return bytes.len > 0 && bytes.data[0] == 0;
}

/* Borrows the registry, which is NULL if none is configured. */
zd_avro_decoder *zd_avro_decoder_new(zd_registry *registry, size_t values_max);
void zd_avro_decoder_free(zd_avro_decoder *decoder);
/* The contents are valid until the next call. */
zd_outcome zd_avro_decode(zd_avro_decoder *decoder, zd_slice framed, zd_contents *out,
                          zd_fault *fault);
