/* Clocks, calendar arithmetic, and the parsing and formatting of times. */
#include "zipperd/base/clock.h"

#include "zipperd/base/text.h"

#include <time.h>

/* Dates are counted in years that start in March, so that the leap day comes last. Day 0 of that
 * count is 0000-03-01, and the calendar repeats after 400 years. */
enum { days_to_1970 = 719468, days_in_400_years = 146097, days_in_4_years = 1461 };

static int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * ZD_SECOND + time.tv_nsec / 1000;
}

int64_t zd_now(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t zd_uptime(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int32_t zd_day_of(int64_t wall)
{
    return (int32_t)(wall / ZD_DAY - (wall % ZD_DAY < 0));
}

static int days_before_year(int year)
{
    return 365 * year + year / 4 - year / 100 + year / 400;
}

static int days_before_month(int months_since_march)
{
    return (153 * months_since_march + 2) / 5;
}

static int32_t day_of_date(zd_date date)
{
    return days_before_year(date.year - (date.month < 3)) +
           days_before_month((date.month + 9) % 12) + date.day - 1 - days_to_1970;
}

/* Counting in quarter days gives centuries and years whole lengths, and each leap day its place. */
zd_date zd_date_of(int32_t day)
{
    unsigned quarters = 4 * (unsigned)(day + days_to_1970) + 3;
    unsigned in_century = quarters % days_in_400_years | 3;
    int year = (int)(100 * (quarters / days_in_400_years) + in_century / days_in_4_years);
    int days = (int)(in_century % days_in_4_years / 4);
    int months = (5 * days + 2) / 153, month = months < 10 ? months + 3 : months - 9;
    return (zd_date){year + (month < 3), month, days - days_before_month(months) + 1};
}

static inline int take_number(zd_scan *scan, int digits_min, int digits_max)
{
    int value = 0, digits = 0;
    for (; digits < digits_max && !zd_scan_done(scan) && zd_is_digit(*scan->at); digits++)
        value = value * 10 + (*scan->at++ - '0');
    if (digits < digits_min)
        zd_scan_break(scan);
    return value;
}

static inline int take_date_part(zd_scan *scan, const char *chinese_mark)
{
    if (!zd_take_text(scan, "-") && !zd_take_text(scan, "/") && !zd_take_text(scan, ".") &&
        !zd_take_text(scan, chinese_mark))
        zd_scan_break(scan);
    return take_number(scan, 1, 2);
}

static zd_date take_date(zd_scan *scan)
{
    zd_date date = {.year = take_number(scan, 4, 4)};
    date.month = take_date_part(scan, "年");
    date.day = take_date_part(scan, "月");
    zd_take_text(scan, "日");
    return date;
}

/* Clears *exact if there is a digit past the microseconds. */
static int64_t take_fraction(zd_scan *scan, bool *exact)
{
    int64_t micros = 0;
    for (int64_t worth = ZD_SECOND / 10; !zd_scan_done(scan) && zd_is_digit(*scan->at);
         worth /= 10) {
        int digit = *scan->at++ - '0';
        micros += digit * worth;
        *exact &= worth > 0 || digit == 0;
    }
    return micros;
}

/* -1 if there is no such time of day. */
static int64_t take_time_of_day(zd_scan *scan, bool *exact)
{
    int64_t hour = take_number(scan, 1, 2);
    if (!zd_take_text(scan, ":"))
        zd_scan_break(scan);
    int64_t minute = take_number(scan, 2, 2);
    int64_t second = zd_take_text(scan, ":") ? take_number(scan, 2, 2) : 0;
    int64_t micros =
        zd_take_text(scan, ".") || zd_take_text(scan, ",") ? take_fraction(scan, exact) : 0;

    bool afternoon = zd_take_text(scan, " PM");
    if (afternoon || zd_take_text(scan, " AM")) {
        if (hour < 1 || hour > 12)
            return -1;
        hour = hour % 12 + (afternoon ? 12 : 0);
    }
    if (hour > 23 || minute > 59 || second > 59)
        return -1;
    return ((hour * 60 + minute) * 60 + second) * ZD_SECOND + micros;
}

static int64_t take_offset(zd_scan *scan)
{
    zd_take_text(scan, " ");
    if (zd_take_text(scan, "Z") || zd_take_text(scan, "z") || zd_take_text(scan, "UTC"))
        return 0;
    bool west = zd_take_text(scan, "-");
    if (!west && !zd_take_text(scan, "+"))
        zd_scan_break(scan);
    int64_t hours = take_number(scan, 2, 2);
    int64_t minutes = zd_take_text(scan, ":") || !zd_scan_done(scan) ? take_number(scan, 2, 2) : 0;
    if (hours > 18 || minutes > 59)
        zd_scan_break(scan);
    return (hours * 60 + minutes) * 60 * ZD_SECOND * (west ? -1 : 1);
}

bool zd_starts_with_day_or_month(zd_slice text)
{
    zd_scan scan = zd_scan_of(text);
    take_number(&scan, 1, 2);
    take_date_part(&scan, "月");
    return !scan.broken;
}

static bool date_exists(zd_date date)
{
    return date.year >= 1 && date.month >= 1 && date.month <= 12 && date.day >= 1 &&
           (date.day <= 28 || zd_date_of(day_of_date(date)).month == date.month);
}

bool zd_time_parse_cutting(zd_slice text, zd_written_time *out, zd_error *err)
{
    zd_scan scan = zd_scan_of(text);
    zd_date date = take_date(&scan);
    bool exact = true;
    /* GoldenGate puts a colon between the date and the time. */
    bool timed = zd_take_text(&scan, " ") || zd_take_text(&scan, "T") || zd_take_text(&scan, "t") ||
                 zd_take_text(&scan, ":");
    int64_t time_of_day = timed ? take_time_of_day(&scan, &exact) : 0;
    out->zoned = !zd_scan_done(&scan);
    out->offset = out->zoned ? take_offset(&scan) : 0;

    if (scan.broken || !zd_scan_done(&scan))
        return zd_fail(err, "%s; write it year first, as 2024-10-04 12:17:24",
                       zd_starts_with_day_or_month(text) ? "it could be day-first or month-first"
                                                         : "it is not a date or time");
    if (!date_exists(date) || time_of_day < 0)
        return zd_fail(err, "there is no such date or time");
    out->wall = day_of_date(date) * ZD_DAY + time_of_day;
    out->cut = !exact;
    return true;
}

bool zd_time_parse(zd_slice text, zd_written_time *out, zd_error *err)
{
    return zd_time_parse_cutting(text, out, err) &&
           (!out->cut || zd_fail(err, "it is finer than a microsecond; take it as a string"));
}

bool zd_instant_parse(zd_slice text, const zd_zone *zone, int64_t *out, zd_error *err)
{
    zd_written_time time = {0};
    if (!zd_time_parse(text, &time, err))
        return false;
    *out = time.zoned ? time.wall - time.offset : zd_zone_instant(zone, time.wall);
    return true;
}

/* Prints two digits. The value must be below 100. */
static char *print_pair(char *out, unsigned value)
{
    out[0] = (char)('0' + value / 10);
    out[1] = (char)('0' + value % 10);
    return out + 2;
}

static char *print_part(char *out, char separator, unsigned value)
{
    *out = separator;
    return print_pair(out + 1, value);
}

static char *print_day(char *out, int32_t day)
{
    zd_date date = zd_date_of(day);
    unsigned year = (unsigned)date.year;
    out = print_pair(print_pair(out, year / 100 % 100), year % 100);
    return print_part(print_part(out, '-', (unsigned)date.month), '-', (unsigned)date.day);
}

zd_time_text zd_day_text(int32_t day)
{
    zd_time_text out = {0};
    print_day(out.text, day);
    return out;
}

size_t zd_wall_print(char *out, int64_t wall)
{
    int32_t day = zd_day_of(wall);
    uint64_t since_midnight = (uint64_t)(wall - day * ZD_DAY);
    unsigned seconds = (unsigned)(since_midnight / ZD_SECOND),
             micros = (unsigned)(since_midnight % ZD_SECOND);
    char *at = print_part(print_day(out, day), ' ', seconds / 3600);
    at = print_part(print_part(at, ':', seconds / 60 % 60), ':', seconds % 60);
    if (micros > 0)
        at = print_pair(print_pair(print_part(at, '.', micros / 10000), micros / 100 % 100),
                        micros % 100);
    return (size_t)(at - out);
}

static int pair_at(const char *at)
{
    return 10 * (at[0] - '0') + at[1] - '0';
}

int64_t zd_wall_read(zd_slice text)
{
    const char *at = text.data;
    zd_date date = {100 * pair_at(at) + pair_at(at + 2), pair_at(at + 5), pair_at(at + 8)};
    int64_t seconds = (pair_at(at + 11) * 60 + pair_at(at + 14)) * 60 + pair_at(at + 17);
    int micros = text.len == ZD_WALL_BYTES_MAX
                     ? (pair_at(at + 20) * 100 + pair_at(at + 22)) * 100 + pair_at(at + 24)
                     : 0;
    return day_of_date(date) * ZD_DAY + seconds * ZD_SECOND + micros;
}

zd_time_text zd_wall_text(int64_t wall)
{
    zd_time_text out = {0};
    zd_wall_print(out.text, wall);
    return out;
}
