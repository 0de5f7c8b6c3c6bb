/* Validates an Avro datum against its schema, without allocating memory. */
#include "avro_schema.h"

typedef struct {
    zd_scan datum; /* any error sets datum.broken, which ends the walk */
    size_t values_left;
    bool too_deep, too_many;
} walk;

static void check_value(walk *at, avro_schema_t schema, int depth);

static void require(walk *at, bool condition)
{
    if (!condition)
        zd_scan_break(&at->datum);
}

static int64_t take_between(walk *at, int64_t low, int64_t high)
{
    int64_t number = zd_take_long(&at->datum);
    require(at, number >= low && number <= high);
    return at->datum.broken ? 0 : number;
}

static void check_string(walk *at)
{
    require(at, zd_json_is_utf8(zd_take_sized(&at->datum)));
}

/* An array or a map. A block with a negative count gives its size in bytes too. */
static void check_blocks(walk *at, avro_schema_t schema, int depth)
{
    bool keyed = is_avro_map(schema);
    avro_schema_t items = keyed ? avro_schema_map_values(schema) : avro_schema_array_items(schema);
    for (int64_t count; (count = take_between(at, -INT64_MAX, INT64_MAX)) != 0;) {
        if (count < 0) {
            count = -count;
            zd_take_long(&at->datum);
        }
        for (; count > 0 && !at->datum.broken; count--) {
            if (keyed)
                check_string(at);
            check_value(at, items, depth);
        }
    }
}

static void check_nested(walk *at, avro_schema_t schema, int depth)
{
    at->too_deep |= depth > ZD_JSON_DEPTH_MAX;
    require(at, !at->too_deep);
    if (!is_avro_record(schema)) {
        check_blocks(at, schema, depth);
        return;
    }
    for (size_t i = 0; i < avro_schema_record_size(schema) && !at->datum.broken; i++)
        check_value(at, avro_schema_record_field_get_by_index(schema, (int)i), depth);
}

static void check_union(walk *at, avro_schema_t schema, int depth)
{
    int64_t branch = take_between(at, 0, (int64_t)avro_schema_union_size(schema) - 1);
    if (!at->datum.broken)
        check_value(at, avro_schema_union_branch(schema, (int)branch), depth);
}

static void check_value(walk *at, avro_schema_t schema, int depth)
{
    at->too_many |= at->values_left-- == 0;
    require(at, !at->too_many);
    switch (avro_typeof(schema)) {
    case AVRO_NULL:
        break;
    case AVRO_BOOLEAN:
        require(at, zd_take_byte(&at->datum) <= 1);
        break;
    case AVRO_INT32:
        take_between(at, INT32_MIN, INT32_MAX);
        break;
    case AVRO_INT64:
        zd_take_long(&at->datum);
        break;
    case AVRO_ENUM:
        take_between(at, 0, avro_schema_enum_number_of_symbols(schema) - 1);
        break;
    case AVRO_FLOAT:
    case AVRO_DOUBLE:
        zd_take(&at->datum, is_avro_float(schema) ? sizeof(float) : sizeof(double));
        break;
    case AVRO_FIXED:
        zd_take(&at->datum, (size_t)avro_schema_fixed_size(schema));
        break;
    case AVRO_BYTES:
        zd_take_sized(&at->datum);
        break;
    case AVRO_STRING:
        check_string(at);
        break;
    case AVRO_UNION:
        check_union(at, schema, depth);
        break;
    case AVRO_LINK:
        check_value(at, avro_schema_link_target(schema), depth);
        break;
    default:
        check_nested(at, schema, depth + 1);
    }
}

bool zd_avro_check(avro_schema_t schema, zd_slice datum, size_t values_max, zd_fault *fault)
{
    walk at = {.datum = zd_scan_of(datum), .values_left = values_max};
    check_value(&at, schema, 0);
    if (at.too_deep)
        return ZD_REFUSE(fault, ZD_CAUSE_LIMIT, "the Avro passes the limit of %d levels of nesting",
                         ZD_JSON_DEPTH_MAX);
    if (at.too_many)
        return ZD_REFUSE(fault, ZD_CAUSE_LIMIT,
                         "the Avro passes the limit of %zu values; raise memory_mb", values_max);
    if (at.datum.broken || !zd_scan_done(&at.datum))
        return ZD_REFUSE(fault, ZD_CAUSE_SYNTAX, "broken Avro: %s",
                         at.datum.broken ? "it is cut short, or does not fit its schema"
                                         : "more bytes follow its end");
    return true;
}
