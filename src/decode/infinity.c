/* How PostgreSQL's infinite dates and timestamps are written. Debezium turns them into numbers that
 * overflow on the way, so some have the wrong sign and some look like ordinary times. */
#include "convert.h"

#include "zipperd/base/text.h"

static const struct {
    const char *prefix;
    int sign;
} iso_texts[] = {
    {"-5877611-06-21", +1},  /* a date from the log */
    {"+292269055-12-0", -1}, /* a date from a snapshot, with its era lost */
};

int zd_infinite_days(int64_t days)
{
    switch (days) {
    case -2147472692: /* from the log */
    case -622191234:  /* from a snapshot, where the day depends on the zone of the JVM */
    case -622191233:
        return +1;
    case -2147472691:
    case -625821272:
    case -625821271:
        return -1;
    default:
        return 0;
    }
}

int zd_infinite_count(int64_t count, zd_unit unit)
{
    /* The JDBC driver's constants, which Debezium takes for microseconds. */
    const int64_t positive = 9223372036825200000, negative = -9223372036832400000;
    if (count >= positive || count <= negative)
        return count > 0 ? +1 : -1;
    if (unit != ZD_MICROS && unit != ZD_NANOS)
        return (count == positive / 1000) - (count == negative / 1000);
    /* Older releases multiply them to nanoseconds, which wraps around. */
    if (unit == ZD_NANOS)
        return ((uint64_t)count == (uint64_t)positive * 1000) -
               ((uint64_t)count == (uint64_t)negative * 1000);
    return 0;
}

/* ISO 8601 puts a sign before a year outside 0 to 9999. PostgreSQL writes more digits, or BC. */
static int side_of_far_year(zd_slice text)
{
    size_t start = text.data[0] == '+' || text.data[0] == '-', end = start;
    while (end < text.len && zd_is_digit(text.data[end]))
        end++;
    if (end - start < 4 || text.len - end < strlen("-01-01") || text.data[end] != '-')
        return 0;
    if (text.data[0] == '-' || zd_slice_is(zd_slice_from(text, text.len - 3), " BC"))
        return -1;
    return end - start > 4 && text.data[start] != '0';
}

int zd_infinite_text(zd_slice text)
{
    for (size_t i = 0; i < ZD_COUNT(iso_texts); i++)
        if (zd_slice_starts(text, zd_slice_of(iso_texts[i].prefix)))
            return iso_texts[i].sign;
    int sign = zd_infinite_word(text);
    return sign != 0 ? sign : side_of_far_year(text);
}

int zd_infinite_word(zd_slice text)
{
    return (zd_is_word(text, "infinity") || zd_is_word(text, "+infinity") ||
            zd_is_word(text, "positive_infinity")) -
           (zd_is_word(text, "-infinity") || zd_is_word(text, "negative_infinity"));
}
