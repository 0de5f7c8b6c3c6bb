/* Maps each copy's slots to columns, and converts values that were stored in a narrower type. */
#include "unpack.h"

#include "zipperd/base/clock.h"
#include "zipperd/chain/body.h"

#include <stdlib.h>

const zd_slice zd_null_cell = {(const char[]){ZD_CELL_NULL}, 1};
static const zd_slice absent_cell = {(const char[]){ZD_CELL_ABSENT}, 1};

/* Whether each slot is the column with its index, and has values of that column's type. */
static bool matches_columns(const zd_layout *layout, const zd_table *table)
{
    bool matches = layout->count == table->columns.count + 1;
    for (size_t i = 0; matches && i < layout->count; i++) {
        const zd_slot *slot = &layout->items[i];
        matches = slot->column == (int)i &&
                  (i == table->columns.count ||
                   zd_widens_in_place((zd_type){slot->kind, .scale = slot->scale},
                                      table->columns.items[i].type));
    }
    return matches;
}

zd_unpacker zd_unpacker_new(const zd_schema *schema)
{
    size_t count = schema->table->columns.count + 1;
    const zd_layout *newest =
        schema->layouts.count > 0 ? &schema->layouts.items[schema->layouts.count - 1] : NULL;
    return (zd_unpacker){
        schema, zd_alloc(count, sizeof(zd_slice)),
        .plain_layout = newest && matches_columns(newest, schema->table) ? newest : NULL,
        .is_json = zd_alloc(count, sizeof(bool)), .ranks = zd_alloc(count, sizeof(int))};
}

void zd_unpacker_free(zd_unpacker *row)
{
    free(row->cells);
    free(row->is_json);
    free(row->ranks);
    zd_arena_free(&row->bytes);
    zd_buf_free(&row->text);
}

static zd_slice keep_text(zd_unpacker *row)
{
    return (zd_slice){zd_arena_copy(&row->bytes, row->text.data, row->text.len), row->text.len};
}

/* Several slots fill one column if its `from` joins fields that were stored apart. */
static bool outranks(const zd_stored_cell *stored, zd_slice cell, int rank)
{
    if (zd_cell_is_absent(stored->cell) || zd_cell_is_absent(cell))
        return !zd_cell_is_absent(stored->cell);
    bool is_null = zd_slice_equal(stored->cell, zd_null_cell);
    if (stored->slot->rank != rank && is_null != zd_slice_equal(cell, zd_null_cell))
        return !is_null;
    return stored->slot->rank < rank;
}

/* Returns false if the column can't hold the value, which only damage brings about. */
static bool take_cell(zd_unpacker *row, const zd_stored_cell *stored)
{
    const zd_table *table = row->schema->table;
    int index = stored->slot->column;
    if (index == ZD_NO_COLUMN || !outranks(stored, row->cells[index], row->ranks[index]))
        return true;
    row->cells[index] = stored->cell;
    row->ranks[index] = stored->slot->rank;
    if ((size_t)index == table->columns.count ||
        zd_widens_in_place(stored->type, table->columns.items[index].type))
        return true;
    row->text.len = 0;
    if (!zd_cell_widen(&row->text, stored->cell, stored->type, table->columns.items[index].type,
                       table->zone))
        return false;
    row->cells[index] = keep_text(row);
    return true;
}

/* Takes the leading cells that are the columns' as they stand, which in most rows is all of them.
 * The row must have no cells yet. */
static void take_plain_cells(zd_unpacker *row, zd_body *body)
{
    zd_scan scan = body->scan;
    const zd_slot *slot = body->next;
    for (size_t i = 0;
         slot < body->columns_end && !zd_scan_done(&scan) && *scan.at != ZD_CELL_TYPED;
         i++, slot++) {
        row->cells[i] = zd_cell_take(&scan, slot->kind);
        row->ranks[i] = slot->rank;
    }
    body->scan = scan;
    body->next = slot;
}

/* Fills the cells of row->cells that are still absent. Sets *is_complete if the copy says that the
 * row has every field of its source table. */
static bool unpack_copy(zd_unpacker *row, const zd_history *history, const zd_change *copy,
                        bool is_first, bool *is_complete, zd_error *err)
{
    zd_slice bytes = copy->body;
    if (bytes.data == NULL) {
        if (!history->fetch(history->context, copy, &bytes, err))
            return false;
        bytes.data = zd_arena_copy(&row->bytes, bytes.data, bytes.len);
    }
    if (copy->layout >= row->schema->layouts.count)
        return zd_fail(err, "a stored change of %s has an unknown column list",
                       row->schema->table->name);

    const zd_layout *layout = &row->schema->layouts.items[copy->layout];
    zd_body body = zd_body_open(bytes, layout);
    row->position = body.position;
    *is_complete |= body.is_complete;
    if (is_first && layout == row->plain_layout)
        take_plain_cells(row, &body);
    for (zd_stored_cell stored; zd_body_next(&body, &stored);)
        if (!take_cell(row, &stored))
            zd_scan_break(&body.scan);
    while (!zd_scan_done(&body.scan)) {
        uint64_t slot = (uint64_t)zd_take_long(&body.scan);
        if (slot >= layout->count)
            zd_scan_break(&body.scan);
        else if (layout->items[slot].column != ZD_NO_COLUMN)
            row->is_json[layout->items[slot].column] = true;
    }
    return !body.scan.broken ||
           zd_fail(err, "a stored change of %s is damaged", row->schema->table->name);
}

/* The source has dropped the fields that a complete row lacks, or has not added them yet. */
static void null_missing_fields(zd_unpacker *row)
{
    for (zd_slice *cell = row->cells; cell < row->cells + row->schema->table->columns.count;
         cell++) {
        if (zd_cell_is_absent(*cell))
            *cell = zd_null_cell;
        else if (cell->data[0] == ZD_CELL_UNCHANGED)
            *cell = absent_cell;
    }
}

/* Format 1 took a wall-clock `time` in the hour that repeats for the first of its two instants.
 * This reads it as decoding now does. */
static void correct_repeated_hour(zd_unpacker *row, const zd_change *change)
{
    const zd_table *table = row->schema->table;
    if (table->time == ZD_NO_COLUMN || !zd_cell_has_value(row->cells[table->time]))
        return;
    const zd_column *column = &table->columns.items[table->time];
    if (column->type.kind != ZD_TIMESTAMP || column->in_key)
        return;
    int64_t time = zd_cell_long(row->cells[table->time]);
    if (time >= change->log_time || time < change->log_time - 2 * ZD_HOUR)
        return;
    int64_t nearest =
        zd_zone_instant_near(column->zone, zd_zone_wall(column->zone, time), change->log_time);
    if (nearest <= time)
        return;
    row->text.len = 0;
    zd_cell_put_long(&row->text, nearest);
    row->cells[table->time] = keep_text(row);
}

bool zd_unpack(zd_unpacker *row, const zd_history *history, const zd_distinct *change,
               zd_error *err)
{
    zd_arena_reset(&row->bytes);
    for (size_t i = 0; i <= row->schema->table->columns.count; i++)
        row->cells[i] = absent_cell;
    bool is_complete = false;
    /* Copies that were read by one column list can't add to each other. */
    for (const zd_copy *copy = change->copies; copy < change->copies + change->copy_count; copy++)
        if ((copy == change->copies || copy->change->layout != copy[-1].change->layout) &&
            !unpack_copy(row, history, copy->change, copy == change->copies, &is_complete, err))
            return false;
    if (is_complete)
        null_missing_fields(row);
    if (change->copies->change->format_1)
        correct_repeated_hour(row, change->copies->change);
    return true;
}
