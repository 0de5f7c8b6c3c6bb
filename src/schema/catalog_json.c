/* An entry of the catalog is stored as
 *
 *   {"id", "timezone", "key": [names], "deleted_field", "last_column",
 *    "origin": [database, schema, table], "shards", "masks": digest, "mask_check",
 *    "layouts": [{"reading": digest, "extensible", "columns": [column]}]}
 *
 * and a column as {"id", "name", "type", "fields", "unsized", "fits_double", "unseen", "mask",
 * "clear_type"}. A member that has its usual value is left out: `fields` is usually just the name,
 * and flags are false. A column whose type is not known has none. */
#include "catalog_entry.h"

#include "zipperd/schema/source_type.h"

static json_t *flag(bool is_set)
{
    return is_set ? json_true() : NULL;
}

static json_t *digest_if_any(uint64_t digest)
{
    return digest != 0 ? zd_document_hex(digest) : NULL;
}

static json_t *texts_to_json(zd_texts texts)
{
    json_t *list = json_array();
    ZD_EACH (text, texts)
        json_array_append_new(list, json_string_nocheck(*text));
    return list;
}

static json_t *column_to_json(const zd_stored_column *column)
{
    zd_source_type values = column->values;
    bool has_own_name =
        column->fields.count == 1 && strcmp(column->fields.items[0], column->name) == 0;
    return json_pack(
        "{si ss ss* so* so* so* so* ss* ss*}", "id", column->id, "name", column->name, "type",
        values.is_known ? zd_type_name(values.type).text : NULL, "fields",
        has_own_name ? NULL : texts_to_json(column->fields), "unsized", flag(values.is_unsized),
        "fits_double", flag(values.fits_double && values.type.kind == ZD_LONG), "unseen",
        flag(column->is_unseen), "mask",
        column->mask != ZD_UNMASKED ? zd_mask_names[column->mask] : NULL, "clear_type",
        column->clear_values.is_known ? zd_type_name(column->clear_values.type).text : NULL);
}

static json_t *origin_to_json(zd_source_name origin)
{
    if (origin.table.len == 0)
        return NULL;
    return json_pack("[s%s%s%]", origin.database.data, origin.database.len, origin.schema.data,
                     origin.schema.len, origin.table.data, origin.table.len);
}

json_t *zd_catalog_entry_to_json(const zd_catalog_entry *entry)
{
    json_t *layouts = json_array();
    ZD_EACH (layout, entry->layouts) {
        json_t *columns = json_array();
        ZD_EACH (column, *layout)
            json_array_append_new(columns, column_to_json(column));
        json_array_append_new(layouts, json_pack("{so so* so}", "reading",
                                                 zd_document_hex(layout->reading), "extensible",
                                                 flag(layout->is_extensible), "columns", columns));
    }
    return json_pack("{sI ss so ss si so* so* so* so* so}", "id", (json_int_t)entry->id, "timezone",
                     entry->timezone, "key", texts_to_json(entry->key), "deleted_field",
                     entry->deleted_field, "last_column", entry->last_column_id, "origin",
                     origin_to_json(entry->origin), "shards",
                     entry->shards > 0 ? json_integer(entry->shards) : NULL, "masks",
                     digest_if_any(entry->masks), "mask_check", digest_if_any(entry->mask_check),
                     "layouts", layouts);
}

json_t *zd_schema_to_json(const zd_schema *schema)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_catalog_entry entry = zd_catalog_entry_of(&arena, schema);
    return zd_catalog_entry_to_json(&entry);
}

static const char *copy_text(zd_arena *arena, const json_t *text)
{
    return zd_arena_text(arena, json_is_string(text) ? json_string_value(text) : "");
}

static zd_texts texts_from_json(zd_arena *arena, const json_t *list)
{
    zd_texts texts = {zd_arena_alloc(arena, json_array_size(list), sizeof(char *)), 0};
    for (; texts.count < json_array_size(list); texts.count++)
        texts.items[texts.count] = copy_text(arena, json_array_get(list, texts.count));
    return texts;
}

