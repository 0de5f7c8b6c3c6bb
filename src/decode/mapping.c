/* Builds the hash table from source field names to a table's columns. */
#include "mapping.h"

#include "digest.h"

#include <stdlib.h>

static int take_field(zd_mapping *mapping, const zd_column *column)
{
    size_t index = 0;
    while (index < mapping->fields.count &&
           !zd_texts_equal(mapping->fields.items[index].names, column->from))
        index++;
    if (index == mapping->fields.count)
        ZD_PUSH(mapping->fields, (zd_source_field){.names = column->from});
    mapping->fields.items[index].in_key |= column->in_key;
    return (int)index;
}

static void add_name(zd_mapping *mapping, const char *name, int field, int rank)
{
    uint64_t digest = zd_digest_name(zd_slice_of(name));
    size_t at = digest & mapping->bucket_mask;
    while (mapping->buckets[at].text.data != NULL)
        at = (at + 1) & mapping->bucket_mask;
    mapping->buckets[at] = (zd_field_name){zd_slice_of(name), digest, field, rank};
    mapping->reads_source_names |= zd_is_source_name(name);
}

static void fill_buckets(zd_mapping *mapping)
{
    size_t names = 0, count = 16;
    ZD_EACH (field, mapping->fields)
        names += field->names.count;
    while (count < 4 * names)
        count *= 2;
    mapping->bucket_mask = count - 1;
    mapping->buckets = zd_alloc(count, sizeof *mapping->buckets);

    ZD_EACH (field, mapping->fields)
        ZD_EACH (name, field->names)
            add_name(mapping, *name, (int)(field - mapping->fields.items),
                     (int)(name - field->names.items));
}

zd_mapping *zd_mapping_new(const zd_schema *schema, const zd_names *known_fields)
{
    const zd_table *table = schema->table;
    zd_mapping *mapping = zd_alloc(1, sizeof *mapping);
    mapping->schema = schema;
    mapping->soft_delete = (zd_column){.name = table->deleted_field,
                                       .from = {&mapping->soft_delete.name, 1},
                                       .type.kind = ZD_STRING};

    int *field = mapping->field_of = zd_alloc(table->columns.count + 1, sizeof(int));
    ZD_EACH (column, table->columns)
        *field++ = take_field(mapping, column);
    *field = table->deleted_field ? take_field(mapping, &mapping->soft_delete) : ZD_NO_FIELD;
    fill_buckets(mapping);
    mapping->drift = zd_drift_new(table, known_fields);
    return mapping;
}

void zd_mapping_free(zd_mapping *mapping)
{
    if (mapping == NULL)
        return;
    zd_drift_free(mapping->drift);
    free(mapping->buckets);
    free(mapping->field_of);
    free(mapping->fields.items);
    free(mapping);
}

const zd_schema *zd_mapping_schema(const zd_mapping *mapping)
{
    return mapping->schema;
}

zd_review zd_mapping_review(zd_mapping *mapping)
{
    return zd_drift_review(mapping->drift);
}
