#include "avro_values.h"

#include "avro_header.h"

#include "zipperd/json/json.h"

zd_source_type zd_avro_source_type(const zd_avro_type *type)
{
    static const zd_kind kinds[] = {
        [ZD_AVRO_BOOLEAN] = ZD_BOOLEAN, [ZD_AVRO_INT] = ZD_INT,       [ZD_AVRO_LONG] = ZD_LONG,
        [ZD_AVRO_FLOAT] = ZD_DOUBLE,    [ZD_AVRO_DOUBLE] = ZD_DOUBLE, [ZD_AVRO_BYTES] = ZD_BYTES,
        [ZD_AVRO_STRING] = ZD_STRING,   [ZD_AVRO_FIXED] = ZD_BYTES,   [ZD_AVRO_ENUM] = ZD_STRING};
    zd_source_type joined = {0};
    if (type->kind == ZD_AVRO_UNION)
        ZD_EACH (branch, type->parts)
            joined = zd_source_type_join(joined, zd_avro_source_type(branch->type));
    else if (type->kind != ZD_AVRO_NULL)
        joined = zd_logical_source_type(
            type->logical, (size_t)type->kind < ZD_COUNT(kinds) ? kinds[type->kind] : ZD_STRING);
    return joined;
}

static void print_bytes(zd_avro_printer *printer, const zd_avro_type *type, zd_slice bytes)
{
    if (printer->bytes_are_text && type->logical.kind == ZD_MEANS_ITSELF)
        zd_json_print_string(printer->out, bytes);
    else if (!zd_print_logical_bytes(printer->out, &type->logical, bytes))
        zd_scan_break(&printer->data);
}

static void print_record(zd_avro_printer *printer, const zd_avro_type *type)
{
    zd_put_byte(printer->out, '{');
    for (size_t i = 0; i < type->parts.count && !printer->data.broken; i++) {
        if (i > 0)
            zd_put_byte(printer->out, ',');
        zd_json_print_string(printer->out, type->parts.items[i].name);
        zd_put_byte(printer->out, ':');
        zd_avro_print(printer, type->parts.items[i].type);
    }
    zd_put_byte(printer->out, '}');
}

static void print_array_or_map(zd_avro_printer *printer, const zd_avro_type *type)
{
    bool is_map = type->kind == ZD_AVRO_MAP;
    zd_put_byte(printer->out, is_map ? '{' : '[');
    size_t start = printer->out->len;
    for (uint64_t left; (left = zd_avro_take_block_count(&printer->data)) > 0;)
        for (; left > 0 && !printer->data.broken; left--) {
            if (printer->out->len > start)
                zd_put_byte(printer->out, ',');
            if (is_map) {
                zd_json_print_string(printer->out, zd_take_sized(&printer->data));
                zd_put_byte(printer->out, ':');
            }
            zd_avro_print(printer, type->parts.items->type);
        }
    zd_put_byte(printer->out, is_map ? '}' : ']');
}

static void print_choice(zd_avro_printer *printer, const zd_avro_type *type)
{
    uint64_t index = (uint64_t)zd_take_long(&printer->data);
    if (index >= type->parts.count)
        zd_scan_break(&printer->data);
    else if (type->kind == ZD_AVRO_ENUM)
        zd_json_print_string(printer->out, type->parts.items[index].name);
    else
        zd_avro_print(printer, type->parts.items[index].type);
}

static void print_value(zd_avro_printer *printer, const zd_avro_type *type)
{
    zd_scan *data = &printer->data;
    switch (type->kind) {
    case ZD_AVRO_NULL:
        zd_put(printer->out, zd_slice_of("null"));
        break;
    case ZD_AVRO_BOOLEAN:
        zd_put(printer->out, zd_slice_of(zd_take_byte(data) ? "true" : "false"));
        break;
    case ZD_AVRO_INT:
    case ZD_AVRO_LONG:
        zd_print_logical_long(printer->out, &type->logical, zd_take_long(data));
        break;
    case ZD_AVRO_FLOAT:
    case ZD_AVRO_DOUBLE:
        zd_print_real(printer->out,
                      zd_take(data, type->kind == ZD_AVRO_FLOAT ? sizeof(float) : sizeof(double)));
        break;
    case ZD_AVRO_BYTES:
    case ZD_AVRO_STRING:
        print_bytes(printer, type, zd_take_sized(data));
        break;
    case ZD_AVRO_FIXED:
        print_bytes(printer, type, zd_take(data, type->size));
        break;
    case ZD_AVRO_RECORD:
        print_record(printer, type);
        break;
    case ZD_AVRO_ARRAY:
    case ZD_AVRO_MAP:
        print_array_or_map(printer, type);
        break;
    case ZD_AVRO_ENUM:
    case ZD_AVRO_UNION:
        print_choice(printer, type);
        break;
    }
}

/* A null takes no bytes and a record may contain itself, so only these limits end some data. */
void zd_avro_print(zd_avro_printer *printer, const zd_avro_type *type)
{
    if (++printer->depth > 2 * ZD_JSON_DEPTH_MAX || printer->out->len > printer->bytes_max)
        zd_scan_break(&printer->data);
    else
        print_value(printer, type);
    printer->depth--;
}
