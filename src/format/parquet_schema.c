/* The schema is a tree, listed depth first. Each leaf has a chunk in every row group. */
#include "parquet_schema.h"

enum { repetition_required, repetition_optional, repetition_repeated };
enum { scale_max = 1000 };

/* The enum ConvertedType, which is all that Hive and older writers give. */
static zd_logical_type converted_type(uint64_t number)
{
    switch (number) {
    case 0 /* UTF8 */:
    case 4 /* ENUM */:
    case 19 /* JSON */:
        return (zd_logical_type){.kind = ZD_MEANS_TEXT};
    case 5 /* DECIMAL */:
        return (zd_logical_type){.kind = ZD_MEANS_DECIMAL};
    case 6 /* DATE */:
        return (zd_logical_type){.kind = ZD_MEANS_DATE};
    case 7 /* TIME_MILLIS */:
    case 8 /* TIME_MICROS */:
        return (zd_logical_type){ZD_MEANS_TIME_OF_DAY, .unit = number == 7 ? ZD_MILLIS : ZD_MICROS};
    case 9 /* TIMESTAMP_MILLIS */:
    case 10 /* TIMESTAMP_MICROS */:
        return (zd_logical_type){ZD_MEANS_INSTANT, .unit = number == 9 ? ZD_MILLIS : ZD_MICROS};
    case 13 /* UINT_32 */:
    case 14 /* UINT_64 */:
        return (zd_logical_type){.kind = ZD_MEANS_UNSIGNED};
    case 21 /* INTERVAL */:
        return (zd_logical_type){.kind = ZD_MEANS_OTHER};
    default:
        return (zd_logical_type){.kind = ZD_MEANS_ITSELF};
    }
}

static zd_unit take_unit(zd_compact_reader choice)
{
    zd_unit unit = ZD_MICROS;
    while (zd_compact_next(&choice))
        unit = choice.id == 1 ? ZD_MILLIS : choice.id == 2 ? ZD_MICROS : ZD_NANOS;
    return unit;
}

/* TimeType and TimestampType have the same fields. */
static zd_logical_type take_time_type(zd_compact_reader fields, bool has_date)
{
    zd_logical_type type = {.kind = has_date ? ZD_MEANS_WALL_TIME : ZD_MEANS_TIME_OF_DAY};
    while (zd_compact_next(&fields))
        if (fields.id == 1 /* isAdjustedToUTC */ && has_date && fields.type == ZD_COMPACT_TRUE)
            type.kind = ZD_MEANS_INSTANT;
        else if (fields.id == 2 /* unit */)
            type.unit = take_unit(zd_compact_take_struct(&fields));
    return type;
}

static int take_digits(zd_compact_reader *fields)
{
    uint64_t digits = zd_compact_take_number(fields);
    if (digits > scale_max)
        zd_scan_break(fields->scan);
    return (int)ZD_MIN(digits, scale_max);
}

static zd_logical_type take_decimal_type(zd_compact_reader fields)
{
    zd_logical_type type = {.kind = ZD_MEANS_DECIMAL};
    while (zd_compact_next(&fields))
        if (fields.id == 1 /* scale */)
            type.scale = take_digits(&fields);
        else if (fields.id == 2 /* precision */)
            type.precision = take_digits(&fields);
    return type;
}

static zd_logical_type take_integer_type(zd_compact_reader fields)
{
    zd_logical_type type = {.kind = ZD_MEANS_ITSELF};
    while (zd_compact_next(&fields))
        if (fields.id == 2 /* isSigned */ && fields.type == ZD_COMPACT_FALSE)
            type.kind = ZD_MEANS_UNSIGNED;
    return type;
}

/* The union LogicalType. */
static zd_logical_type take_logical_type(zd_compact_reader choice)
{
    zd_logical_type type = {.kind = ZD_MEANS_ITSELF};
    while (zd_compact_next(&choice))
        if (choice.id == 1 /* STRING */ || choice.id == 4 /* ENUM */ ||
            choice.id == 12 /* JSON */ || choice.id == 11 /* UNKNOWN, which is always null */)
            type.kind = ZD_MEANS_TEXT;
        else if (choice.id == 5 /* DECIMAL */)
            type = take_decimal_type(zd_compact_take_struct(&choice));
        else if (choice.id == 6 /* DATE */)
            type.kind = ZD_MEANS_DATE;
        else if (choice.id == 7 /* TIME */ || choice.id == 8 /* TIMESTAMP */)
            type = take_time_type(zd_compact_take_struct(&choice), choice.id == 8);
        else if (choice.id == 10 /* INTEGER */)
            type = take_integer_type(zd_compact_take_struct(&choice));
        else if (choice.id == 14 /* UUID */)
            type.kind = ZD_MEANS_UUID;
        else if (choice.id == 15 /* FLOAT16 */)
            type.kind = ZD_MEANS_OTHER;
    return type;
}

