/* Calendar arithmetic and time zones against libc's, and times as people write them. */
#include "../support/checks.h"
#include "../support/dice.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/zone.h"

#include <stdio.h>
#include <time.h>

static zd_written_time parsed(const char *text)
{
    zd_written_time time = {0};
    zd_error err;
    if (!zd_time_parse(zd_slice_of(text), &time, &err))
        fail_msg("%s: %s", text, err.text);
    return time;
}

TEST(every_day_of_ten_thousand_years_agrees_with_libc)
{
    assert_string_equal(zd_wall_text(ZD_TIME_MIN).text, "0001-01-01 00:00:00");
    assert_string_equal(zd_wall_text(ZD_TIME_MAX).text, "9999-12-31 23:59:59.999999");
    for (int32_t day = zd_day_of(ZD_TIME_MIN); day <= zd_day_of(ZD_TIME_MAX); day++) {
        struct tm want;
        gmtime_r(&(time_t){(time_t)day * 86400}, &want);
        zd_date got = zd_date_of(day);
        if (got.year != want.tm_year + 1900 || got.month != want.tm_mon + 1 ||
            got.day != want.tm_mday || parsed(zd_day_text(day).text).wall != day * ZD_DAY)
            fail_msg("day %d is not %s", day, zd_day_text(day).text);
    }
}

TEST(times_print_as_libc_prints_them_and_read_back)
{
    dice luck = dice_for(0);
    for (int i = 0; i < 50000; i++) {
        uint64_t seconds_in_all = (uint64_t)(ZD_TIME_MAX - ZD_TIME_MIN) / ZD_SECOND;
        time_t second = ZD_TIME_MIN / ZD_SECOND + (time_t)(roll_bits(&luck) % seconds_in_all);
        int micros = one_in(&luck, 2) ? 0 : roll(&luck, ZD_SECOND);
        struct tm parts;
        gmtime_r(&second, &parts);
        char want[64];
        size_t len = strftime(want, sizeof want, "%4Y-%m-%d %H:%M:%S", &parts);
        if (micros != 0)
            snprintf(want + len, sizeof want - len, ".%06d", micros);

        int64_t wall = second * ZD_SECOND + micros;
        assert_string_equal(zd_wall_text(wall).text, want);
        assert_int_equal(zd_wall_read(zd_slice_of(want)), wall);
        assert_int_equal(parsed(want).wall, wall);
    }
}

TEST(a_day_starts_at_midnight_before_1970_too)
{
    assert_int_equal(zd_day_of(-1), -1);
    assert_int_equal(zd_day_of(-ZD_DAY), -1);
    assert_int_equal(zd_day_of(-ZD_DAY - 1), -2);
    assert_int_equal(zd_day_of(ZD_DAY - 1), 0);
}

TEST(year_first_times_are_read_in_many_spellings)
{
    static const char *const cases[][2] = {
        {"2021-02-04", "2021-02-04 00:00:00"},
        {"2021/2/4 9:05", "2021-02-04 09:05:00"},
        {"2021.2.4 09:05:07", "2021-02-04 09:05:07"},
        {"2021年2月4日 9:05", "2021-02-04 09:05:00"},
        {"2021-02-04T09:05:07.25", "2021-02-04 09:05:07.250000"},
        {"2021-02-04 09:05:07.000001000", "2021-02-04 09:05:07.000001"},
        {"2021/2/4 12:05 AM", "2021-02-04 00:05:00"},
        {"2021/2/4 12:05 PM", "2021-02-04 12:05:00"},
        {"2021/2/4 9:05:07 PM", "2021-02-04 21:05:07"},
        {"2000-02-29", "2000-02-29 00:00:00"},
    };
    for (size_t i = 0; i < ZD_COUNT(cases); i++) {
        assert_string_equal(zd_wall_text(parsed(cases[i][0]).wall).text, cases[i][1]);
        assert_false(parsed(cases[i][0]).zoned);
    }
}

TEST(a_zone_in_the_text_is_an_offset)
{
    static const struct {
        const char *text;
        int minutes;
    } cases[] = {
        {"2021-02-04T09:05:00Z", 0},         {"2021-02-04 09:05:00 UTC", 0},
        {"2021-02-04 09:05:00+08", 480},     {"2021-02-04 09:05:00 +0545", 345},
        {"2021-02-04T09:05:00-03:30", -210},
    };
    for (size_t i = 0; i < ZD_COUNT(cases); i++) {
        zd_written_time time = parsed(cases[i].text);
        assert_true(time.zoned);
        assert_int_equal(time.offset, ZD_SECOND * 60 * cases[i].minutes);
        assert_string_equal(zd_wall_text(time.wall).text, "2021-02-04 09:05:00");
    }
}

