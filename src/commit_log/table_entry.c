/* Prints and parses a manifest's entry for one table. */
#include "table_entry.h"

#include "file_entry.h"
#include "json_text.h"

#include <inttypes.h>

static json_t *columns_to_json(zd_fields columns)
{
    json_t *list = columns.count > 0 ? json_array() : NULL;
    ZD_EACH (field, columns)
        json_array_append_new(list,
                              json_pack("{si ss ss ss* so*}", "id", field->id, "name", field->name,
                                        "type", zd_type_name(field->type).text, "doc", field->doc,
                                        "partition", field->partition ? json_true() : NULL));
    return list;
}

static json_t *unless_zero(int64_t number)
{
    return number != 0 ? json_integer(number) : NULL;
}

static void print_output(zd_buf *out, zd_output_listing *listing, zd_arena *arena)
{
    zd_print_open(out,
                  json_pack("{so sI so* si sI so* so*}", "layout", zd_document_hex(listing->layout),
                            "since", (json_int_t)listing->since, "columns",
                            columns_to_json(listing->columns), "key_id", listing->key_id,
                            "keyed_since", (json_int_t)listing->keyed_since, "location",
                            listing->location ? zd_document_hex(listing->location) : NULL,
                            "appended_columns", unless_zero((int64_t)listing->appended_columns)));
    zd_put(out, zd_slice_of(",\"files\":["));
    ZD_EACH (file, listing->files) {
        zd_file_entry_print(out, file, arena);
        zd_put_byte(out, ',');
    }
    zd_end_list(out, "]},");
}

void zd_table_entry_print(zd_buf *out, zd_table_listing *table, bool with_watermark)
{
    ZD_SCOPED(zd_document_free) json_t *name = json_string(table->name);
    zd_document_print(out, name, 0);
    zd_put_byte(out, ':');
    json_t *watermark = !with_watermark || table->watermark == ZD_NO_WATERMARK
                            ? NULL
                            : json_integer(table->watermark / ZD_MILLISECOND);
    zd_print_open(out,
                  json_pack("{sI so sI sI so* so* so*}", "id", (json_int_t)table->id, "rules",
                            zd_document_hex(table->rules), "active_chains",
                            (json_int_t)table->active_chains, "history_chains",
                            (json_int_t)table->history_chains, "watermark_ms", watermark,
                            "key_conflicts", unless_zero(table->key_conflicts), "resnapshot_ms",
                            unless_zero(table->resnapshot_time / ZD_MILLISECOND)));
    if (table->newest_log_time != 0)
        zd_buf_printf(out, ",\"newest_ms\":%" PRId64, table->newest_log_time / ZD_MILLISECOND);
    if (table->horizon != ZD_NO_HORIZON)
        zd_buf_printf(out, ",\"horizon_ms\":%" PRId64 ",\"expired_changes\":%" PRId64,
                      table->horizon / ZD_MILLISECOND, table->expired_changes);
    if (table->definition != NULL)
        zd_buf_printf(out, ",\"definition\":%s", table->definition);
    if (table->has_no_folders)
        zd_put(out, zd_slice_of(",\"folders\":false"));
    if (table->held_back)
        zd_put(out, zd_slice_of(",\"held_back\":true"));
    zd_put(out, zd_slice_of(",\"outputs\":{"));
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        if (table->outputs[output].since > 0) {
            zd_buf_printf(out, "\"%s\":", zd_output_names[output]);
            print_output(out, &table->outputs[output], &table->memory->arena);
        }
    }
    zd_end_list(out, "}},");
}

static bool columns_from_json(zd_arena *arena, const json_t *list, zd_fields *out)
{
    *out = (zd_fields){.items = zd_arena_alloc(arena, json_array_size(list), sizeof(zd_field))};
    size_t index;
    const json_t *column;
    json_array_foreach (list, index, column) {
        zd_field *field = &out->items[out->count++];
        *field = (zd_field){.name = zd_arena_text(arena, zd_member_text(column, "name")),
                            .doc = zd_member_copy(arena, column, "doc"),
                            .id = (int)zd_member_long(column, "id"),
                            .partition = json_object_get(column, "partition") != NULL};
        if (!zd_type_parse(zd_member_text(column, "type"), &field->type, &(zd_error){0}))
            return false;
    }
    return true;
}

static bool history_from_json(const json_t *json, zd_table_listing *table)
{
    const json_t *definition = json_object_get(json, "definition"),
                 *horizon = json_object_get(json, "horizon_ms");
    if (json_is_object(definition)) {
        ZD_SCOPED(zd_buf_free) zd_buf text = {0};
        zd_document_print(&text, definition, JSON_COMPACT);
        table->definition = zd_arena_text(&table->memory->arena, zd_buf_text(&text));
    }
    table->expired_changes = zd_member_long(json, "expired_changes");
    return zd_instant_from_json(json_object_get(json, "resnapshot_ms"), &table->resnapshot_time) &&
           zd_instant_from_json(json_object_get(json, "newest_ms"), &table->newest_log_time) &&
           (horizon == NULL || zd_instant_from_json(horizon, &table->horizon));
}

static bool table_from_json(const json_t *json, zd_table_listing *table)
{
    zd_arena *arena = &table->memory->arena;
    table->id = (uint32_t)zd_member_long(json, "id");
    table->rules = zd_member_hex(json, "rules");
    table->active_chains = zd_member_long(json, "active_chains");
    table->history_chains = zd_member_long(json, "history_chains");
    table->key_conflicts = zd_member_long(json, "key_conflicts");
    if (!history_from_json(json, table))
        return false;
    table->has_no_folders = json_is_false(json_object_get(json, "folders"));
    table->held_back = json_is_true(json_object_get(json, "held_back"));
    const json_t *watermark = json_object_get(json, "watermark_ms");
    if (watermark != NULL && !zd_instant_from_json(watermark, &table->watermark))
        return false;
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        const json_t *listed =
            json_object_get(json_object_get(json, "outputs"), zd_output_names[output]);
        zd_output_listing *listing = &table->outputs[output];
        listing->layout = zd_member_hex(listed, "layout");
        listing->since = zd_member_unsigned(listed, "since");
        if (!columns_from_json(arena, json_object_get(listed, "columns"), &listing->columns))
            return false;
        listing->location = zd_member_hex(listed, "location");
        listing->appended_columns = (size_t)zd_member_long(listed, "appended_columns");
        listing->key_id = (int)zd_member_long(listed, "key_id");
        listing->keyed_since = zd_member_unsigned(listed, "keyed_since");
        size_t index;
        json_t *file;
        json_array_foreach (json_object_get(listed, "files"), index, file)
            if (!zd_file_entry_read(arena, file, ZD_PUSH(listing->files, (zd_data_file){0})))
                return false;
    }
    return table->id != 0 && zd_name_is_valid(table->name);
}

bool zd_table_entries_read(json_t *entries, zd_manifest *out)
{
    const char *name;
    json_t *entry;
    json_object_foreach (entries, name, entry)
        if (zd_manifest_table(out, name) != NULL ||
            !table_from_json(entry, zd_manifest_add_table(out, name)))
            return false;
    return json_is_object(entries);
}
