/* Recognizes unsupported message formats, so that their messages are not mistaken for plain
 * rows. */
#include "unknown_shapes.h"

#include "zipperd/base/text.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* How far inside a message producers put the operation and the row. */
enum { envelope_depth = 3 };

static bool is_among(zd_slice text, const char *const *words)
{
    while (*words != NULL && !zd_equal_ignoring_case(text, zd_slice_of(*words)))
        words++;
    return *words != NULL;
}

static const zd_json *find(const zd_json *parent, int depth, bool (*wanted)(const zd_json *))
{
    if (parent == NULL || depth == 0)
        return NULL;
    ZD_JSON_EACH (child, parent) {
        const zd_json *found = wanted(child) ? child : find(child, depth - 1, wanted);
        if (found != NULL)
            return found;
    }
    return NULL;
}

static const zd_json *only_member(const zd_json *node)
{
    return zd_json_is(node, ZD_JSON_OBJECT) && node->span > 1 && node->span == 1 + node[1].span
               ? node + 1
               : NULL;
}

/* Avro's JSON encoding writes a union's value as an object with the name of its branch. */
static bool is_union_wrapper(const zd_json *node)
{
    const zd_json *branch = only_member(node);
    if (branch == NULL)
        return false;
    switch (branch->type) {
    case ZD_JSON_STRING:
        return is_among(branch->key, WORDS("string", "bytes"));
    case ZD_JSON_NUMBER:
        return is_among(branch->key, WORDS("int", "long", "float", "double"));
    case ZD_JSON_BOOLEAN:
        return zd_slice_is(branch->key, "boolean");
    case ZD_JSON_ARRAY:
        return zd_slice_is(branch->key, "array");
    case ZD_JSON_OBJECT:
        /* A record's branch has the record's name. */
        return is_among(node->key, WORDS("before", "after")) &&
               (zd_slice_is(branch->key, "Value") ||
                memchr(branch->key.data, '.', branch->key.len));
    default:
        return false;
    }
}

bool zd_check_no_union_wrappers(const zd_json *message, zd_error *err)
{
    /* A wrapper nested more deeply could be the contents of a JSON column. */
    const zd_json *wrapper = find(message, 1, is_union_wrapper);
    if (wrapper == NULL)
        wrapper = find(zd_json_get(message, "after"), 1, is_union_wrapper);
    return wrapper == NULL ||
           zd_fail(err,
                   "this is Avro printed as JSON, as kafka-avro-console-consumer does it: \"%.*s\" "
                   "is wrapped in the name of its union's branch. Draft the config with --ddl, and "
                   "set kafka.schema_registry to read the topic itself",
                   ZD_SHOW(zd_clip(wrapper->key, 100)));
}

static bool holds_rows(const zd_json *node)
{
    return node->type == ZD_JSON_OBJECT ||
           (node->type == ZD_JSON_ARRAY && node->span > 1 && zd_json_is_nested(node + 1));
}

static bool is_row_image(const zd_json *node)
{
    return holds_rows(node) &&
           is_among(node->key, WORDS("before", "after", "NewImage", "OldImage", "fullDocument"));
}

static bool is_operation_letter(zd_slice text)
{
    return is_among(text, WORDS("i", "c", "u", "d", "r", "+i", "+u", "-u", "-d"));
}

/* These field names are specific to change events, so no other evidence is needed. */
static bool is_operation_code(const zd_json *node)
{
    return is_among(node->key, WORDS("op", "_op", "op_type")) && is_operation_letter(node->text);
}

/* A plain row may have such a column too, so this counts only if the message also has a nested
 * value. */
static bool is_operation(const zd_json *node)
{
    return is_among(node->key, WORDS("op", "op_type", "opType", "operation", "operationType",
                                     "type", "action", "kind", "event", "eventName", "eventType",
                                     "event_type", "change_type", "changeType")) &&
           (is_operation_letter(node->text) ||
            is_among(node->text, WORDS("insert", "update", "delete", "upsert", "replace", "modify",
                                       "remove", "load", "refresh")));
}

static bool is_table_name(const zd_json *node)
{
    return node->type == ZD_JSON_STRING &&
           is_among(node->key, WORDS("table", "table_name", "tableName", "table-name"));
}

/* The member that shows the message to be an envelope, or NULL. */
static const zd_json *sign_of_envelope(const zd_json *message)
{
    const zd_json *sign = find(message, 1, is_operation_code);
    if (sign != NULL || find(message, 1, holds_rows) == NULL)
        return sign;
    sign = find(message, envelope_depth, is_operation);
    sign = sign ? sign : find(message, 2, is_row_image);
    return sign ? sign : find(message, 2, is_table_name);
}

bool zd_check_no_envelope(const zd_json *message, zd_error *err)
{
    static const char known[] =
        "zipperd reads Debezium, Canal, Maxwell, GoldenGate, DMS and plain rows";
    if (zd_json_get(message, "op_type") && zd_json_get(message, "op_ts"))
        return zd_fail(err, "this is a GoldenGate message with no before or after image; set the "
                            "handler's format to json, and not json_row");
    if (zd_json_get(message, "partition") && zd_json_get(message, "offset") &&
        (zd_json_get(message, "payload") || zd_json_get(message, "value")))
        return zd_fail(err, "this is a Kafka record with its partition and offset, not a row; save "
                            "only the values, as kcat does without -J");
    const zd_json *sign = sign_of_envelope(message);
    return sign == NULL ||
           zd_fail(
               err,
               "by its \"%.*s\", this is a change event in an unknown format, not a row; %s. "
               "If it is a row after all, draft the config with --ddl, and set format = \"rows\"",
               ZD_SHOW(sign->key), known);
}
