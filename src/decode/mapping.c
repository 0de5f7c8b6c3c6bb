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
    const zd_table *table = mapping->schema->table;
    zd_source_field *field = &mapping->fields.items[index];
    field->in_key |= column->in_key;
    field->is_kept |=
        column != &mapping->soft_delete && (column->path == NULL || column->mask != ZD_UNMASKED);
    field->is_masked_as_sent |= column->mask != ZD_UNMASKED && !column->has_clear_type;
    if (column->learns_type) {
        field->learner = column;
        field->gives_time |= column - table->columns.items == table->time ||
                             column - table->columns.items == table->created;
    }
    return (int)index;
}

static void add_name(zd_mapping *mapping, const char *name, int field, int rank)
{
    uint64_t digest = zd_digest_name(zd_slice_of(name));
    size_t at = digest & mapping->bucket_mask;
    while (mapping->buckets[at].text.data != NULL)
        at = (at + 1) & mapping->bucket_mask;
    zd_slice text = {memcpy((char *)mapping->buckets + mapping->bucket_bytes, name, strlen(name)),
                     strlen(name)};
    mapping->bucket_bytes += text.len;
    mapping->buckets[at] = (zd_field_name){text, digest, field, rank};
    int metadata = zd_name_index(zd_metadata_names, name);
    if (metadata >= 0)
        mapping->reads_metadata[metadata] = mapping->reads_any_metadata = true;
}

static void fill_buckets(zd_mapping *mapping)
{
    size_t names = 0, text_bytes = 0, count = 16;
    ZD_EACH (field, mapping->fields) {
        names += field->names.count;
        ZD_EACH (name, field->names)
            text_bytes += strlen(*name);
    }
    while (count < 4 * names)
        count *= 2;
    mapping->bucket_mask = count - 1;
    mapping->bucket_bytes = count * sizeof *mapping->buckets;
    mapping->buckets = zd_alloc(1, mapping->bucket_bytes + text_bytes);

    ZD_EACH (field, mapping->fields)
        ZD_EACH (name, field->names)
            add_name(mapping, *name, (int)(field - mapping->fields.items),
                     (int)(name - field->names.items));
}

zd_mapping *zd_mapping_new(const zd_schema *schema, const zd_names *known_fields)
{
    const zd_table *table = schema->table;
    zd_mapping *mapping = zd_alloc(1, sizeof *mapping);
    *mapping = (zd_mapping){schema, .first = mapping, .newest = mapping,
                            .evolving = PTHREAD_MUTEX_INITIALIZER};
    mapping->soft_delete = (zd_column){.name = table->deleted_field,
                                       .from = {&mapping->soft_delete.name, 1},
                                       .type.kind = ZD_STRING};

    int *field = mapping->field_of = zd_alloc(table->columns.count + 1, sizeof(int));
    ZD_EACH (column, table->columns)
        *field++ = take_field(mapping, column);
    *field = table->deleted_field ? take_field(mapping, &mapping->soft_delete) : ZD_NO_FIELD;
    fill_buckets(mapping);
    mapping->drift = zd_drift_new(table, known_fields);
    mapping->database = table->is_database ? zd_database_new(schema) : NULL;
    return mapping;
}

void zd_mapping_free(zd_mapping *mapping)
{
    for (zd_mapping *each = mapping ? mapping->newest : NULL, *older; each != NULL; each = older) {
        older = each->older;
        zd_database_free(each->database);
        zd_drift_free(each->drift);
        free(each->buckets);
        free(each->field_of);
        free(each->fields.items);
        free(each);
    }
}

void zd_mapping_prefetch(const zd_mapping *mapping)
{
    const zd_table *table = mapping->schema->table;
    zd_prefetch(table, sizeof *table);
    zd_prefetch(mapping->buckets, mapping->bucket_bytes);
    zd_prefetch(mapping->fields.items, mapping->fields.count * sizeof(zd_source_field));
    zd_prefetch(mapping->field_of, mapping->fields.count * sizeof(int));
    zd_prefetch(mapping->drift, 1);
    zd_prefetch(table->columns.items, table->columns.count * sizeof(zd_column));
}

const zd_schema *zd_mapping_schema(const zd_mapping *mapping)
{
    return mapping->newest->schema;
}

const zd_mapping *zd_mapping_evolve(const zd_mapping *mapping, const zd_source_row *row,
                                    zd_error *err)
{
    zd_mapping *first = mapping->first;
    ZD_LOCK(&first->evolving);
    const zd_schema *schema = zd_catalog_evolve(mapping->schema, row, err);
    if (schema != NULL && schema != first->newest->schema) {
        zd_mapping *newer = zd_mapping_new(schema, NULL);
        newer->first = first;
        newer->older = first->newest;
        first->newest = newer;
    }
    return schema ? first->newest : NULL;
}

zd_review zd_mapping_review(zd_mapping *mapping)
{
    const zd_mapping *newest = mapping->newest;
    zd_review review = zd_drift_review(newest->drift);
    /* Rows from before the table evolved may have had fields that no later row has. */
    for (const zd_mapping *older = newest->older; older != NULL; older = older->older) {
        ZD_SCOPED(zd_review_free) zd_review earlier = zd_drift_review(older->drift);
        ZD_EACH (name, earlier.fields)
            ZD_PUSH(review.fields, zd_format("%s", *name));
    }
    return review;
}
