/* Converts source values to cells of string, bytes, boolean and numeric columns. */
#include "convert.h"

#include "zipperd/base/text.h"
#include "zipperd/schema/mask.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

void zd_converter_free(zd_converter *converter)
{
    zd_buf_free(&converter->text);
    zd_buf_free(&converter->other_text);
    zd_buf_free(&converter->bytes);
}

bool zd_may_approximate(zd_converter *converter, const zd_column *column)
{
    return converter->approximated = column->invalid == ZD_INVALID_NEAREST;
}

bool zd_refuse_ambiguous(zd_converter *converter, const char *reason, zd_error *err)
{
    converter->ambiguous = true;
    return zd_fail(err, "%s", reason);
}

zd_shown zd_show(const zd_json *value)
{
    zd_shown shown = {"null"};
    if (value == NULL)
        return shown;
    ZD_SCOPED(zd_buf_free) zd_buf json = {0};
    zd_json_print(&json, value);
    zd_slice kept = zd_clip(zd_buf_slice(&json), sizeof shown.text - sizeof "...");
    (void)snprintf(shown.text, sizeof shown.text, "%.*s%s", ZD_SHOW(kept),
                   kept.len < json.len ? "..." : "");
    return shown;
}

static zd_slice as_numeral(zd_slice text)
{
    if (zd_is_digit(text.data[0]))
        return text;
    return zd_is_word(text, "true")    ? zd_slice_of("1")
           : zd_is_word(text, "false") ? zd_slice_of("0")
                                       : text;
}

static bool refuse_text(zd_error *err)
{
    return zd_fail(err, "it is not a number; write it as -1234.5, with no separators or units, or "
                        "take it as a string");
}

static bool refuse_integer(zd_slice text, zd_error *err)
{
    zd_decimal number;
    if (!zd_is_numeral(text))
        return refuse_text(err);
    if (zd_decimal_parse(text, &number) && number.scale > 0)
        return zd_fail(err, "it is not a whole number; take it as a decimal or a double");
    return zd_fail(err, "it is out of range; take it as a decimal or a string");
}

static bool put_integer(zd_converter *converter, const zd_column *column, zd_slice text,
                        zd_buf *cell, zd_error *err)
{
    int64_t number;
    zd_decimal exact;
    if (!zd_parse_long(text, &number) &&
        !(zd_may_approximate(converter, column) && zd_decimal_parse(text, &exact) &&
          zd_decimal_to_long(zd_decimal_round(exact, 0), 0, &number)))
        return refuse_integer(text, err);
    if (column->type.kind == ZD_INT && number != (int32_t)number)
        return zd_fail(err, "it is out of range; take it as a long");
    zd_cell_put_long(cell, number);
    return true;
}

static bool put_boolean(zd_buf *cell, zd_slice text, zd_error *err)
{
    /* PostgreSQL dumps them as t and f. */
    int64_t number = zd_is_word(text, "t");
    if (!zd_is_word(text, "t") && !zd_is_word(text, "f") &&
        (!zd_parse_long(text, &number) || (number != 0 && number != 1)))
        return zd_fail(err, "it is none of true, false, 1 and 0; take it as an int or a string");
    zd_cell_put_boolean(cell, number == 1);
    return true;
}

static bool put_double(zd_converter *converter, const zd_column *column, zd_slice text,
                       zd_buf *cell, zd_error *err)
{
    if (!zd_is_numeral(text) && !zd_is_word(text, "NaN")) {
        int sign = zd_infinite_word(text);
        if (sign == 0)
            return refuse_text(err);
        zd_cell_put_double(cell, sign > 0 ? INFINITY : -INFINITY);
        return true;
    }
    zd_buf *terminated = &converter->bytes;
    terminated->len = 0;
    zd_put(terminated, text);
    errno = 0;
    double number = strtod(zd_buf_text(terminated), NULL);
    if (errno == ERANGE &&
        (isinf(number) || (number == 0 && !zd_may_approximate(converter, column))))
        return zd_fail(err, "it is out of range; take it as a string");
    zd_cell_put_double(cell, number);
    return true;
}

