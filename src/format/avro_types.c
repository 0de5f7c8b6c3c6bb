#include "avro_types.h"

#include "avro_header.h"

#include "zipperd/base/document.h"
#include "zipperd/json/json.h"

#include <stdlib.h>

enum { scale_max = 1000 };

static const char *const kind_names[] = {"null",   "boolean", "int",    "long",  "float",
                                         "double", "bytes",   "string", "fixed", "enum",
                                         "record", "array",   "map",    NULL};

static const struct {
    const char *name;
    zd_logical_type type;
} logical_types[] = {
    {"decimal", {.kind = ZD_MEANS_DECIMAL}},
    {"uuid", {.kind = ZD_MEANS_UUID}},
    {"date", {.kind = ZD_MEANS_DATE}},
    {"time-millis", {ZD_MEANS_TIME_OF_DAY, .unit = ZD_MILLIS}},
    {"time-micros", {ZD_MEANS_TIME_OF_DAY, .unit = ZD_MICROS}},
    {"timestamp-millis", {ZD_MEANS_INSTANT, .unit = ZD_MILLIS}},
    {"timestamp-micros", {ZD_MEANS_INSTANT, .unit = ZD_MICROS}},
    {"timestamp-nanos", {ZD_MEANS_INSTANT, .unit = ZD_NANOS}},
    {"local-timestamp-millis", {ZD_MEANS_WALL_TIME, .unit = ZD_MILLIS}},
    {"local-timestamp-micros", {ZD_MEANS_WALL_TIME, .unit = ZD_MICROS}},
    {"local-timestamp-nanos", {ZD_MEANS_WALL_TIME, .unit = ZD_NANOS}},
};

typedef struct {
    zd_arena *arena;
    ZD_LIST(zd_avro_part) named; /* by their full names */
    int depth;
} parser;

static const zd_avro_type *parse_type(parser *parse, const json_t *json, const char *space);

static const char *full_name(zd_arena *arena, const char *space, const char *name)
{
    bool is_full = *space == '\0' || strchr(name, '.') != NULL;
    ZD_SCOPED(zd_text_free)
    char *text = is_full ? zd_format("%s", name) : zd_format("%s.%s", space, name);
    return zd_arena_text(arena, text);
}

static const zd_avro_type *find_named(const parser *parse, const char *name)
{
    ZD_EACH (named, parse->named)
        if (strcmp(named->name, name) == 0)
            return named->type;
    return NULL;
}

/* Lets later types, and its own fields, refer to the type. Returns its namespace. */
static const char *define(parser *parse, const json_t *json, const char *space,
                          const zd_avro_type *type)
{
    const char *own = json_string_value(json_object_get(json, "namespace"));
    const char *name = full_name(parse->arena, own ? own : space, zd_member_text(json, "name"));
    ZD_PUSH(parse->named, (zd_avro_part){name, type});
    const char *dot = strrchr(name, '.');
    return zd_arena_copy(parse->arena, name, dot ? (size_t)(dot - name) : 0);
}

/* As the specification says, a logical type that is unknown or does not fit is ignored. */
static zd_logical_type logical_type_of(const json_t *json, const zd_avro_type *stored)
{
    if (stored->kind == ZD_AVRO_STRING || stored->kind == ZD_AVRO_ENUM)
        return (zd_logical_type){.kind = ZD_MEANS_TEXT};
    zd_logical_type type = {.kind = ZD_MEANS_ITSELF};
    for (size_t i = 0; i < ZD_COUNT(logical_types); i++)
        if (strcmp(zd_member_text(json, "logicalType"), logical_types[i].name) == 0)
            type = logical_types[i].type;
    int64_t precision = zd_member_long(json, "precision"), scale = zd_member_long(json, "scale");
    bool fits = type.kind == ZD_MEANS_DECIMAL || type.kind == ZD_MEANS_UUID
                    ? stored->kind == ZD_AVRO_BYTES || stored->kind == ZD_AVRO_FIXED
                    : stored->kind == ZD_AVRO_INT || stored->kind == ZD_AVRO_LONG;
    if (!fits || scale < 0 || scale > scale_max)
        return (zd_logical_type){.kind = ZD_MEANS_ITSELF};
    type.precision = precision > 0 && precision <= scale_max ? (int)precision : 0;
    type.scale = (int)scale;
    return type;
}

