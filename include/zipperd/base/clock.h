/* Times are microseconds. An instant counts from the Unix epoch. A wall time is a clock's reading,
 * counted as if that clock were UTC. A day counts from 1970-01-01. */
#pragma once

#include "zipperd/base/bytes.h"
#include "zipperd/base/zone.h"

#define ZD_MILLISECOND ((int64_t)1000)
#define ZD_SECOND (1000 * ZD_MILLISECOND)
#define ZD_HOUR (3600 * ZD_SECOND)
#define ZD_DAY (24 * ZD_HOUR)

/* The years 1 to 9999, which every reader can show. */
#define ZD_TIME_MIN (-719162 * ZD_DAY)
#define ZD_TIME_MAX (2932897 * ZD_DAY - 1)
/* An end that is read from a file is open from this wall time on, whatever 'open_end' is. */
#define ZD_START_OF_2099 (47117 * ZD_DAY)

int64_t zd_now(void);
/* A monotonic clock, for measuring durations. */
int64_t zd_uptime(void);

typedef struct {
    int year, month, day;
} zd_date;

int32_t zd_day_of(int64_t wall);
zd_date zd_date_of(int32_t day);

typedef struct {
    int64_t wall;
    bool cut; /* it had digits past the microsecond */
    bool zoned;
    int64_t offset; /* of the zone that the text named, east of UTC */
} zd_written_time;

/* Reads a year-first date, then an optional time of day and zone. err says what is wrong. */
bool zd_time_parse(zd_slice text, zd_written_time *out, zd_error *err);
/* Like zd_time_parse, but drops digits past the microsecond instead of failing. */
bool zd_time_parse_cutting(zd_slice text, zd_written_time *out, zd_error *err);
/* As zd_time_parse, for an instant. Text that names no zone is on the clock of `zone`. */
bool zd_instant_parse(zd_slice text, const zd_zone *zone, int64_t *out, zd_error *err);

/* Whether the text starts like 04/10/2024, which the parsers above reject as ambiguous. */
bool zd_starts_with_day_or_month(zd_slice text);

typedef struct {
    char text[32];
} zd_time_text;

/* "2024-10-04 12:17:24", with six more digits if there is a fraction. */
zd_time_text zd_wall_text(int64_t wall);
/* Writes the text of zd_wall_text to `out`, which must be as large as a zd_time_text. Returns the
 * length. */
size_t zd_wall_print(char *out, int64_t wall);
enum { ZD_WALL_BYTES_MIN = 19, ZD_WALL_BYTES_MAX = 26 };
/* Reads that text back, and checks nothing. It must have at least ZD_WALL_BYTES_MIN bytes. */
int64_t zd_wall_read(zd_slice text);
zd_time_text zd_day_text(int32_t day);
