/* Describes each output's columns in the manifest, so that the Iceberg table can be derived without
 * the config, which may have changed since the commit. */
#include "commit.h"

#include <stdlib.h>

static json_t *columns_of(const zd_schema *schema, zd_output output)
{
    zd_fields fields = zd_output_fields(schema, output);
    json_t *columns = json_array();
    ZD_EACH (field, fields)
        json_array_append_new(columns,
                              json_pack("{si ss ss ss* so*}", "id", field->id, "name", field->name,
                                        "type", zd_type_name(field->type).text, "doc", field->doc,
                                        "partition", field->partition ? json_true() : NULL));
    free(fields.items);
    return columns;
}

void zd_table_update_describe(zd_table_update *table_update)
{
    const zd_schema *schema = table_update->schema;
    int key_id = schema->column_ids[schema->table->key.items[0]];
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        zd_output_listing *listing = &zd_table_update_listing(table_update)->outputs[output];
        json_t *columns = listing->layout != 0 ? columns_of(schema, output) : NULL;
        if (columns != NULL &&
            (listing->key_id != key_id || !json_equal(listing->columns, columns))) {
            /* The other outputs are written again when the key changes. */
            if (output == ZD_SNAPSHOT && listing->key_id != key_id)
                listing->keyed_since = table_update->commit->next.number;
            listing->key_id = key_id;
            table_update->commit->differs = true;
        }
        json_decref(listing->columns);
        listing->columns = columns;
    }
}
