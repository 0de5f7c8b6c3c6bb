/* Encodes and decodes the records of Iceberg manifests and manifest lists. Optional fields that
 * zipperd never fills are left out. An optional value has the same encoding as a cell. */
#include "internal.h"

#include "zipperd/schema/cell.h"

#include <inttypes.h>
#include <stdlib.h>

static json_t *field(int id, const char *name, json_t *type)
{
    return json_pack("{ss so si}", "name", name, "type", type, "field-id", id);
}

static json_t *plain(int id, const char *name, const char *type)
{
    return field(id, name, json_string(type));
}

static json_t *optional(json_t *required)
{
    json_object_update_new(required, json_pack("{s[sO] sn}", "type", "null",
                                               json_object_get(required, "type"), "default"));
    return required;
}

static json_t *record_of(const char *name, json_t *fields)
{
    return json_pack("{ss ss so}", "type", "record", "name", name, "fields", fields);
}

static json_t *bounds(int id, const char *name, const char *pair_name)
{
    json_t *pair = json_pack("[oo]", plain(id + 1, "key", "int"), plain(id + 2, "value", "bytes"));
    return optional(field(id, name,
                          json_pack("{ss ss so}", "type", "array", "logicalType", "map", "items",
                                    record_of(pair_name, pair))));
}

static json_t *entry_schema(const zd_ice_state *state)
{
    /* clang-format off */
    json_t *data_file = json_pack("[oooooooo]",
        plain(134, "content", "int"),
        plain(100, "file_path", "string"),
        plain(101, "file_format", "string"),
        field(102, "partition", record_of("r102", zd_ice_partition_fields(state))),
        plain(103, "record_count", "long"),
        plain(104, "file_size_in_bytes", "long"),
        bounds(125, "lower_bounds", "k126_v127"),
        bounds(128, "upper_bounds", "k129_v130"));
    return record_of("manifest_entry", json_pack("[ooooo]",
        plain(0, "status", "int"),
        optional(plain(1, "snapshot_id", "long")),
        optional(plain(3, "sequence_number", "long")),
        optional(plain(4, "file_sequence_number", "long")),
        field(2, "data_file", record_of("r2", data_file))));
    /* clang-format on */
}

static json_t *list_schema(void)
{
    /* clang-format off */
    json_t *summary = record_of("r508", json_pack("[oooo]",
        plain(509, "contains_null", "boolean"),
        optional(plain(518, "contains_nan", "boolean")),
        optional(plain(510, "lower_bound", "bytes")),
        optional(plain(511, "upper_bound", "bytes"))));
    return record_of("manifest_file", json_pack("[oooooooooooooo]",
        plain(500, "manifest_path", "string"),
        plain(501, "manifest_length", "long"),
        plain(502, "partition_spec_id", "int"),
        plain(517, "content", "int"),
        plain(515, "sequence_number", "long"),
        plain(516, "min_sequence_number", "long"),
        plain(503, "added_snapshot_id", "long"),
        plain(504, "added_files_count", "int"),
        plain(505, "existing_files_count", "int"),
        plain(506, "deleted_files_count", "int"),
        plain(512, "added_rows_count", "long"),
        plain(513, "existing_rows_count", "long"),
        plain(514, "deleted_rows_count", "long"),
        optional(field(507, "partitions",
            json_pack("{ss so si}", "type", "array", "items", summary, "element-id", 508)))));
    /* clang-format on */
}

/* The number of fields from manifest_length to deleted_rows_count. */
enum { list_numbers = 12 };

static zd_ice_entry *entry_new(const zd_ice_entry *facts, zd_slice path, zd_slice data_file)
{
    zd_ice_entry *entry = zd_alloc(1, sizeof *entry + path.len + 1 + data_file.len);
    *entry = *facts;
    memcpy(entry->path, path.data, path.len);
    entry->data_file = (zd_slice){memcpy(entry->path + path.len + 1, data_file.data, data_file.len),
                                  data_file.len};
    return entry;
}

zd_ice_entry *zd_ice_entry_of(const zd_ice_table *table, const zd_output_listing *listing,
                              const zd_data_file *file)
{
    ZD_SCOPED(zd_buf_free) zd_buf out = {0};
    ZD_SCOPED(zd_text_free) char *uri = zd_format("%s%s", table->store, file->path);
    zd_ice_content content = file->deletes_from ? ZD_ICE_POSITION_DELETES : ZD_ICE_DATA;
    zd_put_long(&out, content);
    zd_put_sized(&out, zd_slice_of(uri));
    zd_put_sized(&out,
                 zd_slice_of(zd_data_file_format(file) == ZD_FORMAT_PARQUET ? "PARQUET" : "AVRO"));
    zd_ice_put_partition(&out, file->path);
    zd_put_long(&out, (int64_t)file->rows);
    zd_put_long(&out, (int64_t)file->bytes);
    zd_ice_put_bounds(&out, table, listing, file);
    return entry_new(
        &(zd_ice_entry){
            .status = ZD_ICE_ADDED, .content = content, .rows = file->rows, .bytes = file->bytes},
        zd_slice_of(file->path), zd_buf_slice(&out));
}

