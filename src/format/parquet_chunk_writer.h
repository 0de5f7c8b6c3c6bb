/* Encodes a column chunk, which is one column of one row group, in memory. */
#pragma once

#include "parquet_dictionary.h"
#include "parquet_rle.h"
#include "parquet_statistics.h"

/* Compresses the pages of all the chunks of a file. */
typedef struct {
    zd_codec codec;
    zd_buf body, packed;               /* of the page that is being compressed */
    uint64_t body_bytes, packed_bytes; /* of all pages so far */
} zd_parquet_packer;

typedef struct {
    const zd_field *field;
    zd_parquet_type type;
    zd_parquet_statistics statistics;
    bool uses_dictionary;
    zd_parquet_dictionary dictionary;

    /* The page that is being filled has either indexes into the dictionary, or plain values. */
    struct {
        uint32_t rows, value_count;
        size_t plain_bytes; /* what its values take without a dictionary */
        zd_rle_runs levels, indexes;
        zd_buf values;
    } page;

    /* The finished pages, with their headers. */
    zd_buf dictionary_page, data_pages;
    int32_t indexed_pages, plain_pages;
    uint64_t rows, uncompressed_bytes;
} zd_parquet_chunk_writer;

/* Borrows the field. */
zd_parquet_chunk_writer zd_parquet_chunk_start(const zd_field *field);
/* Adds `count` rows that have this cell. */
void zd_parquet_chunk_add(zd_parquet_chunk_writer *chunk, zd_slice cell, uint32_t count);
/* Ends the page or the dictionary if it is full. Call it after every few kilobytes of rows. */
bool zd_parquet_chunk_check(zd_parquet_chunk_writer *chunk, zd_parquet_packer *packer,
                            zd_error *err);
size_t zd_parquet_chunk_memory(const zd_parquet_chunk_writer *chunk);
/* The size of what is not yet in a finished page. */
size_t zd_parquet_chunk_unpacked_bytes(const zd_parquet_chunk_writer *chunk);
/* After this, the chunk's bytes are its dictionary_page and then its data_pages. */
bool zd_parquet_chunk_finish(zd_parquet_chunk_writer *chunk, zd_parquet_packer *packer,
                             zd_error *err);
/* Appends the ColumnChunk struct of a finished chunk that starts at this offset of the file. */
void zd_parquet_chunk_describe(const zd_parquet_chunk_writer *chunk, zd_codec codec,
                               uint64_t offset, zd_buf *out);
void zd_parquet_chunk_free(zd_parquet_chunk_writer *chunk);
