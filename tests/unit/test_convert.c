#include "decoding.h"

typedef struct {
    const char *column, *sent;
    const char *want;    /* the value or, after "!", a part of the reason for refusing it */
    const char *type;    /* its entry in the schema, or its mysqlType */
    const char *setting; /* of the table */
} conversion;

#define CASE(...)             \
    {                         \
        .column = __VA_ARGS__ \
    }
#define NAMED(name) "'name':'io.debezium." name "'"
#define DECIMAL_AT(scale) \
    "'name':'org.apache.kafka.connect.data.Decimal','parameters':{'scale':'" #scale "'}"

static char *debezium(const conversion *test)
{
    if (test->type == NULL)
        return zd_format(EVENT("c", "null", "{'id':1,'v':%s}"), test->sent);
    return zd_format("{'schema':{'fields':[{'field':'after','fields':[{'field':'v',%s},"
                     "{'field':'id'}]}]},'payload':" EVENT("c", "null", "{'id':1,'v':%s}") "}",
                     test->type, test->sent);
}

static char *canal(const conversion *test)
{
    return zd_format(CANAL("INSERT", "'data':[{'id':'1','v':%s}],'mysqlType':{'v':'%s'}"),
                     test->sent, test->type ? test->type : "");
}

static char *maxwell(const conversion *test)
{
    return zd_format(MAXWELL("insert", "'data':{'id':1,'v':%s}"), test->sent);
}

static void check(const conversion *test, char *(*render)(const conversion *))
{
    ZD_SCOPED(zd_text_free)
    char *settings = zd_format(KEYED("{name='id'; type='long';}, {name='v'; %s}") "%s",
                               test->column, test->setting ? test->setting : "");
    ZD_SCOPED(zd_text_free) char *message = render(test);
    ZD_SCOPED(zd_text_free) char *inserted = zd_format("insert 1|%s", test->want);
    RIG table = rig_new(settings);
    const char *said = decode(table, message);
    bool right = test->want[0] == '!'
                     ? strstr(said, "row 0 value: ") && strstr(said, test->want + 1)
                     : strcmp(said, inserted) == 0;
    if (!right)
        fail_msg("%s of %s gave \"%s\", not \"%s\"", test->column, test->sent, said, test->want);
}

#define CHECK_ALL(cases, render)                 \
    for (size_t i = 0; i < ZD_COUNT(cases); i++) \
    check(&(cases)[i], render)

TEST(integers)
{
    static const conversion cases[] = {
        CASE("type='long';", "'9007199254740993'", "9007199254740993"),
        CASE("type='long';", "-9223372036854775808", "-9223372036854775808"),
        CASE("type='long';", "9223372036854775808", "!9223372036854775808: it is out of range"),
        CASE("type='long';", "12.0", "12"),
        CASE("type='long';", "' 1.2e1 '", "12"),
        CASE("type='long';", "12.5", "!not a whole number"),
        CASE("type='long';", "true", "1"),
        CASE("type='long';", "'seven'", "!the long column 'v' can't take 'seven'"),
        CASE("type='long';", "[1]", "!nested"),
        CASE("type='int';", "''", "NULL"),
        CASE("type='int';", "-2147483648", "-2147483648"),
        CASE("type='int';", "2147483648", "!take it as a long"),
    };
    CHECK_ALL(cases, debezium);
}

TEST(booleans_and_doubles)
{
    static const conversion cases[] = {
        CASE("type='boolean';", "1", "true"),
        CASE("type='boolean';", "'FALSE'", "false"),
        CASE("type='boolean';", "'t'", "true"),
        CASE("type='boolean';", "'f'", "false"),
        CASE("type='boolean';", "2", "!none of true, false, 1 and 0"),
        CASE("type='double';", "'3.14'", "3.14"),
        CASE("type='double';", "'-Infinity'", "-Infinity"),
        CASE("type='double';", "'NAN'", "NaN"),
        CASE("type='double';", "'POSITIVE_INFINITY'", "Infinity"),
        CASE("type='double';", "'NEGATIVE_INFINITY'", "-Infinity"),
        CASE("type='double';", "1e999", "!out of range"),
        CASE("type='double';", "1e-999", "!out of range"),
        CASE("type='double';", "'0x10'", "!not a number"),
    };
    CHECK_ALL(cases, debezium);
}

