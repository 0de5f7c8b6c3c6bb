/* A dry run: some messages of each topic are decoded, and nothing is stored. */
#pragma once

#include "zipperd/decode/decode.h"
#include "zipperd/ingest/sink.h"

/* How many messages are read from each end of a topic. A new table reads the oldest messages first,
 * and the newest messages show the source as it is now. */
enum { ZD_SAMPLE_MESSAGES = 500, ZD_SAMPLE_ROWS = 2, ZD_SAMPLE_REJECTIONS = 5 };

typedef struct {
    const char *name;
    uint64_t count;
} zd_named_count;

/* In the order in which the names were first seen. */
typedef ZD_LIST(zd_named_count) zd_named_counts;

typedef struct {
    const char *name;
    uint64_t partitions, messages, sampled;
    zd_named_counts formats, sources, skipped, rejected;
    zd_names rejections;                    /* the first few */
    bool has_whole_seconds, has_subseconds; /* among the log times of its changes */
} zd_sampled_topic;

typedef struct {
    const char *origin;
    zd_op op;
    int64_t log_time;
    const zd_table *table; /* as it was defined for this row */
    zd_slice cells;        /* one for each column */
} zd_sampled_row;

typedef struct {
    const zd_table *table; /* or a database; NULL for a discovered table that had no row */
    uint64_t changes;
    zd_names missing_topics, warnings;
    ZD_LIST(zd_sampled_row) rows; /* the first few */
} zd_sampled_table;

/* Zero is an empty sample. */
typedef struct {
    ZD_LIST(zd_sampled_topic) topics;
    ZD_LIST(zd_sampled_table) tables; /* by the table's index */
    zd_arena arena;
} zd_sample;

/* Fails if the broker or the schema registry does not answer. The caller frees *out in any case. */
bool zd_take_sample(const zd_ingest_state *state, zd_sample *out, zd_error *err);
void zd_sample_free(zd_sample *sample);
