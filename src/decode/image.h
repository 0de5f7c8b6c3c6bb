/* One source row, seen through one table's mapping. */
#pragma once

#include "envelope.h"
#include "fault.h"
#include "final_values.h"
#include "mapping.h"
#include "members.h"
#include "metadata.h"

typedef struct {
    bool named;           /* the row has the field, possibly as a placeholder */
    int rank;             /* the index in `from` of the name that the row uses */
    const zd_json *value; /* NULL if the row lacks it */
    zd_encoding encoding;
    zd_source_type type;     /* as it was sent; set only for a column that has no type */
    const zd_json *document; /* the field's text parsed as JSON, once a path needs it */
} zd_binding;

/* Reads the JSON that one field holds as text. */
typedef struct {
    zd_json_parser *parser;
    zd_buf text;
} zd_inner_json;

/* What it means that a row lacks a field. */
typedef enum {
    ZD_LACKS_DROPPED,   /* its source table has no such field */
    ZD_LACKS_UNCHANGED, /* the field keeps its value */
    ZD_LACKS_NOTHING,   /* the row is a deleted one, so nothing follows from it */
} zd_row_extent;

/* To initialize an image, zero it and set `nodes_max`. */
typedef struct {
    size_t nodes_max;
    const zd_mapping *mapping;
    ZD_LIST(zd_binding) bindings;   /* one for each of the mapping's fields */
    uint64_t sum, names;            /* sums of the digests of the row's fields and of their names */
    bool has_placeholder, has_json; /* in a field that the table takes */
    zd_metadata metadata;
    bool is_retry;                 /* as in zd_message; the caller sets it */
    const zd_final_values *finals; /* NULL, unless the caller sets it */

    /* These members are for a table that evolves. The caller sets the first. */
    zd_row_extent extent;
    bool is_outgrown;       /* the row has a field or a type that the table has no room for */
    const zd_json *ignored; /* a field that differs from another only in letter case, or NULL */

    zd_member_cache member_cache;
    const zd_member *members; /* one for each member of the row */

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
/* Replaces the image's placeholders with the values from the row before the update. */
void zd_image_fill_placeholders(zd_image *image, const zd_image *former);
bool zd_image_lacks_key(const zd_image *image);

/* Appends the cells of a range of columns. The index after the last column means deleted_when's
 * field. */
bool zd_image_put_cells(zd_image *image, size_t first, size_t end, zd_buf *out, zd_fault *fault);
/* Appends the number of each text column that the message shows to hold JSON. */
void zd_image_put_json_slots(const zd_image *image, zd_buf *out);

/* Whether a table that evolves needs a column for this member of the bound row, and of what type.
 */
bool zd_image_needs_column(const zd_image *image, const zd_envelope *envelope,
                           const zd_json *member, const zd_member *known, zd_source_type *out);
