/* Values for date, timestamp and datetime columns. */
#include "convert.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

/* How far the time at which a row says it was modified may be from its log time. */
static const int64_t clock_error_max = 60 * ZD_SECOND;

typedef struct {
    int64_t time;    /* may lie outside the years 1 to 9999 */
    bool is_instant; /* false for a wall time in the column's time zone */
    bool cut;        /* the source had digits past the microsecond */
} moment;

/* Returns the value that represents infinity, and any time that overflows. */
static int64_t out_of_range(int sign)
{
    return sign < 0 ? INT64_MIN : INT64_MAX;
}

static bool in_range(int64_t time)
{
    return time >= ZD_TIME_MIN && time <= ZD_TIME_MAX;
}

/* The power of ten that a number reaches: 0 below 10, 1 below 100, and so on. */
static int magnitude(zd_decimal number)
{
    int power = -number.scale;
    for (zd_int128 next = 10; next <= number.unscaled || -next >= number.unscaled; power++)
        if (__builtin_mul_overflow(next, 10, &next))
            return power + 1;
    return power;
}

/* Milliseconds reach 10^13 in 2286. Microseconds reached 10^15, and nanoseconds 10^18, in 2001. */
static bool guess_unit(zd_converter *converter, zd_decimal number, zd_unit *unit, zd_error *err)
{
    bool is_millis = number.scale >= 0 && number.unscaled >= 0 && number.unscaled < 10000000000000;
    int power = is_millis ? 0 : magnitude(number);
    *unit = power < 13 ? ZD_MILLIS : power < 18 ? ZD_MICROS : ZD_NANOS;
    return power < 13 || power >= 15 ||
           zd_refuse_ambiguous(
               converter, "it could count milliseconds or microseconds; set the column's 'unit'",
               err);
}

static bool count_days(zd_decimal number, moment *out, zd_error *err)
{
    if (number.scale > 0)
        return zd_fail(err, "it is not a whole number of days; set the column's 'epoch' or 'unit'");
    int64_t days;
    if (!zd_decimal_to_long(number, 0, &days) || __builtin_mul_overflow(days, ZD_DAY, &out->time))
        out->time = out_of_range(number.unscaled < 0 ? -1 : 1);
    return true;
}

static void count_units(zd_decimal number, zd_unit unit, moment *out)
{
    static const int digits_to_micros[] = {
        [ZD_SECONDS] = 6, [ZD_MILLIS] = 3, [ZD_MICROS] = 0, [ZD_NANOS] = -3};
    int scale = digits_to_micros[unit];
    if (zd_decimal_to_long(number, scale, &out->time))
        return;
    out->cut = zd_decimal_to_long(zd_decimal_floor(number, scale), scale, &out->time);
    if (!out->cut)
        out->time = out_of_range(number.unscaled < 0 ? -1 : 1);
}

static bool read_number(zd_converter *converter, const zd_column *column, zd_decimal number,
                        bool is_text, const zd_encoding *encoding, moment *out, zd_error *err)
{
    zd_form form = column->epoch != ZD_NO_UNIT ? ZD_AS_WRITTEN : encoding->form;
    bool typed_count = form == ZD_AS_WALL_COUNT || form == ZD_AS_INSTANT_COUNT;
    zd_unit unit = column->epoch != ZD_NO_UNIT ? column->epoch
                   : typed_count               ? encoding->unit
                                               : column->unit;
    bool in_days = form == ZD_AS_DAYS || (unit == ZD_NO_UNIT && column->type.kind == ZD_DATE);
    out->is_instant = column->epoch != ZD_NO_UNIT || form == ZD_AS_INSTANT_COUNT;

    int64_t count;
    int infinite = !zd_decimal_to_long(number, 0, &count) ? 0
                   : in_days                              ? zd_infinite_days(count)
                                                          : zd_infinite_count(count, unit);
    if (infinite != 0) {
        out->time = out_of_range(infinite);
        return true;
    }
    /* Text such as 20241004 is probably a date, but as a count it would be a time in 1970. */
    if (is_text && unit == ZD_NO_UNIT && form != ZD_AS_DAYS && magnitude(number) < 12)
        return zd_refuse_ambiguous(
            converter,
            "it could be a date or a count; write it as 2024-10-04 12:17:24, "
            "or set the column's 'epoch' or 'unit'",
            err);
    if (in_days)
        return count_days(number, out, err);
    if (unit == ZD_NO_UNIT && !guess_unit(converter, number, &unit, err))
        return false;
    count_units(number, unit, out);
    return true;
}

