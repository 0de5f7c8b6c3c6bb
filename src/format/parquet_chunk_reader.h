/* Decodes a column chunk into cells, one page at a time. */
#pragma once

#include "parquet_footer.h"
#include "parquet_rle.h"
#include "parquet_types.h"

typedef struct {
    zd_parquet_type type;
    bool required;
    zd_codec codec;
    uint64_t page_bytes_max; /* keeps a damaged header from asking for much memory */
    zd_scan pages;           /* those that are not yet decompressed */

    zd_buf dictionary;           /* as cells, end to end */
    ZD_LIST(size_t) cell_starts; /* in the dictionary, and then its end */

    zd_buf page;
    uint64_t rows_left; /* in the page */
    zd_parquet_encoding encoding;
    zd_rle_decoder levels;
    zd_rle_decoder values; /* a plain page uses only its scan, unless it has booleans */
} zd_parquet_chunk_reader;

/* Starts on a chunk, whose bytes it borrows. The reader is zero, or has read an earlier chunk. */
void zd_parquet_chunk_open(zd_parquet_chunk_reader *chunk, const zd_field *field,
                           const zd_parquet_chunk_extent *extent, const char *bytes);
/* Appends the next cell. False if the chunk is damaged, or has no more. */
bool zd_parquet_chunk_next(zd_parquet_chunk_reader *chunk, zd_buf *out);
void zd_parquet_chunk_close(zd_parquet_chunk_reader *chunk);
