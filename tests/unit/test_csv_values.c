/* Dates and numbers as spreadsheets write them. */
#include "decoding.h"

typedef struct {
    const char *type, *written;
    const char *want; /* the value or, after "!", a part of the reason for refusing it */
} reading;

static void check(const reading *test, zd_notation notation, const char *setting)
{
    ZD_SCOPED(zd_text_free)
    char *settings = zd_format(KEYED("{name='id'; type='long';}, {name='at'; type='date';}, "
                                     "{name='v'; type='%s';}") "time='at'; %s",
                               test->type, setting),
         *row = zd_format("{'id':'1','at':'2024-10-04','v':'%s'}", test->written);
    RIG table = rig_new(settings);
    const char *said = decode_as(
        table, (zd_message){.csv_row = true, .notation = notation, .only_row = ZD_ANY_ROW}, row);
    const char *value = strrchr(said, '|');
    bool right = test->want[0] == '!'
                     ? strstr(said, "row 0 value: ") && strstr(said, test->want + 1)
                     : value != NULL && strcmp(value + 1, test->want) == 0;
    if (!right)
        fail_msg("%s of %s gave \"%s\", not \"%s\"", test->type, test->written, said, test->want);
}

#define CHECK_ALL(cases, ...)                    \
    for (size_t i = 0; i < ZD_COUNT(cases); i++) \
    check(&(cases)[i], (zd_notation){__VA_ARGS__}, "")

TEST(a_date_that_reads_one_way_needs_no_option)
{
    static const reading cases[] = {
        {"date", "14.10.2024", "2024-10-14"},
        {"date", "10/14/2024", "2024-10-14"},
        {"date", "4/4/2024", "2024-04-04"},
        {"date", "4-Oct-2024", "2024-10-04"},
        {"date", "Sept. 4, 2024", "2024-09-04"},
        {"date", "Friday, October 4th, 2024", "2024-10-04"},
        {"date", "2024年10月4日", "2024-10-04"},
        {"datetime", "10/14/2024 12:05 AM", "2024-10-14 00:05:00"},
        {"datetime", "Oct 4, 2024 at 3 pm", "2024-10-04 15:00:00"},
        {"datetime", "2024/10/4 下午3:05:06", "2024-10-04 15:05:06"},
        {"timestamp", "14.10.2024 15:05:06 +02:00", "2024-10-14 21:05:06+08:00"},
        {"date", "31.02.2024", "!31.02.2024"},
        {"date", "14/14/2024", "!14/14/2024"},
        {"date", "14/10/24", "!century"},
        {"string", "14.10.2024", "14.10.2024"},
    };
    CHECK_ALL(cases, 0);
    CHECK_ALL(cases, .date_order = ZD_DAY_FIRST);
    CHECK_ALL(cases, .date_order = ZD_MONTH_FIRST);
}

TEST(the_date_order_settles_the_others)
{
    check(&(reading){"date", "04/10/2024", "!--date-order dmy or --date-order mdy"},
          (zd_notation){0}, "");
    check(&(reading){"date", "04/10/2024", "2024-10-04"}, (zd_notation){.date_order = ZD_DAY_FIRST},
          "");
    check(&(reading){"date", "04/10/2024", "2024-04-10"},
          (zd_notation){.date_order = ZD_MONTH_FIRST}, "");
}

TEST(a_number_that_reads_one_way_needs_no_option)
{
    static const reading cases[] = {
        {"decimal(9,2)", "1,234.50", "1234.50"},
        {"decimal(9,2)", "1.234,50", "1234.50"},
        {"decimal(9,2)", "1\u202f234,5", "1234.50"},
        {"decimal(9,2)", "1`234.5", "1234.50"},
        {"decimal(9,2)", "12,34,567.5", "1234567.50"},
        {"decimal(9,2)", "(12.50)", "-12.50"},
        {"decimal(9,2)", "\u221212,5", "-12.50"},
        {"decimal(9,3)", "0,125", "0.125"},
        {"long", "1.234.567", "1234567"},
        {"long", "1,23,4", "!not a number"},
        {"long", "1.23457E+11", "!dropped its last digits"},
        {"string", "1,234.50", "1,234.50"},
    };
    CHECK_ALL(cases, 0);
    CHECK_ALL(cases, .decimal_mark = ZD_DECIMAL_COMMA);
    CHECK_ALL(cases, .decimal_mark = ZD_DECIMAL_POINT);
}

TEST(the_decimal_mark_settles_the_others)
{
    static const reading unknown[] = {{"decimal(9,3)", "1,234", "!--decimal-comma"},
                                      {"decimal(9,3)", "1.234", "1.234"},
                                      {"long", "1,234", "1234"}},
                         semicolons[] = {{"long", "1,234", "!--decimal-comma"},
                                         {"decimal(9,2)", "1.230", "!--decimal-comma"}},
                         comma[] = {{"decimal(9,3)", "1,234", "1.234"}, {"long", "1.234", "1234"}},
                         point[] = {{"decimal(9,3)", "1,234", "1234.000"}};
    CHECK_ALL(unknown, 0);
    CHECK_ALL(semicolons, .semicolons = true);
    CHECK_ALL(comma, .decimal_mark = ZD_DECIMAL_COMMA);
    CHECK_ALL(point, .decimal_mark = ZD_DECIMAL_POINT);
}

TEST(invalid_does_not_hide_a_value_that_needs_an_option)
{
    static const reading cases[] = {{"date", "04/10/2024", "!--date-order"},
                                    {"double", "1,234", "!--decimal-comma"},
                                    {"date", "31.02.2024", "NULL"}};
    for (size_t i = 0; i < ZD_COUNT(cases); i++)
        check(&cases[i], (zd_notation){0}, "invalid='null';");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_date_that_reads_one_way_needs_no_option),
        cmocka_unit_test(the_date_order_settles_the_others),
        cmocka_unit_test(a_number_that_reads_one_way_needs_no_option),
        cmocka_unit_test(the_decimal_mark_settles_the_others),
        cmocka_unit_test(invalid_does_not_hide_a_value_that_needs_an_option),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
