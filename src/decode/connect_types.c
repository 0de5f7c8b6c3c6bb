/* How Kafka Connect and Debezium write values that JSON has no type for. */
#include "convert.h"

#include "zipperd/base/text.h"

/* This is the largest scale of PostgreSQL's NUMERIC. */
enum { scale_max = 16383 };

static const struct {
    const char *name;
    zd_form form;
    zd_unit unit;
} logical_types[] = {
    {"io.debezium.time.Timestamp", ZD_AS_WALL_COUNT, ZD_MILLIS},
    {"io.debezium.time.MicroTimestamp", ZD_AS_WALL_COUNT, ZD_MICROS},
    {"io.debezium.time.NanoTimestamp", ZD_AS_WALL_COUNT, ZD_NANOS},
    {"io.debezium.time.Date", ZD_AS_DAYS, ZD_NO_UNIT},
    {"io.debezium.time.IsoDate", ZD_AS_WALL_TEXT, ZD_NO_UNIT},
    {"io.debezium.time.IsoTimestamp", ZD_AS_WALL_TEXT, ZD_NO_UNIT},
    {"io.debezium.data.Bits", ZD_AS_BITS, ZD_NO_UNIT},
    {"io.debezium.data.VariableScaleDecimal", ZD_AS_SCALE_AND_VALUE, ZD_NO_UNIT},
    {"org.apache.kafka.connect.data.Decimal", ZD_AS_UNSCALED, ZD_NO_UNIT},
    {"org.apache.kafka.connect.data.Date", ZD_AS_DAYS, ZD_NO_UNIT},
    {"org.apache.kafka.connect.data.Timestamp", ZD_AS_WALL_COUNT, ZD_MILLIS},
    /* These are Avro's logical types, for schemas that Connect did not write. */
    {"decimal", ZD_AS_UNSCALED, ZD_NO_UNIT},
    {"date", ZD_AS_DAYS, ZD_NO_UNIT},
    {"timestamp-millis", ZD_AS_INSTANT_COUNT, ZD_MILLIS},
    {"timestamp-micros", ZD_AS_INSTANT_COUNT, ZD_MICROS},
    {"timestamp-nanos", ZD_AS_INSTANT_COUNT, ZD_NANOS},
    {"local-timestamp-millis", ZD_AS_WALL_COUNT, ZD_MILLIS},
    {"local-timestamp-micros", ZD_AS_WALL_COUNT, ZD_MICROS},
    {"local-timestamp-nanos", ZD_AS_WALL_COUNT, ZD_NANOS},
};

zd_encoding zd_connect_encoding(const zd_json *field, zd_value_dialect producer)
{
    if (field == NULL && producer == ZD_BY_DEBEZIUM)
        return (zd_encoding){.form = ZD_AS_UNTYPED_DEBEZIUM};
    zd_slice name = zd_json_text(zd_json_get(field, "name"));
    for (size_t i = 0; name.len > 0 && i < ZD_COUNT(logical_types); i++)
        if (zd_slice_is(name, logical_types[i].name))
            return (zd_encoding){
                .form = logical_types[i].form,
                .unit = logical_types[i].unit,
                .detail = zd_json_text(zd_json_get(zd_json_get(field, "parameters"), "scale"))};
    zd_encoding encoding = {ZD_AS_WRITTEN, .is_json = zd_slice_is(name, "io.debezium.data.Json")};
    if (zd_slice_is(name, "io.debezium.time.Time") || zd_slice_is(name, "time-millis") ||
        zd_slice_is(name, "org.apache.kafka.connect.data.Time"))
        encoding.time_of_day = ZD_MILLIS_OF_DAY;
    if (zd_slice_is(name, "io.debezium.time.NanoTime"))
        encoding.time_of_day = ZD_NANOS_OF_DAY;
    return encoding;
}

/* Matches the placeholder as text, in base64, in hex, as an hstore, and as the UUID made from its
 * bytes. */
static bool is_placeholder_text(zd_slice text)
{
    return zd_slice_is(text, ZD_PLACEHOLDER) ||
           zd_slice_is(text, "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==") ||
           zd_slice_is(text, "5f5f646562657a69756d5f756e617661696c61626c655f76616c7565") ||
           zd_slice_is(text, "{\"" ZD_PLACEHOLDER "\":\"" ZD_PLACEHOLDER "\"}") ||
           zd_slice_is(text, "b68a35a7-17ad-35b3-af2a-ae46edb4545a");
}

static bool lists_placeholder_bytes(const zd_json *array)
{
    if (array->span != 1 + strlen(ZD_PLACEHOLDER))
        return false;
    int64_t byte;
    for (size_t i = 0; i < strlen(ZD_PLACEHOLDER); i++)
        if (!zd_parse_long(array[1 + i].text, &byte) || byte != ZD_PLACEHOLDER[i])
            return false;
    return true;
}

