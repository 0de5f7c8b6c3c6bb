/* Messages to the sink.
 *
 *   job ──┐             ┌─ worker: decode ─┐
 *   job ──┼─► batches ──┤                  ├─► write, in the order of the batches
 *   job ──┘             └─ worker: decode ─┘
 *
 * A job is one input: live ingestion, a backfill or a load. It waits while the queue is full. */
#pragma once

#include "zipperd/base/thread.h"
#include "zipperd/ingest/ingest.h"

#include <stdatomic.h>

/* Says which part of a feed one table reads. */
typedef struct {
    int64_t from;        /* the first offset that the table reads */
    int64_t cursor_from; /* the lowest offset that may be saved; INT64_MAX for none */
} zd_route;

/* A file or a partition, and the tables that read it.
 * It must outlive its messages in the pipeline. */
typedef struct {
    const char *name;  /* of the file or the topic */
    int32_t partition; /* -1 for a file */
    uint64_t source;
    const char *reader;          /* the one table that the user chose, or empty */
    const zd_dead_letter *retry; /* the dead letter being retried, or NULL */
    zd_slice import;             /* the description of its rows if they are imported, or empty */
    const int64_t *dumped_at;    /* as in zd_message */

    size_t table_count;
    zd_mapping **tables;    /* in order of `from` */
    zd_route *routes;       /* NULL if all tables read everything and save no offsets */
    const zd_cursor *saved; /* each table's saved offset when the routes were planned */

    /* The pipeline updates these members as it writes. */
    int64_t last;
    uint64_t last_digest;
    int64_t logged; /* the newest log time so far, or 0 */
    const struct zd_entry *newest, *newest_message;
    _Atomic int64_t applied;   /* the offset after the last one that was written */
    _Atomic int64_t next_time; /* no message still to apply is older */
} zd_feed;

typedef struct zd_entry {
    zd_feed *feed;
    enum { ZD_ENTRY_MESSAGE, ZD_ENTRY_CSV_ROW, ZD_ENTRY_UNUSABLE, ZD_ENTRY_END } kind;
    int64_t offset; /* for ZD_ENTRY_END, no more messages will come up to this offset */
    uint64_t line;  /* of a file */
    int64_t time;
    zd_slice value, key;
    zd_header_ids header_ids;
    size_t size;          /* of the whole value, if that is more than was kept */
    const char *fault;    /* why it is unusable */
    zd_notation notation; /* of a row of CSV */
    int64_t logged;  /* set as it is decoded: its log time if that counts for the watermark, or 0 */
    bool is_lasting; /* its value need not be copied; see zd_job_exchange_buffer */
} zd_entry;

uint64_t zd_sum(const uint64_t *counts, size_t count);
/* Distinguishes a message from another that a recreated partition might have at the same offset. */
uint64_t zd_message_digest(const zd_config *config, const char *topic, zd_slice value,
                           int64_t time);
/* Whether that gave this digest, under any config. */
bool zd_message_has_digest(zd_slice value, int64_t time, uint64_t digest);

typedef struct zd_pipeline zd_pipeline;

zd_pipeline *zd_pipeline_new(const zd_config *config, const zd_sink *sink);
/* All jobs must be finished. Accepts NULL. */
void zd_pipeline_free(zd_pipeline *pipeline);

zd_ingest_stats zd_pipeline_read_stats(zd_pipeline *pipeline);
/* Adds dead letters that were made outside the pipeline to its statistics. */
void zd_pipeline_count_rejected(zd_pipeline *pipeline, zd_cause cause, uint64_t count);
/* Whether an input has had to wait for the queue in the last second. */
bool zd_pipeline_is_behind(zd_pipeline *pipeline);

/* Work that a worker does before it takes its next batch. Set the first two members, and zero the
 * rest. */
typedef struct zd_task {
    void (*run)(void *context);
    void *context;
    struct zd_task *next;
    bool is_done;
} zd_task;

/* Borrows the task until it has been awaited. */
void zd_pipeline_start_task(zd_pipeline *pipeline, zd_task *task);
void zd_pipeline_await_task(zd_pipeline *pipeline, const zd_task *task);

typedef struct {
    uint32_t table_id;
    zd_change mark;
} zd_table_mark;

typedef ZD_LIST(zd_table_mark) zd_table_marks;

/* One input of the pipeline. Initialize it as {pipeline}, and use it from one thread. */
typedef struct {
    zd_pipeline *pipeline;
    bool retries_forever;  /* while the schema registry or the sink does not answer */
    atomic_bool cancelled; /* stops those retries, and drops the rest without a failure */
    struct zd_batch *filling;

    /* The pipeline owns these members until the job is finished. */
    size_t in_flight;
    bool failed, abandoned;
    zd_error failure;
    zd_tally tally;
    zd_error first_rejection;
    zd_table_marks snapshot_ends; /* that its files have; zd_load_files writes and frees them */
} zd_job;

/* Copies the entry's bytes, except for a lasting value. After zd_job_add, zd_job_submit or
 * zd_job_finish has failed, later entries are dropped. */
bool zd_job_add(zd_job *job, const zd_entry *entry, zd_error *err);
/* Takes the buffer that lasting entries lie in, and puts an empty one in its place. */
void zd_job_exchange_buffer(zd_job *job, zd_buf *buffer);
/* Queues the current batch, even if it is not full. */
bool zd_job_submit(zd_job *job, zd_error *err);
/* Returns once all that was added is written or dropped. More may be added afterwards. */
bool zd_job_finish(zd_job *job, zd_error *err);
/* Gives the sink writes that need no decoding, and empties them. Unless more follows, it returns
 * once the sink has them all. No batch of the job may be under way. */
bool zd_job_write(zd_job *job, zd_writes *writes, bool more_follows, zd_error *err);
/* Memory that lasts until the next entry added has been written. */
zd_arena *zd_job_arena(zd_job *job);
