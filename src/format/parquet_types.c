/* Maps zipperd's types to Parquet's, as the appendix of Iceberg's specification does. */
#include "parquet_types.h"

#include "parquet_thrift.h"

enum { int32_digits_max = 9, int64_digits_max = 18 };
enum { repetition_required, repetition_optional };
enum { converted_utf8 = 0, converted_decimal = 5, converted_date = 6, converted_micros = 10 };
enum { logical_string = 1, logical_decimal = 5, logical_date = 6, logical_timestamp = 8 };

static const int codec_numbers[] = {
    [ZD_READ_PLAIN] = 0, [ZD_READ_SNAPPY] = 1,     [ZD_READ_DEFLATE] = 2,
    [ZD_READ_ZSTD] = 6,  [ZD_READ_LZ4_HADOOP] = 5, [ZD_READ_LZ4_RAW] = 7};

int zd_parquet_codec_number(zd_codec codec)
{
    return codec_numbers[codec];
}

zd_read_codec zd_parquet_codec_of(uint64_t number)
{
    for (zd_read_codec codec = 0; codec < ZD_COUNT(codec_numbers); codec++)
        if (number == (uint64_t)codec_numbers[codec])
            return codec;
    return ZD_UNREADABLE_CODEC;
}

/* The fewest bytes that hold every number of so many digits, with its sign. */
static size_t decimal_width(int precision)
{
    zd_int128 limit = 1;
    for (int digit = 0; digit < precision; digit++)
        limit *= 10;
    char bytes[ZD_PARQUET_WIDTH_MAX];
    return zd_unscaled_write(limit - 1, bytes).len;
}

zd_parquet_type zd_parquet_type_of(zd_type type)
{
    zd_parquet_type int32 = {type.kind, ZD_PARQUET_INT32, sizeof(int32_t)};
    zd_parquet_type int64 = {type.kind, ZD_PARQUET_INT64, sizeof(int64_t)};
    switch (type.kind) {
    case ZD_BOOLEAN:
        return (zd_parquet_type){type.kind, ZD_PARQUET_BOOLEAN, 1};
    case ZD_INT:
    case ZD_DATE:
        return int32;
    case ZD_LONG:
    case ZD_TIMESTAMP:
        return int64;
    case ZD_DOUBLE:
        return (zd_parquet_type){type.kind, ZD_PARQUET_DOUBLE, sizeof(double)};
    case ZD_DECIMAL:
        if (type.precision <= int64_digits_max)
            return type.precision <= int32_digits_max ? int32 : int64;
        return (zd_parquet_type){type.kind, ZD_PARQUET_FIXED_LEN_BYTE_ARRAY,
                                 decimal_width(type.precision)};
    default:
        return (zd_parquet_type){type.kind, ZD_PARQUET_BYTE_ARRAY, 0};
    }
}

/* Each logical type is also written as a converted type, which is all that older readers know. */
static const struct {
    int logical, converted;
} annotations[] = {
    [ZD_STRING] = {logical_string, converted_utf8},
    [ZD_DATETIME] = {logical_string, converted_utf8},
    [ZD_DECIMAL] = {logical_decimal, converted_decimal},
    [ZD_DATE] = {logical_date, converted_date},
    [ZD_TIMESTAMP] = {logical_timestamp, converted_micros},
};

static void put_logical_type(zd_compact_writer *element, zd_type type)
{
    zd_compact_writer choice = zd_compact_put_struct(element, 10 /* logicalType */);
    zd_compact_writer chosen = zd_compact_put_struct(&choice, annotations[type.kind].logical);
    if (type.kind == ZD_DECIMAL) {
        zd_compact_put_i32(&chosen, 1 /* scale */, type.scale);
        zd_compact_put_i32(&chosen, 2 /* precision */, type.precision);
    } else if (type.kind == ZD_TIMESTAMP) {
        zd_compact_put_bool(&chosen, 1 /* isAdjustedToUTC */, true);
        zd_compact_writer unit = zd_compact_put_struct(&chosen, 2 /* unit */);
        zd_compact_put_empty_struct(&unit, 2 /* MICROS */);
        zd_compact_end(&unit);
    }
    zd_compact_end(&chosen);
    zd_compact_end(&choice);
}

