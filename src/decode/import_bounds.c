/* A bound that could mean two things is refused, since a wrong guess would move history. */
#include "import_bounds.h"

#include "zipperd/base/clock.h"

#include <stdio.h>

enum { date_digits = 8, time_digits = 14 };

typedef struct {
    zd_written_time written;
    bool is_date;
    bool is_endless; /* it is null, or is later than any date */
} bound;

static size_t count_digits(zd_slice text)
{
    size_t count = 0;
    while (count < text.len && zd_is_digit(text.data[count]))
        count++;
    return count;
}

/* Hive's shell prints a null as NULL. */
static bool is_null(zd_slice text)
{
    return text.len == 0 || zd_is_word(text, "null") || zd_slice_is(text, "\\N");
}

/* The year 9999 stands for no end even with a month and a day that do not exist. */
static bool is_after_all_dates(zd_slice text)
{
    size_t digits = count_digits(text);
    bool starts_with_year = digits == 4 || digits == date_digits || digits == time_digits;
    return (starts_with_year && zd_slice_starts(text, zd_slice_of("9999"))) ||
           zd_infinite_text(text) > 0;
}

static bool has_time_of_day(zd_slice text)
{
    const char *colon = memchr(text.data, ':', text.len);
    /* A date's zone has a colon too, as in 2024-10-04+08:00. */
    return colon != NULL && !(colon - text.data > 3 && (colon[-3] == '+' || colon[-3] == '-'));
}

/* Rewrites 20241004 and 20241004121724 with separators. */
static bool separate_digits(zd_slice *text, zd_time_text *scratch, zd_error *err)
{
    const char *c = text->data;
    if (text->len != date_digits && text->len != time_digits)
        return zd_fail(err, "it could be a date or a count; write it as 2024-10-04 12:17:24, "
                            "20241004 or 20241004121724");
    int len = snprintf(scratch->text, sizeof scratch->text, "%.4s-%.2s-%.2s", c, c + 4, c + 6);
    if (text->len == time_digits)
        (void)snprintf(scratch->text + len, sizeof scratch->text - (size_t)len, " %.2s:%.2s:%.2s",
                       c + 8, c + 10, c + 12);
    *text = zd_slice_of(scratch->text);
    return true;
}

static bool read_bound(zd_converter *converter, const zd_json *value, bound *out, zd_error *err)
{
    zd_slice text = zd_trim(zd_json_text(value));
    if (zd_json_is_nested(value))
        return zd_fail(err, "it is not a date or time");
    *out = (bound){.is_endless = is_null(text) || is_after_all_dates(text)};
    if (out->is_endless)
        return true;
    zd_time_text separated;
    if (count_digits(text) == text.len && !separate_digits(&text, &separated, err))
        return false;
    if (!zd_time_parse_cutting(text, &out->written, err) &&
        !(zd_normalize_csv_date(converter, &text, err) &&
          zd_time_parse_cutting(text, &out->written, err)))
        return false;
    out->is_date = !has_time_of_day(text);
    return true;
}

/* Bounds that are shown as wall times are the same whichever instant an hour that repeats means. A
 * day starts when the clock first shows it. */
static bool find_instant(const zd_table *table, const bound *time, int64_t *out, zd_error *err)
{
    int64_t wall = time->written.wall;
    *out = time->written.zoned ? wall - time->written.offset : zd_zone_instant(table->zone, wall);
    if (*out < ZD_TIME_MIN || zd_zone_wall(table->zone, *out) < ZD_TIME_MIN)
        return zd_fail(err, "it is before the year 1 in UTC or on the table's clock");
    if (time->written.zoned || wall % ZD_DAY == 0)
        return true;
    if (zd_zone_wall(table->zone, *out) != wall)
        return zd_fail(err, "the clock of %s skipped that time; export it with its offset",
                       zd_zone_name(table->zone));
    return zd_bound_kind(table) != ZD_TIMESTAMP ||
           zd_zone_instant_near(table->zone, wall, wall + ZD_DAY) == *out ||
           zd_fail(err, "the clock of %s showed that time twice; export it with its offset",
                   zd_zone_name(table->zone));
}