TEST(strings_and_bytes)
{
    static const conversion cases[] = {
        CASE("type='string';", "19.90", "19.90"),
        CASE("type='string';", "' '", " "),
        CASE("type='string';", "null", "NULL"),
        CASE("type='string';", "{'a': [1, '\\u00e9']}", "{'a':[1,'é']}"),
        CASE("type='string';", "['a','c']", "['a','c']"),
        CASE("type='string'; set=true;", "['a','c']", "a,c"),
        CASE("type='string'; set=true;", "[]", ""),
        CASE("type='string'; set=true;", "[1]", "!array of strings"),
        CASE("type='string';", "'__debezium_unavailable_value'", "__debezium_unavailable_value"),
        CASE("type='bytes';", "'AP+A'", "AP+A"),
        CASE("type='bytes';", "'AP-A'", "AP+A"),
        CASE("type='bytes';", "''", ""),
        CASE("type='bytes'; length=4;", "'AP8='", "AP8AAA=="),
        CASE("type='bytes'; length=2;", "''", "AAA="),
        CASE("type='bytes'; length=2;", "'AP+A'", "!larger 'length'"),
        CASE("type='bytes';", "'abc'", "!not base64"),
        CASE("type='bytes';", "1234", "!come as text"),
        CASE("type='decimal(10,0)';", "'1234'", "1234"),
    };
    CHECK_ALL(cases, maxwell);
}

TEST(decimals_without_a_schema)
{
    static const conversion cases[] = {
        CASE("type='decimal(24,2)';", "12345678901234567890.12", "12345678901234567890.12"),
        CASE("type='decimal(10,2)';", "'-0.5'", "-0.50"),
        CASE("type='decimal(10,2)';", "'1.005'", "!too many digits after the point"),
        CASE("type='decimal(10,2)';", "'1,234.50'", "!write it as -1234.5, with no separators"),
        CASE("type='decimal(38,0)';", "1234567890123456789012345678901234567891",
             "!more than 38 digits"),
        CASE("type='decimal(3,2)';", "10", "!too many digits before the point"),
        CASE("type='decimal(10,4)';", "'/w=='", "-0.0001"),
        CASE("type='decimal(10,4)'; scale=2;", "'/w=='", "-0.0100"),
        CASE("type='decimal(38,2)';", "'Infinity'", "!not a number"),
        CASE("type='decimal(10,0)';", "'-123'", "-123"),
        CASE("type='decimal(10,0)';", "1234", "1234"),
        CASE("type='decimal(10,0)';", "'1234'", "!decimals = "),
        CASE("type='decimal(10,0)';", "'1234'", "1234", .setting = "decimals='text';"),
        CASE("type='decimal(10,0)';", "'1234'", "-2658824", .setting = "decimals='base64';"),
        CASE("type='decimal(10,0)';", "'    '", "NULL"),
        CASE("type='decimal(10,0)'; path='$.a';", "{'a':'1234'}", "1234"),
        CASE("type='decimal(10,3)';", "{'scale':2,'value':'BAg='}", "10.320"),
        CASE("type='string';", "{'scale':2,'value':'BAg='}", "{'scale':2,'value':'BAg='}"),
    };
    CHECK_ALL(cases, debezium);
}

