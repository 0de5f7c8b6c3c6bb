/* Picks values out of broken JSON, broken CSV and other text. */
#include "zipperd/decode/probe.h"

#include <ctype.h>

/* A shorter run of letters and digits may be a part of a date or of an address. */
enum { word_bytes_min = 5 };

static bool is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c) != NULL;
}

static bool is_word_byte(char c)
{
    return isalnum((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

static void skip_any(zd_scan *scan, const char *set)
{
    while (!zd_scan_done(scan) && is_one_of(*scan->at, set))
        scan->at++;
}

static zd_slice take_until(zd_scan *scan, const char *set)
{
    const char *start = scan->at;
    while (!zd_scan_done(scan) && !is_one_of(*scan->at, set))
        scan->at++;
    return (zd_slice){start, (size_t)(scan->at - start)};
}

/* JSON within a string has a backslash before each quote. */
static void add_quoted(zd_scan scan, zd_arena *arena, zd_slices *out)
{
    const char *opening = scan.at++;
    zd_slice value = take_until(&scan, (char[]){*opening, '\0'});
    while (value.len > 0 && value.data[value.len - 1] == '\\')
        value.len--;
    ZD_PUSH(*out, value);
    if (memchr(value.data, '\\', value.len) == NULL)
        return;
    ZD_SCOPED(zd_document_free)
    json_t *text = json_loadb(opening, (size_t)(scan.end - opening),
                              JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
    if (json_is_string(text))
        ZD_PUSH(*out, zd_slice_of(zd_arena_text(arena, json_string_value(text))));
}

/* The scan is just after a name. */
static void add_value(zd_scan scan, zd_arena *arena, zd_slices *out)
{
    skip_any(&scan, "\\\"' ");
    if (!zd_take_text(&scan, ":") && !zd_take_text(&scan, "="))
        return;
    skip_any(&scan, "\\ \t\r\n");
    /* MongoDB and Avro's JSON wrap a value in an object that names its type. */
    if (zd_take_text(&scan, "{")) {
        take_until(&scan, ":");
        skip_any(&scan, ":\\ ");
    }
    if (zd_scan_done(&scan))
        return;
    if (is_one_of(*scan.at, "\"'"))
        add_quoted(scan, arena, out);
    else
        ZD_PUSH(*out, take_until(&scan, ",;&)]}\\\" \t\r\n"));
}

void zd_guess_named_values(zd_slice text, const char *field, zd_arena *arena, zd_slices *out)
{
    zd_slice name = zd_slice_of(field);
    for (size_t at = 0; at + name.len < text.len; at++)
        if ((at == 0 || !is_word_byte(text.data[at - 1])) &&
            zd_equal_ignoring_case((zd_slice){text.data + at, name.len}, name))
            add_value(zd_scan_of(zd_slice_from(text, at + name.len)), arena, out);
}

/* Whether the piece is the whole value of a member of JSON. */
static bool is_member_value(zd_slice text, zd_slice piece)
{
    const char *before = piece.data, *after = piece.data + piece.len, *end = text.data + text.len;
    while (before > text.data && is_one_of(before[-1], "\\\" "))
        before--;
    return before - text.data >= 2 && before[-1] == ':' && before[-2] == '"' &&
           (after == end || is_one_of(*after, "\\\",}]"));
}

/* `separators` is NULL for all but letters and digits. */
static bool separates(char c, const char *separators)
{
    return separators ? (unsigned char)c < ' ' || is_one_of(c, separators) : !is_word_byte(c);
}

static void add_pieces(zd_slice text, const char *separators, bool numeric, zd_slices *out)
{
    for (size_t start = 0, end = 0; start < text.len; start = ++end) {
        while (end < text.len && !separates(text.data[end], separators))
            end++;
        zd_slice piece = zd_trim((zd_slice){text.data + start, end - start});
        if (piece.len >= (separators ? 1 : word_bytes_min) &&
            !(numeric && is_member_value(text, piece)))
            ZD_PUSH(*out, piece);
    }
}

static int compare_slices(const void *a, const void *b)
{
    return zd_slice_compare(*(const zd_slice *)a, *(const zd_slice *)b);
}

void zd_guess_any_values(zd_slice text, bool numeric, zd_slices *out)
{
    /* A value may itself have some of the separators, so the text is cut in several ways. */
    static const char *const separators[] = {"\"", "\",", "\";", "\",;|'\\=()[]{}<> ", NULL};
    for (size_t i = 0; i < ZD_COUNT(separators); i++)
        add_pieces(text, separators[i], numeric, out);
    ZD_SORT(*out, compare_slices);
    size_t kept = 0;
    ZD_EACH (piece, *out)
        if (kept == 0 || !zd_slice_equal(*piece, out->items[kept - 1]))
            out->items[kept++] = *piece;
    out->count = kept;
}