static bool put_decimal(zd_converter *converter, const zd_column *column, zd_slice text,
                        zd_buf *cell, zd_error *err)
{
    zd_type type = column->type;
    zd_decimal number;
    zd_int128 unscaled;
    if (!zd_decimal_parse(text, &number))
        return zd_is_numeral(text) ? zd_fail(err, "it has more than %d digits; take it as a string",
                                             ZD_DECIMAL_DIGITS_MAX)
                                   : refuse_text(err);
    zd_slice shown = converter->is_masking ? zd_slice_of("it") : text;
    if (!zd_decimal_rescale(number, type.scale, type.precision, &unscaled) &&
        !(zd_may_approximate(converter, column) &&
          zd_decimal_rescale(zd_decimal_round(number, type.scale), type.scale, type.precision,
                             &unscaled)))
        return zd_fail(err, "%.*s has too many digits %s the point; give the column a larger %s",
                       ZD_SHOW(zd_clip(shown, 80)), number.scale > type.scale ? "after" : "before",
                       number.scale > type.scale ? "scale" : "precision");
    zd_cell_put_decimal(cell, unscaled);
    return true;
}

static bool put_set(zd_buf *out, const zd_json *labels, zd_error *err)
{
    ZD_JSON_EACH (label, labels) {
        if (label->type != ZD_JSON_STRING)
            return zd_fail(err, "a SET is an array of strings; remove set = true");
        if (label > labels + 1)
            zd_put_byte(out, ',');
        zd_put(out, label->text);
    }
    return true;
}

static bool put_string(zd_converter *converter, const zd_column *column, const zd_json *value,
                       zd_form form, zd_buf *cell, zd_error *err)
{
    if (!zd_json_is_nested(value) && form != ZD_AS_CODE_POINTS) {
        zd_cell_put_bytes(cell, value->text);
        return true;
    }
    zd_buf *text = &converter->text, *bytes = &converter->bytes;
    text->len = bytes->len = 0;
    if (value->type == ZD_JSON_ARRAY && column->set) {
        if (!put_set(text, value, err))
            return false;
    } else if (zd_json_is_nested(value)) {
        zd_json_print(text, value);
    } else {
        /* The other producers send bytes as base64, and a string column keeps that. */
        if (!zd_put_code_points(bytes, value->text, err))
            return false;
        zd_put_base64(text, zd_buf_slice(bytes));
    }
    zd_cell_put_bytes(cell, zd_buf_slice(text));
    return true;
}

/* MySQL pads a BINARY value with zeros. Its snapshots have them, and its binlog does not. */
static bool pad(zd_buf *bytes, size_t length, zd_error *err)
{
    if (bytes->len > length)
        return zd_fail(err, "it has %zu bytes; give the column a larger 'length'", bytes->len);
    while (bytes->len < length)
        zd_put_byte(bytes, 0);
    return true;
}

static bool put_bytes(zd_converter *converter, const zd_column *column, const zd_json *value,
                      zd_form form, zd_buf *cell, zd_error *err)
{
    zd_buf *bytes = &converter->bytes;
    if (value->type != ZD_JSON_STRING)
        return zd_fail(err, "bytes come as text; take it as a string");
    bytes->len = 0;
    if (form == ZD_AS_CANAL_TEXT || form == ZD_AS_ORDINAL || form == ZD_AS_MASK) {
        zd_put(bytes, value->text);
    } else if (form == ZD_AS_CODE_POINTS || form == ZD_AS_UNTYPED_CANAL) {
        if (!zd_put_code_points(bytes, value->text, err))
            return false;
    } else if (!zd_put_from_base64(bytes, zd_trim(value->text))) {
        return zd_fail(err, "it is not base64; take it as a string");
    }
    if (column->length > 0 && !pad(bytes, (size_t)column->length, err))
        return false;
    zd_cell_put_bytes(cell, zd_buf_slice(bytes));
    return true;
}

static bool put_number(zd_converter *converter, const zd_column *column, zd_slice text,
                       zd_buf *cell, zd_error *err)
{
    /* A value selected by a path is JSON, even in a CSV file, so the CSV notation does not
     * apply. */
    if (converter->notation != NULL && column->path == NULL &&
        !zd_normalize_csv_number(converter, column, &text, err))
        return false;
    if (column->type.kind == ZD_DOUBLE)
        return put_double(converter, column, text, cell, err);
    if (column->type.kind == ZD_DECIMAL)
        return put_decimal(converter, column, text, cell, err);
    return put_integer(converter, column, text, cell, err);
}

