#include "zipperd/schema/mask.h"

#include "zipperd/schema/source_type.h"

enum { characters_kept = 4 };

static void remove_spacing(zd_buf *json)
{
    bool in_string = false, escaped = false;
    size_t kept = 0;
    for (size_t i = 0; i < json->len; i++) {
        char c = json->data[i];
        if (in_string || !zd_is_blank(c))
            json->data[kept++] = c;
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
    }
    json->len = kept;
}

static zd_slice last_characters(zd_slice text)
{
    size_t start = text.len;
    for (int found = 0; found < characters_kept && start > 0;)
        found += (text.data[--start] & 0xc0) != 0x80;
    return zd_slice_from(text, start);
}

void zd_cell_mask(zd_buf *out, zd_slice cell, zd_type type, bool is_json, const zd_table *table,
                  const zd_column *column)
{
    if (!zd_cell_has_value(cell) || column->mask == ZD_MASK_NULL) {
        zd_put_byte(out, zd_cell_has_value(cell) ? ZD_CELL_NULL : cell.data[0]);
        return;
    }
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_cell_print(&text, cell, type, table->zone);
    if (is_json || column->json)
        remove_spacing(&text);
    if (column->mask == ZD_MASK_LAST4) {
        zd_cell_put_bytes(out, last_characters(zd_buf_slice(&text)));
        return;
    }
    zd_put_byte(out, ZD_CELL_VALUE);
    zd_put_long(out, ZD_HASH_TEXT_BYTES);
    zd_mask_key_put_hash(table->mask_key, out, zd_buf_slice(&text));
}

bool zd_cell_mask_stored(zd_buf *out, zd_slice cell, zd_type type, bool is_json,
                         const zd_table *table, const zd_column *column)
{
    zd_type declared =
        column->has_clear_type && column->mask != ZD_MASK_NULL ? column->clear_type : type;
    ZD_SCOPED(zd_buf_free) zd_buf wider = {0};
    if (!zd_cell_widen(&wider, cell, type, declared, table->zone))
        return false;
    zd_cell_mask(out, zd_buf_slice(&wider), declared, is_json, table, column);
    return true;
}

bool zd_is_masked_text(zd_mask mask, zd_slice text)
{
    if (mask == ZD_MASK_LAST4)
        return last_characters(text).len == text.len;
    for (size_t i = 0; i < text.len; i++)
        if (!zd_is_digit(text.data[i]) && (text.data[i] < 'a' || text.data[i] > 'f'))
            return false;
    return mask == ZD_MASK_HASH && text.len == ZD_HASH_TEXT_BYTES;
}
