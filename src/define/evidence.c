/* Infers a column's type from the declared types and the values in a sample. */
#include "evidence.h"

#include "sql_types.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/text.h"
#include "zipperd/schema/source_type.h"

#include <stdlib.h>

static zd_draft_type plain(zd_kind kind)
{
    return (zd_draft_type){.type.kind = kind};
}

static zd_draft_type widest_decimal(int scale)
{
    return (zd_draft_type){.type = {ZD_DECIMAL, ZD_DECIMAL_DIGITS_MAX, scale}};
}

/* Returns the type's index in a widening order, or -1 if it is absent. Each type can hold the
 * values of the types before it. */
static int rank_in(const zd_kind *order, zd_kind kind)
{
    for (int i = 0; order[i] != ZD_STRING; i++)
        if (order[i] == kind)
            return i;
    return -1;
}

/* A draft is a guess that the user looks over, so it stays a number or a time where a table that
 * evolves would fall back on a string. */
static zd_draft_type widen(zd_draft_type a, zd_draft_type b)
{
    static const zd_kind widening_orders[][6] = {
        {ZD_BOOLEAN, ZD_INT, ZD_LONG, ZD_DECIMAL, ZD_DOUBLE, ZD_STRING},
        {ZD_DATE, ZD_DATETIME, ZD_TIMESTAMP, ZD_STRING},
    };
    if (memcmp(&a.type, &b.type, sizeof a.type) == 0)
        return a.note != NULL || a.reading != NULL ? a : b;
    for (size_t i = 0; i < ZD_COUNT(widening_orders); i++) {
        int a_rank = rank_in(widening_orders[i], a.type.kind),
            b_rank = rank_in(widening_orders[i], b.type.kind);
        if (a_rank < 0 || b_rank < 0)
            continue;
        zd_draft_type wider = a_rank > b_rank ? a : b;
        if (wider.type.kind != ZD_DECIMAL)
            return wider;
        zd_type joined =
            zd_source_type_join(zd_source_type_of(a.type), zd_source_type_of(b.type)).type;
        return joined.kind == ZD_DECIMAL ? (zd_draft_type){.type = joined}
                                         : widest_decimal(ZD_MAX(a.type.scale, b.type.scale));
    }
    return plain(ZD_STRING);
}

static zd_draft_type declared_type(const zd_json *declared, const zd_json *value,
                                   zd_value_dialect producer)
{
    bool by_canal = producer == ZD_BY_CANAL;
    zd_encoding encoding =
        by_canal ? zd_mysql_encoding(declared) : zd_connect_encoding(declared, producer);
    /* TiCDC leaves out the sizes, so a decimal needs some value to have a type. */
    static const zd_json zero = {.text = {"0", 1}, .span = 1, .type = ZD_JSON_STRING};
    zd_source_type sent =
        zd_declared_type(declared, zd_json_text(value).len > 0 ? value : &zero, &encoding);
    zd_draft_type as = {.type = zd_column_type_for(sent)};
    if (encoding.form == ZD_AS_SCALE_AND_VALUE)
        as.note = "a number of any scale; decimal(p,s) will do if you know its limits";
    else if (encoding.unit == ZD_NANOS && as.type.kind == ZD_LONG)
        as.note = "nanoseconds, which no time type holds";
    else if (by_canal && sent.is_unsized)
        as.note = "guess: the messages do not give its scale";
    else if (by_canal && as.type.kind == ZD_DECIMAL &&
             zd_is_word(zd_sql_of(zd_json_text(declared)).token, "bigint"))
        as = zd_unsigned_bigint;
    return as;
}

static zd_draft_type text_type(zd_slice text)
{
    zd_written_time time;
    zd_error ignored;
    if (text.len < strlen("2024/1/1") || zd_is_numeral(text) ||
        !zd_time_parse(text, &time, &ignored))
        return plain(ZD_STRING);
    return plain(time.zoned                         ? ZD_TIMESTAMP
                 : text.len <= strlen("2024-10-04") ? ZD_DATE
                                                    : ZD_DATETIME);
}

static zd_draft_type number_type(zd_slice text)
{
    int64_t number;
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] != '-' && !zd_is_digit(text.data[i]))
            return (zd_draft_type){
                .type.kind = ZD_DOUBLE,
                .note = "guess: if it must be exact, as money must, make it a decimal(p,s)"};
    return zd_parse_long(text, &number)        ? plain(ZD_LONG)
           : text.len <= ZD_DECIMAL_DIGITS_MAX ? widest_decimal(0)
                                               : plain(ZD_STRING);
}

static zd_draft_type value_type(const zd_json *value)
{
    switch (value->type) {
    case ZD_JSON_BOOLEAN:
        return plain(ZD_BOOLEAN);
    case ZD_JSON_NUMBER:
        return number_type(value->text);
    case ZD_JSON_STRING:
        return text_type(value->text);
    case ZD_JSON_ARRAY:
        return (zd_draft_type){.note = "kept as JSON; for a MySQL SET, add set = true"};
    default:
        return (zd_draft_type){.note = "kept as JSON; a column with a path can reach into it"};
    }
}

static bool is_uninformative(const zd_json *value)
{
    return value->type == ZD_JSON_NULL || zd_is_placeholder(value) ||
           (value->type == ZD_JSON_STRING &&
            (value->text.len == 0 || zd_slice_starts(value->text, zd_slice_of("0000-00-00"))));
}

