/* A producer's messages repeat the same names and punctuation. A template is that constant text,
 * with a gap for each scalar:
 *
 *   {"before":_,"after":{"id":_,"v":_},"op":_}
 *
 * A text that fits needs no tokens and no new tree. Its constant parts are compared, and its
 * scalars are put into the template's tree. The templates form a trie, so a text is read once
 * however many there are. tests/fuzz/fuzz_templates.c compares the results with the general
 * parser's. */
#include "templates.h"

#include "scalars.h"

#include "zipperd/base/text.h"

#include <stdlib.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { text_bytes_max = 32 << 10, memory_bytes_max = 512 << 10, alternatives_max = 32 };
/* Where templates do not recur, at most one text in `learning_cost` is learned. */
enum { learning_cost = 32, debt_max = 64 * learning_cost };

/* Constant text, and then either a scalar or the end. */
struct zd_template_step {
    zd_template_step *next;        /* NULL at the end */
    zd_template_step *alternative; /* what other templates have in this place */
    zd_json *tree;                 /* set at the end, like `gaps` */
    zd_json **gaps;                /* the tree's scalars */
    size_t len;
    char constant[]; /* padded to whole vectors */
};

/* Every processor that zipperd supports has vectors of this size, and most values fit in one. */
typedef uint8_t vector __attribute__((vector_size(16)));

