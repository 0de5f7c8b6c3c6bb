/* Reads and writes a manifest as a JSON file. */
#include "zipperd/commit_log/manifest.h"

#include "file_entry.h"

#include "zipperd/base/clock.h"
#include "zipperd/commit_log/complete.h"
#include "zipperd/commit_log/layout.h"

#include <inttypes.h>
#include <stdlib.h>

/* A manifest is printed piece by piece, so that the entry of an unchanged file costs only a copy of
 * its cached text. */

/* Prints all of the object but its closing brace, and frees it. */
static void print_open(zd_buf *out, json_t *object)
{
    zd_document_print(out, object, JSON_COMPACT);
    out->len--;
    json_decref(object);
}

static void end_list(zd_buf *out, const char *brackets)
{
    out->len -= out->data[out->len - 1] == ',';
    zd_put(out, zd_slice_of(brackets));
}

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

static void print_output(zd_buf *out, zd_output_listing *listing, zd_arena *arena)
{
    print_open(out, json_pack("{so sI so* si sI so*}", "layout", zd_document_hex(listing->layout),
                              "since", (json_int_t)listing->since, "columns",
                              columns_to_json(listing->columns), "key_id", listing->key_id,
                              "keyed_since", (json_int_t)listing->keyed_since, "location",
                              listing->location ? zd_document_hex(listing->location) : NULL));
    zd_put(out, zd_slice_of(",\"files\":["));
    ZD_EACH (file, listing->files) {
        zd_file_entry_print(out, file, arena);
        zd_put_byte(out, ',');
    }
    end_list(out, "]},");
}

static json_t *unless_zero(int64_t number)
{
    return number != 0 ? json_integer(number) : NULL;
}

static void print_table(zd_buf *out, zd_table_listing *table, zd_arena *arena)
{
    ZD_SCOPED(zd_document_free) json_t *name = json_string(table->name);
    zd_document_print(out, name, 0);
    zd_put_byte(out, ':');
    json_t *watermark = table->watermark == ZD_NO_WATERMARK
                            ? NULL
                            : json_integer(table->watermark / ZD_MILLISECOND);
    print_open(out, json_pack("{sI so sI sI so* so* so*}", "id", (json_int_t)table->id, "rules",
                              zd_document_hex(table->rules), "active_chains",
                              (json_int_t)table->active_chains, "history_chains",
                              (json_int_t)table->history_chains, "watermark_ms", watermark,
                              "key_conflicts", unless_zero(table->key_conflicts), "resnapshot_ms",
                              unless_zero(table->resnapshot_time / ZD_MILLISECOND)));
    if (table->has_no_folders)
        zd_put(out, zd_slice_of(",\"folders\":false"));
    if (table->held_back)
        zd_put(out, zd_slice_of(",\"held_back\":true"));
    zd_put(out, zd_slice_of(",\"outputs\":{"));
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        if (table->outputs[output].since > 0) {
            zd_buf_printf(out, "\"%s\":", zd_output_names[output]);
            print_output(out, &table->outputs[output], arena);
        }
    }
    end_list(out, "}},");
}

static bool fits_format_1(const zd_output_listing *listing)
{
    ZD_EACH (file, listing->files)
        if (file->codec == ZD_CODEC_ZSTD || zd_data_file_format(file) != ZD_FORMAT_AVRO)
            return false;
    return listing->location == 0;
}

static int format_of(const zd_manifest *manifest)
{
    ZD_EACH (table, manifest->tables)
        for (int output = 0; output < ZD_OUTPUTS; output++)
            if (!fits_format_1(&table->outputs[output]))
                return ZD_MANIFEST_FORMAT;
    return manifest->metadata ? ZD_CLUSTER_METADATA_FORMAT : ZD_PLAIN_MANIFEST_FORMAT;
}

