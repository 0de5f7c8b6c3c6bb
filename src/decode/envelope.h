/* What a message says about its rows, whatever its format and whichever table reads them. */
#pragma once

#include "convert.h"

#include "zipperd/chain/snapshot.h"
#include "zipperd/decode/decode.h"

/* A message's value or key. */
typedef struct {
    const zd_json *payload;
    const zd_json *schema;  /* in Kafka Connect's form, or NULL */
    uint64_t schema_serial; /* unless it is 0, messages that share it have the very same schema */
} zd_contents;

typedef struct {
    bool skipped; /* it has no rows, and only `skip` is set */
    zd_skip skip;
    /* A message that is skipped may be a mark too, and then has the times and the source table. */
    zd_mark_kind mark;
    uint64_t requested_table; /* the source table of a request for a snapshot */

    const zd_zone *log_zone; /* set before a shape reads the message; NULL means UTC */

    zd_value_dialect producer;
    zd_slice database, schema, table; /* empty if the message omits them */
    zd_change change;                 /* what its rows share */
    zd_slice position[3];             /* the parts of the position's text; the rest are empty */
    uint64_t identity;                /* if not 0, it is stored as each change's `before` */
    bool timed_by_row;                /* the log time is the `time` column */
    bool flattened;                   /* fields that start with "__" are not the source's */
    bool documents;                   /* from MongoDB, so a field that a row lacks is null */

    /* A row and its former values, or Canal's parallel arrays of them. For a delete, the row is
     * the one removed. Each may be NULL. */
    const zd_json *rows, *old;
    const char *old_prefix;      /* if not NULL, fields of the row with it are the former values */
    const zd_json *types;        /* Connect's list of fields, Canal's mysqlType, or NULL */
    uint64_t types_serial;       /* that of the schema which `types` is a part of, or 0 */
    const zd_notation *notation; /* NULL unless the row is from CSV */
    const zd_json *key_names;    /* a list of the primary key's fields, or NULL */
    const zd_json *message;      /* all of it */
} zd_envelope;

static inline zd_source_name zd_envelope_source(const zd_envelope *envelope)
{
    return (zd_source_name){envelope->database, envelope->schema, envelope->table};
}

/* One shape of message. */
typedef struct {
    bool (*matches)(const zd_contents *message);
    /* Sets the source names before it can fail, so that an error in another table's message can be
     * skipped. */
    bool (*read)(const zd_contents *message, zd_envelope *out, zd_error *err);
} zd_shape;

extern const zd_shape zd_debezium_event, zd_debezium_marker, zd_flattened_row, zd_canal_message,
    zd_maxwell_message, zd_goldengate_message, zd_dms_message, zd_plain_row;

/* Takes the payload out of Kafka Connect's wrapper, if it has one. */
void zd_contents_unwrap(zd_contents *contents);
/* `log_zone` is that of a log time that names no zone, or NULL for UTC. */
bool zd_envelope_read(const zd_contents *message, zd_message_format format, const zd_zone *log_zone,
                      zd_envelope *out, zd_error *err);

/* The helpers below are for the shapes' read functions. */

/* Marks the envelope as skipped, and returns true. */
bool zd_envelope_skip(zd_envelope *envelope, zd_skip kind);
/* Reads a count of `unit`s since 1970. `name` is the field's, for the error. */
bool zd_envelope_time(const zd_json *count, int64_t unit, const char *name, int64_t *out,
                      zd_error *err);
/* Reads a date and time. If it names no zone, it is in `zone`, or in UTC if that is NULL. */
bool zd_envelope_time_text(const zd_json *text, const zd_zone *zone, const char *name, int64_t *out,
                           zd_error *err);
/* Reads a log position that is a single number. NULL and JSON null mean that there is no
 * position. */
bool zd_envelope_offset(zd_envelope *envelope, const zd_json *offset, zd_error *err);
/* The op that `name` stands for in a list that is indexed by zd_op and may have gaps, or -1. */
int zd_envelope_op(zd_slice name, const char *const names[ZD_TRUNCATE + 1]);
/* A digest of a server's name or id, or of a GTID. It is 0 if the value is missing, empty or 0. */
uint32_t zd_envelope_identifier(const zd_json *value);
/* The number that ends a binlog file's name, or 0 if there is none. False if it is too large. */
bool zd_parse_binlog_name(zd_slice name, uint32_t *out);
/* Empty text is parsed as 0. */
bool zd_parse_row_number(zd_slice text, uint32_t *out);
/* Accepts NULL. */
bool zd_is_mongodb_source(const zd_json *source);