static inline vector load(const char *at)
{
    vector bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

/* A bit for each byte of a comparison's result. */
static inline unsigned bits_of(vector matches)
{
#ifdef __SSE2__
    return (unsigned)_mm_movemask_epi8((__m128i)matches);
#else
    unsigned bits = 0;
    for (unsigned i = 0; i < sizeof matches; i++)
        bits |= (matches[i] & 1U) << i;
    return bits;
#endif
}

/* The quotes, backslashes and control characters among the next bytes. */
static inline unsigned find_specials(const char *at)
{
    vector bytes = load(at);
    return bits_of((vector)((bytes == '"') | (bytes == '\\') | (bytes < ' ')));
}

static inline bool starts_with_constant(const char *at, const zd_template_step *step)
{
    for (size_t done = 0;; done += sizeof(vector)) {
        unsigned equal = bits_of((vector)(load(at + done) == load(step->constant + done)));
        size_t same = (size_t)__builtin_ctz(~equal);
        if (done + same >= step->len)
            return true;
        if (same < sizeof(vector))
            return false;
    }
}

typedef struct {
    const zd_lexer *lexer;
    const char *end;
    char *strings;
    /* The longest string with escapes, and its closing quote. An update usually has it twice. */
    zd_slice escaped, unescaped;
} matcher;

/* Copies a string to *to, and undoes its escapes of one letter. Returns its closing quote, or NULL.
 * Sets *to to NULL if it has other escapes. */
static const char *copy_unescaping(const char *from, const char *end, char **to)
{
    static const char plain[UINT8_MAX + 1] = {
        ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
        ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    char *out = *to;
    bool is_complete = true;
    while (from < end) {
        const char *start = from, *stop = from + sizeof(vector);
        for (unsigned specials = find_specials(start); specials != 0;
             specials &= ~0U << (from - start)) {
            const char *special = start + __builtin_ctz(specials);
            memcpy(out, from, sizeof(vector));
            out += special - from;
            if (*special != '\\') {
                *to = is_complete ? out : NULL;
                return *special == '"' && special < end ? special : NULL;
            }
            is_complete &= (*out++ = plain[(uint8_t)special[1]]) != '\0';
            from = special + 2;
        }
        memcpy(out, from, sizeof(vector));
        out += ZD_MAX(stop, from) - from;
        from = ZD_MAX(stop, from);
    }
    return NULL;
}

static const char *past_escaped_string(matcher *work, const char *start, zd_slice *out)
{
    if (work->escaped.len > 0 &&
        zd_slice_starts((zd_slice){start, (size_t)(work->end - start)}, work->escaped)) {
        *out = work->unescaped;
        return start + work->escaped.len;
    }
    char *copy_end = work->strings;
    const char *quote = copy_unescaping(start, work->end, &copy_end);
    if (quote != NULL && copy_end == NULL)
        copy_end = zd_lexer_unescape(work->lexer, start, work->strings);
    if (quote == NULL || copy_end == NULL)
        return NULL;
    *out = (zd_slice){work->strings, (size_t)(copy_end - work->strings)};
    work->strings = copy_end;
    if (out->len > work->unescaped.len) {
        work->escaped = (zd_slice){start, (size_t)(quote + 1 - start)};
        work->unescaped = *out;
    }
    return quote + 1;
}

/* These return NULL if there is no valid string or scalar. */
static inline const char *past_string(matcher *work, const char *start, zd_slice *out)
{
    for (const char *at = start; at < work->end; at += sizeof(vector)) {
        unsigned specials = find_specials(at);
        if (specials == 0)
            continue;
        at += __builtin_ctz(specials);
        if (*at != '"' || at >= work->end)
            return past_escaped_string(work, start, out);
        *out = (zd_slice){start, (size_t)(at - start)};
        return at + 1;
    }
    return NULL;
}

static inline const char *past_scalar(matcher *work, const char *at, zd_json *out)
{
    if (*at == '"') {
        out->type = ZD_JSON_STRING;
        return past_string(work, at + 1, &out->text);
    }
    const char *end = zd_past_word(at, &out->type);
    out->text = (zd_slice){at, end != NULL ? (size_t)(end - at) : 0};
    return end;
}

static const zd_json *fill_gaps(const zd_template_step *last, const zd_json *scalars, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        last->gaps[i]->text = scalars[i].text;
        last->gaps[i]->type = scalars[i].type;
    }
    return last->tree;
}

static bool ends_with_bracket(zd_slice text)
{
    text = zd_trim(text);
    return text.len > 0 && (text.data[text.len - 1] == '}' || text.data[text.len - 1] == ']');
}

const zd_json *zd_templates_match(zd_templates *templates, const zd_lexer *lexer, zd_slice text,
                                  char *strings)
{
    templates->debt -= templates->debt > 0;
    if (!ends_with_bracket(text))
        return NULL;
    matcher work = {lexer, text.data + text.len, .strings = strings};
    const char *at = text.data;
    zd_json *scalar = templates->scalars.items;
    for (const zd_template_step *step = templates->first; step != NULL;) {
        size_t left = (size_t)(work.end - at);
        bool is_last = step->next == NULL;
        bool fits =
            (is_last ? step->len == left : step->len < left) && starts_with_constant(at, step);
        if (fits && is_last)
            return zd_json_is_utf8(text) ? fill_gaps(step, templates->scalars.items,
                                                     (size_t)(scalar - templates->scalars.items))
                                         : NULL;
        const char *after = fits ? past_scalar(&work, at + step->len, scalar) : NULL;
        if (after == NULL) {
            step = step->alternative;
            continue;
        }
        at = after;
        scalar++;
        step = step->next;
    }
    return NULL;
}

/* Returns the step that has the constant among the alternatives at *link, which it may add to.
 * Returns NULL if there are too many. */
static zd_template_step *find_step(zd_templates *templates, zd_template_step **link,
                                   zd_slice constant)
{
    for (int count = 0; *link != NULL; link = &(*link)->alternative) {
        if (zd_slice_equal(constant, (zd_slice){(*link)->constant, (*link)->len}))
            return *link;
        if (++count == alternatives_max)
            return NULL;
    }
    *link = zd_arena_alloc(&templates->arena, 1, sizeof **link + constant.len + sizeof(vector));
    (*link)->len = constant.len;
    memcpy((*link)->constant, constant.data, constant.len);
    return *link;
}

static void keep_tree(zd_templates *templates, zd_template_step *last, const zd_json *tree)
{
    last->tree = zd_arena_alloc(&templates->arena, tree->span, sizeof(zd_json));
    zd_json **gap = last->gaps = zd_arena_alloc(&templates->arena, tree->span, sizeof(zd_json *));
    for (size_t i = 0; i < tree->span; i++) {
        zd_json *node = memcpy(&last->tree[i], &tree[i], sizeof(zd_json));
        node->key.data = zd_arena_copy(&templates->arena, node->key.data, node->key.len);
        if (node->type == ZD_JSON_OBJECT)
            ZD_JSON_EACH (member, &tree[i])
                node->names = zd_json_add_name(node->names, member->key);
        if (!zd_json_is_nested(node))
            *gap++ = node;
    }
    while (templates->scalars.count < tree->span)
        ZD_PUSH(templates->scalars, (zd_json){0});
}

static bool is_scalar(zd_slice text, const uint32_t *token)
{
    return strchr("{}[],:", text.data[token[0]]) == NULL && text.data[token[1]] != ':';
}

void zd_templates_learn(zd_templates *templates, zd_slice text, const uint32_t *tokens,
                        const zd_json *tree)
{
    if (text.len > text_bytes_max || templates->debt >= debt_max)
        return;
    templates->debt += learning_cost;
    if (templates->arena.used > memory_bytes_max) {
        zd_arena_free(&templates->arena);
        templates->first = NULL;
    }
    /* A step is refused only while the text follows older ones, so none is left without an end. */
    zd_template_step **link = &templates->first, *step;
    size_t start = 0;
    for (const uint32_t *token = tokens; *token < text.len; token++) {
        if (!is_scalar(text, token))
            continue;
        if ((step = find_step(templates, link, (zd_slice){text.data + start, *token - start})) ==
            NULL)
            return;
        link = &step->next;
        start = *token + zd_trim((zd_slice){text.data + *token, token[1] - *token}).len;
    }
    if ((step = find_step(templates, link, zd_slice_from(text, start))) != NULL)
        keep_tree(templates, step, tree);
}

void zd_templates_free(zd_templates *templates)
{
    zd_arena_free(&templates->arena);
    free(templates->scalars.items);
}