static void put_entry(zd_buf *out, const zd_ice_entry *entry, const zd_ice_snapshot *snapshot)
{
    zd_put_long(out, entry->status);
    zd_cell_put_long(out, entry->status == ZD_ICE_EXISTING ? entry->snapshot_id : snapshot->id);
    zd_cell_put_long(out, (int64_t)entry->sequence);
    zd_cell_put_long(out, (int64_t)entry->sequence);
    zd_put(out, entry->data_file);
}

static int64_t take_optional_long(zd_scan *scan)
{
    return zd_take_byte(scan) == ZD_CELL_VALUE ? zd_take_long(scan) : 0;
}

static void skip_bounds(zd_scan *scan)
{
    int64_t count = take_optional_long(scan);
    for (int64_t i = 0; i < count && !scan->broken; i++) {
        zd_take_long(scan);
        zd_take_sized(scan);
    }
    if (count > 0)
        zd_take_long(scan);
}

/* Returns NULL if the entry is damaged, or does not belong to this table. */
static zd_ice_entry *take_entry(const zd_ice_table *table, zd_scan *scan)
{
    zd_ice_entry facts = {.status = (zd_ice_status)zd_take_long(scan)};
    facts.snapshot_id = take_optional_long(scan);
    facts.sequence = (uint64_t)take_optional_long(scan);
    take_optional_long(scan);

    const char *start = scan->at;
    facts.content = zd_take_long(scan) == ZD_ICE_DATA ? ZD_ICE_DATA : ZD_ICE_POSITION_DELETES;
    zd_slice uri = zd_take_sized(scan);
    if (!zd_slice_starts(uri, zd_slice_of(table->store)))
        return NULL;
    ZD_SCOPED(zd_text_free)
    char *path = zd_format("%.*s", ZD_SHOW(zd_slice_from(uri, strlen(table->store))));
    ZD_SCOPED(zd_buf_free) zd_buf partition = {0};
    zd_ice_put_partition(&partition, path);
    zd_take_sized(scan);
    zd_take(scan, partition.len);
    facts.rows = (uint64_t)zd_take_long(scan);
    facts.bytes = (uint64_t)zd_take_long(scan);
    skip_bounds(scan);
    skip_bounds(scan);
    return scan->broken ? NULL
                        : entry_new(&facts, zd_slice_of(path),
                                    (zd_slice){start, (size_t)(scan->at - start)});
}

bool zd_ice_read_entries(zd_ice_table *table, zd_ice_manifest *manifest)
{
    ZD_SCOPED(zd_buf_free) zd_buf records = {0};
    if (!zd_ice_read_avro(table, manifest->file, &records))
        return false;
    for (zd_scan scan = zd_scan_of(zd_buf_slice(&records)); !zd_scan_done(&scan);) {
        zd_ice_entry *entry = take_entry(table, &scan);
        if (entry == NULL)
            return false;
        if (entry->status == ZD_ICE_DELETED) {
            manifest->has_deleted_entries = true;
            free(entry);
            continue;
        }
        entry->status = ZD_ICE_EXISTING;
        entry->manifest = manifest;
        manifest->live++;
        ZD_PUSH(table->state.entries, entry);
    }
    return true;
}

static json_t *as_text(const json_t *document)
{
    ZD_SCOPED(zd_text_free) char *text = json_dumps(document, JSON_COMPACT);
    return json_string(text);
}

static json_t *number_text(int64_t number)
{
    return json_sprintf("%" PRId64, number);
}

static json_t *manifest_metadata(const zd_ice_state *state, zd_ice_content content)
{
    const json_t *schema = zd_ice_current(state->schemas), *spec = zd_ice_current(state->specs);
    return json_pack("{so so so so ss ss}", "schema", as_text(schema), "schema-id",
                     number_text(zd_member_long(schema, "schema-id")), "partition-spec",
                     as_text(json_object_get(spec, "fields")), "partition-spec-id",
                     number_text(zd_member_long(spec, "spec-id")), "format-version", "2", "content",
                     content == ZD_ICE_DATA ? "data" : "deletes");
}

