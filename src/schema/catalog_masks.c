/* What an entry of the catalog says about masks: which stored columns have one, which still need
 * one, and which key made the hashes. */
#include "catalog_entry.h"

#include "zipperd/base/log.h"
#include "zipperd/config/masks.h"
#include "zipperd/schema/source_type.h"

#include <strings.h>

bool zd_keeps_spelling(zd_type old, zd_type now)
{
    return now.kind != ZD_STRING || old.kind == ZD_STRING || old.kind == ZD_INT ||
           old.kind == ZD_LONG || (old.kind == ZD_DECIMAL && old.scale == 0);
}

static bool keeps_text(zd_type old, zd_type now)
{
    return zd_source_type_fits(zd_source_type_of(old), now) && zd_keeps_spelling(old, now) &&
           (now.kind == ZD_STRING ||
            (old.scale == now.scale && (old.kind == ZD_DOUBLE) == (now.kind == ZD_DOUBLE)));
}

static char *describe_lost_mask(const zd_stored_column *stored)
{
    return zd_format("the column \"%s\" is stored with mask = \"%s\", and removing or changing a "
                     "mask can't bring the values back",
                     stored->name, zd_mask_names[stored->mask]);
}

char *zd_find_mask_conflict(const zd_stored_column *stored, const zd_column *column)
{
    if (stored->mask != ZD_UNMASKED && stored->mask != column->mask)
        return describe_lost_mask(stored);
    if (!zd_mask_gives_text(column->mask) || !column->has_clear_type)
        return NULL;
    zd_source_type values = stored->mask != ZD_UNMASKED ? stored->clear_values : stored->values;
    zd_type old = zd_column_type_for(values), now = column->clear_type;
    bool follows =
        stored->mask != ZD_UNMASKED
            ? keeps_text(old, now)
            : zd_source_type_fits(values, now) && (!column->in_key || zd_keeps_spelling(old, now));
    if (follows || !values.is_known)
        return NULL;
    return zd_format("the masked column \"%s\" has changed from %s to %s", column->name,
                     zd_type_name(old).text, zd_type_name(now).text);
}

char *zd_find_mask_key_conflict(const zd_catalog_entry *entry, const zd_table *table)
{
    if (entry->mask_check == 0 || entry->mask_check == zd_mask_key_check(table->mask_key))
        return NULL;
    return zd_format("it was masked under a 'mask_key', and this config has %s",
                     table->mask_key != NULL ? "another" : "none");
}

/* The catalog does not say which field a column with a path read, so a former one of those may hold
 * anything. */
static bool may_hold_masked_field(const zd_stored_column *stored, const zd_table *table)
{
    ZD_EACH (field, stored->fields)
        if (zd_table_masks_field(table, *field))
            return true;
    ZD_EACH (column, table->columns)
        if (column->mask != ZD_UNMASKED &&
            (stored->fields.count == 0 || strcasecmp(column->name, stored->name) == 0))
            return true;
    return false;
}

bool zd_lacks_mask(const zd_stored_column *stored, const zd_table *table, const zd_column *column)
{
    if (table->masks == 0 || stored->mask != ZD_UNMASKED)
        return false;
    return column != NULL ? column->mask != ZD_UNMASKED : may_hold_masked_field(stored, table);
}

static zd_stored_column with_mask(zd_stored_column stored, const zd_column *column)
{
    stored.mask = column != NULL ? column->mask : ZD_MASK_NULL;
    if (zd_mask_gives_text(stored.mask))
        stored.values = zd_source_type_of(column->type);
    /* Without its fields, a former column is not discovered again. */
    if (column == NULL)
        stored.fields.count = 0;
    return stored;
}

static bool is_in_later_layout(const zd_catalog_entry *entry, size_t layout, int id)
{
    while (++layout < entry->layouts.count)
        ZD_EACH (stored, entry->layouts.items[layout])
            if (stored->id == id)
                return true;
    return false;
}

