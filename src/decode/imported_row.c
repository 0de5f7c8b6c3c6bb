/* Writes the description of imported rows, and matches their fields to a table's columns. */
#include "zipperd/decode/imported_row.h"

#include "zipperd/json/json.h"

/* In the form of Kafka Connect's schemas. Text gets no type, since Hive often keeps times as text.
 */
static void print_type(zd_buf *out, zd_type type)
{
    static const char *const members[] = {
        [ZD_INT] = "\"type\":\"int32\"",
        [ZD_LONG] = "\"type\":\"int64\"",
        [ZD_DOUBLE] = "\"type\":\"double\"",
        [ZD_BOOLEAN] = "\"type\":\"boolean\"",
        [ZD_BYTES] = "\"type\":\"bytes\"",
        [ZD_DECIMAL] = "\"name\":\"decimal\"",
        [ZD_DATE] = "\"name\":\"date\"",
        [ZD_TIMESTAMP] = "\"name\":\"timestamp-micros\"",
        [ZD_DATETIME] = "\"name\":\"local-timestamp-micros\"",
    };
    zd_buf_printf(out, "{%s", members[type.kind]);
    if (type.kind == ZD_DECIMAL)
        zd_buf_printf(out, ",\"parameters\":{\"scale\":%d,\"connect.decimal.precision\":%d}",
                      type.scale, type.precision);
    zd_put_byte(out, '}');
}

void zd_import_describe(zd_buf *out, zd_import_bounds bounds, const zd_source_column *fields,
                        size_t field_count)
{
    zd_buf_printf(out, "{\"start\":");
    zd_json_print_string(out, zd_slice_of(bounds.start));
    zd_buf_printf(out, ",\"end\":");
    zd_json_print_string(out, zd_slice_of(bounds.end));
    zd_buf_printf(out, ",\"end_inclusive\":%s,\"types\":{",
                  bounds.end_inclusive ? "true" : "false");
    size_t start = out->len;
    for (size_t i = 0; i < field_count; i++) {
        if (!fields[i].type.is_known || fields[i].type.type.kind == ZD_STRING)
            continue;
        if (out->len > start)
            zd_put_byte(out, ',');
        zd_json_print_string(out, zd_slice_of(fields[i].name));
        zd_put_byte(out, ':');
        print_type(out, fields[i].type.type);
    }
    zd_buf_printf(out, "}}");
}

int zd_column_named(const zd_table *table, zd_slice field)
{
    ZD_EACH (column, table->columns)
        if (zd_is_word(field, column->name))
            return (int)(column - table->columns.items);
    return ZD_NO_COLUMN;
}

bool zd_import_fills(const zd_table *table, zd_slice field, const zd_column *column)
{
    if (zd_is_word(field, column->name))
        return true;
    if (!zd_column_reads(column, field))
        return false;
    int named = zd_column_named(table, field);
    return named == ZD_NO_COLUMN || zd_column_reads(&table->columns.items[named], field);
}

bool zd_import_takes(const zd_table *table, zd_import_bounds bounds, zd_slice field)
{
    ZD_EACH (column, table->columns)
        if (zd_import_fills(table, field, column))
            return true;
    return zd_is_word(field, bounds.start) || zd_is_word(field, bounds.end) ||
           zd_is_word(field, "zipper_deleted") || zd_is_word(field, "zipper_version") ||
           (table->deleted_field != NULL && zd_is_word(field, table->deleted_field));
}