static void assert_refused(const char *const *texts, const char *why)
{
    for (; *texts; texts++) {
        zd_written_time time;
        zd_error err;
        if (zd_time_parse(zd_slice_of(*texts), &time, &err))
            fail_msg("\"%s\" was read as %s", *texts, zd_wall_text(time.wall).text);
        assert_string_equal(err.text, why);
    }
}

TEST(what_is_no_exact_time_is_refused_with_its_cause)
{
    assert_refused(
        (const char *[]){"2/4/2021", "04.02.2021 09:05", "21-02-04", NULL},
        "it could be day-first or month-first; write it year first, as 2024-10-04 12:17:24");
    assert_refused((const char *[]){"", "soon", "2021-02", "2021-02-04 9", "2021-02-04 09:5",
                                    "2021-02-04 09:05 CST", "2021-02-04 09:05+25", "12021-02-04",
                                    NULL},
                   "it is not a date or time; write it year first, as 2024-10-04 12:17:24");
    assert_refused((const char *[]){"2023-02-29", "1900-02-29", "2021-04-31", "2021-13-01",
                                    "2021-00-10", "2021-01-00", "2021-01-99", "0000-01-01",
                                    "2021-02-04 24:00", "2021-02-04 09:60", "2021-02-04 09:05:60",
                                    "2021-02-04 13:05 PM", NULL},
                   "there is no such date or time");
    assert_refused((const char *[]){"2021-02-04 09:05:07.0000001", NULL},
                   "it is finer than a microsecond; take it as a string");
}

TEST(zones_agree_with_libc)
{
    static const char *const names[] = {"Asia/Shanghai", "America/New_York", "Australia/Lord_Howe"};
    dice luck = dice_for(0);
    for (size_t i = 0; i < ZD_COUNT(names); i++) {
        const zd_zone *zone = zd_zone_find(names[i]);
        assert_non_null(zone);
        setenv("TZ", names[i], 1);
        tzset();
        for (int n = 0; n < 30000; n++) {
            time_t second = (time_t)(roll_bits(&luck) % 7000000000) - 2800000000;
            int64_t instant = second * ZD_SECOND + roll(&luck, ZD_SECOND);
            struct tm local;
            localtime_r(&second, &local);
            int64_t wall = zd_zone_wall(zone, instant);
            assert_int_equal(wall - instant, local.tm_gmtoff * ZD_SECOND);
            assert_int_equal(zd_zone_instant_near(zone, wall, instant), instant);
        }
    }
    unsetenv("TZ");
}

TEST(a_wall_time_that_came_twice_or_never_has_one_instant)
{
    const zd_zone *zone = zd_zone_find("America/New_York");
    int64_t twice = parsed("2024-11-03 01:30").wall, never = parsed("2024-03-10 02:30").wall;
    assert_int_equal(zd_zone_instant(zone, twice), twice + 4 * ZD_HOUR);
    assert_int_equal(zd_zone_instant_near(zone, twice, twice + ZD_DAY), twice + 5 * ZD_HOUR);
    assert_int_equal(zd_zone_instant(zone, never), never + 5 * ZD_HOUR);
}

TEST(a_zone_is_a_name_or_an_offset)
{
    assert_int_equal(zd_zone_wall(zd_zone_find("+08:00"), 0), 8 * ZD_HOUR);
    assert_int_equal(zd_zone_wall(zd_zone_find("-03:30"), 0), -7 * ZD_HOUR / 2);
    assert_string_equal(zd_zone_name(zd_zone_find("UTC")), "UTC");
    assert_null(zd_zone_find("Asia/Beijing"));
    assert_null(zd_zone_find("+8"));
    assert_null(zd_zone_find("localtime"));
    assert_null(zd_zone_find(""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_day_of_ten_thousand_years_agrees_with_libc),
        cmocka_unit_test(times_print_as_libc_prints_them_and_read_back),
        cmocka_unit_test(a_day_starts_at_midnight_before_1970_too),
        cmocka_unit_test(year_first_times_are_read_in_many_spellings),
        cmocka_unit_test(a_zone_in_the_text_is_an_offset),
        cmocka_unit_test(what_is_no_exact_time_is_refused_with_its_cause),
        cmocka_unit_test(zones_agree_with_libc),
        cmocka_unit_test(a_wall_time_that_came_twice_or_never_has_one_instant),
        cmocka_unit_test(a_zone_is_a_name_or_an_offset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
