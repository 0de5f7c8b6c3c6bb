/* Finds a value's type: from the message's schema or mysqlType, or else from JSON's own types. */
#include "convert.h"

#include "zipperd/base/text.h"
#include "zipperd/schema/source_type.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    double_digits = 15,     /* a double holds every number that has no more */
    double_digits_max = 17, /* and no double needs more to be told from the next */
    /* An unsized decimal is taken to have as many digits as nine bytes hold, unless it has more.
     * That leaves room for its scale to grow. */
    usual_digits = 22,
    usual_base64_len = 12,
};

static zd_source_type plain(zd_kind kind)
{
    return zd_source_type_of((zd_type){.kind = kind});
}

static zd_source_type decimal(int64_t precision, int64_t scale)
{
    bool fits =
        precision >= 1 && precision <= ZD_DECIMAL_DIGITS_MAX && scale >= 0 && scale <= precision;
    return fits ? zd_source_type_of((zd_type){ZD_DECIMAL, (int)precision, (int)scale})
                : plain(ZD_STRING);
}

static zd_source_type unsized_decimal(bool is_usual, int64_t scale)
{
    zd_source_type type =
        decimal(is_usual && scale <= usual_digits ? usual_digits : ZD_DECIMAL_DIGITS_MAX, scale);
    type.is_unsized = type.type.kind == ZD_DECIMAL;
    return type;
}

typedef struct {
    const char *name;
    zd_kind kind;
} named_kind;

static zd_kind kind_named(const named_kind *kinds, zd_slice name)
{
    while (kinds->name != NULL && !zd_is_word(name, kinds->name))
        kinds++;
    return kinds->name != NULL ? kinds->kind : ZD_STRING;
}

static int64_t parameter(const zd_json *field, const char *name, int64_t otherwise)
{
    int64_t number;
    zd_slice text = zd_json_text(zd_json_get(zd_json_get(field, "parameters"), name));
    return zd_parse_long(text, &number) ? number : otherwise;
}

static zd_source_type connect_decimal(const zd_json *field, const zd_json *value)
{
    int64_t precision = parameter(field, "connect.decimal.precision", 0),
            scale = parameter(field, "scale", -1);
    /* With decimal.format=NUMERIC, the value is a number and not base64. */
    size_t usual_len =
        value->type == ZD_JSON_STRING ? usual_base64_len : usual_digits - (size_t)scale;
    return precision > 0 ? decimal(precision, scale)
                         : unsized_decimal(zd_json_text(value).len <= usual_len, scale);
}

static zd_source_type connect_type(const zd_json *field, const zd_json *value,
                                   const zd_encoding *encoding)
{
    static const named_kind kinds[] = {
        {"int64", ZD_LONG},      {"int32", ZD_INT},      {"string", ZD_STRING},
        {"int16", ZD_INT},       {"int8", ZD_INT},       {"double", ZD_DOUBLE},
        {"float", ZD_DOUBLE},    {"float64", ZD_DOUBLE}, {"float32", ZD_DOUBLE},
        {"boolean", ZD_BOOLEAN}, {"bytes", ZD_BYTES},    {0}};
    zd_slice name = zd_json_text(zd_json_get(field, "name"));
    int64_t bits;
    switch (encoding->form) {
    case ZD_AS_UNSCALED:
        return connect_decimal(field, value);
    case ZD_AS_BITS:
        bits = parameter(field, "length", INT64_MAX);
        return bits < 64 ? plain(ZD_LONG) : bits == 64 ? decimal(20, 0) : plain(ZD_BYTES);
    case ZD_AS_DAYS:
        return plain(ZD_DATE);
    /* No time type holds nanoseconds. */
    case ZD_AS_WALL_COUNT:
        return plain(encoding->unit == ZD_NANOS ? ZD_LONG : ZD_DATETIME);
    case ZD_AS_INSTANT_COUNT:
        return plain(encoding->unit == ZD_NANOS ? ZD_LONG : ZD_TIMESTAMP);
    case ZD_AS_WALL_TEXT:
        return plain(zd_slice_is(name, "io.debezium.time.IsoDate") ? ZD_DATE : ZD_DATETIME);
    default:
        return plain(zd_slice_is(name, "io.debezium.time.ZonedTimestamp")
                         ? ZD_TIMESTAMP
                         : kind_named(kinds, zd_json_text(zd_json_get(field, "type"))));
    }
}

/* Returns 0 if no digit comes next. */
static int64_t take_size(zd_scan *scan)
{
    int64_t size = 0;
    while (!zd_scan_done(scan) && zd_is_digit(*scan->at) && size < INT32_MAX)
        size = 10 * size + (zd_take_byte(scan) - '0');
    return size;
}

static bool has_word(zd_slice text, const char *word)
{
    for (size_t len = strlen(word); text.len >= len; text = zd_slice_from(text, 1))
        if (zd_is_word((zd_slice){text.data, len}, word))
            return true;
    return false;
}

