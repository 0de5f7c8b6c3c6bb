/* What the files of src/ingest share. */
#pragma once

#include "partition_fingerprint.h"
#include "pipeline.h"

typedef struct zd_live zd_live;

struct zd_ingest {
    const zd_ingest_state *state;
    const zd_config *config; /* the state's */
    zd_sink sink;
    zd_pipeline *pipeline;
    int64_t started;

    /* Loads and backfills take this lock shared. A rebuild takes it exclusively, since it replaces
     * a table. */
    pthread_rwlock_t jobs;
    /* Held to stop live ingestion, or to change which partitions it reads. */
    pthread_mutex_t live_control;

    pthread_mutex_t reviewing; /* also guards the mappings against a rebuild */
    zd_mappings mappings;      /* one for each of config->tables; NULL until it is rebuilt */
    zd_table_tallies saved_counts;
    bool has_reviewed; /* the fields, since the config was read */

    pthread_mutex_t lock; /* guards the rest */
    zd_live *live;
};

/* ingest.c */
/* Returns the mapping of one table or, if `table` is NULL, those of the config's tables and
 * databases. The caller frees `items`. */
zd_mappings zd_ingest_mappings(zd_ingest *ingest, const zd_table *table);
zd_mapping *zd_ingest_mapping(zd_ingest *ingest, const zd_table *table);
bool zd_ingest_begin_job(zd_ingest *ingest, bool alone, zd_error *err);
zd_job_result zd_ingest_end_job(zd_ingest *ingest, const zd_job *job);
/* Calls the sink's `wait_for_room` or `drain` until it succeeds, or the console is interrupted. */
bool zd_wait_for_sink(const zd_sink *sink, bool (*step)(void *context, zd_error *err),
                      zd_console *console, const char *rest_of_work, zd_error *err);

/* counted_problems.c */
/* Saves a problem for each table whose count has risen. The caller holds `reviewing`. */
bool zd_save_counted_problems(zd_ingest *ingest, zd_error *err);

/* field_problems.c */
/* Makes a mapping that knows which fields the source had in earlier runs. */
zd_mapping *zd_new_mapping(const zd_ingest_state *state, const zd_schema *schema, zd_error *err);
/* Logs the mappings' warnings, and saves or clears problems. The caller holds `reviewing`. */
bool zd_review_fields(zd_ingest *ingest, zd_console *console, zd_error *err);
/* Whether the problem is a new_field or a missing_field that the table's config has since fixed. */
bool zd_field_problem_is_fixed(const zd_table *table, const zd_saved_problem *saved);

/* load.c */
bool zd_reads_csv_number(const zd_column *column);
/* `saw` has the ZD_SAW_ bits of the file's values. */
void zd_warn_of_mixed_notations(zd_console *console, const char *file, zd_notation given,
                                unsigned saw);
bool zd_load_files(zd_ingest *ingest, zd_job *job, zd_mappings tables,
                   const zd_load_options *options, zd_console *console, zd_error *err);

/* partitions.c: the partitions that some tables read, as feeds */

typedef struct {
    zd_feed feed;
    int64_t earliest, end; /* the broker's offsets; end may be ZD_UNKNOWN_OFFSET */
    zd_cursor *cursors;    /* the saved offset of each of the feed's tables */
    int64_t start, stop;   /* what to read */
    int64_t polled;        /* the offset after the last delivery */
    bool finished;
    bool owned_elsewhere; /* another node reads it live */
    bool recreated;       /* it is known to differ from the one read before */
    bool has_fingerprint; /* at least one of its messages has been read */
} zd_ingestion_partition;

typedef struct {
    const zd_ingest_state *state; /* may be NULL if no cursors will be read */
    zd_mappings tables;
    const char *only_topic;        /* or NULL */
    bool any_table;                /* all tables take only_topic, whether or not they list it */
    bool allows_unavailable;       /* a partition with no leader is marked, and is no failure */
    zd_partition_offsets offsets;  /* each at its end, or at 0 if it is empty */
    zd_ingestion_partition *items; /* one for each of `offsets` */
    size_t count;
    zd_offset_map saved;
    zd_ingestion_partition *recent;
    zd_arena arena;
} zd_partitions;

bool zd_find_saved_offsets(const zd_ingest_state *state, zd_kafka *kafka,
                           const zd_partition_offsets *offsets, zd_offset_map *out, zd_error *err);
/* Asks the broker for the partitions. The caller sets the members before `offsets`, and this
 * function fills in the rest. */
bool zd_partitions_find(zd_partitions *partitions, zd_kafka *kafka, int64_t timeout, zd_error *err);
/* Asks the broker which of the partitions have been recreated. */
bool zd_partitions_find_recreated(zd_partitions *partitions, zd_kafka *kafka, int64_t timeout,
                                  zd_error *err);
/* Fills in the feed's source number and the saved offsets, and sorts the tables by those offsets.
 * With `may_renew`, a partition that was recreated, or that ends before a saved offset, gets a new
 * source number, and so has no saved offsets. */
bool zd_partition_read_cursors(const zd_partitions *partitions, zd_ingestion_partition *partition,
                               bool may_renew, zd_error *err);
/* Starts to read each unfinished partition at its `start`. */
bool zd_partitions_assign(zd_partitions *partitions, zd_kafka *kafka, zd_error *err);
/* Returns NULL if the delivery belongs to none of these partitions. */
zd_ingestion_partition *zd_partition_of_delivery(zd_partitions *partitions,
                                                 const zd_delivery *delivery);
/* Adds a message to the job. For any other delivery, it adds an entry which says that no more
 * messages will come below that offset. */
bool zd_partition_take(zd_ingestion_partition *partition, const zd_delivery *delivery, zd_job *job,
                       zd_error *err);
/* A topic that a table names and the broker lacks, or NULL. */
const char *zd_partitions_missing_topic(const zd_partitions *partitions);
void zd_partitions_free(zd_partitions *partitions);

/* replay.c */

typedef struct {
    const char *from, *to; /* as the user wrote them, or NULL */
    const char *topic;     /* or NULL */
    bool moves_cursors;    /* unless that would skip unread messages */
    bool resumes;          /* starts at the saved offsets, not at `from` */
} zd_replay_options;

bool zd_replay_has_topics(zd_mappings tables, const zd_replay_options *options);
bool zd_replay(zd_ingest *ingest, zd_job *job, zd_mappings tables, const zd_replay_options *options,
               zd_console *console, zd_error *err);

/* live.c */

/* Returns once all that was read is applied. Lag is still measured. */
void zd_live_pause(zd_live *live);
/* Resumes ingestion with the current tables. */
void zd_live_resume(zd_live *live);