/* The first line has all that expiry needs. */
static void print_manifest(zd_buf *out, zd_manifest *manifest)
{
    json_t *replaced = json_array();
    ZD_EACH (path, manifest->replaced)
        json_array_append_new(replaced, json_string(*path));
    print_open(out, json_pack("{si sI so so sI so}", "format", format_of(manifest), "commit",
                              (json_int_t)manifest->number, "pair", zd_document_hex(manifest->pair),
                              "token", zd_document_hex(manifest->token), "time_ms",
                              (json_int_t)(manifest->time / ZD_MILLISECOND), "replaced", replaced));
    zd_put(out, zd_slice_of(",\n\"intake\":"));
    ZD_SCOPED(zd_document_free) json_t *ingested = zd_ingested_to_json(&manifest->ingested);
    zd_document_print(out, ingested, JSON_COMPACT);
    if (manifest->metadata != NULL) {
        zd_put(out, zd_slice_of(",\"charter\":"));
        zd_document_print(out, manifest->metadata, JSON_COMPACT);
    }
    zd_put(out, zd_slice_of(",\"tables\":{"));
    ZD_EACH (table, manifest->tables)
        print_table(out, table, &manifest->arena);
    end_list(out, "}}\n");
}

bool zd_manifest_put(zd_storage *storage, const char *folder, zd_manifest *manifest, unsigned sync,
                     zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    print_manifest(&text, manifest);
    ZD_SCOPED(zd_text_free) char *path = zd_manifest_path(folder, manifest->number);
    return zd_storage_put(storage, path, zd_buf_slice(&text), ZD_PUT_IF_ABSENT | sync, err);
}

static bool instant_from_json(const json_t *milliseconds, int64_t *out)
{
    json_int_t value = json_integer_value(milliseconds);
    if (value < ZD_TIME_MIN / ZD_MILLISECOND || value > ZD_TIME_MAX / ZD_MILLISECOND)
        return false;
    *out = value * ZD_MILLISECOND;
    return true;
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

static bool table_from_json(zd_arena *arena, const json_t *json, zd_table_listing *table)
{
    table->id = (uint32_t)zd_member_long(json, "id");
    table->rules = zd_member_hex(json, "rules");
    table->active_chains = zd_member_long(json, "active_chains");
    table->history_chains = zd_member_long(json, "history_chains");
    table->key_conflicts = zd_member_long(json, "key_conflicts");
    if (!instant_from_json(json_object_get(json, "resnapshot_ms"), &table->resnapshot_time))
        return false;
    table->has_no_folders = json_is_false(json_object_get(json, "folders"));
    table->held_back = json_is_true(json_object_get(json, "held_back"));
    const json_t *watermark = json_object_get(json, "watermark_ms");
    table->watermark = ZD_NO_WATERMARK;
    if (watermark != NULL && !instant_from_json(watermark, &table->watermark))
        return false;
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        const json_t *listed =
            json_object_get(json_object_get(json, "outputs"), zd_output_names[output]);
        zd_output_listing *listing = &table->outputs[output];
        listing->layout = zd_member_hex(listed, "layout");
        listing->since = (uint64_t)zd_member_long(listed, "since");
        if (!columns_from_json(arena, json_object_get(listed, "columns"), &listing->columns))
            return false;
        listing->location = zd_member_hex(listed, "location");
        listing->key_id = (int)zd_member_long(listed, "key_id");
        listing->keyed_since = (uint64_t)zd_member_long(listed, "keyed_since");
        size_t index;
        json_t *file;
        json_array_foreach (json_object_get(listed, "files"), index, file)
            if (!zd_file_entry_read(arena, file, ZD_PUSH(listing->files, (zd_data_file){0})))
                return false;
    }
    return table->id != 0 && zd_name_is_valid(table->name);
}

