/* Splits the SQL of MySQL and Hive into tokens. */
#include "sql_tokens.h"

#include "zipperd/base/text.h"

#include <ctype.h>

static bool is_quote(char c)
{
    return c == '\'' || c == '"' || c == '`';
}

static bool is_word_byte(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || (c & 0x80);
}

static size_t length_through(zd_slice text, size_t start, const char *closer)
{
    const char *at = memmem(text.data + start, text.len - start, closer, strlen(closer));
    return at ? (size_t)(at - text.data) + strlen(closer) : text.len;
}

/* Returns the length of the whitespace or comment at the start of the text. The clients of MySQL
 * and Hive draw bars around SHOW CREATE TABLE, so bars count as whitespace. */
static size_t gap_length(zd_slice text)
{
    if (text.len == 0)
        return 0;
    if (zd_slice_starts(text, zd_slice_of("\xef\xbb\xbf")))
        return 3;
    if (text.data[0] == '#' || zd_slice_starts(text, zd_slice_of("--")))
        return length_through(text, 1, "\n");
    if (zd_slice_starts(text, zd_slice_of("/*")))
        return length_through(text, 2, "*/");
    return isspace((unsigned char)text.data[0]) || text.data[0] == '|';
}

/* Whether text[at] starts a pair of bytes that stands for one, within these quotes. */
static bool is_escape(zd_slice quoted, size_t at)
{
    char quote = quoted.data[0];
    return at + 1 < quoted.len &&
           (quoted.data[at] == quote ? quoted.data[at + 1] == quote
                                     : quoted.data[at] == '\\' && quote != '`');
}

static size_t token_length(zd_slice text)
{
    size_t len = 1;
    if (is_quote(text.data[0])) {
        while (len < text.len && (is_escape(text, len) || text.data[len] != text.data[0]))
            len += is_escape(text, len) ? 2 : 1;
        return ZD_MIN(len + 1, text.len);
    }
    while (len < text.len && is_word_byte(text.data[0]) && is_word_byte(text.data[len]))
        len++;
    return len;
}

zd_sql zd_sql_of(zd_slice text)
{
    zd_sql sql = {.token = {text.data, 0}, .rest = text, .line = 1};
    zd_sql_advance(&sql);
    return sql;
}

void zd_sql_advance(zd_sql *sql)
{
    for (size_t len; (len = gap_length(sql->rest)) > 0;)
        sql->rest = zd_slice_from(sql->rest, len);
    for (const char *c = sql->token.data; c < sql->rest.data; c++)
        sql->line += *c == '\n';
    sql->token = (zd_slice){sql->rest.data, sql->rest.len > 0 ? token_length(sql->rest) : 0};
    sql->rest = zd_slice_from(sql->rest, sql->token.len);
}

void zd_sql_skip(zd_sql *sql)
{
    /* Hive's complex types are in angle brackets. */
    const char *brackets = zd_slice_is(sql->token, "<") ? "<>" : "()";
    int depth = 0;
    do {
        if (sql->token.len == 1)
            depth += (sql->token.data[0] == brackets[0]) - (sql->token.data[0] == brackets[1]);
        zd_sql_advance(sql);
    } while (depth > 0 && sql->token.len > 0);
}

bool zd_sql_accept(zd_sql *sql, const char *phrase)
{
    zd_sql ahead = *sql;
    while (*phrase != '\0') {
        zd_slice word = {phrase, strcspn(phrase, " ")};
        if (!zd_equal_ignoring_case(ahead.token, word))
            return false;
        zd_sql_advance(&ahead);
        phrase += word.len + (phrase[word.len] == ' ');
    }
    *sql = ahead;
    return true;
}

bool zd_sql_at(const zd_sql *sql, const char *phrase)
{
    zd_sql ahead = *sql;
    return zd_sql_accept(&ahead, phrase);
}

bool zd_sql_at_text(const zd_sql *sql)
{
    return sql->token.len > 0 && (is_quote(sql->token.data[0]) || is_word_byte(sql->token.data[0]));
}

/* A NUL can't be in a config, so it becomes a blank. */
char zd_sql_unescape(char letter)
{
    static const char letters[] = "nrtbZ0", meanings[] = "\n\r\t\b\x1a ";
    const char *at = memchr(letters, letter, sizeof letters - 1);
    return at ? meanings[at - letters] : letter;
}

const char *zd_sql_take_text(zd_sql *sql, zd_arena *arena)
{
    zd_slice token = sql->token;
    char *text = zd_arena_copy(arena, token.data, token.len), *end = text;
    zd_sql_advance(sql);
    if (!is_quote(text[0]))
        return text;
    for (size_t i = 1; i + 1 < token.len; i++)
        *end++ = is_escape(token, i) ? zd_sql_unescape(token.data[++i]) : token.data[i];
    *end = '\0';
    return text;
}
