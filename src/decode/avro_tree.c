/* Validates an Avro datum and builds its JSON tree, in one pass. Avro-C's own reader trusts every
 * length and count, so it would allocate whatever a corrupt datum asks for. */
#include "avro_tree.h"

#include "zipperd/base/text.h"

#include <stdlib.h>

enum { integer_bytes_max = sizeof "-9223372036854775808", digits_bytes = 1024 };

typedef struct {
    zd_avro_tree *tree;
    zd_scan datum; /* any error sets datum.broken, which ends the walk */
    size_t values_left;
    bool too_deep, too_many;
    char *digits; /* the room for integers, which is filled from its end */
    size_t digits_left;
} reader;

static void read_nested(reader *work, const zd_avro_type *type, int depth);

static void require(reader *work, bool condition)
{
    if (!condition)
        zd_scan_break(&work->datum);
}

static inline int64_t take_between(reader *work, int64_t low, int64_t high)
{
    int64_t number = zd_take_long(&work->datum);
    require(work, number >= low && number <= high);
    return work->datum.broken ? 0 : number;
}

/* Most strings are short and ASCII, and for those a call of the UTF-8 validator costs far more. */
static bool is_ascii(zd_slice text)
{
    uint64_t bits = 0, word;
    size_t at = 0;
    for (; at + sizeof word <= text.len; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        bits |= word;
    }
    for (; at < text.len; at++)
        bits |= (uint8_t)text.data[at];
    return (bits & 0x8080808080808080) == 0;
}

static inline zd_slice take_string(reader *work)
{
    zd_slice text = zd_take_sized(&work->datum);
    require(work, is_ascii(text) || zd_json_is_utf8(text));
    return text;
}

static zd_slice keep(reader *work, zd_slice text)
{
    return (zd_slice){zd_arena_copy(&work->tree->texts, text.data, text.len), text.len};
}

/* Most values are integers, and printf would take longer than all the rest of the decoding. */
static zd_slice integer_text(reader *work, int64_t number)
{
    if (work->digits_left < integer_bytes_max) {
        work->digits = zd_arena_alloc(&work->tree->texts, digits_bytes, 1);
        work->digits_left = digits_bytes;
    }
    char *end = work->digits + work->digits_left, *at = end;
    uint64_t magnitude = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        *--at = (char)('0' + magnitude % 10);
    while ((magnitude /= 10) > 0);
    if (number < 0)
        *--at = '-';
    work->digits_left = (size_t)(at - work->digits);
    return (zd_slice){at, (size_t)(end - at)};
}

static zd_slice base64_text(reader *work, zd_slice bytes)
{
    work->tree->scratch.len = 0;
    zd_put_base64(&work->tree->scratch, bytes);
    return keep(work, zd_buf_slice(&work->tree->scratch));
}

static void read_real(reader *work, size_t size, zd_json *node)
{
    char text[ZD_JSON_REAL_BYTES];
    zd_json real = zd_json_of_real(zd_take(&work->datum, size), text);
    node->type = real.type;
    node->text = keep(work, real.text);
}

static void read_scalar(reader *work, const zd_avro_type *type, zd_json *node)
{
    node->type = ZD_JSON_STRING;
    switch (type->kind) {
    case ZD_AVRO_STRING:
        node->text = take_string(work);
        break;
    case ZD_AVRO_INT:
    case ZD_AVRO_LONG:
        node->type = ZD_JSON_NUMBER;
        node->text = integer_text(work, type->kind == ZD_AVRO_LONG
                                            ? zd_take_long(&work->datum)
                                            : take_between(work, INT32_MIN, INT32_MAX));
        break;
    case ZD_AVRO_FLOAT:
    case ZD_AVRO_DOUBLE:
        read_real(work, type->kind == ZD_AVRO_FLOAT ? sizeof(float) : sizeof(double), node);
        break;
    case ZD_AVRO_BYTES:
        node->text = base64_text(work, zd_take_sized(&work->datum));
        break;
    case ZD_AVRO_FIXED:
        node->text = base64_text(work, zd_take(&work->datum, type->size));
        break;
    case ZD_AVRO_ENUM: {
        int64_t symbol = take_between(work, 0, (int64_t)type->parts.count - 1);
        node->text = work->datum.broken ? zd_slice_of("") : type->parts.items[symbol].name;
        break;
    }
    case ZD_AVRO_BOOLEAN: {
        uint8_t truth = zd_take_byte(&work->datum);
        require(work, truth <= 1);
        node->type = ZD_JSON_BOOLEAN;
        node->text = zd_slice_of(truth ? "true" : "false");
        break;
    }
    default:
        node->type = ZD_JSON_NULL;
        node->text = zd_json_null.text;
    }
}