static bool from_json(json_t *document, zd_manifest *out)
{
    out->number = (uint64_t)zd_member_long(document, "commit");
    out->pair = zd_member_hex(document, "pair");
    out->token = zd_member_hex(document, "token");
    out->ingested = zd_ingested_from_json(json_object_get(document, "intake"));
    out->metadata = json_incref(json_object_get(document, "charter"));

    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(document, "tables"), name, value)
        if (!table_from_json(
                &out->arena, value,
                ZD_PUSH(out->tables, (zd_table_listing){.name = zd_arena_text(&out->arena, name)})))
            return false;
    size_t index;
    json_array_foreach (json_object_get(document, "replaced"), index, value) {
        if (!json_is_string(value) || !zd_is_our_path(json_string_value(value)))
            return false;
        ZD_PUSH(out->replaced, zd_arena_text(&out->arena, json_string_value(value)));
    }
    if (out->pair == 0 || !instant_from_json(json_object_get(document, "time_ms"), &out->time))
        return false;
    /* Release 0.1.0 let a watermark run up to a day ahead of the clock. */
    ZD_EACH (table, out->tables)
        if (zd_is_in_future(table->watermark, out->time))
            table->watermark = ZD_NO_WATERMARK;
    return true;
}

/* Reads the first line, and closes the object that it opens. */
static bool read_head(zd_storage *storage, const char *path, zd_buf *out, zd_error *err)
{
    for (size_t wanted = 4 * ZD_KIB;; wanted *= 4) {
        if (!zd_storage_read(storage, path, out->len, wanted - out->len, out, err))
            return false;
        char *end = strstr(zd_buf_text(out), ",\n");
        if (end != NULL) {
            *end = '}';
            out->len = (size_t)(end + 1 - out->data);
        }
        if (end != NULL || out->len < wanted)
            return true;
    }
}

static bool read_manifest(zd_storage *storage, const char *folder, uint64_t number, bool whole,
                          zd_manifest *out, zd_error *err)
{
    *out = (zd_manifest){0};
    ZD_SCOPED(zd_text_free) char *path = zd_manifest_path(folder, number);
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    if (!(whole ? zd_storage_get : read_head)(storage, path, &text, err))
        return false;
    ZD_SCOPED(zd_document_free)
    json_t *document = zd_document_parse(zd_buf_slice(&text), path, err);
    if (document == NULL)
        return false;
    int64_t format = zd_member_long(document, "format");
    if (format > ZD_MANIFEST_FORMAT)
        return zd_fail(err,
                       "%s has manifest format %" PRId64
                       ", and this zipperd reads up to %d; run a newer release",
                       path, format, ZD_MANIFEST_FORMAT);
    return (from_json(document, out) && out->number == number &&
            (!whole || json_is_object(json_object_get(document, "tables")))) ||
           zd_fail(err, "%s is damaged", path);
}

bool zd_manifest_read_head(zd_storage *storage, const char *folder, uint64_t number,
                           zd_manifest *out, zd_error *err)
{
    return read_manifest(storage, folder, number, false, out, err);
}

bool zd_manifest_range(zd_storage *storage, const char *folder, uint64_t *oldest, uint64_t *newest,
                       zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    *oldest = *newest = 0;
    if (!zd_storage_entries(storage, folder, &names, err))
        return false;
    ZD_EACH (name, names) {
        uint64_t number = zd_manifest_number(*name);
        if (number == 0)
            continue;
        *oldest = *oldest ? ZD_MIN(*oldest, number) : number;
        *newest = ZD_MAX(*newest, number);
    }
    return true;
}

bool zd_manifest_prune(zd_storage *storage, const char *folder, uint64_t number, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_storage_entries(storage, folder, &names, err);
    ZD_EACH (name, names) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, *name);
        ok = ok && (zd_manifest_number(*name) == 0 || zd_manifest_number(*name) >= number ||
                    zd_storage_remove(storage, path, err));
    }
    return ok;
}

bool zd_manifest_read_newest(zd_storage *storage, const char *folder, zd_manifest *out,
                             zd_error *err)
{
    *out = (zd_manifest){0};
    /* Between the listing and the read, a running service may commit and delete the manifest that
     * was newest. */
    for (uint64_t tried = 0, oldest, newest;
         zd_manifest_range(storage, folder, &oldest, &newest, err); tried = newest) {
        if (newest == tried)
            return newest == 0;
        zd_manifest_free(out);
        if (read_manifest(storage, folder, newest, true, out, err))
            return true;
    }
    return false;
}
