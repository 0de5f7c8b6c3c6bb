/* An Avro schema with its logical types, which Avro-C drops, and the printing of its data as JSON.
 */
#pragma once

#include "foreign_values.h"

typedef struct zd_avro_type zd_avro_type;

/* A field of a record, a symbol of an enum, a branch of a union, or the items of an array or map.
 */
typedef struct {
    const char *name;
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
};

/* The result is in the arena. NULL if the text is no schema. */
const zd_avro_type *zd_avro_type_parse(zd_slice text, zd_arena *arena);
zd_source_type zd_avro_source_type(const zd_avro_type *type);

typedef struct {
    zd_scan data; /* damage breaks it, and so does passing a limit */
    zd_buf *out;
    size_t bytes_max;    /* of `out` */
    bool bytes_are_text; /* unless they have a logical type */
    int depth;
} zd_avro_printer;

/* Takes one value from the data, and appends it as JSON. */
void zd_avro_print(zd_avro_printer *printer, const zd_avro_type *type);