static void put_schema_element(zd_buf *out, const zd_field *field)
{
    zd_parquet_type type = zd_parquet_type_of(field->type);
    bool is_annotated = type.kind < ZD_COUNT(annotations) && annotations[type.kind].logical != 0;
    zd_compact_writer element = {.out = out};
    zd_compact_put_i32(&element, 1 /* type */, type.physical);
    if (type.physical == ZD_PARQUET_FIXED_LEN_BYTE_ARRAY)
        zd_compact_put_i32(&element, 2 /* type_length */, (int32_t)type.width);
    zd_compact_put_i32(&element, 3 /* repetition_type */,
                       field->required ? repetition_required : repetition_optional);
    zd_compact_put_binary(&element, 4 /* name */, zd_slice_of(field->name));
    if (is_annotated)
        zd_compact_put_i32(&element, 6 /* converted_type */, annotations[type.kind].converted);
    if (type.kind == ZD_DECIMAL) {
        zd_compact_put_i32(&element, 7 /* scale */, field->type.scale);
        zd_compact_put_i32(&element, 8 /* precision */, field->type.precision);
    }
    zd_compact_put_i32(&element, 9 /* field_id */, field->id);
    if (is_annotated)
        put_logical_type(&element, field->type);
    zd_compact_end(&element);
}

void zd_parquet_put_schema(zd_buf *out, zd_fields fields)
{
    zd_compact_writer root = {.out = out};
    zd_compact_put_binary(&root, 4 /* name */, zd_slice_of("table"));
    zd_compact_put_i32(&root, 5 /* num_children */, (int32_t)fields.count);
    zd_compact_end(&root);
    ZD_EACH (field, fields)
        put_schema_element(out, field);
}

zd_slice zd_parquet_value_of(const zd_parquet_type *type, zd_slice cell,
                             char scratch[static ZD_PARQUET_WIDTH_MAX])
{
    zd_scan contents = zd_scan_of(zd_slice_from(cell, 1));
    switch (type->physical) {
    case ZD_PARQUET_BYTE_ARRAY:
        return zd_take_sized(&contents);
    case ZD_PARQUET_INT32:
    case ZD_PARQUET_INT64: {
        uint64_t bits = htole64(type->kind == ZD_DECIMAL ? (uint64_t)zd_cell_unscaled(cell)
                                                         : (uint64_t)zd_take_long(&contents));
        memcpy(scratch, &bits, sizeof bits);
        return (zd_slice){scratch, type->width};
    }
    case ZD_PARQUET_FIXED_LEN_BYTE_ARRAY:
        zd_unscaled_write(zd_cell_unscaled(cell), scratch);
        return (zd_slice){scratch + ZD_PARQUET_WIDTH_MAX - type->width, type->width};
    default:
        return zd_slice_from(cell, 1);
    }
}

void zd_parquet_put_cell(zd_buf *out, const zd_parquet_type *type, zd_slice value)
{
    zd_int128 unscaled = 0;
    switch (type->physical) {
    case ZD_PARQUET_BYTE_ARRAY:
        zd_cell_put_bytes(out, value);
        break;
    case ZD_PARQUET_INT32:
    case ZD_PARQUET_INT64:
        if (type->kind == ZD_DECIMAL)
            zd_cell_put_decimal(out, zd_parquet_integer(value));
        else
            zd_cell_put_long(out, zd_parquet_integer(value));
        break;
    case ZD_PARQUET_FIXED_LEN_BYTE_ARRAY:
        zd_unscaled_read(value, &unscaled);
        zd_cell_put_decimal(out, unscaled);
        break;
    default:
        zd_put_byte(out, ZD_CELL_VALUE);
        zd_put(out, value);
    }
}
