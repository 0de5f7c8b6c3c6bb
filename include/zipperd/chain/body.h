/* The values of a stored change:
 *
 *   position   as text (zd_put_sized); it may be empty
 *   header     only in an extensible layout: twice the number of column cells, plus 1 if the row
 *              has every field of its source table (zd_put_long)
 *   cells      one for each column's slot, and one for the deleted_when field
 *   JSON       the number of each slot that the message's types call JSON (zd_put_long)
 *
 * In an extensible layout, a value is stored in the type that the source sent it in. It is so
 * converted only once, to the column's final type, whatever types the column had in between. */
#pragma once

#include "zipperd/schema/cell.h"
#include "zipperd/schema/schema.h"
#include "zipperd/schema/source_type.h"

static inline void zd_body_put_header(zd_buf *out, size_t cells, bool is_complete)
{
    zd_put_long(out, (int64_t)(2 * cells + is_complete));
}

/* A whole body for a row that has a cell for each of the layout's columns. */
static inline void zd_body_put_row(zd_buf *out, const zd_layout *layout, zd_slice position,
                                   zd_slice row)
{
    zd_put_sized(out, position);
    if (layout->is_extensible)
        zd_body_put_header(out, layout->count - 1, true);
    zd_put(out, row);
    zd_put_byte(out, ZD_CELL_ABSENT);
}

/* Says that the next cell has this type, and not its slot's. */
static inline void zd_body_put_type(zd_buf *out, zd_type type)
{
    zd_put_byte(out, ZD_CELL_TYPED);
    zd_put_byte(out, type.kind);
    zd_put_byte(out, type.scale);
}

typedef struct {
    zd_scan scan; /* after the last cell, it is at the JSON slots */
    zd_slice position;
    bool is_complete;
    const zd_slot *next, *columns_end, *last;
} zd_body;

typedef struct {
    const zd_slot *slot;
    zd_type type; /* without its precision */
    zd_slice cell;
} zd_stored_cell;

static inline zd_body zd_body_open(zd_slice bytes, const zd_layout *layout)
{
    zd_body body = {.scan = zd_scan_of(bytes)};
    body.position = zd_take_sized(&body.scan);
    size_t cells = layout->count - 1;
    if (layout->is_extensible) {
        uint64_t header = (uint64_t)zd_take_long(&body.scan);
        if (header / 2 > cells)
            zd_scan_break(&body.scan);
        cells = ZD_MIN(cells, header / 2);
        body.is_complete = header % 2;
    }
    body.next = layout->items;
    body.columns_end = layout->items + cells;
    body.last = layout->items + layout->count - 1;
    return body;
}

/* Returns false after the last cell. */
static inline bool zd_body_next(zd_body *body, zd_stored_cell *out)
{
    if (body->next == body->columns_end)
        body->next = body->last;
    if (body->next > body->last)
        return false;
    out->slot = body->next++;
    out->type = (zd_type){out->slot->kind, .scale = out->slot->scale};
    out->cell = zd_cell_take(&body->scan, out->type.kind);
    if (out->cell.data[0] == ZD_CELL_TYPED) {
        out->type.kind = zd_take_byte(&body->scan);
        out->type.scale = zd_take_byte(&body->scan);
        if (out->type.kind > ZD_DATETIME)
            zd_scan_break(&body->scan);
        out->cell = zd_cell_take(&body->scan, out->type.kind);
    }
    return true;
}
