/* A writer's schema, ready to read its data. */
#pragma once

#include "envelope.h"
#include "fault.h"

#include "zipperd/schema/avro_type.h"

typedef struct {
    const zd_avro_type *root;
    zd_arena arena;
    uint64_t serial; /* no other schema of this process has it */
    /* Connect's types, in the form that the JSON converter sends. The list has one schema, or one
     * for each branch of a union. */
    const zd_json *connect;
    zd_json_parser *parser;
    zd_buf connect_text;
} zd_avro_schema;

/* `texts` has the schema's text, followed by the texts of the schemas that it refers to. Returns
 * NULL on failure. */
zd_avro_schema *zd_avro_schema_parse(const zd_names *texts, zd_error *err);
/* Accepts NULL. */
void zd_avro_schema_free(zd_avro_schema *schema);
