/* A client of a schema registry with Confluent's REST interface, and of Apicurio's own interface
 * for the ids that only it knows. Use from one thread at a time. */
#pragma once

#include "zipperd/base/file.h"
#include "zipperd/config/config.h"
#include "zipperd/decode/schema_id.h"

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
/* Whether the URL is that of Apicurio's Confluent-compatible interface. */
bool zd_registry_is_apicurio(const zd_registry *registry);
/* Appends the text of an Avro schema, followed by the texts of the schemas that it refers to.
 * Returns ZD_REFUSED only for an error about the schema itself. A wrong URL or wrong credentials
 * give ZD_UNAVAILABLE. */
zd_outcome zd_registry_fetch(zd_registry *registry, zd_schema_id id, zd_names *schemas,
                             zd_error *err);