/* `list` has a record's fields, an enum's symbols or a union's branches. */
static bool parse_parts(parser *parse, const json_t *list, const char *space, zd_avro_type *type)
{
    type->parts.count = json_array_size(list);
    type->parts.items = zd_arena_alloc(parse->arena, type->parts.count + 1, sizeof(zd_avro_part));
    bool is_record = type->kind == ZD_AVRO_RECORD;
    for (size_t i = 0; i < type->parts.count; i++) {
        const json_t *item = json_array_get(list, i);
        zd_avro_part *part = &type->parts.items[i];
        const char *name = json_string_value(is_record ? json_object_get(item, "name") : item);
        if (name == NULL && type->kind != ZD_AVRO_UNION)
            return false;
        part->name = zd_arena_text(parse->arena, name ? name : "");
        if (type->kind == ZD_AVRO_ENUM)
            continue;
        part->type = parse_type(parse, is_record ? json_object_get(item, "type") : item, space);
        if (part->type == NULL || (!is_record && part->type->kind == ZD_AVRO_UNION))
            return false;
    }
    return json_is_array(list);
}

static bool parse_details(parser *parse, const json_t *json, const char *space, zd_avro_type *type)
{
    switch (type->kind) {
    case ZD_AVRO_FIXED:
        define(parse, json, space, type);
        type->size = (size_t)zd_member_long(json, "size");
        return json_is_integer(json_object_get(json, "size"));
    case ZD_AVRO_ENUM:
    case ZD_AVRO_RECORD:
        return parse_parts(parse,
                           json_object_get(json, type->kind == ZD_AVRO_ENUM ? "symbols" : "fields"),
                           define(parse, json, space, type), type);
    case ZD_AVRO_ARRAY:
    case ZD_AVRO_MAP:
        type->parts.items = zd_arena_alloc(parse->arena, ++type->parts.count, sizeof(zd_avro_part));
        type->parts.items->type = parse_type(
            parse, json_object_get(json, type->kind == ZD_AVRO_MAP ? "values" : "items"), space);
        return type->parts.items->type != NULL;
    case ZD_AVRO_UNION:
        return parse_parts(parse, json, space, type);
    default:
        return true;
    }
}

static const zd_avro_type *parse_type(parser *parse, const json_t *json, const char *space)
{
    while (json_is_object(json) && !json_is_string(json_object_get(json, "type")))
        json = json_object_get(json, "type");
    const char *name =
        json_is_string(json) ? json_string_value(json) : zd_member_text(json, "type");
    int kind = json_is_array(json) ? ZD_AVRO_UNION : zd_name_index(kind_names, name);
    if (kind < 0 || (json_is_string(json) && kind > ZD_AVRO_STRING)) {
        const zd_avro_type *named = find_named(parse, full_name(parse->arena, space, name));
        return named ? named : find_named(parse, name);
    }
    zd_avro_type *type = zd_arena_alloc(parse->arena, 1, sizeof *type);
    type->kind = kind;
    type->logical = logical_type_of(json, type);
    bool ok = ++parse->depth <= ZD_JSON_DEPTH_MAX && parse_details(parse, json, space, type);
    parse->depth--;
    return ok ? type : NULL;
}

const zd_avro_type *zd_avro_type_parse(zd_slice text, zd_arena *arena)
{
    /* The default of a bytes field may have a NUL. */
    ZD_SCOPED(zd_document_free)
    json_t *json = json_loadb(text.data, text.len, JSON_ALLOW_NUL, NULL);
    parser parse = {.arena = arena};
    const zd_avro_type *type = json ? parse_type(&parse, json, "") : NULL;
    free(parse.named.items);
    return type;
}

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
        zd_json_print_string(printer->out, zd_slice_of(type->parts.items[i].name));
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
        zd_json_print_string(printer->out, zd_slice_of(type->parts.items[index].name));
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