static bool is_past_open_end(const zd_table *table, int64_t instant)
{
    return !table->open_end_null && instant >= table->open_end;
}

/* An instant counts as written and on the table's clock, so that 2099 is open in either. */
static bool is_open(const zd_table *table, const bound *time)
{
    const zd_written_time *written = &time->written;
    return time->is_endless || written->wall >= ZD_START_OF_2099 ||
           (written->zoned &&
            zd_zone_wall(table->zone, written->wall - written->offset) >= ZD_START_OF_2099);
}

/* A start of 0001-01-01 says that the version has always been there. On a clock that is ahead of
 * UTC, it lies before the year 1, so it becomes the earliest time that there is. */
static bool is_first_day(const bound *time)
{
    return time->written.wall == ZD_TIME_MIN;
}

static bool read_start(zd_converter *converter, const zd_json *value, int64_t *out, zd_error *err)
{
    const zd_table *table = converter->table;
    bound start;
    if (!zd_json_is_nested(value) && is_null(zd_trim(zd_json_text(value))))
        return zd_fail(err, "a version needs a start; fill it in, and import the row again");
    if (!read_bound(converter, value, &start, err))
        return false;
    if (is_first_day(&start)) {
        *out = ZD_MAX(ZD_TIME_MIN, zd_zone_instant(table->zone, ZD_TIME_MIN));
        return true;
    }
    if (!is_open(table, &start) && !find_instant(table, &start, out, err))
        return false;
    return (!is_open(table, &start) && !is_past_open_end(table, *out)) ||
           zd_fail(err, "a version starts before 2099, and before the table's 'open_end'");
}

/* The precision of the time: a second, a millisecond or a microsecond. */
static int64_t last_unit_of(int64_t time)
{
    return time % ZD_SECOND == 0 ? ZD_SECOND : time % ZD_MILLISECOND == 0 ? ZD_MILLISECOND : 1;
}

static bool read_end(zd_converter *converter, const zd_json *value, bool is_inclusive,
                     zd_stored_version *out, zd_error *err)
{
    const zd_table *table = converter->table;
    bound end;
    if (!read_bound(converter, value, &end, err))
        return false;
    if ((out->open = is_open(table, &end)))
        return true;
    if (is_inclusive && end.is_date)
        end.written.wall += ZD_DAY;
    if (!find_instant(table, &end, &out->end, err))
        return false;
    if (is_inclusive && !end.is_date)
        out->end += last_unit_of(out->end);
    out->open = is_past_open_end(table, out->end);
    return true;
}

static bool fail_within_field(const char *role, const zd_json *value, zd_error *err)
{
    return zd_fail_within(err, "the %s \"%.*s\" can't be %s", role, ZD_SHOW(value->key),
                          zd_show(value).text);
}

bool zd_read_import_bounds(zd_converter *converter, const zd_import_plan *plan, zd_change *out,
                           zd_error *err)
{
    const zd_json *start = plan->version_fields[ZD_START_FIELD],
                  *end = plan->version_fields[ZD_END_FIELD];
    if (start == NULL || end == NULL)
        return zd_fail(err, "the row has no field \"%s\"; check --start and --end",
                       start ? plan->bounds.end : plan->bounds.start);
    if (!read_start(converter, start, &out->log_time, err))
        return fail_within_field("start", start, err);
    if (!read_end(converter, end, plan->bounds.end_inclusive, &out->version, err))
        return fail_within_field("end", end, err);
    /* An inclusive end belongs to its version, which can't then be empty. */
    return out->version.open || out->version.end >= out->log_time + plan->bounds.end_inclusive ||
           zd_fail(err,
                   "its end, %s, is before its start, %s; correct the row, and import it again",
                   zd_show(end).text, zd_show(start).text);
}