/* Only Debezium's isostring mode writes a date in the form 2024-10-04Z. */
static bool is_iso_date(zd_slice text)
{
    zd_written_time written;
    zd_error ignored;
    return text.len == strlen("2024-10-04Z") && text.data[text.len - 1] == 'Z' &&
           zd_time_parse(text, &written, &ignored);
}

static bool has_iso_date(const zd_json *row)
{
    if (row != NULL)
        ZD_JSON_EACH (field, row)
            if (is_iso_date(field->text))
                return true;
    return false;
}

static bool is_time_column(const zd_table *table, const zd_column *column)
{
    return table->time != ZD_NO_COLUMN && column == &table->columns.items[table->time] &&
           !column->in_key;
}

/* Debezium's isostring mode ends a wall clock with Z, just as all its modes end an instant. With no
 * schema, it is an instant unless the column, the row or the log time says otherwise. */
static bool is_wall_text(const zd_converter *converter, const zd_column *column, zd_slice text,
                         int64_t wall, zd_form form)
{
    /* DMS also ends both with Z, and never sends types, so only the column's type can decide. */
    if (converter->producer == ZD_BY_DMS)
        return column->type.kind == ZD_DATETIME && text.data[text.len - 1] == 'Z';
    if (form != ZD_AS_UNTYPED_DEBEZIUM || text.data[text.len - 1] != 'Z')
        return form == ZD_AS_WALL_TEXT;
    if (is_iso_date(text) || column->unit != ZD_NO_UNIT)
        return true;
    if (column->epoch != ZD_NO_UNIT || column->in_key)
        return false;
    int64_t logged = converter->log_time;
    if (is_time_column(converter->table, column)) {
        if (llabs(wall - logged) < clock_error_max)
            return false;
        if (llabs(zd_zone_instant_near(column->zone, wall, logged) - logged) < clock_error_max)
            return true;
    }
    return column->type.kind == ZD_DATETIME && has_iso_date(converter->row);
}

static bool parse_text(zd_converter *converter, zd_slice text, zd_written_time *out, zd_error *err)
{
    if (zd_time_parse_cutting(text, out, err))
        return true;
    if (converter->notation != NULL)
        return zd_normalize_csv_date(converter, &text, err) &&
               zd_time_parse_cutting(text, out, err);
    converter->ambiguous = zd_starts_with_day_or_month(text);
    return false;
}

static bool read_text(zd_converter *converter, const zd_column *column, zd_slice text,
                      const zd_encoding *encoding, moment *out, zd_error *err)
{
    zd_written_time written;
    if (!parse_text(converter, text, &written, err)) {
        int infinite = zd_infinite_text(text);
        out->time = out_of_range(infinite);
        return infinite != 0;
    }
    /* A date is the same day everywhere, whatever zone is written after it. */
    bool is_date = column->type.kind == ZD_DATE && written.wall % ZD_DAY == 0;
    out->is_instant = written.zoned && !is_date &&
                      !is_wall_text(converter, column, text, written.wall, encoding->form);
    out->time = written.wall - (out->is_instant ? written.offset : 0);
    out->cut = written.cut;
    return true;
}

