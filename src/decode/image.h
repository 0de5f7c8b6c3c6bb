/* One source row, seen through one table's mapping. */
#pragma once

#include "envelope.h"
#include "fault.h"
#include "mapping.h"

typedef struct {
    bool named;           /* the row has it, if only as a placeholder */
    int rank;             /* of the name that it has there */
    const zd_json *value; /* NULL if the row lacks it */
    zd_encoding encoding;
    const zd_json *document; /* the JSON that it holds, once a path has asked */
} zd_binding;

/* Reads the JSON that one field holds as text. */
typedef struct {
    zd_json_parser *parser;
    zd_buf text;
} zd_inner_json;

/* What a member of the last row was called. The next row's mostly is too. */
typedef struct {
    char text[48];
    size_t len;
    uint64_t digest;
} zd_known_name;

/* Zero, with nodes_max, is ready for use. */
typedef struct {
    size_t nodes_max;
    const zd_mapping *mapping;
    ZD_LIST(zd_binding) bindings;   /* one for each of the mapping's fields */
    uint64_t sum, names;            /* of the digests of the row's fields, and of their names */
    bool has_placeholder, has_json; /* in a field that the table takes */
    zd_json database, table;
    ZD_LIST(zd_known_name) known;

    ZD_LIST(zd_inner_json) inner;
    size_t inner_used;
    zd_converter converter;
} zd_image;

void zd_image_free(zd_image *image);
/* Borrows everything. `row` may be NULL, and `types` are as in an envelope. */
void zd_image_bind(zd_image *image, const zd_mapping *mapping, const zd_envelope *envelope,
                   const zd_json *row, const zd_json *types);
/* Takes from `other` the fields that the image lacks: all, or those of the key. */
void zd_image_fill(zd_image *image, const zd_image *other, bool only_key);
/* Takes from the row ahead of an update the values that the image has placeholders for. */
void zd_image_fill_placeholders(zd_image *image, const zd_image *former);
bool zd_image_lacks_key(const zd_image *image);

/* Appends the cells of a range of columns. At the column count is deleted_when's field. */
bool zd_image_put_cells(zd_image *image, size_t first, size_t end, zd_buf *out, zd_fault *fault);
/* Appends the number of each text column that the message shows to hold JSON. */
void zd_image_put_json_slots(const zd_image *image, zd_buf *out);

/* Finds members in about the order that they are in, each in a step or two. */
typedef struct {
    const zd_json *parent, *next;
} zd_member_finder;

/* The member of that name or, in an array, the object whose "field" is that name. */
const zd_json *zd_member_finder_find(zd_member_finder *finder, zd_slice name);
