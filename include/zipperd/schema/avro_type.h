/* An Avro schema, of a message or of a file. Avro-C's form of it would lack the logical types. */
#pragma once

#include "zipperd/base/document.h"
#include "zipperd/schema/logical_type.h"

typedef struct zd_avro_type zd_avro_type;

/* A field of a record, a symbol of an enum, a branch of a union, or the items of an array or map.
 */
typedef struct {
    zd_slice name;
    const zd_avro_type *type;
} zd_avro_part;

struct zd_avro_type {
    enum {
        ZD_AVRO_NULL,
        ZD_AVRO_BOOLEAN,
        ZD_AVRO_INT,
        ZD_AVRO_LONG,
        ZD_AVRO_FLOAT,
        ZD_AVRO_DOUBLE,
        ZD_AVRO_BYTES,
        ZD_AVRO_STRING,
        ZD_AVRO_FIXED,
        ZD_AVRO_ENUM,
        ZD_AVRO_RECORD,
        ZD_AVRO_ARRAY,
        ZD_AVRO_MAP,
        ZD_AVRO_UNION,
    } kind;
    zd_logical_type logical;
    size_t size; /* of a fixed */
    struct {
        zd_avro_part *items;
        size_t count;
    } parts;
    uint64_t names_digest; /* of a record, as in zd_json */
};

/* The result is in the arena, and borrows nothing. Returns NULL if the JSON is no schema, or if its
 * types have more than `depth_max` levels. */
const zd_avro_type *zd_avro_type_parse(const json_t *json, int depth_max, zd_arena *arena);
