/* Parses a writer's Avro schema, and derives the Kafka Connect types of its fields. */
#include "avro_schema.h"

#include "avro_names.h"

#include <stdlib.h>

/* An event has row images, and an image has columns. Values nested more deeply are not converted by
 * type. */
enum { typed_levels = 2 };

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* An optional type is a union with null, in either order. */
static json_t *without_null(json_t *type)
{
    size_t index;
    json_t *branch;
    json_array_foreach (type, index, branch)
        if (!json_is_string(branch) || strcmp(json_string_value(branch), "null") != 0)
            return branch;
    return type;
}

static const char *connect_name(const json_t *type)
{
    const char *name = text_of(type, "connect.name");
    if (name == NULL)
        name = text_of(type, "logicalType");
    return name != NULL ? name : text_of(type, "name");
}

static json_t *connect_parameters(const json_t *type)
{
    json_t *parameters = json_object_get(type, "connect.parameters");
    if (json_object_get(parameters, "scale") != NULL)
        return json_incref(parameters);
    return json_pack("{sI sO* sO*}", "scale", json_integer_value(json_object_get(type, "scale")),
                     "connect.decimal.precision", json_object_get(type, "precision"), "length",
                     json_object_get(parameters, "length"));
}

/* Where Connect has no other name for a type, or none that matters here, Avro's stands. */
static const char *connect_type(const json_t *type)
{
    static const char *const renamed[][2] = {
        {"int", "int32"}, {"long", "int64"}, {"fixed", "bytes"}};
    const char *name = json_is_string(type) ? json_string_value(type) : text_of(type, "type");
    for (size_t i = 0; name != NULL && i < ZD_COUNT(renamed); i++)
        if (strcmp(name, renamed[i][0]) == 0)
            return renamed[i][1];
    return name;
}

/* A union of several types may have a value of any. */
static bool is_mixed(const json_t *type)
{
    size_t index, count = 0;
    const json_t *branch;
    json_array_foreach (type, index, branch)
        count += !json_is_string(branch) || strcmp(json_string_value(branch), "null") != 0;
    return count > 1;
}

static json_t *connect_form(json_t *type, const char *field_name, const json_t *named, int level)
{
    bool has_one_type = !is_mixed(type);
    type = zd_avro_definition(without_null(type), named);
    json_t *fields = json_array(), *field;
    size_t index;
    if (level < typed_levels)
        json_array_foreach (json_object_get(type, "fields"), index, field)
            json_array_append_new(fields, connect_form(json_object_get(field, "type"),
                                                       text_of(field, "name"), named, level + 1));
    return json_pack("{ss*, ss*, ss*, so, so}", "field", field_name, "type",
                     has_one_type ? connect_type(type) : NULL, "name", connect_name(type),
                     "parameters", connect_parameters(type), "fields", fields);
}

static bool read_connect_types(zd_avro_schema *schema, json_t *root, const json_t *named,
                               zd_error *err)
{
    json_auto_t *connect = json_array();
    json_auto_t *branches = json_is_array(root) ? json_incref(root) : json_pack("[O]", root);
    size_t index;
    json_t *branch;
    json_array_foreach (branches, index, branch)
        json_array_append_new(connect, connect_form(branch, NULL, named, 0));
    ZD_SCOPED(zd_text_free) char *text = json_dumps(connect, JSON_COMPACT);
    zd_put(&schema->connect_text, zd_slice_of(text ? text : ""));
    memset(zd_buf_reserve(&schema->connect_text, ZD_JSON_PADDING), 0, ZD_JSON_PADDING);
    schema->parser = zd_json_parser_new(UINT32_MAX);
    schema->connect = zd_json_parse(schema->parser, zd_buf_slice(&schema->connect_text), err);
    return schema->connect != NULL;
}

/* Returns the first schema, with the definitions that it needs from the others. Returns NULL on
 * failure. */
static json_t *join_texts(const zd_names *texts, json_t *named, zd_error *err)
{
    json_auto_t *parts = json_array();
    ZD_EACH (text, *texts) {
        json_error_t fault;
        json_t *part = json_loads(*text, JSON_DECODE_ANY | JSON_ALLOW_NUL, &fault);
        if (part == NULL) {
            zd_fail(err, "%s is not JSON: %s", text == texts->items ? "it" : "a reference of it",
                    fault.text);
            return NULL;
        }
        zd_avro_collect_names(part, named);
        json_array_append_new(parts, part);
    }
    json_t *root = zd_avro_self_contained(json_array_get(parts, 0), named);
    if (root == NULL)
        zd_fail(err, "its types are nested too deeply");
    return root;
}

static bool read_schema(zd_avro_schema *schema, const zd_names *texts, zd_error *err)
{
    json_auto_t *named = json_object();
    json_auto_t *root = join_texts(texts, named, err);
    if (root == NULL)
        return false;

    if ((schema->root = zd_avro_type_parse(root, ZD_AVRO_SCHEMA_DEPTH_MAX, &schema->arena)) == NULL)
        return zd_fail(err, "it is not an Avro schema, or it uses a type that it does not define");
    return read_connect_types(schema, root, named, err);
}

zd_avro_schema *zd_avro_schema_parse(const zd_names *texts, zd_error *err)
{
    static _Atomic uint64_t parsed;
    zd_avro_schema *schema = zd_alloc(1, sizeof *schema);
    schema->serial = ++parsed;
    if (read_schema(schema, texts, err))
        return schema;
    zd_avro_schema_free(schema);
    return NULL;
}

void zd_avro_schema_free(zd_avro_schema *schema)
{
    if (schema == NULL)
        return;
    zd_arena_free(&schema->arena);
    zd_json_parser_free(schema->parser);
    zd_buf_free(&schema->connect_text);
    free(schema);
}