bool zd_is_placeholder(const zd_json *value)
{
    if (!zd_json_is_nested(value))
        return is_placeholder_text(value->text);
    return value->span == 2 ? is_placeholder_text(value[1].text) : lists_placeholder_bytes(value);
}

static bool read_base64(zd_buf *bytes, zd_slice text, zd_error *err)
{
    bytes->len = 0;
    return zd_put_from_base64(bytes, text) || zd_fail(err, "it is not base64");
}

/* The number is in the converter's text. */
static void replace_with_text(zd_converter *converter, const zd_json **value)
{
    converter->decoded =
        (zd_json){.text = zd_buf_slice(&converter->text), .span = 1, .type = ZD_JSON_NUMBER};
    *value = &converter->decoded;
}

static void replace_with_number(zd_converter *converter, zd_decimal number, const zd_json **value)
{
    converter->text.len = 0;
    zd_decimal_print(&converter->text, number);
    replace_with_text(converter, value);
}

static bool decode_unscaled(zd_converter *converter, zd_slice base64, int scale,
                            const zd_json **value, zd_error *err)
{
    zd_decimal number = {.scale = scale};
    if (!read_base64(&converter->bytes, base64, err))
        return false;
    if (zd_unscaled_read(zd_buf_slice(&converter->bytes), &number.unscaled)) {
        replace_with_number(converter, number, value);
        return true;
    }
    /* A string column holds a decimal that no decimal type does. */
    converter->text.len = 0;
    if (!zd_unscaled_print(&converter->text, zd_buf_slice(&converter->bytes), scale))
        return zd_fail(err, "as base64 it is no decimal of up to 1,000 digits");
    replace_with_text(converter, value);
    return true;
}

static bool decode_scaled(zd_converter *converter, zd_slice base64, zd_slice scale_text,
                          const zd_json **value, zd_error *err)
{
    int64_t scale;
    if (!zd_parse_long(scale_text, &scale) || scale < -scale_max || scale > scale_max)
        return zd_fail(err, "the message gives no usable scale for it");
    return decode_unscaled(converter, base64, (int)scale, value, err);
}

static bool decode_bits(zd_converter *converter, const zd_json **value, zd_error *err)
{
    if (!read_base64(&converter->bytes, (*value)->text, err))
        return false;
    uint64_t bits = 0;
    if (converter->bytes.len > sizeof bits)
        return zd_fail(err, "it has more than 64 bits; take it as bytes");
    memcpy(&bits, converter->bytes.data, converter->bytes.len);
    replace_with_number(converter, (zd_decimal){le64toh(bits), 0}, value);
    return true;
}

/* Decimals never use URL-safe base64, so text with a minus sign is not base64. */
static bool could_be_base64(zd_converter *converter, zd_slice text)
{
    converter->bytes.len = 0;
    return text.len > 0 && !memchr(text.data, '-', text.len) && !memchr(text.data, '_', text.len) &&
           zd_put_from_base64(&converter->bytes, text) && converter->bytes.len > 0;
}

static bool decode_untyped_decimal(zd_converter *converter, const zd_column *column,
                                   const zd_json **value, zd_error *err)
{
    /* "Infinity" happens to be valid base64. */
    if (!could_be_base64(converter, (*value)->text) || zd_infinite_word((*value)->text) != 0)
        return true;
    zd_decimals setting =
        zd_is_numeral((*value)->text) ? converter->table->decimals : ZD_DECIMALS_BASE64;
    if (setting == ZD_DECIMALS_AUTO)
        return zd_refuse_ambiguous(converter,
                                   "it could be a number or base64, and the message has no schema; "
                                   "set decimals = \"text\" or \"base64\"",
                                   err);
    return setting == ZD_DECIMALS_TEXT ||
           decode_unscaled(converter, (*value)->text, column->source_scale, value, err);
}

bool zd_decode_number(zd_converter *converter, const zd_column *column, const zd_encoding *encoding,
                      const zd_json **value, zd_error *err)
{
    const zd_json *sent = *value;
    bool untyped = encoding->form == ZD_AS_UNTYPED_DEBEZIUM;
    if (sent->type == ZD_JSON_OBJECT) {
        const zd_json *scale = zd_json_get(sent, "scale"), *unscaled = zd_json_get(sent, "value");
        bool wanted = untyped ? column->type.kind != ZD_STRING && sent->span == 3
                              : encoding->form == ZD_AS_SCALE_AND_VALUE;
        if (!wanted || scale == NULL || unscaled == NULL)
            return true;
        return decode_scaled(converter, unscaled->text, scale->text, value, err);
    }
    if (sent->type != ZD_JSON_STRING)
        return true;
    if (encoding->form == ZD_AS_UNSCALED)
        return decode_scaled(converter, sent->text, encoding->detail, value, err);
    if (encoding->form == ZD_AS_BITS)
        return decode_bits(converter, value, err);
    return !untyped || column->type.kind != ZD_DECIMAL ||
           decode_untyped_decimal(converter, column, value, err);
}
