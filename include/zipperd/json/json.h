/* JSON as a flat tree: each node is followed by its descendants. Numbers stay text, since many
 * exceed what a double holds. */
#pragma once

#include "zipperd/base/bytes.h"

enum { ZD_JSON_PADDING = 64, ZD_JSON_DEPTH_MAX = 100 };

typedef enum {
    ZD_JSON_NULL,
    ZD_JSON_BOOLEAN,
    ZD_JSON_NUMBER,
    ZD_JSON_STRING,
    ZD_JSON_ARRAY,
    ZD_JSON_OBJECT,
} zd_json_type;

typedef struct {
    zd_slice key;  /* empty, unless it is a member of an object */
    zd_slice text; /* a string unescaped, another scalar as written, and otherwise empty */
    uint32_t span; /* the number of nodes in this subtree, including this one */
    zd_json_type type;
    /* In an object, a digest of its members' names in their order, or 0 if that is not known. What
     * was found out about those names holds for the next object with the same digest. */
    uint64_t names;
} zd_json;

/* Extends such a digest, which starts as 0, by the next name. */
static inline uint64_t zd_json_add_name(uint64_t names, zd_slice name)
{
    return zd_hash(name, names) | 1;
}

/* Use from one thread at a time. */
typedef struct zd_json_parser zd_json_parser;

zd_json_parser *zd_json_parser_new(size_t nodes_max);
/* Accepts NULL. */
void zd_json_parser_free(zd_json_parser *parser);
/* Parses one object or array. ZD_JSON_PADDING readable bytes must follow the text. The tree borrows
 * the text, and is valid until the next parse. Returns NULL on failure. */
const zd_json *zd_json_parse(zd_json_parser *parser, zd_slice text, zd_error *err);
/* Whether the last parse failed because it exceeded the depth limit or the node limit. */
bool zd_json_passed_limit(const zd_json_parser *parser);

/* Whether JSON could carry this as a string. */
bool zd_json_is_utf8(zd_slice text);

/* Points `child` at each member or element. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `child` is a name being declared. */
#define ZD_JSON_EACH(child, parent)                                                          \
    for (__typeof__((parent) + 1) child = (parent) + 1; (child) < (parent) + (parent)->span; \
         (child) += (child)->span)
/* NOLINTEND(bugprone-macro-parentheses) */

/* These accept NULL, so that look-ups can be chained. */

static inline bool zd_json_is(const zd_json *node, zd_json_type type)
{
    return node != NULL && node->type == type;
}

static inline const zd_json *zd_json_member(const zd_json *object, zd_slice key)
{
    if (zd_json_is(object, ZD_JSON_OBJECT))
        ZD_JSON_EACH (member, object)
            if (zd_slice_equal(member->key, key))
                return member;
    return NULL;
}

static inline const zd_json *zd_json_get(const zd_json *object, const char *key)
{
    return zd_json_member(object, zd_slice_of(key));
}

/* NULL unless the member has that type. */
static inline const zd_json *zd_json_get_as(const zd_json *object, const char *key,
                                            zd_json_type type)
{
    const zd_json *member = zd_json_get(object, key);
    return zd_json_is(member, type) ? member : NULL;
}

/* Returns the node's text, which is empty for a missing node and for JSON null. */
static inline zd_slice zd_json_text(const zd_json *node)
{
    return node != NULL && node->type != ZD_JSON_NULL ? node->text : zd_slice_of("");
}

const zd_json *zd_json_element(const zd_json *array, size_t index);
size_t zd_json_count(const zd_json *parent);

static inline bool zd_json_is_nested(const zd_json *node)
{
    return node->type == ZD_JSON_ARRAY || node->type == ZD_JSON_OBJECT;
}

extern const zd_json zd_json_null;

enum { ZD_JSON_REAL_BYTES = 32 };

/* `bytes` is a float or a double, in little-endian order. The number has the fewest digits that
 * read back the same, so that the float 3.14 stays 3.14. NaN and the infinities become strings. The
 * node may borrow `text`. */
zd_json zd_json_of_real(zd_slice bytes, char text[ZD_JSON_REAL_BYTES]);

/* Prints compact JSON, with only the escapes that JSON requires. */
void zd_json_print(zd_buf *out, const zd_json *node);
void zd_json_print_string(zd_buf *out, zd_slice text);

/* Whether two texts of JSON are the same once the blanks outside their strings are left out. */
bool zd_json_equal_but_for_spacing(zd_slice a, zd_slice b);
