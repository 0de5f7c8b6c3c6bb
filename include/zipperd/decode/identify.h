/* Identifies a message's format and source table, whichever tables read it. */
#pragma once

#include "zipperd/decode/decode.h"

/* Use from one thread at a time. It borrows the config. */
typedef struct zd_identifier zd_identifier;

zd_identifier *zd_identifier_new(const zd_config *config);
void zd_identifier_free(zd_identifier *identifier);

typedef struct {
    const char *shape;    /* such as "Debezium"; NULL if the message can't be parsed */
    const char *encoding; /* "JSON" or "Avro" */
    zd_slice source[3];   /* database, schema and table; each is empty if unknown */
    /* The precision of the log time, if the message is a change from a relational database's log.
     */
    enum { ZD_NOT_LOGGED, ZD_WHOLE_SECOND, ZD_SUBSECOND } precision;
} zd_identity;

/* The result is valid until the next call. */
zd_identity zd_identify(zd_identifier *identifier, const zd_message *message);
