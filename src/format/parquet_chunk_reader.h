/* Decodes the chunk of a column that is not nested, one page at a time. */
#pragma once

#include "parquet_footer.h"
#include "parquet_page_values.h"

/* Where the chunks' bytes come from. */
typedef struct {
    void *context;
    /* The result is valid until the next call. Its data is NULL if the read fails. */
    zd_slice (*read)(void *context, uint64_t offset, size_t len);
    /* Says whether the readers' buffers may grow by so many bytes. May be NULL. */
    bool (*has_room)(void *context, size_t more);
} zd_parquet_source;

typedef struct {
    zd_parquet_type type;
    bool required;
    zd_parquet_source source;
    zd_parquet_chunk_extent unread; /* the pages that are not yet decompressed */

    zd_buf dictionary_page;
    zd_parquet_entries dictionary;

    zd_buf page, level_bytes;
    uint64_t rows_left; /* in the page */
    zd_rle_decoder levels;
    zd_parquet_page_values values;
} zd_parquet_chunk_reader;

/* Starts on a chunk. The reader is zero, or has read an earlier chunk. */
void zd_parquet_chunk_open(zd_parquet_chunk_reader *chunk, zd_parquet_type type, bool required,
                           const zd_parquet_chunk_extent *extent, zd_parquet_source source);
/* Gives the next value, which is valid until the next call. Its data is NULL for a null. False if
 * the chunk is damaged or has no more, or if the source has refused. */
bool zd_parquet_chunk_next(zd_parquet_chunk_reader *chunk, zd_slice *value);
/* The size of its buffers. */
size_t zd_parquet_chunk_held_bytes(const zd_parquet_chunk_reader *chunk);
/* Leaves the reader zero. */
void zd_parquet_chunk_close(zd_parquet_chunk_reader *chunk);