TEST(numbers_with_a_schema)
{
    static const conversion cases[] = {
        CASE("type='decimal(12,6)';", "'BAg='", "0.103200", DECIMAL_AT(4)),
        CASE("type='decimal(12,2)';", "'BAg='", "!0.1032 has too many digits", DECIMAL_AT(4)),
        CASE("type='decimal(12,2)';", "10.32", "10.32", DECIMAL_AT(2)),
        CASE("type='decimal(12,0)';", "'1234'", "-2658824", DECIMAL_AT(0)),
        CASE("type='decimal(12,0)';", "'1234'", "1234", "'type':'string'"),
        CASE("type='decimal(12,0)';", "'BAg='", "!no usable scale", DECIMAL_AT(999999999)),
        CASE("type='string';", "'BAg='", "10.32", DECIMAL_AT(2)),
        CASE("type='long';", "'BAg='", "1032", DECIMAL_AT(0)),
        CASE("type='double';", "'BAg='", "10.32", DECIMAL_AT(2)),
        CASE("type='bytes';", "'BAg='", "BAg=", DECIMAL_AT(2)),
        CASE("type='string';", "{'scale':3,'value':'BAg='}", "1.032",
             NAMED("data.VariableScaleDecimal")),
        CASE("type='long';", "'AQI='", "513", NAMED("data.Bits")),
        CASE("type='string';", "'//////////8='", "18446744073709551615", NAMED("data.Bits")),
        CASE("type='long';", "'AAAAAAAAAAAA'", "!more than 64 bits", NAMED("data.Bits")),
    };
    CHECK_ALL(cases, debezium);
}

TEST(times_as_text)
{
    static const conversion cases[] = {
        CASE("type='timestamp';", "'2024-10-04 00:30:00'", "2024-10-04 00:30:00+08:00"),
        CASE("type='timestamp';", "'2024-10-03T16:30:00Z'", "2024-10-04 00:30:00+08:00"),
        CASE("type='datetime'; timezone='UTC';", "'2024-10-03 16:30'", "2024-10-04 00:30:00"),
        CASE("type='datetime';", "' 2021/2/4 9:05 '", "2021-02-04 09:05:00"),
        /* Shanghai's clocks skipped this hour. */
        CASE("type='datetime';", "'1988-04-17 02:30:00'", "1988-04-17 02:30:00"),
        CASE("type='datetime';", "'0000-00-00 00:00:00.000'", "NULL"),
        CASE("type='datetime';", "'2024-02-30 00:00:00'", "!no such date"),
        CASE("type='datetime';", "'04/10/2024'", "!day-first or month-first"),
        CASE("type='datetime';", "'9999-12-31T23:00:00Z'", "!outside the years"),
        CASE("type='datetime';", "'2024-10-04T00:30:00Z'", "2024-10-04 00:30:00",
             NAMED("time.IsoTimestamp")),
        CASE("type='date';", "'0000-00-00'", "NULL"),
        CASE("type='date';", "'2024-10-04Z'", "2024-10-04"),
        CASE("type='date'; timezone='Pacific/Auckland';", "'2024-10-04'", "2024-10-04"),
        CASE("type='date';", "'2024-10-03T16:00:00Z'", "2024-10-04"),
        CASE("type='date';", "'2024-10-04 12:00:00'", "!time of day"),
    };
    CHECK_ALL(cases, debezium);
}

TEST(times_as_numbers)
{
    static const conversion cases[] = {
        CASE("type='datetime';", "1728001800000", "2024-10-04 00:30:00"),
        CASE("type='datetime';", "'1728001800000'", "2024-10-04 00:30:00"),
        CASE("type='datetime';", "1728001800250000", "2024-10-04 00:30:00.250000"),
        CASE("type='datetime';", "1728001800250000000", "2024-10-04 00:30:00.250000"),
        CASE("type='datetime';", "1728001800250000001", "!finer than a microsecond"),
        CASE("type='datetime';", "-1000", "1969-12-31 23:59:59"),
        CASE("type='datetime';", "9999999999999", "2286-11-20 17:46:39.999000"),
        CASE("type='datetime';", "10000000000000", "!'unit'"),
        CASE("type='datetime';", "-999999999999999", "!'unit'"),
        CASE("type='datetime';", "1000000000000000", "2001-09-09 01:46:40"),
        CASE("type='datetime'; unit='ms';", "253402300799000", "9999-12-31 23:59:59"),
        CASE("type='datetime'; unit='s';", "1728001800000", "!outside the years"),
        CASE("type='datetime'; epoch='s';", "'1727973000.5'", "2024-10-04 00:30:00.500000"),
        CASE("type='datetime';", "'20241004'", "!could be a date or a count"),
        CASE("type='datetime'; unit='ms';", "86400000000", "1970-01-02 00:00:00",
             NAMED("time.MicroTimestamp")),
        CASE("type='datetime';", "9223372036825200000", "!outside the years",
             NAMED("time.MicroTimestamp")),
        CASE("type='datetime';", "20000", "2024-10-04 00:00:00", NAMED("time.Date")),
        CASE("type='datetime';", "1727973000000", "2024-10-04 00:30:00",
             "'name':'timestamp-millis'"),
        CASE("type='datetime';", "1727973000000000000", "2024-10-04 00:30:00",
             "'name':'timestamp-nanos'"),
        CASE("type='date';", "-1", "1969-12-31"),
        CASE("type='date';", "20241004", "!outside the years"),
        CASE("type='date';", "'45569'", "!could be a date or a count"),
        CASE("type='date'; epoch='s';", "1727973000", "2024-10-04"),
    };
    CHECK_ALL(cases, debezium);
}

