/* Internal declarations that the files of src/service share. */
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

    /* Only a service that is opened as a writer uses the rest. */
    zd_pipeline *pipeline;
    zd_watermarks *watermarks; /* NULL with a relay */
    /* Held to stop live ingestion, or to change which partitions it reads. */
    pthread_mutex_t live_control;
    /* Loads and backfills take this lock shared. A rebuild takes it exclusively, since it replaces
     * a table. */
    pthread_rwlock_t jobs;
    pthread_mutex_t flushing;     /* also guards the mappings against a rebuild */
    zd_mappings mappings;         /* one for each table of the config; NULL until it is rebuilt */
    zd_table_tally *saved_counts; /* for each table; `flushing` guards it */
    pthread_t flusher, backup_thread;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t wakes_maintenance;
    bool closing, flush_wanted;
    zd_flush_stats flushes;
    uint64_t backup_failures;
    int64_t backed_up_at; /* 0 until this process has made one */
    zd_live *live;
};

/* service.c */
/* Returns the mapping of one table or, if `table` is NULL, of all. The caller frees `items`. */
zd_mappings zd_service_mappings(zd_service *service, const zd_table *table);
bool zd_service_begin_job(zd_service *service, bool alone, zd_error *err);
/* Ends a job that zd_service_begin_job began: flushes, and prints a summary. `ok` says whether the
 * work succeeded. */
bool zd_service_end_job(zd_service *service, zd_job *job, bool ok, int64_t started,
                        zd_console *console, zd_error *err);

/* Reviews the sources' fields, and saves the counted problems. The caller holds `flushing`. */
bool zd_service_review_sources(zd_service *service, zd_console *console, zd_error *err);

/* problems.c */
/* Returns false if a change of the config has ended the problem. */
bool zd_saved_problem_applies(const zd_config *config, const zd_saved_problem *saved);
/* Adds the stored problems, and those of flushes and backups, to the report's "problems". */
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
/* Makes a mapping that knows which fields the source had in earlier runs. */
zd_mapping *zd_service_new_mapping(zd_service *service, const zd_schema *schema, zd_error *err);
/* Logs the mappings' warnings, and saves or clears problems. The caller holds `flushing`. */
bool zd_service_review_fields(zd_service *service, zd_console *console, zd_error *err);
/* Whether the problem is a new_field or a missing_field that the table's config has since fixed. */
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
    zd_outlet *outlet; /* may be NULL if no cursors will be read */
    zd_mappings tables;
    const char *only_topic;        /* or NULL */
    bool any_table;                /* all tables take only_topic, whether or not they list it */
    bool allows_unavailable;       /* a partition with no leader is marked, and is no failure */
    zd_partition_offsets offsets;  /* each at its end, or at 0 if it is empty */
    zd_ingestion_partition *items; /* one for each of `offsets` */
    size_t count;
    zd_ingestion_partition *recent;
    zd_arena arena;
} zd_partitions;

/* Asks the broker for the partitions. The caller sets the members before `offsets`, and this
 * function fills in the rest. */
bool zd_partitions_find(zd_partitions *partitions, zd_kafka *kafka, int64_t timeout, zd_error *err);
/* Asks the broker which of the partitions have been recreated. */
bool zd_partitions_find_recreated(zd_partitions *partitions, zd_kafka *kafka, int64_t timeout,
                                  zd_error *err);
/* Fills in the feed's source number and the saved offsets, and sorts the tables by those offsets.
 * With `may_renew`, a partition that was recreated, or that ends before a saved offset, gets a new
 * source number, and so has no saved offsets. */
bool zd_partition_read_cursors(zd_ingestion_partition *partition, zd_service *service,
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
bool zd_replay(zd_service *service, zd_job *job, zd_mappings tables,
               const zd_replay_options *options, zd_console *console, zd_error *err);

/* live.c */

/* Returns once all that was read is applied. Lag is still measured. */
void zd_live_pause(zd_live *live);
/* Resumes ingestion with the current tables. */
void zd_live_resume(zd_live *live);
/* The "kafka" part of the report. It also adds the problems of ingestion. */
json_t *zd_live_report(zd_live *live, zd_problems *problems);

/* metrics.c */
void zd_print_metrics(zd_buf *out, const json_t *report);
