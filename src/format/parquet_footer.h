/* Parses the footer of a Parquet file, as far as is needed to read all rows. */
#pragma once

#include "zipperd/format/output.h"

typedef struct {
    uint64_t start, bytes, uncompressed_bytes;
    zd_codec codec;
} zd_parquet_chunk_extent;

typedef struct {
    uint64_t rows;
    uint64_t end; /* the offset after its last chunk */
} zd_parquet_row_group;

typedef struct {
    uint64_t rows;
    ZD_LIST(zd_parquet_row_group) groups;
    ZD_LIST(zd_parquet_chunk_extent) chunks; /* one for each field, row group after row group */
} zd_parquet_footer;

/* False if the footer is malformed, or if its columns are not these fields. It is checked that the
 * chunks follow each other, and end at or before `data_end`. The caller frees the footer in any
 * case. */
bool zd_parquet_footer_parse(zd_slice bytes, zd_fields fields, uint64_t data_end,
                             zd_parquet_footer *out);
void zd_parquet_footer_free(zd_parquet_footer *footer);
