/* Builds a JSON tree from the lexer's tokens in one pass, unless a template fits the text. */
#include "scalars.h"
#include "templates.h"

#include "zipperd/base/text.h"

#include <stdlib.h>

static const char cut_short[] = "it ends before an object or array does";
static const char misplaced[] =
    "a quote, comma, colon, bracket or value is missing or out of place";
static const char bad_escape[] = "a string has a bad escape";
static const char too_deep[] = "depth", too_many[] = "values";

struct zd_json_parser {
    size_t nodes_max;
    zd_lexer *lexer;
    zd_templates templates;
    bool has_parsed;
    ZD_LIST(zd_json) nodes;
    zd_buf strings; /* unescaped strings; those with no escapes stay in the text */
    const char *fault;

    /* The members below describe the text that is being parsed. */
    const char *end, *backslash; /* `backslash` is the next backslash, or `end` */
};

static void find_backslash(zd_json_parser *parser, const char *from)
{
    const char *found = memchr(from, '\\', (size_t)(parser->end - from));
    parser->backslash = found != NULL ? found : parser->end;
}

static bool unescape(zd_json_parser *parser, zd_slice *string)
{
    zd_slice raw = *string;
    find_backslash(parser, raw.data + raw.len);
    char *start = parser->strings.data + parser->strings.len,
         *end = zd_lexer_unescape(parser->lexer, raw.data, start);
    if (end == NULL)
        return false;
    *string = (zd_slice){start, (size_t)(end - start)};
    parser->strings.len += string->len;
    return true;
}

/* Returns the token's last character. Only whitespace lies between it and the next token. */
static inline const char *last_of(const char *text, const uint32_t *token)
{
    const char *last = text + token[1] - 1;
    while (__builtin_expect((uint8_t)*last <= ' ', false) && zd_is_blank(*last))
        last--;
    return last;
}

static inline bool read_string(zd_json_parser *parser, const char *quote, const char *closing,
                               zd_slice *out)
{
    *out = (zd_slice){quote + 1, (size_t)(closing - quote - 1)};
    return __builtin_expect(parser->backslash > closing, true) || unescape(parser, out);
}

/* This function, read_tree and read_document return an error message, or NULL on success. */
static inline const char *read_word(const char *first, const char *last, zd_json *node)
{
    node->text = (zd_slice){first, (size_t)(last + 1 - first)};
    if (zd_past_word(first, &node->type) == last + 1)
        return NULL;
    return strchr(",:]}", *first) ? misplaced : "a number, true, false or null is misspelt";
}

static inline char closer_of(const zd_json *parent)
{
    return parent->type == ZD_JSON_OBJECT ? '}' : ']';
}

/* The caller has checked that the last token is a closing bracket, so the tokens can run out only
 * after a closing bracket. */
static const char *read_tree(zd_json_parser *parser, const char *text, const uint32_t *token,
                             const uint32_t *last_token, const zd_json *room_end)
{
    zd_json *parents[ZD_JSON_DEPTH_MAX + 1], *parent = NULL;
    int depth = 0;
    for (zd_json *node = parser->nodes.items; node < room_end; node++) {
        node->span = 1;
        node->names = 0;
        if (parent == NULL || parent->type == ZD_JSON_ARRAY) {
            node->key = zd_slice_of("");
        } else {
            if (text[token[0]] != '"' || text[token[1]] != ':')
                return misplaced;
            if (!read_string(parser, text + *token, last_of(text, token), &node->key))
                return bad_escape;
            token += 2;
        }

        const char *first = text + *token, *fault;
        if (*first == '"') {
            node->type = ZD_JSON_STRING;
            if (!read_string(parser, first, last_of(text, token), &node->text))
                return bad_escape;
        } else if (*first == '{' || *first == '[') {
            if (depth == ZD_JSON_DEPTH_MAX)
                return too_deep;
            node->type = *first == '{' ? ZD_JSON_OBJECT : ZD_JSON_ARRAY;
            node->text = zd_slice_of("");
            parents[depth++] = parent;
            parent = node;
            if (text[token[1]] != closer_of(node)) {
                token++;
                continue;
            }
        } else if ((fault = read_word(first, last_of(text, token), node)) != NULL) {
            return fault;
        }

        while (text[*++token] != ',') {
            if (parent == NULL || text[*token] != closer_of(parent))
                return misplaced;
            parent->span = (uint32_t)(node + 1 - parent);
            parent = parents[--depth];
            if (depth == 0)
                return token == last_token ? NULL : "more text follows its end";
            if (token == last_token)
                return cut_short;
        }
        token++;
    }
    return too_many;
}

static const char *read_document(zd_json_parser *parser, zd_slice text)
{
    size_t count;
    const char *fault;
    const uint32_t *tokens = zd_lexer_scan(parser->lexer, text, &count, &fault);
    if (tokens == NULL)
        return fault;
    char first = text.data[tokens[0]], last = text.data[tokens[count - 1]];
    if (first != '{' && first != '[')
        return "it is not an object or array";
    if (last != '}' && last != ']')
        return "it is cut short, or more text follows its end";

    /* Nodes and strings must not move once they are made, so all the room is made first. */
    size_t nodes = ZD_MIN(count / 2 + ZD_JSON_DEPTH_MAX + 2, parser->nodes_max);
    if (parser->nodes.capacity < nodes) {
        parser->nodes.capacity = nodes;
        parser->nodes.items = zd_realloc(parser->nodes.items, nodes, sizeof(zd_json));
    }
    parser->end = text.data + text.len;
    find_backslash(parser, text.data);
    fault = read_tree(parser, text.data, tokens, tokens + count - 1, parser->nodes.items + nodes);
    /* Many parsers read only one text, and would never use its template. */
    if (fault == NULL && parser->has_parsed)
        zd_templates_learn(&parser->templates, text, tokens, parser->nodes.items);
    parser->has_parsed = true;
    return fault;
}

const zd_json *zd_json_parse(zd_json_parser *parser, zd_slice text, zd_error *err)
{
    parser->strings.len = 0;
    char *strings = zd_buf_reserve(&parser->strings, text.len + ZD_JSON_PADDING);
    const zd_json *matched = zd_templates_match(&parser->templates, parser->lexer, text, strings);
    parser->fault = matched != NULL ? NULL : read_document(parser, text);
    if (parser->fault == NULL)
        return matched != NULL ? matched : parser->nodes.items;
    if (parser->fault == too_deep)
        zd_fail(err, "the JSON passes the limit of %d levels of nesting", ZD_JSON_DEPTH_MAX);
    else if (parser->fault == too_many)
        zd_fail(err, "the JSON passes the limit of %zu values; raise memory_mb", parser->nodes_max);
    else
        zd_fail(err, "broken JSON: %s", parser->fault);
    return NULL;
}

bool zd_json_passed_limit(const zd_json_parser *parser)
{
    return parser->fault == too_deep || parser->fault == too_many;
}

zd_json_parser *zd_json_parser_new(size_t nodes_max)
{
    zd_json_parser *parser = zd_alloc(1, sizeof *parser);
    parser->nodes_max = nodes_max;
    parser->lexer = zd_lexer_new();
    return parser;
}

void zd_json_parser_free(zd_json_parser *parser)
{
    if (parser == NULL)
        return;
    zd_lexer_free(parser->lexer);
    zd_templates_free(&parser->templates);
    free(parser->nodes.items);
    zd_buf_free(&parser->strings);
    free(parser);
}
