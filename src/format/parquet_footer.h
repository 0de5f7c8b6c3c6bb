/* Parses the footer of a Parquet file, as far as is needed to read all rows. */
#pragma once

#include "foreign_values.h"
#include "parquet_types.h"

/* The length of the footer, and the magic number. */
enum { ZD_PARQUET_TRAILER_BYTES = sizeof(uint32_t) + sizeof ZD_PARQUET_MAGIC - 1 };

/* A field at the top of the schema. */
typedef struct {
    zd_slice name;
    int id;
    zd_parquet_type type; /* without its kind */
    zd_logical_type logical;
    bool required;
    bool is_nested; /* a group or a list, of which only the name is known */
    size_t chunk;   /* the index of its chunk in a row group */
} zd_parquet_field;

typedef struct {
    uint64_t start, bytes, uncompressed_bytes;
    zd_read_codec codec;
} zd_parquet_chunk_extent;

typedef struct {
    uint64_t rows;
    uint64_t end; /* the offset after its last chunk */
} zd_parquet_row_group;

typedef struct {
    uint64_t rows;
    ZD_LIST(zd_parquet_field) fields;
    size_t chunks_per_group;
    ZD_LIST(zd_parquet_row_group) groups;
    ZD_LIST(zd_parquet_chunk_extent) chunks; /* row group after row group */
} zd_parquet_footer;

/* False if the footer is malformed, or if a chunk ends after `data_end`. The names borrow from the
 * bytes. The caller frees the footer in any case. */
bool zd_parquet_footer_parse(zd_slice bytes, uint64_t data_end, zd_parquet_footer *out);
/* It is not known for a nested field. */
zd_source_type zd_parquet_field_type(const zd_parquet_field *field);
/* Whether zipperd can have written it for these fields. The chunks then follow each other. */
bool zd_parquet_footer_matches(const zd_parquet_footer *footer, zd_fields fields);
void zd_parquet_footer_free(zd_parquet_footer *footer);
