/* What the service's files share. */
#pragma once

#include "partition_fingerprint.h"
#include "pipeline.h"
#include "saved_problems.h"
#include "watermark.h"

#include "zipperd/kafka.h"
#include "zipperd/service.h"

typedef struct zd_live zd_live;
typedef ZD_LIST(zd_mapping *) zd_mappings;

/* Upper bounds, in seconds, of the histogram's buckets. */
extern const double zd_flush_buckets[11];

typedef struct {
    uint64_t count, failures, in_bucket[ZD_COUNT(zd_flush_buckets)];
    int64_t total_duration, last_duration;
    bool failing;
    zd_error failure;
} zd_flush_stats;

struct zd_service {
    const zd_config *config;
    zd_shard *shard;
    zd_outlet outlet;
    zd_saved_problems saved_problems;
    int64_t started;

    /* The rest is a writer's. */
    zd_pipeline *pipeline;
    zd_watermarks *watermarks; /* NULL with a relay */
    pthread_mutex_t steering;  /* held to stop live intake, or to change what it owns */
    /* Loads and backfills share this. A rebuild has it alone, since it replaces a table. */
    pthread_rwlock_t jobs;
    pthread_mutex_t flushing;     /* also guards the mappings against a rebuild */
    zd_mappings mappings;         /* one for each table of the config; NULL until it is rebuilt */
    zd_table_tally *saved_counts; /* for each table; `flushing` guards it */
    pthread_t flusher, backer;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t wakes_maintenance;
    bool closing, flush_wanted;
    zd_flush_stats flushes;
    uint64_t backup_failures;
    int64_t backed_up_at; /* 0 until this process has made one */
    zd_live *live;
};

/* service.c */
/* Of one table or, if that is NULL, of all. Free the items. */
zd_mappings zd_service_mappings(zd_service *service, const zd_table *table);
bool zd_service_begin_job(zd_service *service, bool alone, zd_error *err);
/* Ends what zd_service_begin_job began: flushes, and sums up. `ok` is how the work went. */
bool zd_service_end_job(zd_service *service, zd_job *job, bool ok, int64_t started,
                        zd_console *console, zd_error *err);

/* Gives the warnings about the sources' fields. The caller holds `flushing`. */
bool zd_service_review_sources(zd_service *service, zd_console *console, zd_error *err);

/* problems.c */
/* False if a change of the config has ended it. */
bool zd_saved_problem_applies(const zd_config *config, const zd_saved_problem *saved);
/* Sets the report's "problems". The rest of the report is there by then, for detectors to read. */
void zd_service_report_problems(zd_service *service, json_t *report);
zd_problem zd_flush_problem(const zd_error *failure);

/* table_problems.c */
void zd_find_dead_letters(const zd_config *config, const zd_dead_letter_counts *counts,
                          zd_problems *problems);
void zd_find_key_problems(const zd_config *config, const zd_manifest *manifest,
                          const zd_saved_problem_list *saved, zd_problems *problems);

/* counted_problems.c */
/* Saves a problem for each table whose count has risen. The caller holds `flushing`. */
bool zd_service_save_counted_problems(zd_service *service, zd_error *err);

/* field_problems.c */
/* It knows the fields that the source had in earlier runs. */
zd_mapping *zd_service_new_mapping(zd_service *service, const zd_schema *schema, zd_error *err);
/* Logs the mappings' warnings, and saves or clears problems. The caller holds `flushing`. */
bool zd_service_review_fields(zd_service *service, zd_console *console, zd_error *err);
/* Whether it is a new_field or a missing_field that the table's config has since dealt with. */
bool zd_field_problem_is_fixed(const zd_table *table, const zd_saved_problem *saved);

/* maintenance.c */
void zd_maintenance_start(zd_service *service);
void zd_maintenance_stop(zd_service *service);

/* load.c */
bool zd_load_files(zd_service *service, zd_job *job, zd_mappings tables,
                   const zd_load_options *options, zd_console *console, zd_error *err);

/* partitions.c: the partitions that some tables read, as feeds */

typedef struct {
    zd_feed feed;
    int64_t earliest, end; /* as the broker said when it was found; end may be ZD_UNKNOWN_OFFSET */
    zd_cursor *cursors;    /* of each of the feed's tables, as saved */
    int64_t start, stop;   /* what to read */
    int64_t polled;        /* the offset after the last delivery */
    bool finished;
    bool theirs;          /* live intake of it is another node's work */
    bool recreated;       /* it is not the partition that was read before, as far as is known */
    bool has_fingerprint; /* some message of it has been read */
} zd_ingestion_partition;

typedef struct {
    zd_outlet *outlet; /* may be NULL if no cursors will be read */
    zd_mappings tables;
    const char *only_topic;        /* or NULL */
    bool any_table;                /* all tables take only_topic, whether or not they list it */
    bool allows_unavailable;       /* a partition with no leader is marked, and is no failure */
    zd_partition_offsets places;   /* each at its end, or at 0 if it is empty */
    zd_ingestion_partition *items; /* one for each place */
    size_t count;
    zd_ingestion_partition *recent;
    zd_arena arena;
} zd_partitions;

/* Asks the broker. Takes the members before `places`, and fills in the rest. */
bool zd_partitions_find(zd_partitions *partitions, zd_kafka *kafka, int64_t timeout, zd_error *err);
/* Asks the broker which of them are reborn. */
bool zd_partitions_recognize(zd_partitions *partitions, zd_kafka *kafka, int64_t timeout,
                             zd_error *err);
/* Fills in the feed's source and the cursors, and sorts the tables by those. With `may_renew`, a
 * partition that is reborn, or shorter than was read, gets a new source and so no cursors. */
bool zd_partition_read_cursors(zd_ingestion_partition *partition, zd_service *service,
                               bool may_renew, zd_error *err);
/* Starts reading each that is not finished, at its `start`. */
bool zd_partitions_assign(zd_partitions *partitions, zd_kafka *kafka, zd_error *err);
/* NULL if it is none of these. */
zd_ingestion_partition *zd_partition_of_delivery(zd_partitions *partitions,
                                                 const zd_delivery *delivery);
/* Adds a message, or the news that the partition has none below an offset. */
bool zd_partition_take(zd_ingestion_partition *partition, const zd_delivery *delivery, zd_job *job,
                       zd_error *err);
/* A topic that a table names and the broker lacks, or NULL. */
const char *zd_partitions_missing_topic(const zd_partitions *partitions);
void zd_partitions_free(zd_partitions *partitions);

/* replay.c */

typedef struct {
    const char *from, *to; /* as the user wrote them, or NULL */
    const char *topic;     /* or NULL */
    bool moves_cursors;    /* where nothing is left unread behind them */
    bool resumes;          /* starts at the cursors, not at `from` */
} zd_replay_options;

bool zd_replay_has_topics(zd_mappings tables, const zd_replay_options *options);
bool zd_replay(zd_service *service, zd_job *job, zd_mappings tables,
               const zd_replay_options *options, zd_console *console, zd_error *err);

/* live.c */

/* Returns once all that was read is applied. Lag is still measured. */
void zd_live_pause(zd_live *live);
/* Goes on with the tables as they now are. */
void zd_live_resume(zd_live *live);
/* The "kafka" part of the report. It also adds the problems of intake. */
json_t *zd_live_report(zd_live *live, zd_problems *problems);

/* metrics.c */
void zd_print_metrics(zd_buf *out, const json_t *report);
