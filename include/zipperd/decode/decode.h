/* Decodes messages into changes. Nothing here reads the stored state. */
#pragma once

#include "zipperd/base/file.h"
#include "zipperd/chain/change.h"
#include "zipperd/decode/notation.h"
#include "zipperd/decode/schema_id.h"
#include "zipperd/schema/catalog.h"

enum { ZD_MESSAGE_PADDING = 64, ZD_ANY_ROW = -1 };

/* Copies a message's value or key, with that padding after it. */
static inline zd_slice zd_padded_copy(zd_arena *arena, zd_slice bytes)
{
    char *copy = zd_arena_alloc(arena, bytes.len + ZD_MESSAGE_PADDING, 1);
    if (bytes.len > 0)
        memcpy(copy, bytes.data, bytes.len);
    return (zd_slice){copy, bytes.len};
}

typedef struct {
    /* ZD_MESSAGE_PADDING readable bytes must follow the value and the key. A tombstone's value is
     * empty. */
    zd_slice value, key;
    zd_header_ids header_ids;
    size_t size; /* of the value as sent: more than value.len if it was cut at the limit */
    zd_origin origin;
    bool csv_row; /* the value is a JSON object of strings and nulls, made from a row of CSV */
    zd_notation notation; /* of that row */
    int only_row;         /* ZD_ANY_ROW, except in the retry of one row's dead letter */
    bool is_retry;        /* it is a dead letter's, so it may have been masked */
    zd_slice import;      /* empty, unless the value is an imported row; see imported_row.h */
    /* If this is not NULL, the value is a plain row of a dump that began at this instant. It makes
     * no table evolve, and its change's `before` is 1 if the notation has a vague null. */
    const int64_t *dumped_at;
} zd_message;

typedef enum {
    ZD_SKIP_TOMBSTONE,
    ZD_SKIP_HEARTBEAT,
    ZD_SKIP_TRANSACTION,
    ZD_SKIP_DDL,
    ZD_SKIP_OTHER_TABLE,
    ZD_SKIP_CONTROL, /* bootstrap markers, watermarks and logical messages */
    ZD_SKIPS,
} zd_skip;
extern const char *const zd_skip_names[];

typedef enum {
    ZD_CAUSE_SYNTAX, /* broken JSON, Avro or CSV */
    ZD_CAUSE_SHAPE,
    ZD_CAUSE_KEY,
    ZD_CAUSE_VALUE,
    ZD_CAUSE_LIMIT,
    ZD_CAUSE_OVERLAP, /* of imported versions, which is found after decoding */
    ZD_CAUSES,
} zd_cause;
extern const char *const zd_cause_names[];

/* Everything passed to a sink is borrowed until the call returns. */
typedef struct {
    void *context;
    /* For ZD_TRUNCATE, the key and the body are empty. */
    void (*change)(void *context, const zd_schema *schema, zd_slice key, const zd_change *change);
    /* Called at most once for each table and row. If the table is unknown, `schema` is NULL. If the
     * row is unknown, `row` is ZD_ANY_ROW. The reason is UTF-8. */
    void (*reject)(void *context, const zd_schema *schema, int row, zd_cause cause,
                   const char *reason);
    /* Called once for a message that no table used. */
    void (*skip)(void *context, zd_skip kind);
    /* Called with a ZD_UNREAD_ROW for a rejected row of a snapshot, if its key is known. May be
     * NULL. */
    void (*unread_row)(void *context, const zd_schema *schema, zd_slice key,
                       const zd_change *record);
} zd_decode_sink;

/* How one table, or one entry of `databases`, reads source rows. It follows the table as that
 * evolves. Threads share it. It borrows the schema. */
typedef struct zd_mapping zd_mapping;
typedef ZD_LIST(zd_mapping *) zd_mappings;

/* `known_fields` lists the fields that the source had in earlier runs, and may be NULL. The list is
 * copied. */
zd_mapping *zd_mapping_new(const zd_schema *schema, const zd_names *known_fields);
/* Accepts NULL. */
void zd_mapping_free(zd_mapping *mapping);
/* The newest that the mapping has followed. */
const zd_schema *zd_mapping_schema(const zd_mapping *mapping);
/* Adds the mapping itself or, for a database, those of the tables that it has met. */
void zd_mapping_list_tables(zd_mapping *mapping, zd_mappings *out);

