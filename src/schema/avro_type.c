#include "zipperd/schema/avro_type.h"

#include "zipperd/base/text.h"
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
    ZD_LIST(const zd_avro_type *) named;
    json_t *indexes; /* into `named`, by full name */
    int levels_left;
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
    const json_t *index = json_object_get(parse->indexes, name);
    size_t at = index != NULL ? (size_t)json_integer_value(index) : SIZE_MAX;
    return at < parse->named.count ? parse->named.items[at] : NULL;
}

/* Lets later types, and its own fields, refer to the type. Returns its namespace, or NULL if its
 * name is missing or taken. */
static const char *define(parser *parse, const json_t *json, const char *space,
                          const zd_avro_type *type)
{
    const char *own = json_string_value(json_object_get(json, "namespace"));
    const char *name = full_name(parse->arena, own ? own : space, zd_member_text(json, "name"));
    if (!json_is_string(json_object_get(json, "name")) || find_named(parse, name) != NULL)
        return NULL;
    json_object_set_new(parse->indexes, name, json_integer((json_int_t)parse->named.count));
    ZD_PUSH(parse->named, type);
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
        part->name = zd_slice_of(zd_arena_text(parse->arena, name ? name : ""));
        if (is_record)
            type->names_digest = zd_json_add_name(type->names_digest, part->name);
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
        type->size = (size_t)zd_member_long(json, "size");
        return define(parse, json, space, type) != NULL &&
               json_is_integer(json_object_get(json, "size")) && zd_member_long(json, "size") >= 0;
    case ZD_AVRO_ENUM:
    case ZD_AVRO_RECORD:
        space = define(parse, json, space, type);
        return space != NULL &&
               parse_parts(parse,
                           json_object_get(json, type->kind == ZD_AVRO_ENUM ? "symbols" : "fields"),
                           space, type);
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
    bool ok = --parse->levels_left >= 0 && parse_details(parse, json, space, type);
    parse->levels_left++;
    return ok ? type : NULL;
}

const zd_avro_type *zd_avro_type_parse(const json_t *json, int depth_max, zd_arena *arena)
{
    ZD_SCOPED(zd_document_free) json_t *indexes = json_object();
    parser parse = {arena, .indexes = indexes, .levels_left = depth_max};
    const zd_avro_type *type = parse_type(&parse, json, "");
    free(parse.named.items);
    return type;
}
