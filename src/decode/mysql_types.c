/* How Canal writes the values of MySQL's types. */
#include "convert.h"

#include "zipperd/base/text.h"

#include <ctype.h>

#define TYPE(name, form)               \
    {                                  \
        {name, sizeof(name) - 1}, form \
    }

static const struct {
    zd_slice name;
    zd_form form;
} types[] = {
    TYPE("enum", ZD_AS_ORDINAL),
    TYPE("set", ZD_AS_MASK),
    TYPE("binary", ZD_AS_CODE_POINTS),
    TYPE("varbinary", ZD_AS_CODE_POINTS),
    TYPE("tinyblob", ZD_AS_CODE_POINTS),
    TYPE("blob", ZD_AS_CODE_POINTS),
    TYPE("mediumblob", ZD_AS_CODE_POINTS),
    TYPE("longblob", ZD_AS_CODE_POINTS),
    TYPE("geometry", ZD_AS_CODE_POINTS),
    TYPE("point", ZD_AS_CODE_POINTS),
    TYPE("linestring", ZD_AS_CODE_POINTS),
    TYPE("polygon", ZD_AS_CODE_POINTS),
    TYPE("multipoint", ZD_AS_CODE_POINTS),
    TYPE("multilinestring", ZD_AS_CODE_POINTS),
    TYPE("multipolygon", ZD_AS_CODE_POINTS),
    TYPE("geometrycollection", ZD_AS_CODE_POINTS),
    TYPE("geomcollection", ZD_AS_CODE_POINTS),
};

zd_encoding zd_mysql_encoding(const zd_json *type)
{
    zd_slice text = zd_json_text(type), name = {text.data, 0};
    while (name.len < text.len && isalpha((unsigned char)text.data[name.len]))
        name.len++;
    for (size_t i = 0; i < ZD_COUNT(types); i++)
        if (name.len == types[i].name.len && zd_equal_ignoring_case(name, types[i].name))
            return (zd_encoding){.form = types[i].form, .detail = zd_slice_from(text, name.len)};
    return (zd_encoding){.form = name.len > 0 ? ZD_AS_CANAL_TEXT : ZD_AS_UNTYPED_CANAL,
                         .is_json = zd_equal_ignoring_case(name, zd_slice_of("json"))};
}

/* The text is valid UTF-8, in which U+0080 to U+00FF start with C2 or C3. */
bool zd_put_code_points(zd_buf *out, zd_slice text, zd_error *err)
{
    for (zd_scan scan = zd_scan_of(text); !zd_scan_done(&scan);) {
        uint8_t lead = zd_take_byte(&scan);
        if (lead > 0xc3)
            return zd_fail(err, "Canal writes each byte as a character up to U+00FF");
        zd_put_byte(out, lead < 0x80 ? lead : (lead & 3) << 6 | (zd_take_byte(&scan) & 0x3f));
    }
    return true;
}

static char unescaped(char letter)
{
    return letter == 'n' ? '\n' : letter == 'r' ? '\r' : letter == '0' ? '\0' : letter;
}

/* Appends the next label of a list such as ('a','it''s'). False if there is none. */
static bool take_label(zd_scan *list, zd_buf *out)
{
    while (!list->broken && zd_take_byte(list) != '\'')
        continue;
    while (!zd_scan_done(list)) {
        char c = (char)zd_take_byte(list);
        if (c == '\'' && (zd_scan_done(list) || *list->at != '\''))
            return true;
        if (c == '\'' || c == '\\')
            c = unescaped((char)zd_take_byte(list));
        zd_put_byte(out, c);
    }
    return false;
}

/* Ordinals count from 1. MySQL stores 0 for a value that was not allowed, and shows it as "". */
static bool put_label_at(zd_buf *out, zd_scan list, uint64_t ordinal)
{
    for (; ordinal > 0; ordinal--) {
        out->len = 0;
        if (!take_label(&list, out))
            return false;
    }
    return true;
}

static bool put_labels_in(zd_buf *out, zd_scan list, uint64_t mask)
{
    for (; mask != 0; mask >>= 1) {
        size_t len = out->len;
        if (!take_label(&list, out))
            return false;
        if ((mask & 1) == 0)
            out->len = len;
        else if (mask > 1)
            zd_put_byte(out, ',');
    }
    return true;
}

bool zd_decode_labels(zd_converter *converter, const zd_encoding *encoding, const zd_json **value,
                      zd_error *err)
{
    /* TiCDC lists no labels by default, and some producers send the label itself. */
    zd_decimal number;
    if (encoding->detail.len == 0 || !zd_decimal_parse((*value)->text, &number) ||
        number.scale != 0)
        return true;

    zd_buf *labels = &converter->text;
    zd_scan list = zd_scan_of(encoding->detail);
    labels->len = 0;
    /* A mask of 64 bits may come signed. */
    bool listed = number.unscaled >= INT64_MIN && number.unscaled <= UINT64_MAX &&
                  (encoding->form == ZD_AS_ORDINAL ? put_label_at : put_labels_in)(
                      labels, list, (uint64_t)number.unscaled);
    if (!listed)
        return zd_fail(err, "its mysqlType has no such label; Canal's table metadata is stale");
    converter->decoded = (zd_json){.text = zd_buf_slice(labels), .span = 1, .type = ZD_JSON_STRING};
    *value = &converter->decoded;
    return true;
}
