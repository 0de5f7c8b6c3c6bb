/* A client of a schema registry with Confluent's REST interface. Use from one thread at a time. */
#pragma once

#include "zipperd/base/file.h"
#include "zipperd/config/config.h"

typedef struct zd_registry zd_registry;

typedef enum {
    ZD_READ,
    ZD_REFUSED,     /* asking again would not help */
    ZD_UNAVAILABLE, /* a later request may succeed */
} zd_outcome;

/* Borrows the settings. Returns NULL if they have no URL. The URL may contain a password, so no
 * error message shows it. */
zd_registry *zd_registry_new(const zd_registry_settings *settings);
/* Accepts NULL. */
void zd_registry_free(zd_registry *registry);
/* Appends the text of an Avro schema, followed by the texts of the schemas that it refers to.
 * Returns ZD_REFUSED only for an error about the schema itself. A wrong URL or wrong credentials
 * give ZD_UNAVAILABLE. */
zd_outcome zd_registry_fetch(zd_registry *registry, uint32_t id, zd_names *schemas, zd_error *err);
