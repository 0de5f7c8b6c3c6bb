/* Derives the shape of an output's files from the table's settings, and parses their rows. */
#include "file_shape.h"

#include "zipperd/schema/cell.h"

#include <stdlib.h>

zd_file_shape zd_file_shape_of(const zd_publisher *publisher, const zd_schema *schema,
                               zd_output output)
{
    const zd_table *table = schema->table;
    ZD_SCOPED(zd_text_free) char *stored = zd_stored_path(table->name, output, "");
    /* The rows of a snapshot are never deleted one by one, and its files are never merged later. */
    bool changes_later = output != ZD_SNAPSHOT;
    zd_file_shape shape = {
        .table = table,
        .output = output,
        .schema = {table->flush.format, table->flush.codec, zd_output_fields(schema, output),
                   zd_output_avro_schema(schema, output, false)},
        .store = zd_format("%s/%s", publisher->config->output_dir, stored),
        .merges_on_read = changes_later && table->flush.merge_on_read,
        .is_indexed = changes_later &&
                      (table->flush.merge_on_read || zd_storage_is_remote(publisher->storage)),
    };
    ZD_EACH (column, table->key)
        shape.fields_to_key = ZD_MAX(shape.fields_to_key, (size_t)*column + 1);
    return shape;
}

void zd_file_shape_free(zd_file_shape *shape)
{
    free(shape->schema.fields.items);
    free(shape->schema.avro_schema);
    free(shape->store);
}

size_t zd_file_shape_times(const zd_file_shape *shape)
{
    return shape->output == ZD_ZIPPER ? 2 : 0;
}

zd_row_parser zd_row_parser_new(const zd_file_shape *shape)
{
    return (zd_row_parser){shape, .cells = zd_alloc(shape->schema.fields.count, sizeof(zd_slice))};
}

void zd_row_parser_free(zd_row_parser *parser)
{
    free(parser->cells);
    zd_buf_free(&parser->key);
}

static zd_slice take_key(zd_row_parser *parser, zd_scan *rows, size_t cell_count)
{
    const zd_field *fields = parser->shape->schema.fields.items;
    for (size_t i = 0; i < cell_count; i++)
        parser->cells[i] = zd_cell_take(rows, fields[i].type.kind);
    parser->key.len = 0;
    ZD_EACH (column, parser->shape->table->key)
        if (zd_cell_has_value(parser->cells[*column]))
            zd_key_put(&parser->key, parser->cells[*column], fields[*column].type.kind);
    return zd_buf_slice(&parser->key);
}

zd_keyed_row zd_row_take(zd_row_parser *parser, zd_scan *rows)
{
    const zd_file_shape *shape = parser->shape;
    zd_keyed_row row = {.cells.data = rows->at};
    row.key = take_key(parser, rows, shape->schema.fields.count);
    row.cells.len = (size_t)(rows->at - row.cells.data);
    if (shape->output == ZD_ZIPPER) {
        zd_slice version = parser->cells[shape->table->columns.count + zd_file_shape_times(shape)];
        row.version = zd_cell_has_value(version) ? (int32_t)zd_cell_long(version) : 0;
    }
    return row;
}

bool zd_row_peek_key(zd_row_parser *parser, zd_slice start, zd_slice *key)
{
    zd_scan scan = zd_scan_of(start);
    *key = take_key(parser, &scan, parser->shape->fields_to_key);
    return !scan.broken;
}
