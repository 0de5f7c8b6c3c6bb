/* Compares layouts by their digests. */
#include "output_layout.h"

#include <stdlib.h>

static uint64_t digest_of(const zd_file_shape *shape, const char *avro_schema)
{
    uint64_t seed = (uint64_t)shape->schema.format << 8 | shape->table->partitioning;
    return zd_hash(zd_slice_of(avro_schema), seed) | 1;
}

uint64_t zd_layout_digest(const zd_file_shape *shape)
{
    return digest_of(shape, shape->schema.avro_schema);
}

/* The layout that the shape would have without the table's last `count` columns. */
static uint64_t digest_without(const zd_file_shape *shape, size_t count)
{
    size_t columns = shape->table->columns.count;
    zd_fields fields = {0};
    for (size_t i = 0; i < shape->schema.fields.count; i++)
        if (i < columns - count || i >= columns)
            ZD_PUSH(fields, shape->schema.fields.items[i]);
    ZD_SCOPED(zd_text_free)
    char *text = zd_fields_avro_text(fields, shape->table->name, shape->output, false);
    free(fields.items);
    return digest_of(shape, text);
}

size_t zd_layout_append_columns(zd_output_listing *listing, const zd_file_shape *shape)
{
    if (shape->schema.fields.count <= listing->columns.count)
        return 0;
    size_t count = shape->schema.fields.count - listing->columns.count;
    if (count + shape->fields_to_key > shape->table->columns.count ||
        digest_without(shape, count) != listing->layout)
        return 0;
    listing->layout = zd_layout_digest(shape);
    listing->appended_columns += count;
    ZD_EACH (file, listing->files) {
        if (file->deletes_from != NULL)
            continue;
        file->missing_columns += count;
        file->printed.len = 0;
    }
    return count;
}
