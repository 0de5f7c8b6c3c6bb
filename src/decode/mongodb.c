/* Rewrites MongoDB's extended JSON as plain JSON. */
#include "mongodb.h"

#include "zipperd/base/clock.h"

#include <inttypes.h>
#include <stdlib.h>

struct zd_mongodb_reader {
    zd_json_parser *document_parser, *result_parser;
    zd_buf document, result;
};

zd_mongodb_reader *zd_mongodb_reader_new(size_t nodes_max)
{
    zd_mongodb_reader *reader = zd_alloc(1, sizeof *reader);
    reader->document_parser = zd_json_parser_new(nodes_max);
    reader->result_parser = zd_json_parser_new(nodes_max);
    return reader;
}

void zd_mongodb_reader_free(zd_mongodb_reader *reader)
{
    if (reader == NULL)
        return;
    zd_json_parser_free(reader->document_parser);
    zd_json_parser_free(reader->result_parser);
    zd_buf_free(&reader->document);
    zd_buf_free(&reader->result);
    free(reader);
}

static const zd_json *parse(zd_json_parser *parser, zd_buf *text)
{
    zd_error ignored; /* the event is then refused for having no row */
    memset(zd_buf_reserve(text, ZD_JSON_PADDING), 0, ZD_JSON_PADDING);
    return zd_json_parse(parser, zd_buf_slice(text), &ignored);
}

/* Canonical extended JSON wraps a value in one more object than the other modes do. */
static const zd_json *unwrapped(const zd_json *value, const char *member)
{
    const zd_json *inner = zd_json_get(value, member);
    return inner != NULL ? inner : value;
}

static void print_date(zd_buf *out, const zd_json *date)
{
    int64_t time;
    if (zd_parse_long(date->text, &time) && !__builtin_mul_overflow(time, ZD_MILLISECOND, &time) &&
        time >= ZD_TIME_MIN && time <= ZD_TIME_MAX)
        zd_buf_printf(out, "\"%s+00:00\"", zd_wall_text(time).text);
    else
        zd_json_print(out, date);
}

/* Prints the value that an object such as {"$oid": "..."} stands for. False for other objects. */
static bool print_typed_value(zd_buf *out, const zd_json *object)
{
    const zd_json *value = object + 1;
    int64_t number;
    if (object->span == 1)
        return false;
    if (zd_slice_is(value->key, "$date"))
        print_date(out, unwrapped(value, "$numberLong"));
    else if (zd_slice_is(value->key, "$binary"))
        zd_json_print(out, unwrapped(value, "base64"));
    else if ((zd_slice_is(value->key, "$numberLong") || zd_slice_is(value->key, "$numberInt")) &&
             zd_parse_long(value->text, &number))
        zd_buf_printf(out, "%" PRId64, number);
    else if (zd_slice_is(value->key, "$oid") || zd_slice_is(value->key, "$uuid") ||
             zd_slice_is(value->key, "$numberDecimal") || zd_slice_is(value->key, "$numberDouble"))
        zd_json_print(out, value);
    else
        return false;
    return true;
}

static void print_separator_and_key(zd_buf *out, const zd_json *parent, const zd_json *child)
{
    if (child > parent + 1)
        zd_put_byte(out, ',');
    if (parent->type == ZD_JSON_OBJECT) {
        zd_json_print_string(out, child->key);
        zd_put_byte(out, ':');
    }
}

static void print_plainly(zd_buf *out, const zd_json *node)
{
    bool is_object = node->type == ZD_JSON_OBJECT;
    if (!zd_json_is_nested(node)) {
        zd_json_print(out, node);
    } else if (!is_object || !print_typed_value(out, node)) {
        zd_put_byte(out, is_object ? '{' : '[');
        ZD_JSON_EACH (child, node) {
            print_separator_and_key(out, node, child);
            print_plainly(out, child);
        }
        zd_put_byte(out, is_object ? '}' : ']');
    }
}

/* Adds the JSON that a string holds to the result, or the string itself if it holds none. */
static void print_embedded(zd_mongodb_reader *reader, const zd_json *string)
{
    /* The brackets let the text be any value: the parser takes no bare scalar. */
    reader->document.len = 0;
    zd_put_byte(&reader->document, '[');
    zd_put(&reader->document, string->text);
    zd_put_byte(&reader->document, ']');
    const zd_json *list = parse(reader->document_parser, &reader->document);
    print_plainly(&reader->result, zd_json_count(list) == 1 ? list + 1 : string);
}

static void replace_with_result(zd_mongodb_reader *reader, zd_contents *contents)
{
    const zd_json *result = parse(reader->result_parser, &reader->result);
    if (result != NULL)
        *contents = (zd_contents){.payload = result};
}

static bool is_document(const zd_json *member)
{
    return member->type == ZD_JSON_STRING &&
           (zd_slice_is(member->key, "after") || zd_slice_is(member->key, "before"));
}

static bool has_document(const zd_json *event)
{
    if (event->type == ZD_JSON_OBJECT)
        ZD_JSON_EACH (member, event)
            if (is_document(member))
                return zd_is_mongodb_source(zd_json_get(event, "source"));
    return false;
}

void zd_mongodb_expand_event(zd_mongodb_reader *reader, zd_contents *event)
{
    if (!has_document(event->payload))
        return;
    reader->result.len = 0;
    zd_put_byte(&reader->result, '{');
    ZD_JSON_EACH (member, event->payload) {
        print_separator_and_key(&reader->result, event->payload, member);
        if (is_document(member))
            print_embedded(reader, member);
        else
            zd_json_print(&reader->result, member);
    }
    zd_put_byte(&reader->result, '}');
    replace_with_result(reader, event);
}

void zd_mongodb_expand_key(zd_mongodb_reader *reader, zd_contents *key)
{
    const zd_json *id = zd_json_get_as(key->payload, "id", ZD_JSON_STRING);
    if (id == NULL)
        return;
    reader->result.len = 0;
    zd_put(&reader->result, zd_slice_of("{\"_id\":"));
    print_embedded(reader, id);
    zd_put_byte(&reader->result, '}');
    replace_with_result(reader, key);
}