TEST(infinity_is_never_an_ordinary_time)
{
    static const struct {
        const char *column, *positive, *negative, *type;
    } spellings[] = {
        {"type='datetime';", "9223372036825200000", "-9223372036832400000", NULL},
        {"type='datetime';", "9223372036825200", "-9223372036832400", NULL},
        {"type='datetime';", "9223372036854775807", "-9223372036854775808", NULL},
        {"type='datetime'; epoch='ns';", "9223372036825200000", "-9223372036832400000", NULL},
        {"type='datetime';", "9223372036825200", "-9223372036832400", NAMED("time.Timestamp")},
        {"type='datetime';", "9223372036854775807", "-9223372036854775808",
         NAMED("time.NanoTimestamp")},
        {"type='datetime';", "-29575808000", "22375808000", NAMED("time.NanoTimestamp")},
        {"type='datetime';", "-2147472692", "-2147472691", NAMED("time.Date")},
        {"type='datetime';", "'infinity'", "'-infinity'", NAMED("time.ZonedTimestamp")},
        {"type='datetime';", "'+294247-01-10T04:00:25.2Z'", "'-290308-12-21T19:59:27.6Z'", NULL},
        {"type='datetime';", "'10000-01-01 00:00:00'", "'0044-03-15 12:00:00 BC'", NULL},
        {"type='date';", "-2147472692", "-2147472691", NULL},
        {"type='date';", "-622191234", "-625821272", NULL},
        {"type='date';", "'-5877611-06-21Z'", "'-5877611-06-22Z'", NULL},
        {"type='date';", "'+292278994-08-16Z'", "'+292269055-12-02Z'", NULL},
    };
    for (size_t i = 0; i < ZD_COUNT(spellings); i++) {
        const char *column = spellings[i].column, *type = spellings[i].type,
                   *nearest = "invalid='nearest';";
        bool is_date = strcmp(column, "type='date';") == 0;
        const conversion cases[] = {
            {column, spellings[i].positive, "!it is infinite", type, NULL},
            {column, spellings[i].negative, "!it is infinite", type, NULL},
            {column, spellings[i].positive, is_date ? "9999-12-31" : "9999-12-31 23:59:59.999999",
             type, nearest},
            {column, spellings[i].negative, is_date ? "0001-01-01" : "0001-01-01 00:00:00", type,
             nearest},
        };
        for (size_t j = 0; j < ZD_COUNT(cases); j++)
            check(&cases[j], debezium);
    }
}

