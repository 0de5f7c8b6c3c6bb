/* An Avro type in a form that is quick to follow. Avro-C keeps a record's fields in a hash table.
 */
#pragma once

#include "zipperd/base/bytes.h"

#include <avro.h>

typedef struct zd_avro_type {
    avro_type_t kind; /* never a link */
    size_t count; /* of a record's fields, a union's branches, an enum's symbols or fixed bytes */
    /* The types of the fields or branches, or the one type of an array's or a map's items. */
    const struct zd_avro_type **parts;
    zd_slice *names;       /* of the fields or symbols */
    uint64_t names_digest; /* of a record, as in zd_json */
} zd_avro_type;

/* The result lies in the arena, and borrows its names from the schema. */
const zd_avro_type *zd_avro_type_of(avro_schema_t schema, zd_arena *arena);
