/* Converts source values to cells. A value that does not fit is handled as the column's `invalid`
 * setting says. */
#pragma once

#include "zipperd/decode/notation.h"
#include "zipperd/json/json.h"
#include "zipperd/schema/cell.h"

/* Whose conventions a value follows. Maxwell has none of its own. */
typedef enum {
    ZD_BY_ANYONE,
    ZD_BY_DEBEZIUM,
    ZD_BY_CANAL,
    ZD_BY_GOLDENGATE,
    ZD_BY_DMS
} zd_value_dialect;

/* How a value is encoded, according to the types in the message. */
typedef enum {
    ZD_AS_WRITTEN,
    ZD_AS_UNTYPED_DEBEZIUM, /* no schema came with it, so a decimal may be base64 */
    ZD_AS_UNSCALED,         /* base64 of an integer; `detail` is the scale */
    ZD_AS_SCALE_AND_VALUE,  /* an object of both */
    ZD_AS_BITS,             /* base64, the lowest byte first */
    ZD_AS_DAYS,
    ZD_AS_WALL_COUNT,    /* a count of `unit` */
    ZD_AS_INSTANT_COUNT, /* likewise */
    ZD_AS_WALL_TEXT,     /* a wall time, whose trailing Z does not mean UTC */
    ZD_AS_UNTYPED_CANAL,
    ZD_AS_CANAL_TEXT,
    ZD_AS_CODE_POINTS, /* one code point for each byte */
    ZD_AS_ORDINAL,     /* `detail` lists the labels */
    ZD_AS_MASK,        /* likewise */
} zd_form;

typedef struct {
    zd_form form;
    zd_unit unit;
    zd_slice detail;
    bool is_json; /* the source column holds JSON, whose spacing means nothing */
    /* A time of day that is counted in another unit than microseconds. Only a column that learns
     * its type converts it. */
    enum { ZD_NEEDS_NO_SCALING, ZD_MILLIS_OF_DAY, ZD_NANOS_OF_DAY } time_of_day;
} zd_encoding;

/* `field` is an entry in a Connect schema's list, or NULL. */
zd_encoding zd_connect_encoding(const zd_json *field, zd_value_dialect producer);
/* `type` is a member of mysqlType, or NULL. */
zd_encoding zd_mysql_encoding(const zd_json *type);
/* The type that a Connect field or a mysqlType gives the value. With neither, it is not known. */
zd_source_type zd_declared_type(const zd_json *declared, const zd_json *value,
                                const zd_encoding *encoding);
/* A long, a double or a boolean where that holds the value exactly, and otherwise a string. */
zd_source_type zd_json_value_type(const zd_json *value);
/* Whether Debezium wrote this in place of a value that the log left out. */
bool zd_is_placeholder(const zd_json *value);

#define ZD_PLACEHOLDER "__debezium_unavailable_value"

/* A quick filter: no encoding of the placeholder is shorter than its plain text. */
static inline bool zd_may_be_placeholder(const zd_json *value)
{
    return value->span > 1 || value->text.len >= strlen(ZD_PLACEHOLDER);
}

/* To initialize a converter, zero it and set `table`. */
typedef struct {
    const zd_table *table;
    const zd_notation *notation; /* NULL unless the row is from CSV */
    zd_value_dialect producer;
    const zd_json *row;   /* the row that contains the value, or NULL */
    int64_t log_time;     /* of the change, or 0 */
    zd_value_notes notes; /* accumulated since the caller last cleared them */

    bool ambiguous;    /* the current value needs a setting, so `invalid` does not apply */
    bool is_masking;   /* the current value is masked, so no error may quote it */
    bool approximated; /* the current value became the nearest that its column holds */
    zd_buf text, other_text, bytes; /* working memory */
    zd_json decoded;                /* a value rewritten in `text` */
} zd_converter;

void zd_converter_free(zd_converter *converter);
/* Appends a cell, which is masked if the column has a mask. err names the column, and the value
 * unless that is masked. */
bool zd_convert(zd_converter *converter, const zd_column *column, const zd_json *value,
                const zd_encoding *encoding, zd_buf *cell, zd_error *err);

/* A fast path of zd_convert, for text and whole numbers that need no decoding. Returns false for
 * other values. It is not for a masked column. */
static inline bool zd_convert_plainly(const zd_converter *converter, zd_kind kind,
                                      const zd_json *value, const zd_encoding *encoding,
                                      zd_buf *cell)
{
    int64_t number;
    zd_form form = encoding->form;
    if ((value->type != ZD_JSON_STRING && value->type != ZD_JSON_NUMBER) || encoding->is_json ||
        (form != ZD_AS_WRITTEN && form != ZD_AS_UNTYPED_DEBEZIUM && form != ZD_AS_CANAL_TEXT))
        return false;
    if (kind == ZD_STRING)
        zd_cell_put_bytes(cell, value->text);
    else if (kind == ZD_LONG && converter->notation == NULL && zd_parse_long(value->text, &number))
        zd_cell_put_long(cell, number);
    else
        return false;
    return true;
}

typedef struct {
    char text[208];
} zd_shown;

/* A value as JSON, clipped, for a message. Accepts NULL. */
zd_shown zd_show(const zd_json *value);

/* The functions below are the steps of zd_convert. Their errors do not name the column or the
 * value. */

/* Whether a value that does not fit its column may be replaced by the nearest one that does. */
bool zd_may_approximate(zd_converter *converter, const zd_column *column);
/* Marks the current value as ambiguous, and fails with the reason. */
bool zd_refuse_ambiguous(zd_converter *converter, const char *reason, zd_error *err);

/* These rewrite the text of a CSV field in the standard form, and leave unrecognized text
 * unchanged. The text must not be empty. */
bool zd_normalize_csv_number(zd_converter *converter, const zd_column *column, zd_slice *text,
                             zd_error *err);
bool zd_normalize_csv_date(zd_converter *converter, zd_slice *text, zd_error *err);

/* Each gives 1 for infinity, -1 for its negative, and otherwise 0. */
int zd_infinite_word(zd_slice text);
int zd_infinite_days(int64_t days);
/* `unit` may be ZD_NO_UNIT. */
int zd_infinite_count(int64_t count, zd_unit unit);
/* A year outside 1 to 9999 also counts as infinite. The text must not be empty. */
int zd_infinite_text(zd_slice text);

/* If *value is an encoded decimal, bit field, ENUM or SET, these point it at the decoded value. */
bool zd_decode_number(zd_converter *converter, const zd_column *column, const zd_encoding *encoding,
                      const zd_json **value, zd_error *err);
bool zd_decode_labels(zd_converter *converter, const zd_encoding *encoding, const zd_json **value,
                      zd_error *err);
/* Appends the bytes that Canal's text stands for. */
bool zd_put_code_points(zd_buf *out, zd_slice text, zd_error *err);
bool zd_convert_time(zd_converter *converter, const zd_column *column, const zd_json *value,
                     const zd_encoding *encoding, zd_buf *cell, zd_error *err);