TEST(isostring_times_without_a_schema)
{
    static const conversion cases[] = {
        CASE("type='datetime';", "'2024-10-04T00:30:00Z'", "2024-10-04 08:30:00"),
        CASE("type='datetime'; unit='us';", "'2024-10-04T00:30:00Z'", "2024-10-04 00:30:00"),
        CASE("type='timestamp'; unit='us';", "'2024-10-04T00:30:00Z'", "2024-10-04 00:30:00+08:00"),
        CASE("type='timestamp';", "'2024-10-04Z'", "2024-10-04 00:00:00+08:00"),
        CASE("type='timestamp';", "'2024-10-04T00:30:00Z'", "2024-10-04 08:30:00+08:00"),
        CASE("type='datetime'; timezone='UTC';", "'2024-10-04T00:30:00Z'", "2024-10-04 08:30:00"),
        CASE("type='datetime'; epoch='s';", "'2024-10-04T00:30:00Z'", "2024-10-04 08:30:00"),
        CASE("type='datetime';", "'2024-10-04T00:30:00+01:00'", "2024-10-04 07:30:00"),
        CASE("type='datetime';", "'2024-10-04T00:30:00Z'", "2024-10-04 08:30:00",
             NAMED("time.ZonedTimestamp")),
    };
    CHECK_ALL(cases, debezium);
}

TEST(what_a_type_cannot_hold_goes_as_invalid_says)
{
    static const conversion cases[] = {
        CASE("type='int'; invalid='null';", "12.5", "NULL"),
        CASE("type='int'; invalid='null';", "12", "12"),
        CASE("type='int';", "'x'", "NULL", .setting = "invalid='null';"),
        CASE("type='int'; invalid='reject';", "'x'", "!not a number", .setting = "invalid='null';"),
        CASE("type='int'; invalid='nearest';", "-12.5", "-13"),
        CASE("type='int'; invalid='nearest';", "2147483648", "NULL"),
        CASE("type='decimal(4,2)'; invalid='nearest';", "1.0049", "1.00"),
        CASE("type='decimal(4,2)'; invalid='nearest';", "1.005", "1.01"),
        CASE("type='decimal(4,2)'; invalid='nearest';", "99.995", "NULL"),
        CASE("type='decimal(4,2)'; invalid='nearest';", "'NAN'", "NULL"),
        CASE("type='double'; invalid='nearest';", "1e-999", "0"),
        CASE("type='double'; invalid='nearest';", "1e999", "NULL"),
        CASE("type='boolean'; invalid='nearest';", "2", "NULL"),
        CASE("type='date'; invalid='nearest';", "'2019-00-07'", "NULL"),
        CASE("type='date'; invalid='nearest';", "'2024-10-04 23:00'", "2024-10-04"),
        CASE("type='datetime'; invalid='nearest';", "'2024-10-04 00:30:00.9999999'",
             "2024-10-04 00:30:00.999999"),
        CASE("type='datetime'; invalid='nearest';", "1728001800250000999",
             "2024-10-04 00:30:00.250000"),
        CASE("type='datetime'; invalid='nearest'; unit='ns';", "-1", "1969-12-31 23:59:59.999999"),
        CASE("type='datetime'; invalid='null';", "1728001800250000999", "NULL"),
        CASE("type='timestamp'; invalid='nearest';", "'infinity'",
             "9999-12-31 23:59:59.999999+08:00"),
        /* These are good values that need a setting. */
        CASE("type='datetime'; invalid='null';", "10000000000000", "!'unit'"),
        CASE("type='datetime'; invalid='null';", "'04/10/2024'", "!day-first"),
        CASE("type='decimal(10,0)'; invalid='null';", "'1234'", "!decimals = "),
    };
    CHECK_ALL(cases, debezium);
}

TEST(paths)
{
    static const conversion cases[] = {
        CASE("type='long'; path='$.a[1].b';", "'{\\'a\\': [0, {\\'b\\': 7}]}'", "7"),
        CASE("type='string'; path='$.a';", "{'a':{'b': 1}}", "{'b':1}"),
        CASE("type='string'; path='$.a[2]';", "{'a':[1]}", "NULL"),
        CASE("type='string'; path='$.a';", "'not json'", "NULL"),
        CASE("type='string'; path='$.a';", "''", "NULL"),
        CASE("type='string'; path='$.a';", "null", "NULL"),
        CASE("type='long'; path='$';", "' 12 '", "12"),
        CASE("type='long'; path='$';", "'1,2'", "NULL"),
        CASE("type='long'; path='$.a';", "{'a':'x'}", "!can't take 'x'"),
    };
    CHECK_ALL(cases, debezium);
}