void zd_catalog_entry_apply_masks(zd_arena *arena, zd_catalog_entry *entry, const zd_schema *schema)
{
    const zd_table *table = schema->table;
    for (size_t i = 0; i < entry->layouts.count; i++) {
        zd_stored_layout *layout = &entry->layouts.items[i];
        zd_stored_column *columns = zd_arena_alloc(arena, layout->count, sizeof *columns);
        for (size_t j = 0; j < layout->count; j++) {
            const zd_slot *slot = &schema->layouts.items[i].items[j];
            const zd_column *column =
                slot->column != ZD_NO_COLUMN ? &table->columns.items[slot->column] : NULL;
            columns[j] = slot->lacks_mask ? with_mask(layout->items[j], column) : layout->items[j];
            if (slot->lacks_mask && column == NULL && !is_in_later_layout(entry, i, columns[j].id))
                zd_log(ZD_WARNING,
                       "the former column \"%s\" of \"%s\" may hold what a mask now hides, so its "
                       "stored values are removed",
                       columns[j].name, table->name);
        }
        layout->items = columns;
    }
    if (table->masks != 0)
        entry->mask_check = zd_mask_key_check(table->mask_key);
}

bool zd_schema_lacks_masks(const zd_schema *schema)
{
    if (schema->table->masks == 0)
        return false;
    ZD_EACH (layout, schema->layouts)
        ZD_EACH (slot, *layout)
            if (slot->lacks_mask)
                return true;
    return schema->mask_check != zd_mask_key_check(schema->table->mask_key);
}

static bool has_lost_mask(const zd_table *settings, const zd_stored_column *stored)
{
    ZD_EACH (column, settings->columns)
        if (strcmp(column->name, stored->name) == 0)
            return column->mask != stored->mask;
    return settings->evolve && stored->fields.count > 0 &&
           !zd_table_masks_field(settings, stored->fields.items[0]);
}

bool zd_check_stored_masks(const zd_config *config, const char *name, const json_t *stored,
                           zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_catalog_entry entry = zd_catalog_entry_from_json(&arena, name, stored);
    zd_table settings;
    if (entry.layouts.count == 0 || !zd_config_settings(config, name, &settings, &(zd_error){0}) ||
        (settings.reader->is_database && entry.origin.table.len == 0))
        return true;
    ZD_SCOPED(zd_text_free) char *conflict = zd_find_mask_key_conflict(&entry, &settings);
    ZD_EACH (column, entry.layouts.items[entry.layouts.count - 1])
        if (conflict == NULL && column->mask != ZD_UNMASKED && has_lost_mask(&settings, column))
            conflict = describe_lost_mask(column);
    return conflict == NULL ||
           zd_fail_usage(err,
                         "%s:%d: the stored history of \"%s\" can't follow this config: %s. Use "
                         "the masks and the 'mask_key' that it was stored with",
                         config->path, settings.line, name, conflict);
}

/* Whether every column that was stored with a mask still has the same fields and the same path. */
static bool keeps_masked_sources(const zd_catalog_entry *entry, const zd_table *table)
{
    uint64_t sum = 0;
    ZD_EACH (column, table->columns) {
        const zd_stored_column *stored = zd_catalog_entry_column(entry, column->name);
        if (stored != NULL && stored->mask != ZD_UNMASKED)
            sum += zd_digest_of_mask(column, stored->mask);
    }
    return zd_digest_of_masks(sum, entry->mask_check) == entry->masks;
}

static bool was_masked(const zd_catalog_entry *entry, const zd_table *table,
                       const zd_column *column)
{
    const zd_stored_column *stored = zd_catalog_entry_column(entry, column->name);
    if (stored == NULL || stored->mask == ZD_UNMASKED)
        return false;
    /* The catalog has only a digest of what a column with a path read. */
    if (column->path != NULL)
        return keeps_masked_sources(entry, table);
    size_t known = 0;
    ZD_EACH (field, stored->fields)
        known += zd_column_reads(column, zd_slice_of(*field));
    return known == column->from.count;
}

bool zd_only_replaces_masks(const zd_config *config, const zd_table *table, const json_t *stored)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_catalog_entry entry = zd_catalog_entry_from_json(&arena, table->name, stored);
    ZD_EACH (column, table->columns)
        if (column->mask != ZD_UNMASKED && !was_masked(&entry, table, column))
            return false;
    return !zd_check_stored_masks(config, table->name, stored, &(zd_error){0});
}

uint64_t zd_masks_of_definition(const char *definition)
{
    ZD_SCOPED(zd_document_free) json_t *entry = definition ? json_loads(definition, 0, NULL) : NULL;
    return zd_member_hex(entry, "masks");
}
