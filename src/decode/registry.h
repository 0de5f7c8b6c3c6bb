/* A client of a schema registry with Confluent's REST interface. Use from one thread at a time. */
#pragma once

#include "zipperd/config.h"
#include "zipperd/file.h"

typedef struct zd_registry zd_registry;

typedef enum {
    ZD_READ,
    ZD_REFUSED,     /* asking again would not help */
    ZD_UNAVAILABLE, /* it might */
} zd_outcome;

/* Borrows the settings, and is NULL if they have no URL. That may hold a password, so no error
 * shows it. */
zd_registry *zd_registry_new(const zd_registry_settings *settings);
/* Accepts NULL. */
void zd_registry_free(zd_registry *registry);
/* Appends the text of an Avro schema, and then those of the schemas that it refers to. Only an
 * answer about the schema itself is a refusal: a fault in the URL or the credentials is not. */
zd_outcome zd_registry_fetch(zd_registry *registry, uint32_t id, zd_names *schemas, zd_error *err);
