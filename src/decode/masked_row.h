/* Prints a source row as JSON, with a stand-in for each value that a column masks. */
#pragma once

#include "envelope.h"

typedef ZD_LIST(const zd_table *) zd_masked_tables;

typedef struct {
    const zd_config *config;
    zd_masked_tables tables;   /* whose masks apply */
    const zd_table *rejecting; /* or NULL; what it stores in clear stays, for its retry */
    const zd_envelope *envelope;
    const zd_json *types;           /* of the row, as in an envelope */
    const zd_column *final_columns; /* of the rejecting table if the row is imported, or NULL */
} zd_row_masks;

/* A field whose name starts with `prefix`, which may be NULL, counts as the field without it. */
void zd_print_masked_row(zd_buf *out, const zd_row_masks *masks, const zd_json *row,
                         const char *prefix);
/* Appends a comma, unless the child is the first, and the name of an object's member. */
void zd_print_child_start(zd_buf *out, const zd_json *parent, const zd_json *child);
