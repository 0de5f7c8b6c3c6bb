/* Reads and writes a manifest as a JSON file. */
#include "zipperd/commit_log/manifest.h"

#include "json_text.h"
#include "segments.h"
#include "table_entry.h"

#include "zipperd/base/clock.h"
#include "zipperd/commit_log/complete.h"
#include "zipperd/commit_log/layout.h"

#include <inttypes.h>
#include <stdlib.h>

static bool fits_format_1(const zd_output_listing *listing)
{
    ZD_EACH (file, listing->files)
        if (file->codec == ZD_CODEC_ZSTD || zd_data_file_format(file) != ZD_FORMAT_AVRO)
            return false;
    return listing->location == 0 && listing->appended_columns == 0;
}

static int format_of(const zd_manifest *manifest)
{
    if (zd_has_segments(manifest) || manifest->epoch != 0 || manifest->metadata != NULL)
        return ZD_MANIFEST_FORMAT;
    ZD_EACH (table, manifest->tables)
        for (int output = 0; output < ZD_OUTPUTS; output++)
            if (!fits_format_1(&table->outputs[output]))
                return ZD_MANIFEST_FORMAT;
    return ZD_PLAIN_MANIFEST_FORMAT;
}

/* The first line has all that expiry needs. */
static void print_manifest(zd_buf *out, zd_manifest *manifest)
{
    json_t *replaced = json_array();
    ZD_EACH (path, manifest->replaced)
        json_array_append_new(replaced, json_string(*path));
    zd_print_open(out,
                  json_pack("{si sI so so sI so* so* so}", "format", format_of(manifest), "commit",
                            (json_int_t)manifest->number, "pair", zd_document_hex(manifest->pair),
                            "token", zd_document_hex(manifest->token), "time_ms",
                            (json_int_t)(manifest->time / ZD_MILLISECOND), "epoch",
                            manifest->epoch ? json_integer((json_int_t)manifest->epoch) : NULL,
                            "owner", zd_document_text(manifest->owner), "replaced", replaced));
    zd_put(out, zd_slice_of(",\n\"intake\":"));
    zd_ingested listed_here = manifest->ingested;
    if (zd_has_segments(manifest))
        listed_here.offsets.count = 0;
    ZD_SCOPED(zd_document_free) json_t *ingested = zd_ingested_to_json(&listed_here);
    zd_document_print(out, ingested, JSON_COMPACT);
    if (manifest->metadata != NULL) {
        zd_put(out, zd_slice_of(",\"charter\":"));
        zd_document_print(out, manifest->metadata, JSON_COMPACT);
    }
    if (zd_has_segments(manifest)) {
        zd_segments_print(out, manifest);
        zd_put(out, zd_slice_of("}\n"));
        return;
    }
    zd_put(out, zd_slice_of(",\"tables\":{"));
    ZD_EACH (table, manifest->tables)
        zd_table_entry_print(out, table, true);
    zd_end_list(out, "}}\n");
}

bool zd_manifest_put(zd_storage *storage, const char *folder, zd_manifest *manifest, unsigned sync,
                     zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    print_manifest(&text, manifest);
    ZD_SCOPED(zd_text_free) char *path = zd_manifest_path(folder, manifest->number);
    return zd_storage_put(storage, path, zd_buf_slice(&text), ZD_PUT_IF_ABSENT | sync, err);
}

static bool from_json(json_t *document, zd_manifest *out)
{
    out->number = zd_member_unsigned(document, "commit");
    out->pair = zd_member_hex(document, "pair");
    out->token = zd_member_hex(document, "token");
    out->epoch = zd_member_unsigned(document, "epoch");
    out->owner = zd_member_copy(&out->arena, document, "owner");
    out->ingested = zd_ingested_from_json(json_object_get(document, "intake"));
    out->metadata = json_incref(json_object_get(document, "charter"));

    json_t *value;
    size_t index;
    json_array_foreach (json_object_get(document, "replaced"), index, value) {
        if (!json_is_string(value) || !zd_is_our_path(json_string_value(value)))
            return false;
        ZD_PUSH(out->replaced, zd_arena_text(&out->arena, json_string_value(value)));
    }
    return out->pair != 0 && zd_instant_from_json(json_object_get(document, "time_ms"), &out->time);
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

static bool read_tables(zd_segment_reader *reader, const char *path, json_t *document,
                        zd_manifest *out, zd_error *err)
{
    if (json_object_get(document, "segments") != NULL) {
        if (!zd_segments_read(reader, path, document, out, err))
            return false;
    } else if (!zd_table_entries_read(json_object_get(document, "tables"), out)) {
        return zd_fail(err, "%s is damaged", path);
    }
    /* Release 0.1.0 let a watermark run up to a day ahead of the clock. */
    ZD_EACH (table, out->tables)
        if (zd_is_in_future(table->watermark, out->time))
            table->watermark = ZD_NO_WATERMARK;
    return true;
}

/* Without a reader for the segments, it reads only the first line. */
static bool read_manifest(zd_storage *storage, const char *folder, uint64_t number,
                          zd_segment_reader *whole, zd_manifest *out, zd_error *err)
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
    if (!from_json(document, out) || out->number != number)
        return zd_fail(err, "%s is damaged", path);
    return whole == NULL || read_tables(whole, path, document, out, err);
}

bool zd_manifest_read_head(zd_storage *storage, const char *folder, uint64_t number,
                           zd_manifest *out, zd_error *err)
{
    return read_manifest(storage, folder, number, NULL, out, err);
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
    return ok && zd_segments_prune(storage, folder, number, err);
}

bool zd_manifest_read_newest(zd_storage *storage, const char *folder, zd_manifest *out,
                             zd_error *err)
{
    *out = (zd_manifest){0};
    ZD_SCOPED(zd_segment_reader_free) zd_segment_reader segments = {storage, .folder = folder};
    /* Between the listing and the read, a running service may commit and delete the manifest that
     * was newest, or some of its segments. */
    for (uint64_t tried = 0, oldest, newest;
         zd_manifest_range(storage, folder, &oldest, &newest, err); tried = newest) {
        if (newest == tried)
            return newest == 0;
        zd_manifest_free(out);
        if (read_manifest(storage, folder, newest, &segments, out, err))
            return true;
    }
    return false;
}