static void column_from_json(zd_arena *arena, const json_t *json, zd_stored_column *out)
{
    const json_t *fields = json_object_get(json, "fields");
    *out = (zd_stored_column){.id = (int)zd_member_long(json, "id"),
                              .name = zd_arena_text(arena, zd_member_text(json, "name")),
                              .fields = fields ? texts_from_json(arena, fields)
                                               : (zd_texts){&out->name, 1},
                              .is_unseen = zd_member_is_true(json, "unseen")};
    int mask = zd_name_index(zd_mask_names, zd_member_text(json, "mask"));
    out->mask = ZD_MAX(mask, ZD_UNMASKED);
    zd_type type;
    if (out->mask != ZD_UNMASKED &&
        zd_type_parse(zd_member_text(json, "clear_type"), &type, &(zd_error){0}))
        out->clear_values = zd_source_type_of(type);
    if (!zd_type_parse(zd_member_text(json, "type"), &type, &(zd_error){0}))
        return;
    out->values = zd_source_type_of(type);
    out->values.is_unsized = zd_member_is_true(json, "unsized");
    out->values.fits_double |= zd_member_is_true(json, "fits_double");
}

static zd_stored_layout layout_from_json(zd_arena *arena, const json_t *json)
{
    const json_t *columns = json_object_get(json, "columns");
    zd_stored_layout layout = {
        zd_member_hex(json, "reading"), zd_member_is_true(json, "extensible"),
        zd_arena_alloc(arena, json_array_size(columns), sizeof(zd_stored_column)), 0};
    for (; layout.count < json_array_size(columns); layout.count++)
        column_from_json(arena, json_array_get(columns, layout.count), &layout.items[layout.count]);
    return layout;
}

static zd_source_name origin_from_json(zd_arena *arena, const json_t *parts)
{
    return (zd_source_name){zd_slice_of(copy_text(arena, json_array_get(parts, 0))),
                            zd_slice_of(copy_text(arena, json_array_get(parts, 1))),
                            zd_slice_of(copy_text(arena, json_array_get(parts, 2)))};
}

zd_catalog_entry zd_catalog_entry_from_json(zd_arena *arena, const char *name, const json_t *json)
{
    const json_t *layouts = json_object_get(json, "layouts"), *layout;
    zd_catalog_entry entry = {
        .name = name ? zd_arena_text(arena, name) : NULL,
        .id = (uint32_t)zd_member_long(json, "id"),
        .timezone = zd_arena_text(arena, zd_member_text(json, "timezone")),
        .deleted_field = zd_arena_text(arena, zd_member_text(json, "deleted_field")),
        .key = texts_from_json(arena, json_object_get(json, "key")),
        .last_column_id = (int)zd_member_long(json, "last_column"),
        .layouts.items = zd_arena_alloc(arena, json_array_size(layouts), sizeof(zd_stored_layout)),
        .origin = origin_from_json(arena, json_object_get(json, "origin")),
        .shards = (int)zd_member_long(json, "shards"),
        .masks = zd_member_hex(json, "masks"),
        .mask_check = zd_member_hex(json, "mask_check"),
    };
    size_t index;
    json_array_foreach (layouts, index, layout)
        entry.layouts.items[entry.layouts.count++] = layout_from_json(arena, layout);
    return entry;
}

static json_t *newest_columns(const json_t *entry)
{
    const json_t *layouts = json_object_get(entry, "layouts");
    return json_object_get(json_array_get(layouts, json_array_size(layouts) - 1), "columns");
}

/* Returns 0 unless the entry has a column of the same name and type. */
static int64_t id_of_equal(const json_t *entry, const json_t *wanted)
{
    size_t index;
    const json_t *column;
    json_array_foreach (newest_columns(entry), index, column)
        if (strcmp(zd_member_text(column, "name"), zd_member_text(wanted, "name")) == 0 &&
            strcmp(zd_member_text(column, "type"), zd_member_text(wanted, "type")) == 0)
            return zd_member_long(column, "id");
    return 0;
}

json_t *zd_stored_entry_rebase(const json_t *entry, const json_t *base, const json_t *other)
{
    json_t *rebased = json_deep_copy(entry), *layout, *column;
    int64_t last_common = zd_member_long(base, "last_column"),
            shift = zd_member_long(other, "last_column") - last_common;
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    int64_t *equals =
        zd_arena_alloc(&arena, (size_t)zd_member_long(entry, "last_column") + 1, sizeof *equals);
    size_t i, j;
    json_array_foreach (newest_columns(entry), j, column)
        equals[zd_member_long(column, "id")] = id_of_equal(other, column);
    json_array_foreach (json_object_get(rebased, "layouts"), i, layout)
        json_array_foreach (json_object_get(layout, "columns"), j, column) {
            int64_t id = zd_member_long(column, "id");
            if (id > last_common)
                json_object_set_new(
                    column, "id", json_integer(equals[id] > last_common ? equals[id] : id + shift));
        }
    json_object_set_new(rebased, "last_column",
                        json_integer(zd_member_long(entry, "last_column") + shift));
    return rebased;
}
