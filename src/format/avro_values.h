/* The values of another program's Avro file: their column type, and printing them as JSON. */
#pragma once

#include "foreign_values.h"

#include "zipperd/schema/avro_type.h"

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
