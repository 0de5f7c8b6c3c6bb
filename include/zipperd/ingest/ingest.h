/* Ingestion reads messages from Kafka and from files, decodes them, and writes the changes to a
 * sink. Any thread may call these functions. */
#pragma once

#include "zipperd/decode/decode.h"
#include "zipperd/ingest/lag.h"
#include "zipperd/ingest/sink.h"

typedef struct zd_ingest zd_ingest;

/* Borrows the state. */
zd_ingest *zd_ingest_open(const zd_ingest_state *state, zd_sink sink, zd_error *err);
/* Live ingestion and all jobs must have ended. Accepts NULL. */
void zd_ingest_close(zd_ingest *ingest);

typedef struct {
    uint64_t messages, changes, resolved;
    uint64_t imported; /* those of the changes that are imported versions */
    uint64_t digest;   /* a sum over the changes and the rejected messages */
    uint64_t skipped[ZD_SKIPS], rejected[ZD_CAUSES];
    zd_value_notes values;
} zd_tally;

typedef struct {
    uint64_t changes, late, invalid_values, ignored_truncates;
} zd_table_tally;

static inline void zd_table_tally_add(zd_table_tally *total, const zd_table_tally *more)
{
    total->changes += more->changes;
    total->late += more->late;
    total->invalid_values += more->invalid_values;
    total->ignored_truncates += more->ignored_truncates;
}

/* By the table's index. Zero is an empty list; free(items) releases it. */
typedef ZD_LIST(zd_table_tally) zd_table_tallies;

/* Makes the list longer if it must. The result is valid until the next call. */
static inline zd_table_tally *zd_tally_at(zd_table_tallies *tallies, size_t index)
{
    while (tallies->count <= index)
        ZD_PUSH(*tallies, (zd_table_tally){0});
    return &tallies->items[index];
}

typedef struct {
    zd_tally tally;
    zd_table_tallies tables; /* the caller frees it */
    bool paused;             /* by the schema registry */
} zd_ingest_stats;

zd_ingest_stats zd_ingest_read_stats(zd_ingest *ingest);
void zd_tally_add(zd_tally *total, const zd_tally *more);
/* Saves the problems that decoding has found since the last review. The console may be NULL. */
bool zd_ingest_review(zd_ingest *ingest, zd_console *console, zd_error *err);
/* Returns false if a change of the config has ended the problem. */
bool zd_saved_problem_applies(const zd_ingest_state *state, const zd_saved_problem *saved);

/* Live ingestion */

/* Starts to consume the tables' topics from the saved offsets. It borrows the client. After a fatal
 * error, it asks the process to stop, and zd_ingest_stop_live returns that error. */
void zd_ingest_start_live(zd_ingest *ingest, zd_kafka *kafka, zd_consumer_group group);
/* Does the same in place of live ingestion that has just stopped, and returns once the broker has
 * answered or failed to. A fatal error until then fails the call, and does not stop the process. */
bool zd_ingest_resume_live(zd_ingest *ingest, zd_kafka *kafka, zd_consumer_group group,
                           zd_error *err);
/* Returns once all that was read is written. It does nothing if live ingestion is not running. */
bool zd_ingest_stop_live(zd_ingest *ingest, bool *broker_is_up, zd_error *err);
/* Pauses live ingestion, with its offsets committed, while `change` alters what the group owns. */
void zd_ingest_reassign(zd_ingest *ingest, void (*change)(void *context), void *context);
/* Adds the lag and the problems of live ingestion. Returns false if that is not running. */
bool zd_ingest_read_lag(zd_ingest *ingest, zd_kafka_status *out, zd_problems *problems);

/* Jobs: inputs that end. None of them flushes. */

/* Says that the files are a dump, whose rows need no time of their own. See dump.h. */
typedef struct {
    int64_t began_at;
    bool has_no_escapes; /* not even if tabs separate its fields */
    void *context;
    /* Gets each file's bytes as they are read. */
    void (*take_bytes)(void *context, size_t file, zd_slice bytes);
} zd_dump_options;

typedef struct {
    const zd_table *table; /* NULL for all */
    zd_texts files;
    enum { ZD_BY_EXTENSION, ZD_EVENTS, ZD_CSV } format;
    zd_texts columns;            /* for CSV with no header */
    const char *encoding;        /* or NULL */
    zd_notation notation;        /* for CSV, from the user's options */
    const zd_dump_options *dump; /* or NULL */
} zd_load_options;

typedef struct {
    zd_load_options load;          /* the table, and the files of a rebuild */
    const char *from, *to, *topic; /* each may be NULL */
    bool rebuild, force;
} zd_backfill_options;

/* What a job did, even if it then failed. */
typedef struct {
    uint64_t messages, changes, skipped, rejected;
    uint64_t replaced_values, rows_of_other_tables;
    uint64_t letters, left_alone, resolved; /* of a retry */
    uint64_t imported;                      /* those of the changes that are imported versions */
    zd_error first_rejection;
} zd_job_result;

bool zd_load(zd_ingest *ingest, const zd_load_options *options, zd_console *console,
             zd_job_result *out, zd_error *err);
/* The rebuilder's tables must be those that the sink writes to. */
bool zd_backfill(zd_ingest *ingest, const zd_rebuilder *rebuilder,
                 const zd_backfill_options *options, zd_console *console, zd_job_result *out,
                 zd_error *err);
/* Decodes the store's dead letters again. Of the options, it uses the table, and the notation,
 * which replaces what was known of a row of CSV when it was loaded. */
bool zd_retry_dead_letters(zd_ingest *ingest, zd_store *store, const zd_load_options *options,
                           zd_console *console, zd_job_result *out, zd_error *err);
