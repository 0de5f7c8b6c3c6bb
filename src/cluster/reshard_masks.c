#include "reshard_masks.h"

#include <stdlib.h>

zd_reshard_masks zd_reshard_masks_start(const zd_config *config, zd_catalog *catalog,
                                        const zd_manifest *published)
{
    zd_reshard_masks masks = {.config = config};
    if (config->masked_tables.count == 0)
        return masks;
    masks.decoder = zd_decoder_new(config);
    masks.masked = zd_writes_new();
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(catalog);
    ZD_EACH (table, tables) {
        const zd_table_listing *listing = zd_manifest_table(published, (*table)->name);
        masks.needs_purge |=
            (*table)->masks != 0 &&
            (listing == NULL || zd_masks_of_definition(listing->definition) != (*table)->masks);
        const zd_schema *old = zd_catalog_schema(catalog, *table);
        if (old->stored_key_types == NULL)
            continue;
        ZD_PUSH(masks.tables, (zd_conversion){.old = old});
        zd_catalog_convert_in_place(catalog, *table);
    }
    return masks;
}

void zd_reshard_masks_free(zd_reshard_masks *masks)
{
    ZD_EACH (conversion, masks->tables)
        zd_conversion_free(conversion);
    free(masks->tables.items);
    zd_decoder_free(masks->decoder);
    zd_writes_free(masks->masked);
}

static bool mask_change(zd_conversion *conversion, const zd_item *item, zd_writes *out,
                        zd_error *err)
{
    zd_slice key = zd_item_subject(item);
    zd_change change;
    if (!zd_item_read_change(item, &change))
        return zd_fail(err, "a change is damaged");
    if (!zd_convert_change(conversion, &key, &change, err))
        return zd_fail_within(err, "cannot mask \"%s\"", conversion->old->table->name);
    zd_writes_add_change(out, conversion->old->id, key, &change);
    return true;
}

static bool mask_letter(zd_decoder *decoder, const zd_item *item, zd_writes *out, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_dead_letter_action action;
    zd_dead_letter letter;
    if (!zd_item_read_dead_letter(item, &action, &letter))
        return zd_fail(err, "a dead letter is damaged");
    if (!zd_mask_stored_dead_letter(decoder, &arena, &letter, err))
        return false;
    zd_writes_dead_letter(out, action, &letter);
    return true;
}

bool zd_reshard_mask_item(zd_reshard_masks *masks, const zd_item *item, const zd_item_sink *sink,
                          zd_error *err)
{
    zd_conversion *conversion = NULL;
    ZD_EACH (each, masks->tables)
        if (item->kind == ZD_ITEM_CHANGE && each->old->id == zd_item_table(item))
            conversion = each;
    if (conversion == NULL && (item->kind != ZD_ITEM_DEAD_LETTER || masks->decoder == NULL))
        return sink->item(sink->context, item, err);
    zd_writes_clear(masks->masked);
    return (conversion != NULL ? mask_change(conversion, item, masks->masked, err)
                               : mask_letter(masks->decoder, item, masks->masked, err)) &&
           zd_writes_list(masks->masked, sink, err);
}
