/* The named types of an Avro schema: records, enums and fixeds. */
#pragma once

#include <jansson.h>

/* This bounds the stack, since references can nest schemas more deeply than any one text does. */
enum { ZD_AVRO_SCHEMA_DEPTH_MAX = 2048 };

/* Adds each type that the schema defines, at any depth, to the object `named`, under its full name.
 * The schema is rewritten to use full names throughout. */
void zd_avro_collect_names(json_t *schema, json_t *named);
/* The definition that a type refers to by name, or else the type itself. */
json_t *zd_avro_definition(json_t *type, const json_t *named);
/* A copy in which the first use of each name is its definition, so that it needs no other schema.
 * NULL if it is nested too deeply. */
json_t *zd_avro_self_contained(json_t *schema, const json_t *named);
