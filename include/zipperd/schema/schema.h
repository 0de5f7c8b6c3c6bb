/* A table's columns, as they are configured now and as they were when older changes were stored. */
#pragma once

#include "zipperd/config/config.h"

/* The slots of one version of a table's column list: its columns in order, then one string cell
 * for the deleted_when field. */
typedef struct {
    zd_kind kind;
    int column; /* its index now, the column count for that last cell, or ZD_NO_COLUMN */
    int scale;
    int rank;        /* of the slots of one column that a row has, the lowest gives the value */
    bool lacks_mask; /* it has clear values that the config now masks */
} zd_slot;

typedef struct {
    zd_slot *items;
    size_t count;
    bool is_extensible; /* it gains columns as its table evolves, so a change may have fewer */
} zd_layout;

typedef struct {
    zd_layout *items;
    size_t count;
} zd_layouts;

/* A table's settings, tied to what the state has stored for it. */
typedef struct {
    const zd_table *table;
    uint32_t id;           /* never used again, and new after a rebuild */
    const int *column_ids; /* survive reordering, and are never used again */
    int last_column_id;
    zd_layouts layouts; /* the last is that of new changes */
    struct zd_catalog *catalog;
    /* These two are NULL unless the stored changes must be converted, for a wider key or for a new
     * mask. They have an item for each column of the key. */
    const zd_type *stored_key_types;
    const zd_mask *stored_key_masks;
    /* The zd_mask_key_check of the key that encrypts the row digests, or 0 if none does. */
    uint64_t mask_check;
} zd_schema;