/* If a wall time occurred twice, this picks the first occurrence, unless the change was logged near
 * the second one. The log time is evidence only for the column that says when the row was modified.
 * Any other column, especially a key, must convert the same way in every later change. */
static int64_t instant_of(const zd_converter *converter, const zd_column *column, moment when)
{
    if (when.is_instant)
        return when.time;
    if (is_time_column(converter->table, column)) {
        int64_t nearest = zd_zone_instant_near(column->zone, when.time, converter->log_time);
        if (llabs(nearest - converter->log_time) < ZD_HOUR)
            return nearest;
    }
    return zd_zone_instant(column->zone, when.time);
}

/* A wall time that needs no zone conversion is kept as it is, even if the clock skipped it. */
static int64_t wall_of(const zd_converter *converter, const zd_column *column, moment when)
{
    const zd_zone *zone = converter->table->zone;
    bool is_date = column->type.kind == ZD_DATE && when.time % ZD_DAY == 0;
    if (!when.is_instant && (column->zone == zone || is_date))
        return when.time;
    return zd_zone_wall(zone, instant_of(converter, column, when));
}

/* An instant must lie in the years 1 to 9999 both in UTC and in the table's time zone. */
static int64_t end_of_range(zd_kind kind, const zd_zone *zone, bool upper)
{
    int64_t end = upper ? ZD_TIME_MAX : ZD_TIME_MIN;
    if (kind != ZD_TIMESTAMP)
        return end;
    int64_t local = zd_zone_instant(zone, end);
    return in_range(local) ? local : end;
}

static bool put_moment(zd_converter *converter, const zd_column *column, moment when, zd_buf *cell,
                       zd_error *err)
{
    zd_kind kind = column->type.kind;
    int64_t time = !in_range(when.time)   ? when.time
                   : kind == ZD_TIMESTAMP ? instant_of(converter, column, when)
                                          : wall_of(converter, column, when);
    if (!in_range(time)) {
        if (!zd_may_approximate(converter, column))
            return zd_fail(err, "it is infinite or outside the years 1 to 9999; check 'unit' or "
                                "'epoch', set invalid = \"nearest\", or take it as a string");
        time = end_of_range(kind, converter->table->zone, time > 0);
    }
    if (when.cut && !zd_may_approximate(converter, column))
        return zd_fail(err, "it is finer than a microsecond; set invalid = \"nearest\", or take it "
                            "as a string");

    /* Setting a unit on a date column asks to drop the time of day. Without a unit, dropping it
     * would lose data silently. */
    bool has_unit = column->epoch != ZD_NO_UNIT || column->unit != ZD_NO_UNIT;
    if (kind == ZD_DATE && time % ZD_DAY != 0 && !has_unit &&
        !zd_may_approximate(converter, column))
        return zd_fail(err, "it has a time of day; take it as a datetime or a timestamp");

    if (kind == ZD_DATETIME)
        zd_cell_put_wall(cell, time);
    else
        zd_cell_put_long(cell, kind == ZD_DATE ? zd_day_of(time) : time);
    return true;
}

static bool is_zero_date(zd_slice text)
{
    if (!zd_slice_starts(text, zd_slice_of("0000-00-00")))
        return false;
    for (size_t i = 0; i < text.len; i++)
        if (!strchr("0-:. TZ", text.data[i]))
            return false;
    return true;
}

bool zd_convert_time(zd_converter *converter, const zd_column *column, const zd_json *value,
                     const zd_encoding *encoding, zd_buf *cell, zd_error *err)
{
    if (is_zero_date(value->text)) {
        zd_put_byte(cell, ZD_CELL_NULL);
        return true;
    }
    zd_decimal number;
    moment when = {0};
    bool read = zd_decimal_parse(value->text, &number)
                    ? read_number(converter, column, number, value->type == ZD_JSON_STRING,
                                  encoding, &when, err)
                    : read_text(converter, column, value->text, encoding, &when, err);
    return read && put_moment(converter, column, when, cell, err);
}