/* These two take the mapping of a database, which owns those of its tables. */
zd_mapping *zd_mapping_of_discovered(zd_mapping *mapping, const zd_schema *schema);
/* Frees them, as a rebuild must. Nothing may be decoded meanwhile. */
void zd_mapping_forget_tables(zd_mapping *mapping);

/* A field that a column or deleted_when reads, but that the newest row lacks. The strings are
 * borrowed from the mapping. */
typedef struct {
    zd_texts names;      /* the row has none of these */
    const char *nearest; /* the most similar field that the row has, or NULL */
    bool gone;           /* false while so few rows lack the field that it may just be optional */
} zd_missing_field;

static inline zd_texts zd_deleted_field_names(const zd_table *table)
{
    return (zd_texts){.items = (const char **)&table->deleted_field, .count = 1};
}

/* Schema drift seen in the rows decoded since the last review. Every member is empty if no rows
 * were decoded. */
typedef struct {
    /* Warnings that were not reported before: a new field that no column reads, a column's field
     * that is gone, or a `time` column that is whole hours away from the log time. */
    zd_names warnings;
    zd_names fields; /* every field that the source is known to have had */
    zd_names added;  /* the new fields that no column reads */
    /* Only a complete row shows what is missing. A delete, a minimal update or a document doesn't.
     */
    bool has_complete_row;
    int64_t log_time;                  /* of the newest complete row */
    ZD_LIST(zd_missing_field) missing; /* the fields that the newest complete row lacks */
} zd_review;

zd_review zd_mapping_review(zd_mapping *mapping);
void zd_review_free(zd_review *review);

/* This bounds the memory that one message can use. A JSON node takes 40 bytes, although "0," is
 * only two bytes of input. A real field with its name has more than 16 bytes of input. */
static inline size_t zd_json_nodes_max(const zd_config *config)
{
    return config->message_bytes_max / 16;
}

/* Use from one thread at a time. It borrows the config. */
typedef struct zd_decoder zd_decoder;

zd_decoder *zd_decoder_new(const zd_config *config);
/* Accepts NULL. */
void zd_decoder_free(zd_decoder *decoder);
/* Decodes the message for each table. Bad input is reported to the sink, not in err. Returns false
 * if the schema registry is unavailable. Nothing has then reached the sink, so call again later. */
bool zd_decode(zd_decoder *decoder, const zd_message *message, zd_mapping *const *tables,
               size_t table_count, const zd_decode_sink *sink, zd_error *err);

/* The change metadata that the last message's rows share, whichever table they belong to. It is
 * zero unless the message had a log time. */
const zd_change *zd_decoder_last_change(const zd_decoder *decoder);

/* The last message as a mark of a snapshot (see snapshot.h), or NULL if it is none. */
const zd_change *zd_decoder_last_mark(const zd_decoder *decoder);

typedef struct {
    const zd_table *table;
    zd_value_notes notes;
} zd_table_notes;
typedef ZD_LIST(zd_table_notes) zd_message_notes;

/* The conversion notes of the last message, for each table that has any. */
const zd_message_notes *zd_decoder_last_notes(const zd_decoder *decoder);

/* A message that becomes a dead letter. The other members are as in zd_dead_letter. */
typedef struct {
    const zd_message *message;
    const char *table, *reader, *topic, *where;
    bool unusable;
} zd_rejection;

typedef struct {
    enum {
        ZD_MESSAGE_KEPT,    /* no mask applies, and the buffers are empty */
        ZD_MESSAGE_MASKED,  /* both are JSON that gives the same changes */
        ZD_MESSAGE_REMOVED, /* any part of it may be a masked value, so the value only names it */
    } result;
    zd_buf value, key;
} zd_masked_message;

/* The end of the reason of a message that was removed. */
#define ZD_REMOVAL_NOTE ". The message is not kept, since it may hold a masked value"

/* Writes the message again without the values that any table masks. Do not call it from a sink.
 * Fails if the schema registry is unavailable. Zero *out first, and free it in any case. */
bool zd_mask_message(zd_decoder *decoder, const zd_rejection *rejection, zd_masked_message *out,
                     zd_error *err);
void zd_masked_message_free(zd_masked_message *masked);

/* Builds a row key from `texts`, which has one clear value for each key column. */
bool zd_key_from_texts(const zd_table *table, const char *const *texts, zd_buf *key, zd_error *err);
