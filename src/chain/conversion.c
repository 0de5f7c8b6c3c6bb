#include "zipperd/chain/conversion.h"

#include "zipperd/chain/body.h"
#include "zipperd/schema/mask.h"

void zd_conversion_free(zd_conversion *conversion)
{
    zd_buf_free(&conversion->key);
    zd_buf_free(&conversion->body);
}

static bool convert_key(zd_buf *out, zd_slice key, const zd_schema *old)
{
    const zd_table *table = old->table;
    zd_scan scan = zd_scan_of(key);
    for (size_t i = 0; i < table->key.count; i++) {
        const zd_column *column = &table->columns.items[table->key.items[i]];
        zd_type type = old->stored_key_types[i];
        ZD_SCOPED(zd_buf_free) zd_buf cell = {0}, now = {0};
        zd_key_take_cell(&scan, type.kind, &cell);
        if (scan.broken ||
            !(column->mask != old->stored_key_masks[i]
                  ? zd_cell_mask_stored(&now, zd_buf_slice(&cell), type, false, table, column)
                  : zd_cell_widen(&now, zd_buf_slice(&cell), type, column->type, table->zone)))
            return false;
        zd_key_put(out, zd_buf_slice(&now), column->type.kind);
    }
    return true;
}

/* `body` is at the cell after the slot's. */
static bool holds_json(zd_body body, size_t slot)
{
    for (zd_stored_cell ignored; zd_body_next(&body, &ignored);)
        continue;
    while (!zd_scan_done(&body.scan))
        if ((size_t)zd_take_long(&body.scan) == slot)
            return true;
    return false;
}

/* Every cell keeps its slot, so the change keeps the number of its layout. */
static bool mask_body(zd_buf *out, zd_slice bytes, const zd_layout *layout, const zd_table *table)
{
    zd_body body = zd_body_open(bytes, layout);
    const char *copied = bytes.data, *start = body.scan.at;
    for (zd_stored_cell stored; zd_body_next(&body, &stored); start = body.scan.at) {
        const zd_slot *slot = stored.slot;
        if (!slot->lacks_mask || body.scan.broken)
            continue;
        zd_put(out, (zd_slice){copied, (size_t)(start - copied)});
        copied = body.scan.at;
        if (slot->column == ZD_NO_COLUMN)
            zd_put_byte(out, ZD_CELL_ABSENT);
        else if (!zd_cell_mask_stored(out, stored.cell, stored.type,
                                      holds_json(body, (size_t)(slot - layout->items)), table,
                                      &table->columns.items[slot->column]))
            return false;
    }
    zd_put(out, zd_slice_from(bytes, (size_t)(copied - bytes.data)));
    return !body.scan.broken;
}

bool zd_convert_change(zd_conversion *conversion, zd_slice *key, zd_change *change, zd_error *err)
{
    const zd_schema *old = conversion->old;
    const zd_table *table = old->table;
    conversion->key.len = conversion->body.len = 0;
    if (!convert_key(&conversion->key, *key, old))
        return zd_fail_as(err, ZD_ERROR_CORRUPT, "a stored key is damaged");
    *key = zd_buf_slice(&conversion->key);
    if (table->masks == 0)
        return true;
    if (old->mask_check == 0 && table->mask_key != NULL)
        zd_encrypt_digests(change, table->mask_key);
    if (change->body.len > 0 &&
        (change->layout >= old->layouts.count ||
         !mask_body(&conversion->body, change->body, &old->layouts.items[change->layout], table)))
        return zd_fail_as(err, ZD_ERROR_CORRUPT, "a stored change is damaged");
    change->body = zd_buf_slice(&conversion->body);
    return true;
}
