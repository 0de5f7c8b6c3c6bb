/* What all files of one output share, and how to find the key in one of their rows. */
#pragma once

#include "zipperd/format/file_rows.h"
#include "zipperd/publish/publish.h"

typedef struct {
    const zd_table *table;
    zd_output output;
    zd_file_schema schema;
    size_t fields_to_key; /* how many must be read to have the whole key */
    char *store;          /* the folder's whole path, with a slash at the end */
    bool merges_on_read;
    bool is_indexed; /* each file has a key index; see key_index.h */
} zd_file_shape;

zd_file_shape zd_file_shape_of(const zd_publisher *publisher, const zd_schema *schema,
                               zd_output output);
void zd_file_shape_free(zd_file_shape *shape);
/* The number of time columns that the output adds. They follow the table's own columns. */
size_t zd_file_shape_times(const zd_file_shape *shape);

/* A row, and what orders it in a file. */
typedef struct {
    zd_slice cells, key;
    int32_t version; /* 0 in an output that has no versions */
} zd_keyed_row;

typedef struct {
    const zd_file_shape *shape;
    zd_slice *cells;
    zd_buf key;
} zd_row_parser;

zd_row_parser zd_row_parser_new(const zd_file_shape *shape);
void zd_row_parser_free(zd_row_parser *parser);
/* Takes the next row. Its key is valid until the parser's next call. */
zd_keyed_row zd_row_take(zd_row_parser *parser, zd_scan *rows);
/* Finds the key in the first bytes of a row. Returns false if they end before the key does. */
bool zd_row_peek_key(zd_row_parser *parser, zd_slice start, zd_slice *key);