static size_t take_branch(reader *work, const zd_avro_type *type)
{
    return (size_t)take_between(work, 0, (int64_t)type->parts.count - 1);
}

static void read_value(reader *work, const zd_avro_type *type, zd_slice key, int depth)
{
    if (type->kind == ZD_AVRO_UNION) {
        size_t branch = take_branch(work, type);
        if (work->datum.broken)
            return;
        type = type->parts.items[branch].type;
    }
    work->too_many |= work->values_left-- == 0;
    require(work, !work->too_many);

    zd_json *node = ZD_PUSH(work->tree->nodes, (zd_json){key, zd_slice_of(""), .span = 1});
    if (type->kind == ZD_AVRO_RECORD || type->kind == ZD_AVRO_ARRAY || type->kind == ZD_AVRO_MAP)
        read_nested(work, type, depth + 1);
    else
        read_scalar(work, type, node);
}

/* An array or a map. A block with a negative count gives its size in bytes too. */
static void read_blocks(reader *work, const zd_avro_type *type, int depth)
{
    for (int64_t count; (count = take_between(work, -INT64_MAX, INT64_MAX)) != 0;) {
        if (count < 0) {
            count = -count;
            zd_take_long(&work->datum);
        }
        for (; count > 0 && !work->datum.broken; count--)
            read_value(work, type->parts.items[0].type,
                       type->kind == ZD_AVRO_MAP ? take_string(work) : zd_slice_of(""), depth);
    }
}

/* Completes the last node, and adds its descendants. */
static void read_nested(reader *work, const zd_avro_type *type, int depth)
{
    size_t at = work->tree->nodes.count - 1;
    work->too_deep |= depth > ZD_JSON_DEPTH_MAX;
    require(work, !work->too_deep);
    if (type->kind == ZD_AVRO_RECORD)
        for (size_t i = 0; i < type->parts.count && !work->datum.broken; i++)
            read_value(work, type->parts.items[i].type, type->parts.items[i].name, depth);
    else
        read_blocks(work, type, depth);

    zd_json *node = &work->tree->nodes.items[at];
    node->type = type->kind == ZD_AVRO_ARRAY ? ZD_JSON_ARRAY : ZD_JSON_OBJECT;
    node->names = type->names_digest;
    node->span = (uint32_t)(work->tree->nodes.count - at);
}

bool zd_avro_tree_read(zd_avro_tree *tree, const zd_avro_schema *schema, zd_slice datum,
                       size_t values_max, zd_contents *out, zd_fault *fault)
{
    tree->nodes.count = 0;
    zd_arena_reset(&tree->texts);
    reader work = {tree, zd_scan_of(datum), .values_left = values_max};
    reader ahead = work;
    size_t branch = schema->root->kind == ZD_AVRO_UNION ? take_branch(&ahead, schema->root) : 0;
    read_value(&work, schema->root, zd_slice_of(""), 0);

    if (work.too_deep)
        return ZD_REFUSE(fault, ZD_CAUSE_LIMIT, "the Avro passes the limit of %d levels of nesting",
                         ZD_JSON_DEPTH_MAX);
    if (work.too_many)
        return ZD_REFUSE(fault, ZD_CAUSE_LIMIT,
                         "the Avro passes the limit of %zu values; raise memory_mb", values_max);
    if (work.datum.broken || !zd_scan_done(&work.datum))
        return ZD_REFUSE(fault, ZD_CAUSE_SYNTAX, "broken Avro: %s",
                         work.datum.broken ? "it is cut short, or does not fit its schema"
                                           : "more bytes follow its end");
    *out =
        (zd_contents){tree->nodes.items, zd_json_element(schema->connect, branch), schema->serial};
    return true;
}

void zd_avro_tree_free(zd_avro_tree *tree)
{
    free(tree->nodes.items);
    zd_arena_free(&tree->texts);
    zd_buf_free(&tree->scratch);
}