/* TiCDC leaves out the sizes, so a decimal's value must tell its scale. */
static zd_source_type decimal_like(zd_slice number)
{
    if (number.len == 0)
        return (zd_source_type){0};
    const char *point = memchr(number.data, '.', number.len);
    return unsized_decimal(number.len <= usual_digits,
                           point ? number.data + number.len - point - 1 : 0);
}

/* Reads a type such as "decimal(10,2) unsigned". */
static zd_source_type mysql_type(zd_slice declared, const zd_json *value, zd_form form)
{
    static const named_kind kinds[] = {
        {"bigint", ZD_LONG},       {"varchar", ZD_STRING},
        {"int", ZD_INT},           {"tinyint", ZD_INT},
        {"datetime", ZD_DATETIME}, {"timestamp", ZD_TIMESTAMP},
        {"decimal", ZD_DECIMAL},   {"numeric", ZD_DECIMAL},
        {"date", ZD_DATE},         {"smallint", ZD_INT},
        {"mediumint", ZD_INT},     {"integer", ZD_INT},
        {"year", ZD_INT},          {"double", ZD_DOUBLE},
        {"float", ZD_DOUBLE},      {"real", ZD_DOUBLE},
        {"bit", ZD_BOOLEAN},       {"bool", ZD_INT}, /* MySQL stores it as a TINYINT */
        {"boolean", ZD_INT},       {"dec", ZD_DECIMAL},
        {"fixed", ZD_DECIMAL},     {0}};
    if (form == ZD_AS_CODE_POINTS)
        return plain(ZD_BYTES);
    zd_slice name = {declared.data, 0};
    while (name.len < declared.len && isalpha((unsigned char)declared.data[name.len]))
        name.len++;
    zd_scan rest = zd_scan_of(zd_slice_from(declared, name.len));
    int64_t size = zd_take_text(&rest, "(") ? take_size(&rest) : 0;
    int64_t scale = zd_take_text(&rest, ", ") || zd_take_text(&rest, ",") ? take_size(&rest) : 0;

    zd_kind kind = kind_named(kinds, name);
    if (kind == ZD_DECIMAL)
        return size > 0 ? decimal(size, scale) : decimal_like(zd_json_text(value));
    if (zd_is_word(name, "serial"))
        return decimal(20, 0);
    if (zd_is_word(name, "bit") && size != 1)
        return size > 0 && size < 64 ? plain(ZD_LONG) : decimal(20, 0);
    if ((kind == ZD_LONG || zd_is_word(name, "int") || zd_is_word(name, "integer")) &&
        has_word(zd_scan_rest(&rest), "unsigned"))
        return kind == ZD_LONG ? decimal(20, 0) : plain(ZD_LONG);
    return plain(kind);
}

/* Maxwell sends a DECIMAL as a JSON number, which may have more digits than a double. */
static bool survives_as_double(zd_slice numeral)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0}, digits = {0};
    zd_put(&text, numeral);
    const char *written = zd_buf_text(&text);
    for (const char *c = written; *c != '\0' && *c != 'e' && *c != 'E'; c++)
        if (zd_is_digit(*c) && (*c != '0' || digits.len > 0))
            zd_put_byte(&digits, *c);
    while (digits.len > 0 && digits.data[digits.len - 1] == '0')
        digits.len--;
    double value = fabs(strtod(written, NULL));
    if (digits.len == 0 || digits.len > double_digits_max || !isnormal(value))
        return digits.len == 0;

    char again[32];
    (void)snprintf(again, sizeof again, "%#.*e", (int)digits.len - 1, value);
    return again[0] == digits.data[0] && memcmp(again + 2, digits.data + 1, digits.len - 1) == 0;
}

static zd_source_type number_type(zd_slice text)
{
    bool has_point = false, has_exponent = false;
    for (size_t i = 0; i < text.len; i++) {
        has_point |= text.data[i] == '.';
        has_exponent |= text.data[i] == 'e' || text.data[i] == 'E';
    }
    bool is_short = text.len <= double_digits && !has_exponent;
    if (has_point || has_exponent)
        return plain(is_short || survives_as_double(text) ? ZD_DOUBLE : ZD_STRING);
    zd_source_type type =
        plain(is_short || zd_parse_long(text, &(int64_t){0}) ? ZD_LONG : ZD_STRING);
    type.fits_double = is_short;
    return type;
}

zd_source_type zd_declared_type(const zd_json *declared, const zd_json *value,
                                const zd_encoding *encoding)
{
    if (zd_json_is(declared, ZD_JSON_OBJECT))
        return connect_type(declared, value, encoding);
    zd_slice text = zd_json_text(declared);
    return text.len > 0 ? mysql_type(text, value, encoding->form) : (zd_source_type){0};
}

zd_source_type zd_json_value_type(const zd_json *value)
{
    switch (value->type) {
    case ZD_JSON_NULL:
        return (zd_source_type){0};
    case ZD_JSON_BOOLEAN:
        return plain(ZD_BOOLEAN);
    case ZD_JSON_NUMBER:
        return number_type(value->text);
    default:
        return plain(ZD_STRING);
    }
}
