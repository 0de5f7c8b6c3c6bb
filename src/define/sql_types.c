/* Maps the SQL types of MySQL and Hive to column types. */
#include "sql_types.h"

#include "zipperd/base/decimal.h"
#include "zipperd/base/text.h"

const zd_draft_type zd_unsigned_bigint = {
    .type = {ZD_DECIMAL, 20, 0},
    .note = "BIGINT UNSIGNED; a long will do if it stays below 2^63",
    .huge_integer = true};

/* The column type of each SQL type that has no size and is not UNSIGNED. */
static const struct {
    const char *names;
    zd_draft_type as;
} types[] = {
    {"tinyint smallint mediumint int integer int1 int2 int3 int4 year", {.type.kind = ZD_INT}},
    {"bigint int8 serial", {.type.kind = ZD_LONG}},
    {"float double real float4 float8", {.type.kind = ZD_DOUBLE}},
    {"decimal numeric dec fixed", {.type = {ZD_DECIMAL, 10, 0}}},
    {"boolean bool bit", {.type.kind = ZD_BOOLEAN}},
    {"date", {.type.kind = ZD_DATE}},
    {"datetime", {.type.kind = ZD_DATETIME, .reading = "unit = \"ms\""}},
    {"timestamp",
     {.type.kind = ZD_TIMESTAMP, .note = "if Maxwell sends it, add timezone = \"UTC\""}},
    {"binary varbinary tinyblob blob mediumblob longblob", {.type.kind = ZD_BYTES}},
    {"char character varchar nchar nvarchar national tinytext text mediumtext longtext string enum "
     "json uuid inet4 inet6",
     {.type.kind = ZD_STRING}},
    {"set", {.type.kind = ZD_STRING, .reading = "set = true"}},
    {"time", {.type.kind = ZD_STRING, .note = "TIME: Debezium sends a count of microseconds"}},
    {"array map struct uniontype", {.type.kind = ZD_STRING, .note = "nested, so kept as JSON"}},
    {"geometry point linestring polygon multipoint multilinestring multipolygon "
     "geometrycollection geomcollection",
     {.type.kind = ZD_STRING, .note = "geometry, in the form that the producer sends"}},
};

static bool is_among(const zd_sql *word, const char *names)
{
    for (zd_sql name = zd_sql_of(zd_slice_of(names)); name.token.len > 0; zd_sql_advance(&name))
        if (zd_equal_ignoring_case(word->token, name.token))
            return true;
    return false;
}

static void take_number(zd_sql *sql, int64_t *out)
{
    if (zd_parse_long(sql->token, out))
        zd_sql_advance(sql);
}

static zd_draft_type sized(const zd_sql *name, zd_draft_type as, int64_t size, int64_t scale)
{
    if (as.type.kind == ZD_DECIMAL && size >= 1 && size <= ZD_DECIMAL_DIGITS_MAX && scale <= size)
        as.type = (zd_type){ZD_DECIMAL, (int)size, (int)scale};
    else if (as.type.kind == ZD_DECIMAL)
        as = (zd_draft_type){.note = "more digits than the 38 of a decimal"};
    else if (as.type.kind == ZD_DATETIME && size > 3)
        as.reading = "unit = \"us\"";
    else if (is_among(name, "binary") && size <= UINT8_MAX)
        as.length = (int)size;
    else if (is_among(name, "bit") && size > 1)
        as = (zd_draft_type){.note = "BIT: digits, but base64 from Debezium without schemas"};
    return as;
}

static void make_unsigned(const zd_sql *name, zd_sql_type *type)
{
    if (type->as.type.kind == ZD_LONG)
        type->as = zd_unsigned_bigint;
    else if (is_among(name, "int integer int4"))
        type->as.type.kind = ZD_LONG;
}

zd_sql_type zd_sql_type_read(zd_sql *sql)
{
    zd_sql name = *sql;
    zd_sql_type type = {.as.note = "a type that init does not know",
                        .hive_only = is_among(&name, "string array map struct uniontype")};
    for (size_t i = 0; i < ZD_COUNT(types) && !type.known; i++)
        if ((type.known = is_among(&name, types[i].names)))
            type.as = types[i].as;
    zd_sql_advance(sql);

    zd_sql inside = *sql;
    int64_t size = -1, scale = 0;
    if (zd_sql_accept(&inside, "("))
        take_number(&inside, &size);
    if (size >= 0 && zd_sql_accept(&inside, ","))
        take_number(&inside, &scale);
    if ((type.sized = size >= 0))
        type.as = sized(&name, type.as, size, scale);
    if (zd_sql_at(sql, "(") || zd_sql_at(sql, "<"))
        zd_sql_skip(sql);

    if (zd_sql_accept(sql, "UNSIGNED") || zd_sql_accept(sql, "ZEROFILL") ||
        is_among(&name, "serial"))
        make_unsigned(&name, &type);
    return type;
}