/* Converts to the types for which surrounding whitespace is ignored. */
static bool put_scalar(zd_converter *converter, const zd_column *column, zd_json value,
                       const zd_encoding *encoding, zd_buf *cell, zd_error *err)
{
    if (zd_json_is_nested(&value))
        return zd_fail(err, "it is nested; take it as a string, or reach into it with 'path'");
    if (value.type == ZD_JSON_STRING)
        value.text = zd_trim(value.text);
    if (value.text.len == 0) {
        zd_put_byte(cell, ZD_CELL_NULL);
        return true;
    }
    switch (column->type.kind) {
    case ZD_INT:
    case ZD_LONG:
    case ZD_DOUBLE:
    case ZD_DECIMAL:
        return put_number(converter, column, as_numeral(value.text), cell, err);
    case ZD_BOOLEAN:
        return put_boolean(cell, as_numeral(value.text), err);
    default:
        return zd_convert_time(converter, column, &value, encoding, cell, err);
    }
}

static bool decode_value(zd_converter *converter, const zd_column *column,
                         const zd_encoding *encoding, const zd_json **value, zd_error *err)
{
    switch (encoding->form) {
    case ZD_AS_ORDINAL:
    case ZD_AS_MASK:
        return zd_decode_labels(converter, encoding, value, err);
    case ZD_AS_UNTYPED_DEBEZIUM:
    case ZD_AS_UNSCALED:
    case ZD_AS_SCALE_AND_VALUE:
    case ZD_AS_BITS:
        return column->type.kind == ZD_BYTES ||
               zd_decode_number(converter, column, encoding, value, err);
    default:
        return true;
    }
}

static bool put_value(zd_converter *converter, const zd_column *column, const zd_json *value,
                      const zd_encoding *encoding, zd_buf *cell, zd_error *err)
{
    /* No JSON text starts with "JSON_". Canal writes a partial update as the SQL that would make
     * it. */
    if (encoding->is_json && zd_slice_starts(value->text, zd_slice_of("JSON_")))
        return zd_fail(err,
                       "it is a partial update and not the value; set binlog_row_value_options "
                       "to '' in MySQL");
    if (!decode_value(converter, column, encoding, &value, err))
        return false;
    if (column->type.kind == ZD_STRING)
        return put_string(converter, column, value, encoding->form, cell, err);
    if (column->type.kind == ZD_BYTES)
        return put_bytes(converter, column, value, encoding->form, cell, err);
    return put_scalar(converter, column, *value, encoding, cell, err);
}

/* Converts the value for the column as it is declared, and masks the result. */
static bool put_masked(zd_converter *converter, const zd_column *column, const zd_json *value,
                       const zd_encoding *encoding, zd_buf *cell, zd_error *err)
{
    if (column->mask == ZD_MASK_NULL) {
        zd_put_byte(cell, ZD_CELL_NULL);
        return true;
    }
    zd_column declared = *column;
    declared.type = column->clear_type;
    declared.mask = ZD_UNMASKED;
    ZD_SCOPED(zd_buf_free) zd_buf clear = {0};
    converter->is_masking = true;
    bool ok = zd_convert(converter, &declared, value, encoding, &clear, err);
    converter->is_masking = false;
    if (ok)
        zd_cell_mask(cell, zd_buf_slice(&clear), declared.type, encoding->is_json && !column->set,
                     converter->table, column);
    return ok;
}

bool zd_convert(zd_converter *converter, const zd_column *column, const zd_json *value,
                const zd_encoding *encoding, zd_buf *cell, zd_error *err)
{
    if (value->type == ZD_JSON_NULL) {
        zd_put_byte(cell, ZD_CELL_NULL);
        return true;
    }
    if (column->mask != ZD_UNMASKED)
        return put_masked(converter, column, value, encoding, cell, err);
    converter->ambiguous = converter->approximated = false;
    if (put_value(converter, column, value, encoding, cell, err)) {
        converter->notes.replaced += converter->approximated;
        return true;
    }
    if (column->invalid == ZD_INVALID_REJECT || converter->ambiguous)
        return zd_fail_within(err, "the %s column \"%s\" can't take %s",
                              zd_type_name(column->type).text, column->name,
                              converter->is_masking ? "its masked value" : zd_show(value).text);
    zd_put_byte(cell, ZD_CELL_NULL);
    converter->notes.replaced++;
    return true;
}