TEST(placeholders)
{
    static const conversion cases[] = {
        CASE("type='string';", "'__debezium_unavailable_value'", "ABSENT"),
        CASE("type='long'; path='$.a';", "'__debezium_unavailable_value'", "ABSENT"),
        CASE("type='bytes';", "'X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=='", "ABSENT"),
        CASE("type='string';", "['__debezium_unavailable_value']", "ABSENT"),
        CASE("type='string';", "['b68a35a7-17ad-35b3-af2a-ae46edb4545a']", "ABSENT"),
        CASE("type='string';",
             "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,"
             "95,118,97,108,117,101]",
             "ABSENT"),
        CASE("type='string';", "[95,95]", "[95,95]"),
        CASE("type='string';", "'__debezium_unavailable_value!'", "__debezium_unavailable_value!"),
    };
    CHECK_ALL(cases, debezium);
}

TEST(canal_types)
{
    static const conversion cases[] = {
        CASE("type='string';", "'2'", "it's, (b)", "ENUM(`a`, `it``s, (b)`)"),
        CASE("type='string';", "'1'", "a\\b", "enum(`a\\\\\\\\b`)"),
        CASE("type='string';", "'0'", "", "enum(`a`)"),
        CASE("type='string';", "'a'", "a", "enum(`a`)"),
        CASE("type='string';", "'2'", "2", "enum"),
        CASE("type='string';", "'2'", "!no such label", "enum(`a`)"),
        CASE("type='int';", "'2'", "20", "enum(`10`,`20`)"),
        CASE("type='string';", "'13'", "a,c,d", "set(`a`,`b`,`c`,`d`)"),
        CASE("type='string';", "'0'", "", "set(`a`)"),
        CASE("type='string';", "'3'", "!no such label", "set(`a`)"),
        CASE("type='bytes';", "'\\u0000ÿ\\u0080'", "AP+A", "VARBINARY(20)"),
        CASE("type='bytes';", "'\\u0000ÿ\\u0080'", "AP+A"),
        CASE("type='string';", "'\\u0000ÿ\\u0080'", "AP+A", "blob"),
        CASE("type='string';", "'JSON_REMOVE(@2, `$.a`)'", "!partial update", "json"),
        CASE("type='string';", "'[1, 2]'", "[1, 2]", "JSON"),
        CASE("type='bytes';", "'é'", "w6k=", "varchar(3)"),
        CASE("type='bytes';", "'Ā'", "!U+00FF", "blob"),
        CASE("type='decimal(10,0)';", "'1234'", "1234", "decimal(10,0)"),
    };
    CHECK_ALL(cases, canal);
}

TEST(a_long_value_is_clipped_between_characters)
{
    RIG table = rig_new(KEYED("{name='id'; type='long';}"));
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    for (int i = 0; i < 1000; i++)
        zd_put(&text, zd_slice_of("订"));
    ZD_SCOPED(zd_text_free)
    char *message = zd_format(EVENT("c", "null", "{'id':'%s'}"), zd_buf_text(&text));
    assert_mentions(decode(table, message), "订订...: it is not a number");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers),
        cmocka_unit_test(booleans_and_doubles),
        cmocka_unit_test(strings_and_bytes),
        cmocka_unit_test(decimals_without_a_schema),
        cmocka_unit_test(numbers_with_a_schema),
        cmocka_unit_test(times_as_text),
        cmocka_unit_test(times_as_numbers),
        cmocka_unit_test(infinity_is_never_an_ordinary_time),
        cmocka_unit_test(isostring_times_without_a_schema),
        cmocka_unit_test(what_a_type_cannot_hold_goes_as_invalid_says),
        cmocka_unit_test(paths),
        cmocka_unit_test(placeholders),
        cmocka_unit_test(canal_types),
        cmocka_unit_test(a_long_value_is_clipped_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
