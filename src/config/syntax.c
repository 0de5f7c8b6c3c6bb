/* Checks the syntax before libconfig does, since libconfig silently misreads some mistakes and
 * reports others far from their cause. */
#include "settings.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <strings.h>

enum { nesting_max = 32 };

typedef struct {
    const char *at;
    int line;
    char previous; /* the first character of the token before this one */
    int previous_line;
    struct {
        char bracket;
        int line;
    } open[nesting_max];
    int depth;
} lexer;

static void advance_to(lexer *lex, const char *to)
{
    for (; lex->at < to; lex->at++)
        lex->line += *lex->at == '\n';
}

static const char *check_string(lexer *lex)
{
    bool in_list = lex->depth > 0 && lex->open[lex->depth - 1].bracket != '{';
    if (lex->previous == '"' && in_list)
        return "a comma is missing between two strings";
    const char *end = lex->at + 1;
    while (*end != '"' && *end != '\n')
        end += end[0] == '\\' && end[1] != '\n' ? 2 : 1;
    if (*end != '"')
        return "this quote is not closed on its line";
    advance_to(lex, end + 1);
    return NULL;
}

static const char *check_word(lexer *lex)
{
    zd_slice word = {lex->at, 1};
    while (isalnum((unsigned char)word.data[word.len]) || strchr("_.", word.data[word.len]))
        word.len++;
    lex->at += word.len;
    char *end;
    long long value = strtoll(word.data, &end, strncasecmp(word.data, "0x", 2) == 0 ? 16 : 10);
    if (end == lex->at && (value < INT32_MIN || value > INT32_MAX))
        return "this number needs more than 32 bits; put it in quotes";
    return NULL;
}

static const char *check_mark(lexer *lex)
{
    char mark = *lex->at++;
    if (strchr("{[(", mark)) {
        if (lex->depth == nesting_max)
            return "brackets are nested too deeply";
        lex->open[lex->depth].bracket = mark;
        lex->open[lex->depth++].line = lex->line;
    } else if (strchr("}])", mark) && lex->depth > 0) {
        lex->depth--;
        if (mark != '}' && lex->previous == ',') {
            lex->line = lex->previous_line;
            return "a list can't end with a comma; remove it";
        }
    } else if (mark == '@') {
        return "@include is not supported; keep the config in one file";
    } else if (mark == '\'' || (mark & 0x80)) {
        return "text belongs in plain double quotes, and punctuation must be ASCII";
    }
    return NULL;
}

/* The text ends with a newline. Returns the fault, which is on lex->line, or NULL. */
static const char *find_fault(lexer *lex)
{
    while (*lex->at) {
        const char *at = lex->at;
        if (isspace((unsigned char)*at)) {
            advance_to(lex, at + 1);
        } else if (*at == '#' || strncmp(at, "//", 2) == 0) {
            advance_to(lex, strchr(at, '\n'));
        } else if (strncmp(at, "/*", 2) == 0) {
            const char *end = strstr(at + 2, "*/");
            if (end == NULL)
                return "this comment is never closed";
            advance_to(lex, end + 2);
        } else {
            bool is_word = isalnum((unsigned char)*at) || *at == '-';
            const char *fault = *at == '"' ? check_string(lex)
                                : is_word  ? check_word(lex)
                                           : check_mark(lex);
            if (fault != NULL)
                return fault;
            lex->previous = *at;
            lex->previous_line = lex->line;
        }
    }
    if (lex->depth == 0)
        return NULL;
    lex->line = lex->open[lex->depth - 1].line;
    return "a bracket opened on this line, or one inside it, is never closed";
}

static bool is_utf8_text(zd_slice text)
{
    json_t *string = json_stringn(text.data, text.len);
    bool valid = string != NULL && memchr(text.data, '\0', text.len) == NULL;
    json_decref(string);
    return valid;
}

bool zd_syntax_parse(const char *path, zd_slice text, config_t *tree, zd_error *err)
{
    if (!is_utf8_text(text))
        return zd_fail_usage(err, "%s is not UTF-8 text; save it as UTF-8", path);
    if (zd_slice_starts(text, zd_slice_of("\xef\xbb\xbf")))
        text = zd_slice_from(text, 3);
    ZD_SCOPED(zd_text_free) char *ended = zd_format("%.*s\n", ZD_SHOW(text));

    lexer lex = {.at = ended, .line = 1};
    const char *fault = find_fault(&lex);
    if (fault != NULL)
        return zd_fail_usage(err, "%s:%d: %s", path, lex.line, fault);
    if (config_read_string(tree, ended))
        return true;

    fault = config_error_text(tree);
    return zd_fail_usage(err, "%s:%d: %s%s", path, config_error_line(tree), fault,
                         strstr(fault, "syntax")  ? "; a setting is written name = \"text\";"
                         : strstr(fault, "array") ? "; a list of mixed types goes in ( )"
                                                  : "");
}
