#include "final_values.h"

#include "zipperd/decode/imported_row.h"
#include "zipperd/schema/mask.h"

/* The settings that say how the source writes a value are left out. Only where the source's field
 * has the column's name can a count in a time column still be the source's. */
static zd_column without_source_settings(const zd_table *table, zd_column column)
{
    if (column.path != NULL || !zd_column_reads(&column, zd_slice_of(column.name)))
        column.epoch = column.unit = ZD_NO_UNIT;
    column.path = NULL;
    column.steps.count = 0;
    column.zone = table->zone;
    return column;
}

const zd_column *zd_final_columns(const zd_table *table, zd_arena *arena)
{
    size_t count = table->columns.count;
    zd_column *columns = zd_arena_alloc(arena, count + 1, sizeof *columns);
    for (size_t i = 0; i < count; i++)
        columns[i] = without_source_settings(table, table->columns.items[i]);
    columns[count] = (zd_column){.name = table->deleted_field, .type.kind = ZD_STRING};
    return columns;
}

bool zd_is_own_row(const zd_json *row)
{
    return zd_json_get(row, "zipper_version") != NULL;
}

bool zd_is_masked_already(const zd_column *column, const zd_json *row, const zd_json *value)
{
    return value->type == ZD_JSON_STRING && zd_is_masked_text(column->mask, value->text) &&
           zd_is_own_row(row);
}
