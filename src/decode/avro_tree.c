/* Converts an Avro value to a JSON tree. Each Avro-C getter is called for a value of its own type,
 * so no getter can fail. */
#include "avro_tree.h"

#include "zipperd/base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static zd_json scalar(zd_json_type type, zd_slice text)
{
    return (zd_json){.text = text, .span = 1, .type = type};
}

static zd_json copied(zd_avro_tree *tree, zd_json_type type, zd_slice text)
{
    return scalar(type, (zd_slice){zd_arena_copy(&tree->texts, text.data, text.len), text.len});
}

static zd_json integer_node(zd_avro_tree *tree, const avro_value_t *value, avro_type_t type)
{
    int32_t narrow = 0;
    int64_t wide = 0;
    if (type == AVRO_INT32)
        avro_value_get_int(value, &narrow);
    else
        avro_value_get_long(value, &wide);
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRId64, type == AVRO_INT32 ? narrow : wide);
    return copied(tree, ZD_JSON_NUMBER, zd_slice_of(text));
}

static zd_json real_node(zd_avro_tree *tree, const avro_value_t *value, avro_type_t type)
{
    float narrow = 0;
    double number = 0;
    if (type == AVRO_FLOAT) {
        avro_value_get_float(value, &narrow);
        number = narrow;
    } else {
        avro_value_get_double(value, &number);
    }
    char text[ZD_JSON_REAL_BYTES];
    zd_json node = zd_json_of_real(number, type == AVRO_FLOAT, text);
    return copied(tree, node.type, node.text);
}

static zd_json bytes_node(zd_avro_tree *tree, const avro_value_t *value, avro_type_t type)
{
    const void *data = "";
    size_t len = 0;
    if (type == AVRO_FIXED)
        avro_value_get_fixed(value, &data, &len);
    else
        avro_value_get_bytes(value, &data, &len);
    tree->scratch.len = 0;
    zd_put_base64(&tree->scratch, (zd_slice){data, len});
    return copied(tree, ZD_JSON_STRING, zd_buf_slice(&tree->scratch));
}

static zd_json string_node(const avro_value_t *value)
{
    const char *text = "";
    size_t size = 1; /* with the NUL */
    avro_value_get_string(value, &text, &size);
    return scalar(ZD_JSON_STRING, (zd_slice){text, size - 1});
}

static zd_json enum_node(const avro_value_t *value)
{
    int index = 0;
    avro_value_get_enum(value, &index);
    return scalar(ZD_JSON_STRING,
                  zd_slice_of(avro_schema_enum_get(avro_value_get_schema(value), index)));
}

static zd_json boolean_node(const avro_value_t *value)
{
    int truth = 0;
    avro_value_get_boolean(value, &truth);
    return scalar(ZD_JSON_BOOLEAN, zd_slice_of(truth ? "true" : "false"));
}

static zd_json node_of(zd_avro_tree *tree, const avro_value_t *value, avro_type_t type)
{
    switch (type) {
    case AVRO_STRING:
        return string_node(value);
    case AVRO_INT32:
    case AVRO_INT64:
        return integer_node(tree, value, type);
    case AVRO_FLOAT:
    case AVRO_DOUBLE:
        return real_node(tree, value, type);
    case AVRO_BYTES:
    case AVRO_FIXED:
        return bytes_node(tree, value, type);
    case AVRO_ENUM:
        return enum_node(value);
    case AVRO_BOOLEAN:
        return boolean_node(value);
    case AVRO_NULL:
        return scalar(ZD_JSON_NULL, zd_slice_of("null"));
    default:
        return scalar(type == AVRO_ARRAY ? ZD_JSON_ARRAY : ZD_JSON_OBJECT, zd_slice_of(""));
    }
}

static void add_value(zd_avro_tree *tree, avro_value_t value, const char *key)
{
    avro_type_t type;
    while ((type = avro_value_get_type(&value)) == AVRO_UNION) {
        avro_value_t both = value;
        avro_value_get_current_branch(&both, &value);
    }
    size_t at = tree->nodes.count, count = 0;
    zd_json *node = ZD_PUSH(tree->nodes, node_of(tree, &value, type));
    node->key = zd_slice_of(key != NULL ? key : "");
    if (zd_json_is_nested(node))
        avro_value_get_size(&value, &count);
    for (size_t i = 0; i < count; i++) {
        avro_value_t child;
        const char *name = NULL;
        if (avro_value_get_by_index(&value, i, &child, &name) == 0)
            add_value(tree, child, name);
    }
    tree->nodes.items[at].span = (uint32_t)(tree->nodes.count - at);
}

const zd_json *zd_avro_tree_build(zd_avro_tree *tree, const avro_value_t *value)
{
    tree->nodes.count = 0;
    zd_arena_reset(&tree->texts);
    add_value(tree, *value, NULL);
    return tree->nodes.items;
}

void zd_avro_tree_free(zd_avro_tree *tree)
{
    free(tree->nodes.items);
    zd_arena_free(&tree->texts);
    zd_buf_free(&tree->scratch);
}
