/* What a sample of each of a broker's topics shows: which source tables it has, or why none. */
#pragma once

#include "zipperd/config/config.h"

typedef struct {
    const char *database, *schema, *name; /* the first two are empty if the messages omit them */
    uint32_t server;                      /* a digest of Debezium's topic prefix, or 0 */
    bool has_key;
    bool lacks_types; /* from Debezium, with no schema */
    bool log_is_utc;  /* its log time names no zone, and differs from its rows' times */
} zd_seen_table;

/* A topic's kind is the last of these that any of its sampled messages has. */
typedef enum {
    ZD_TOPIC_INTERNAL,
    ZD_TOPIC_UNAVAILABLE,
    ZD_TOPIC_EMPTY,
    ZD_TOPIC_OTHER, /* not change events */
    ZD_TOPIC_CONNECT,
    ZD_TOPIC_HEARTBEATS,
    ZD_TOPIC_TRANSACTIONS,
    ZD_TOPIC_DDL,
    ZD_TOPIC_BARE_ROWS, /* flattened rows that lack their table's name or their log time */
    ZD_TOPIC_AVRO,      /* with no registry to read it */
    ZD_TOPIC_ROWS,
    ZD_TOPIC_KINDS,
} zd_topic_kind;

typedef struct {
    const char *name;
    zd_topic_kind kind;
    ZD_LIST(zd_seen_table) tables;
    uint64_t unreadable; /* sampled messages that would become dead letters */
} zd_seen_topic;

/* Zero is an empty survey. Its strings are in its arena. */
typedef struct {
    ZD_LIST(zd_seen_topic) topics; /* sorted by name */
    const char *timezone;          /* NULL if nothing suggests one */
    zd_arena arena;
} zd_survey;

/* Samples the topics that `reader` reads, or all if it is NULL. The caller frees *out in any case.
 */
bool zd_survey_take(const zd_config *config, const zd_table *reader, zd_survey *out, zd_error *err);
void zd_survey_free(zd_survey *survey);

/* What `{schema}` stands for in a table's name, and what a `source` glob has before the dot. */
static inline const char *zd_seen_qualifier(const zd_seen_table *table)
{
    return *table->schema ? table->schema : table->database;
}
