/* Parses a row key that a user typed. */
#include "convert.h"

#include "zipperd/decode/decode.h"

bool zd_key_from_texts(const zd_table *table, const char *const *texts, zd_buf *key, zd_error *err)
{
    ZD_SCOPED(zd_converter_free) zd_converter converter = {.table = table};
    ZD_SCOPED(zd_buf_free) zd_buf cell = {0};
    ZD_EACH (index, table->key) {
        /* People type a time as the table shows it, not on the source's clock. */
        zd_column column = table->columns.items[*index];
        column.zone = table->zone;
        zd_json value = {.text = zd_slice_of(*texts++), .span = 1, .type = ZD_JSON_STRING};
        cell.len = 0;
        if (!zd_convert(&converter, &column, &value, &(zd_encoding){.form = ZD_AS_WRITTEN}, &cell,
                        err)) {
            err->kind = ZD_ERROR_INVALID;
            return false;
        }
        if (!zd_cell_has_value(zd_buf_slice(&cell)))
            return zd_fail_usage(err, "the key column \"%s\" needs a value", column.name);
        zd_key_put(key, zd_buf_slice(&cell), column.type.kind);
    }
    return true;
}
