/* The names of types and options in the config, and the rules for column names and listed
 * values. */
#include "settings.h"

#include "zipperd/base/decimal.h"
#include "zipperd/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

const char *const zd_kind_names[] = {"string",  "int",  "long",      "double",   "boolean", "bytes",
                                     "decimal", "date", "timestamp", "datetime", NULL};
const char *const zd_format_names[] = {"auto", "debezium", "canal", "maxwell",
                                       "ogg",  "dms",      "rows",  NULL};
const char *const zd_metadata_names[] = {"$database", "$table",       "$log_time",
                                         "$position", "$transaction", NULL};
const char *const zd_partitioning_names[] = {"day", "month", "ymd", "none", NULL};
const char *const zd_output_names[] = {"zipper", "latest", "changes", "snapshot", NULL};
const char *const zd_codec_names[] = {"null", "deflate", "snappy", "zstd", NULL};
const char *const zd_file_format_names[] = {"avro", "parquet", NULL};

int zd_name_index(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return -1;
}

static bool parse_decimal_size(const char *text, zd_type *out)
{
    char *end = NULL;
    long precision = *text == '(' ? strtol(text + 1, &end, 10) : 0;
    if (precision < 1 || precision > ZD_DECIMAL_DIGITS_MAX)
        return false;
    long scale = *end == ',' ? strtol(end + 1, &end, 10) : 0;
    *out = (zd_type){ZD_DECIMAL, (int)precision, (int)scale};
    return strcmp(end, ")") == 0 && zd_is_digit(end[-1]) && scale >= 0 && scale <= precision;
}

bool zd_type_parse(const char *text, zd_type *out, zd_error *err)
{
    if (strncmp(text, "decimal", strlen("decimal")) == 0)
        return parse_decimal_size(text + strlen("decimal"), out) ||
               zd_fail_usage(
                   err, "the type \"%s\" must be decimal(p,s), with p from 1 to %d and s at most p",
                   text, ZD_DECIMAL_DIGITS_MAX);
    int kind = zd_name_index(zd_kind_names, text);
    *out = (zd_type){.kind = kind < 0 ? ZD_STRING : (zd_kind)kind};
    if (kind >= 0)
        return true;
    const char *close_name = zd_close_name(text, zd_kind_names);
    if (close_name != NULL)
        return zd_fail_usage(err, "unknown type \"%s\"; did you mean \"%s\"?", text, close_name);
    return zd_fail_usage(err,
                         "unknown type \"%s\"; choose from string, int, long, double, boolean, "
                         "bytes, decimal(p,s), date, timestamp and datetime",
                         text);
}

zd_type_text zd_type_name(zd_type type)
{
    zd_type_text name;
    if (type.kind == ZD_DECIMAL)
        (void)snprintf(name.text, sizeof name.text, "decimal(%d,%d)", type.precision, type.scale);
    else
        (void)snprintf(name.text, sizeof name.text, "%s", zd_kind_names[type.kind]);
    return name;
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcasecmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

bool zd_name_is_reserved(const char *name, zd_partitioning partitioning)
{
    return is_among(name, ZD_NAMES("zipper_start_time", "zipper_end_time", "zipper_version",
                                   "zipper_deleted", "zipper_status", "zipper_op", "zipper_time",
                                   "zipper_position", "pt")) ||
           (partitioning == ZD_BY_YMD && is_among(name, ZD_NAMES("year", "month", "day")));
}

bool zd_name_is_valid(const char *name)
{
    for (const char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '_')
            return false;
    return *name != '\0' && !zd_is_digit(*name);
}

static zd_slice plainest_spelling(zd_slice value)
{
    if (zd_equal_ignoring_case(value, zd_slice_of("true")))
        return zd_slice_of("1");
    if (zd_equal_ignoring_case(value, zd_slice_of("false")))
        return zd_slice_of("0");
    if (memchr(value.data, '.', value.len) && zd_is_numeral(value)) {
        while (value.data[value.len - 1] == '0')
            value.len--;
        value.len -= value.data[value.len - 1] == '.';
    }
    return value;
}

bool zd_values_include(zd_texts values, zd_slice value)
{
    value = plainest_spelling(value);
    ZD_EACH (listed, values)
        if (zd_slice_equal(plainest_spelling(zd_slice_of(*listed)), value))
            return true;
    return false;
}
