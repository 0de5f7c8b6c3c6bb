/* Escapes names for each place in a config where they can appear. */
#include "quoting.h"

#include <ctype.h>

static bool is_control(char c)
{
    return (unsigned char)c < ' ' || c == 0x7f;
}

void zd_put_config_string(zd_buf *out, const char *text)
{
    zd_put_byte(out, '"');
    for (const char *c = text; *c; c++) {
        if (*c == '"' || *c == '\\')
            zd_buf_printf(out, "\\%c", *c);
        else if (*c == '\n')
            zd_buf_printf(out, "\\n");
        else if (is_control(*c))
            zd_buf_printf(out, "\\x%02x", *c);
        else if (c[0] == '$' && c[1] == '{')
            zd_buf_printf(out, "$$");
        else
            zd_put_byte(out, *c);
    }
    zd_put_byte(out, '"');
}

void zd_put_setting(zd_buf *out, const char *indent, const char *name, const char *text)
{
    zd_buf_printf(out, "%s%s = ", indent, name);
    zd_put_config_string(out, text);
    zd_put_byte(out, ';');
}

void zd_put_glob_literal(zd_buf *glob, const char *text)
{
    for (const char *c = text; *c; c++)
        zd_buf_printf(glob, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
}

void zd_put_comment_text(zd_buf *out, const char *text)
{
    for (const char *c = text; *c; c++)
        zd_put_byte(out, is_control(*c) ? ' ' : *c);
}

void zd_put_pattern_literal(zd_buf *pattern, const char *text)
{
    for (const char *c = text; *c; c++)
        if (*c == '.')
            zd_buf_printf(pattern, "[.]");
        else
            zd_buf_printf(pattern, "%s%c", strchr("^$*+?()[{|\\", *c) ? "\\" : "", *c);
}

void zd_put_as_in_topic(zd_buf *out, const char *name)
{
    for (const char *c = name; *c; c++) {
        /* Debezium replaces each UTF-16 unit, and a character of four bytes has two. */
        if ((*c & 0xf8) == 0xf0)
            zd_put_byte(out, '_');
        if ((*c & 0xc0) != 0x80)
            zd_put_byte(out, isalnum((unsigned char)*c) || strchr(".-", *c) ? *c : '_');
    }
}
