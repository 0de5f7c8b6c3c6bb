/* Dates as spreadsheets write them, such as 14.10.2024 or Oct 14, 2024 3:05 pm, rewritten with the
 * year first. */
#include "convert.h"

#include "zipperd/base/text.h"

#include <ctype.h>

static const char *const months[] = {"january",  "february", "march",  "april",     "may",
                                     "june",     "july",     "august", "september", "october",
                                     "november", "december", NULL};
static const char *const weekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                       "friday", "saturday", "sunday",    NULL};

static const struct {
    const char *text, *plain;
} half_days[] = {{"am", " AM"},   {"pm", " PM"},   {"a.m.", " AM"},
                 {"p.m.", " PM"}, {"上午", " AM"}, {"下午", " PM"}};

/* A year, a month or a day. */
typedef struct {
    int value;
    int digits; /* 0 for the name of a month */
} date_part;

static bool is_one_of(char c, const char *marks)
{
    return c != '\0' && strchr(marks, c) != NULL;
}

static void skip_any_of(zd_scan *scan, const char *marks)
{
    while (!zd_scan_done(scan)) {
        if (is_one_of(*scan->at, marks))
            scan->at++;
        else if (!zd_take_text(scan, "\u00a0") && !zd_take_text(scan, "\u202f"))
            break;
    }
}

static bool take_ignoring_case(zd_scan *scan, const char *text)
{
    size_t len = strlen(text);
    bool found = zd_scan_rest(scan).len >= len && zd_is_word((zd_slice){scan->at, len}, text);
    if (found)
        scan->at += len;
    return found;
}

/* Consumes a name, or three or more of its first letters. Returns its index from 1, or 0. */
static int take_name(zd_scan *scan, const char *const *names)
{
    zd_slice word = {scan->at, 0};
    while (word.len < zd_scan_rest(scan).len && isalpha((unsigned char)word.data[word.len]))
        word.len++;
    for (int i = 0; word.len >= 3 && names[i] != NULL; i++)
        if (word.len <= strlen(names[i]) &&
            zd_equal_ignoring_case(word, (zd_slice){names[i], word.len})) {
            scan->at += word.len;
            return i + 1;
        }
    return 0;
}

static bool take_part(zd_scan *scan, date_part *part)
{
    *part = (date_part){.value = take_name(scan, months)};
    if (part->value > 0)
        return true;
    for (; part->digits <= 4 && !zd_scan_done(scan) && zd_is_digit(*scan->at); part->digits++)
        part->value = part->value * 10 + (zd_take_byte(scan) - '0');
    (void)(take_ignoring_case(scan, "st") || take_ignoring_case(scan, "nd") ||
           take_ignoring_case(scan, "rd") || take_ignoring_case(scan, "th") ||
           zd_take_text(scan, "年") || zd_take_text(scan, "月") || zd_take_text(scan, "日"));
    return part->digits == 1 || part->digits == 2 || part->digits == 4;
}

static bool take_parts(zd_scan *scan, date_part parts[3])
{
    take_name(scan, weekdays);
    skip_any_of(scan, " ,");
    for (int i = 0; i < 3; i++) {
        if (i > 0)
            skip_any_of(scan, " ,./-");
        if (!take_part(scan, &parts[i]))
            return false;
    }
    return true;
}

static bool is_day_first(zd_converter *converter, date_part first, date_part second, bool *out,
                         zd_error *err)
{
    if (first.digits == 0 || second.digits == 0) {
        *out = second.digits == 0;
    } else if (first.value > 12 || second.value > 12) {
        *out = first.value > 12;
        converter->notes.notations |= *out ? ZD_SAW_DAY_FIRST : ZD_SAW_MONTH_FIRST;
    } else if (converter->notation->date_order != ZD_DATE_ORDER_UNKNOWN ||
               first.value == second.value) {
        *out = converter->notation->date_order == ZD_DAY_FIRST;
        converter->notes.notations |= first.value != second.value ? ZD_SAW_SETTLED_VALUE : 0;
    } else {
        return zd_refuse_ambiguous(converter,
                                   "it could be day-first or month-first; add --date-order dmy or "
                                   "--date-order mdy, or write it year first",
                                   err);
    }
    return true;
}

static const char *take_half_day(zd_scan *scan)
{
    zd_scan ahead = *scan;
    skip_any_of(&ahead, " ");
    for (size_t i = 0; i < ZD_COUNT(half_days); i++)
        if (take_ignoring_case(&ahead, half_days[i].text)) {
            *scan = ahead;
            return half_days[i].plain;
        }
    return NULL;
}

/* Whatever is not understood is copied, for the parser of times to refuse. */
static void put_time_of_day(zd_buf *out, zd_scan *scan)
{
    (void)(zd_take_text(scan, "T") || zd_take_text(scan, " at "));
    skip_any_of(scan, " ,");
    if (zd_scan_done(scan))
        return;
    const char *half_day = take_half_day(scan);
    skip_any_of(scan, " ");

    zd_slice clock = {scan->at, 0};
    for (; !zd_scan_done(scan) && (zd_is_digit(*scan->at) || is_one_of(*scan->at, ":.,"));
         clock.len++)
        scan->at++;
    zd_put_byte(out, ' ');
    zd_put(out, clock);
    if (half_day == NULL)
        half_day = take_half_day(scan);
    if (half_day != NULL)
        zd_buf_printf(out, "%s%s", clock.len <= 2 ? ":00" : "", half_day);
    zd_put(out, zd_scan_rest(scan));
}

bool zd_normalize_csv_date(zd_converter *converter, zd_slice *text, zd_error *err)
{
    zd_scan scan = zd_scan_of(*text);
    date_part parts[3];
    if (!take_parts(&scan, parts))
        return true;
    bool year_first = parts[0].digits == 4, day_first = false;
    date_part year = parts[year_first ? 0 : 2], first = parts[year_first],
              second = parts[year_first + 1];
    if (first.digits == 4 || second.digits == 4 || (first.digits == 0 && second.digits == 0) ||
        (year_first && second.digits == 0))
        return true;
    if (year.digits != 4)
        return zd_refuse_ambiguous(converter,
                                   "its century is unknown, whatever --date-order says; save the "
                                   "file with four-digit years",
                                   err);
    if (!year_first && !is_day_first(converter, first, second, &day_first, err))
        return false;

    zd_buf *out = &converter->text;
    out->len = 0;
    zd_buf_printf(out, "%04d-%02d-%02d", year.value, day_first ? second.value : first.value,
                  day_first ? first.value : second.value);
    put_time_of_day(out, &scan);
    *text = zd_buf_slice(out);
    return true;
}