static void set_physical_type(zd_scan *scan, uint64_t physical, uint64_t length,
                              zd_parquet_field *field)
{
    static const size_t widths[] = {
        [ZD_PARQUET_BOOLEAN] = 1,   [ZD_PARQUET_INT32] = 4, [ZD_PARQUET_INT64] = 8,
        [ZD_PARQUET_INT96] = 12,    [ZD_PARQUET_FLOAT] = 4, [ZD_PARQUET_DOUBLE] = 8,
        [ZD_PARQUET_BYTE_ARRAY] = 0};
    if (physical < ZD_COUNT(widths))
        field->type.width = widths[physical];
    else if (physical == ZD_PARQUET_FIXED_LEN_BYTE_ARRAY && length > 0 && length <= INT32_MAX)
        field->type.width = length;
    else
        zd_scan_break(scan);
    field->type.physical = scan->broken ? ZD_PARQUET_BYTE_ARRAY : (zd_parquet_physical)physical;
}

/* Returns the number of its children. */
static uint64_t take_element(zd_scan *scan, zd_parquet_field *field)
{
    uint64_t physical = 0, length = 0, repetition = repetition_required, children = 0;
    zd_logical_type converted = {0}, digits = {0};
    *field = (zd_parquet_field){.name = zd_slice_of("")};
    for (zd_compact_reader element = {.scan = scan}; zd_compact_next(&element);)
        if (element.id == 1 /* type */)
            physical = zd_compact_take_number(&element);
        else if (element.id == 2 /* type_length */)
            length = (uint64_t)zd_compact_take_i32(&element);
        else if (element.id == 3 /* repetition_type */)
            repetition = zd_compact_take_number(&element);
        else if (element.id == 4 /* name */)
            field->name = zd_compact_take_binary(&element);
        else if (element.id == 5 /* num_children */)
            children = zd_compact_take_number(&element);
        else if (element.id == 6 /* converted_type */)
            converted = converted_type(zd_compact_take_number(&element));
        else if (element.id == 7 /* scale */)
            digits.scale = zd_compact_take_i32(&element);
        else if (element.id == 8 /* precision */)
            digits.precision = zd_compact_take_i32(&element);
        else if (element.id == 9 /* field_id */)
            field->id = zd_compact_take_i32(&element);
        else if (element.id == 10 /* logicalType */)
            field->logical = take_logical_type(zd_compact_take_struct(&element));

    if (converted.kind == ZD_MEANS_DECIMAL && digits.scale >= 0 && digits.scale <= scale_max)
        converted = (zd_logical_type){ZD_MEANS_DECIMAL, .precision = digits.precision,
                                      .scale = digits.scale};
    else if (converted.kind == ZD_MEANS_DECIMAL)
        converted.kind = ZD_MEANS_OTHER;
    if (field->logical.kind == ZD_MEANS_ITSELF)
        field->logical = converted;
    field->required = repetition == repetition_required;
    field->is_nested = children > 0 || repetition == repetition_repeated;
    if (children == 0)
        set_physical_type(scan, physical, length, field);
    if (children > zd_scan_rest(scan).len)
        zd_scan_break(scan);
    return scan->broken ? 0 : children;
}

void zd_parquet_take_schema(zd_scan *scan, size_t element_count, zd_parquet_footer *out)
{
    zd_parquet_field field;
    uint64_t field_count = take_element(scan, &field), descendants = 0;
    for (size_t i = 1; i < element_count && !scan->broken; i++) {
        uint64_t children = take_element(scan, &field);
        field.chunk = out->chunks_per_group;
        if (descendants == 0)
            ZD_PUSH(out->fields, field);
        else
            descendants--;
        descendants += children;
        out->chunks_per_group += children == 0;
    }
    if (element_count == 0 || descendants > 0 || out->fields.count != field_count)
        zd_scan_break(scan);
}
