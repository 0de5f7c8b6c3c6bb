/* Reads the stored copies of a change as one row of the table's present columns. */
#pragma once

#include "order.h"

#include "zipperd/schema/cell.h"

extern const zd_slice zd_null_cell;

typedef struct {
    const zd_schema *schema;
    /* One for each column, then the deleted_when field. They hold until the next change. */
    zd_slice *cells;
    zd_slice position;
    bool *is_json; /* by column: a change has had JSON's type there since the caller cleared it */

    const zd_layout *plain_layout; /* the one whose slots are the present columns, or NULL */
    int *ranks;                    /* of the slots that gave the cells */
    zd_arena bytes;
    zd_buf text;
} zd_unpacker;

zd_unpacker zd_unpacker_new(const zd_schema *schema);
void zd_unpacker_free(zd_unpacker *row);
bool zd_unpack(zd_unpacker *row, const zd_history *history, const zd_distinct *change,
               zd_error *err);