static void note_value_statistics(zd_evidence *evidence, const zd_json *value)
{
    int64_t number;
    if (value->type == ZD_JSON_NUMBER && zd_parse_long(value->text, &number) && number != 0) {
        evidence->least = evidence->least ? ZD_MIN(evidence->least, number) : number;
        evidence->most = evidence->most ? ZD_MAX(evidence->most, number) : number;
    } else if (value->type == ZD_JSON_STRING) {
        ZD_SCOPED(zd_buf_free) zd_buf bytes = {0};
        evidence->texts++;
        evidence->base64_texts += zd_put_from_base64(&bytes, value->text);
        evidence->padded_texts += value->text.data[value->text.len - 1] == '=';
    }
}

static bool read_wall_time(const zd_envelope *envelope, const zd_json *value, int64_t *wall)
{
    if (value->type == ZD_JSON_NUMBER) {
        if (envelope->producer != ZD_BY_DEBEZIUM || !zd_parse_long(value->text, wall) || *wall < 0)
            return false;
        /* As milliseconds, anything larger is thousands of years away. */
        *wall *= *wall < ZD_TIME_MAX / ZD_MILLISECOND ? ZD_MILLISECOND : 1;
        return *wall <= ZD_TIME_MAX;
    }
    zd_written_time time = {0};
    zd_error ignored;
    bool read = zd_time_parse(value->text, &time, &ignored) && !time.zoned;
    *wall = time.wall;
    return read;
}

/* A time that the change itself set equals the log time in the source's time zone, so the
 * difference gives that zone's offset. */
static void note_clock(zd_evidence *evidence, const zd_envelope *envelope, const zd_json *value)
{
    static const int64_t step = ZD_HOUR / 2, slack = 5 * ZD_SECOND;
    zd_op op = envelope->change.op;
    int64_t wall;
    if (evidence->has_clock_offset || envelope->timed_by_row ||
        (op != ZD_INSERT && op != ZD_UPDATE) || !read_wall_time(envelope, value, &wall))
        return;
    int64_t ahead = wall - envelope->change.log_time;
    evidence->clock_offset = (ahead + (ahead < 0 ? -slack : slack)) / step * step;
    evidence->has_clock_offset = llabs(ahead - evidence->clock_offset) <= slack &&
                                 llabs(evidence->clock_offset) <= 14 * ZD_HOUR;
}

const char *zd_offset_zone_name(zd_arena *arena, int64_t offset)
{
    int minutes = (int)(llabs(offset) / (60 * ZD_SECOND));
    ZD_SCOPED(zd_text_free)
    char *name = zd_format("%c%02d:%02d", offset < 0 ? '-' : '+', minutes / 60, minutes % 60);
    return minutes > 0 ? zd_arena_text(arena, name) : "UTC";
}

void zd_evidence_add(zd_evidence *evidence, const zd_envelope *envelope, const zd_json *value,
                     const zd_json *declared)
{
    if (!is_uninformative(value)) {
        note_value_statistics(evidence, value);
        note_clock(evidence, envelope, value);
    } else if (declared == NULL) {
        return;
    }
    zd_draft_type as =
        declared == NULL ? value_type(value) : declared_type(declared, value, envelope->producer);
    evidence->as = evidence->typed ? widen(evidence->as, as) : as;
    evidence->typed = true;
    evidence->declared |= declared != NULL;
}

/* Infers the unit of an integer time field from the size of its values. The ranges span 1973 to
 * 2286. */
static zd_draft_type counted_time(const zd_evidence *evidence, bool by_debezium)
{
    static const struct {
        int64_t least, most;
        const char *instant, *wall;
    } scales[] = {
        {100000000, 10000000000, "epoch = \"s\"", NULL},
        {100000000000, 10000000000000, "epoch = \"ms\"", "unit = \"ms\""},
        {100000000000000, 10000000000000000, "epoch = \"us\"", "unit = \"us\""},
    };
    for (size_t i = 0; i < ZD_COUNT(scales); i++) {
        if (evidence->least < scales[i].least || evidence->most >= scales[i].most)
            continue;
        if (by_debezium && !evidence->declared && scales[i].wall != NULL)
            return (zd_draft_type){.type.kind = ZD_DATETIME,
                                   .reading = scales[i].wall,
                                   .note = "guess: a DATETIME, as Debezium counts it"};
        return (zd_draft_type){.type.kind = ZD_TIMESTAMP,
                               .reading = scales[i].instant,
                               .note = "guess: a count since 1970"};
    }
    return evidence->as;
}

zd_draft_type zd_evidence_infer_type(const zd_evidence *evidence, const char *field,
                                     zd_value_dialect producer)
{
    zd_kind kind = evidence->as.type.kind;
    bool by_debezium = producer == ZD_BY_DEBEZIUM;
    if (!evidence->typed)
        return (zd_draft_type){.note = "guess: the sample has no value for it"};
    if ((kind == ZD_LONG || kind == ZD_INT) && evidence->as.note == NULL &&
        zd_sounds_like_time(field))
        return counted_time(evidence, by_debezium);
    if (kind == ZD_STRING && by_debezium && !evidence->declared && evidence->padded_texts > 0 &&
        evidence->base64_texts == evidence->texts)
        return (zd_draft_type){
            .note = "looks like base64: make it bytes, or the source's decimal(p,s)"};
    return evidence->as;
}