static void describe_manifest(const zd_ice_table *table, const zd_ice_snapshot *snapshot,
                              zd_ice_entries entries, uint64_t bytes, zd_ice_manifest *manifest)
{
    int64_t files[ZD_ICE_DELETED + 1] = {0}, rows[ZD_ICE_DELETED + 1] = {0};
    uint64_t oldest = snapshot->sequence;
    ZD_EACH (each, entries) {
        zd_ice_entry *entry = *each;
        files[entry->status]++;
        rows[entry->status] += (int64_t)entry->rows;
        if (entry->status != ZD_ICE_DELETED) {
            oldest = ZD_MIN(oldest, entry->sequence);
            entry->manifest = manifest;
            manifest->live++;
        }
    }
    manifest->has_deleted_entries = files[ZD_ICE_DELETED] > 0;
    int64_t spec_id = zd_member_long(zd_ice_current(table->state.specs), "spec-id");
    /* clang-format off */
    const int64_t numbers[list_numbers] = {
        (int64_t)bytes, spec_id, entries.items[0]->content,
        (int64_t)snapshot->sequence, (int64_t)oldest, snapshot->id,
        files[ZD_ICE_ADDED], files[ZD_ICE_EXISTING], files[ZD_ICE_DELETED],
        rows[ZD_ICE_ADDED], rows[ZD_ICE_EXISTING], rows[ZD_ICE_DELETED]};
    /* clang-format on */
    ZD_SCOPED(zd_text_free) char *uri = zd_ice_uri(table, manifest->file);
    zd_put_sized(&manifest->record, zd_slice_of(uri));
    for (size_t i = 0; i < list_numbers; i++)
        zd_put_long(&manifest->record, numbers[i]);
    zd_ice_put_summaries(&manifest->record, entries);
}

bool zd_ice_write_manifest(zd_ice_table *table, const zd_ice_snapshot *snapshot,
                           zd_ice_entries entries, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf records = {0};
    ZD_EACH (entry, entries)
        put_entry(&records, *entry, snapshot);
    zd_ice_manifest *manifest = *ZD_PUSH(table->state.manifests, zd_alloc(1, sizeof *manifest));
    manifest->file = (zd_ice_file){ZD_ICE_MANIFEST, snapshot->sequence, .commit = snapshot->commit};
    uint64_t bytes;
    bool ok = zd_ice_write_avro(table, &manifest->file, entry_schema(&table->state),
                                manifest_metadata(&table->state, entries.items[0]->content),
                                zd_buf_slice(&records), entries.count, &bytes, err);
    if (ok)
        describe_manifest(table, snapshot, entries, bytes, manifest);
    return ok;
}

bool zd_ice_write_list(zd_ice_table *table, const zd_ice_snapshot *snapshot,
                       const zd_ice_snapshot *parent, zd_ice_file *list, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf records = {0};
    ZD_EACH (manifest, table->state.manifests)
        zd_put(&records, zd_buf_slice(&(*manifest)->record));
    json_t *metadata =
        json_pack("{so so so ss}", "snapshot-id", number_text(snapshot->id), "parent-snapshot-id",
                  parent ? number_text(parent->id) : json_string("null"), "sequence-number",
                  number_text((int64_t)snapshot->sequence), "format-version", "2");
    *list = (zd_ice_file){ZD_ICE_LIST, snapshot->sequence, .commit = snapshot->commit};
    return zd_ice_write_avro(table, list, list_schema(), metadata, zd_buf_slice(&records),
                             table->state.manifests.count, &(uint64_t){0}, err);
}

static void skip_summaries(zd_scan *scan)
{
    int64_t count = take_optional_long(scan);
    for (int64_t i = 0; i < count && !scan->broken; i++) {
        zd_take_byte(scan);
        zd_cell_take(scan, ZD_BOOLEAN);
        zd_cell_take(scan, ZD_BYTES);
        zd_cell_take(scan, ZD_BYTES);
    }
    if (count > 0)
        zd_take_long(scan);
}

bool zd_ice_read_list(zd_ice_table *table, zd_ice_file list, zd_ice_manifests *out)
{
    ZD_SCOPED(zd_buf_free) zd_buf records = {0};
    if (!zd_ice_read_avro(table, list, &records))
        return false;
    for (zd_scan scan = zd_scan_of(zd_buf_slice(&records)); !zd_scan_done(&scan);) {
        const char *start = scan.at;
        zd_slice uri = zd_take_sized(&scan);
        for (size_t i = 0; i < list_numbers; i++)
            zd_take_long(&scan);
        skip_summaries(&scan);

        zd_ice_manifest *manifest = *ZD_PUSH(*out, zd_alloc(1, sizeof *manifest));
        zd_put(&manifest->record, (zd_slice){start, (size_t)(scan.at - start)});
        ZD_SCOPED(zd_text_free) char *path = zd_format("%.*s", ZD_SHOW(uri));
        if (scan.broken || !zd_ice_file_named(path, &manifest->file))
            return false;
    }
    return true;
}
