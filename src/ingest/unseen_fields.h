/* The names in an evolving table's config that are probably misspelt. */
#pragma once

#include "zipperd/base/file.h"
#include "zipperd/config/config.h"

typedef struct {
    zd_texts from;       /* the names of one column, or that of deleted_when */
    const char *name;    /* the one among them to report */
    const char *nearest; /* a known field that no listed column reads, or NULL */
} zd_unseen_field;

typedef ZD_LIST(zd_unseen_field) zd_unseen_fields;

/* `known` has every field that the source has had. The result borrows from both arguments, and the
 * caller frees `items`. */
zd_unseen_fields zd_find_unseen_fields(const zd_table *table, const zd_names *known);
