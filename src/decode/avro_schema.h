/* A writer's schema, ready to read its data. */
#pragma once

#include "fault.h"

#include "zipperd/json/json.h"

#include <avro.h>

typedef struct {
    avro_schema_t avro;
    avro_value_iface_t *values;
    /* Avro-C drops the properties that carry Connect's types, so these are kept beside it, in the
     * form that the JSON converter sends. The list has one schema, or one for each branch of a
     * union. */
    const zd_json *connect;
    zd_json_parser *parser;
    zd_buf connect_text;
} zd_avro_schema;

/* `texts` has the schema's text, followed by the texts of the schemas that it refers to. Returns
 * NULL on failure. */
zd_avro_schema *zd_avro_schema_parse(const zd_names *texts, zd_error *err);
/* Accepts NULL. */
void zd_avro_schema_free(zd_avro_schema *schema);

/* Avro-C trusts every length and count, and would allocate whatever a corrupt datum asks for. So a
 * datum must pass this check before Avro-C reads it. */
bool zd_avro_check(avro_schema_t schema, zd_slice datum, size_t values_max, zd_fault *fault);
