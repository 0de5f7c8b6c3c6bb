/* Undoes zd_fields_avro_schema and zd_parquet_put_schema. */
#include "zipperd/format/file_fields.h"

#include "avro_header.h"
#include "data_io.h"
#include "parquet_footer.h"

static const size_t header_bytes = 64 * ZD_KIB;

static bool is_valid_decimal(int64_t precision, int64_t scale)
{
    return precision >= 1 && precision <= ZD_DECIMAL_DIGITS_MAX && scale >= 0 && scale <= precision;
}

static bool read_avro_type(const json_t *json, zd_type *out)
{
    const char *logical = zd_member_text(json, "logicalType");
    const char *name = json_is_string(json)                       ? json_string_value(json)
                       : strcmp(logical, "timestamp-micros") == 0 ? "timestamp"
                                                                  : logical;
    int kind = zd_name_index(zd_kind_names, name);
    int64_t precision = zd_member_long(json, "precision"), scale = zd_member_long(json, "scale");
    *out = (zd_type){(zd_kind)ZD_MAX(kind, 0), (int)precision, (int)scale};
    return kind >= 0 && (kind != ZD_DECIMAL || is_valid_decimal(precision, scale));
}

static bool read_avro_schema(zd_slice text, zd_arena *arena, zd_fields *out)
{
    ZD_SCOPED(zd_document_free) json_t *schema = json_loadb(text.data, text.len, 0, NULL);
    size_t index;
    const json_t *field;
    json_array_foreach (json_object_get(schema, "fields"), index, field) {
        zd_field read = {.name = zd_arena_text(arena, zd_member_text(field, "name")),
                         .doc = zd_member_copy(arena, field, "doc"),
                         .id = (int)zd_member_long(field, "field-id")};
        if (!read_avro_type(json_array_get(json_object_get(field, "type"), 1), &read.type))
            return false;
        ZD_PUSH(*out, read);
    }
    return true;
}

static bool read_avro(const zd_data_input *input, zd_arena *arena, zd_fields *out, zd_error *err)
{
    for (size_t len = 0; len < input->file.bytes;) {
        ZD_SCOPED(zd_buf_free) zd_buf start = {0};
        len = ZD_MIN(2 * len + header_bytes, input->file.bytes);
        if (!zd_data_input_read(input, 0, len, &start, err))
            return false;
        zd_scan scan = zd_scan_of(zd_buf_slice(&start));
        zd_avro_header header = zd_avro_take_header(&scan);
        if (!scan.broken)
            return read_avro_schema(header.schema, arena, out) ||
                   zd_data_input_fail_damaged(input, err);
    }
    return zd_data_input_fail_damaged(input, err);
}

static bool take_fields(zd_slice bytes, uint64_t data_end, zd_arena *arena, zd_fields *out)
{
    ZD_SCOPED(zd_parquet_footer_free) zd_parquet_footer footer = {0};
    if (!zd_parquet_footer_parse(bytes, data_end, &footer))
        return false;
    ZD_EACH (field, footer.fields) {
        zd_source_type type = zd_parquet_field_type(field);
        /* Another program's decimal may be read as a string, but zipperd writes no such type. */
        if (!type.is_known || (field->logical.kind == ZD_MEANS_DECIMAL &&
                               !is_valid_decimal(field->logical.precision, field->logical.scale)))
            return false;
        ZD_PUSH(*out, (zd_field){.name = zd_arena_copy(arena, field->name.data, field->name.len),
                                 .type = zd_column_type_for(type),
                                 .id = field->id});
    }
    return true;
}

static bool read_parquet(const zd_data_input *input, zd_arena *arena, zd_fields *out, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf trailer = {0}, footer = {0};
    if (input->file.bytes < ZD_PARQUET_TRAILER_BYTES)
        return zd_data_input_fail_damaged(input, err);
    uint64_t end = input->file.bytes - ZD_PARQUET_TRAILER_BYTES;
    if (!zd_data_input_read(input, end, ZD_PARQUET_TRAILER_BYTES, &trailer, err))
        return false;
    zd_scan scan = zd_scan_of(zd_buf_slice(&trailer));
    size_t len = zd_parquet_take_length(&scan);
    if (len > end)
        return zd_data_input_fail_damaged(input, err);
    return zd_data_input_read(input, end - len, len, &footer, err) &&
           (take_fields(zd_buf_slice(&footer), end - len, arena, out) ||
            zd_data_input_fail_damaged(input, err));
}

bool zd_read_file_fields(zd_storage *storage, const char *path, const zd_data_file *file,
                         zd_arena *arena, zd_fields *out, zd_error *err)
{
    ZD_SCOPED(zd_data_input_close) zd_data_input input = {0};
    return zd_data_input_open(&input, storage, path, file, err) &&
           (zd_data_file_format(file) == ZD_FORMAT_AVRO ? read_avro : read_parquet)(&input, arena,
                                                                                    out, err) &&
           (out->count > 0 || zd_data_input_fail_damaged(&input, err));
}
