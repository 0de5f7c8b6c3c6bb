/* Rejects an update, or fills in nulls, if it omits a value that can't be known otherwise. */
#include "omitted.h"

/* With a NULL `former`, every column is required. */
static bool require_columns(zd_image *row, const zd_image *former, const char *explanation,
                            zd_value_notes *notes, zd_fault *fault)
{
    const zd_table *table = row->mapping->schema->table;
    /* Several columns may read one field, so all of them are checked before any is filled in. */
    for (int fills = 0; fills <= 1; fills++)
        ZD_EACH (column, table->columns) {
            int field = row->mapping->field_of[column - table->columns.items];
            zd_binding *binding = &row->bindings.items[field];
            if (binding->value != NULL ||
                (former != NULL && zd_json_text(former->bindings.items[field].value).len == 0))
                continue;
            if (column->invalid == ZD_INVALID_REJECT)
                return ZD_REFUSE(fault, ZD_CAUSE_VALUE,
                                 "the update lacks the field \"%s\" of the column \"%s\", %s, or "
                                 "set invalid = \"null\" on the column to store null",
                                 column->from.items[0], column->name, explanation);
            if (fills) {
                binding->value = &zd_json_null;
                notes->replaced++;
            }
        }
    return true;
}

bool zd_require_all_columns(zd_image *row, zd_value_notes *notes, zd_fault *fault)
{
    return require_columns(row, NULL,
                           "and changes the key, so there is no previous value to keep; have the "
                           "source log all columns (ADD TRANDATA with ALLCOLS)",
                           notes, fault);
}

bool zd_require_former_columns(zd_image *row, const zd_image *former, zd_value_notes *notes,
                               zd_fault *fault)
{
    return require_columns(row, former,
                           "which its before-image has, so it is now null or empty; set "
                           "IncludeNullAndEmpty on the DMS endpoint",
                           notes, fault);
}
