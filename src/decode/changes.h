/* Converts an envelope's rows to changes of one table. */
#pragma once

#include "image.h"

/* Working memory. Use from one thread at a time. */
typedef struct zd_changer zd_changer;

/* A message on its way to a sink. */
typedef struct {
    const zd_message *message;
    const zd_envelope *envelope;
    const zd_decode_sink *sink;
    /* Parses the Kafka key on demand, since few rows need it. The payload is NULL if the key is
     * unusable. */
    zd_contents (*read_key)(void *context, const zd_envelope *envelope);
    void *context;
    bool may_be_masked; /* some table has a mask, so only the value of a column may be quoted */
} zd_parsed_message;

zd_changer *zd_changer_new(size_t nodes_max);
void zd_changer_free(zd_changer *changer);
zd_value_notes zd_changer_deliver(zd_changer *changer, const zd_parsed_message *parsed,
                                  const zd_mapping *mapping);
