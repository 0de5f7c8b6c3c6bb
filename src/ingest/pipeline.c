/* The queue of batches, and the worker threads that decode them in parallel and write them in
 * order. */
#include "batch.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/console.h"

#include <stdlib.h>

/* A batch this size stays in a core's cache, and a write of it is still cheap per change. */
static const size_t batch_bytes = 1 * ZD_MIB, batch_entries_max = 2048;
static const size_t kept_of_oversized = 1 * ZD_MIB;
static const int64_t wait_timeout = 30 * ZD_SECOND;

struct zd_pipeline {
    const zd_config *config;
    const zd_sink *sink;
    ZD_LIST(pthread_t) workers;
    zd_throttle throttle;

    pthread_mutex_t lock; /* guards the rest, and each job's results */
    pthread_cond_t has_work, batch_done, task_done;
    zd_task *first_task, *last_task;
    zd_batch *first, *last, *free_batches;
    ZD_LIST(zd_buf) free_buffers;
    size_t queued_bytes, queued_bytes_max;
    uint64_t next_to_queue, next_to_write;
    bool closing;
    int64_t last_wait;
    size_t paused_workers;

    zd_tally tally;
    zd_table_tallies tables;
};

static size_t memory_size_of(const zd_batch *batch)
{
    return batch_bytes + batch->arena.used;
}

void zd_tally_add(zd_tally *total, const zd_tally *more)
{
    total->messages += more->messages;
    total->changes += more->changes;
    total->resolved += more->resolved;
    total->imported += more->imported;
    total->digest += more->digest;
    zd_value_notes_add(&total->values, more->values);
    for (int kind = 0; kind < ZD_SKIPS; kind++)
        total->skipped[kind] += more->skipped[kind];
    for (int cause = 0; cause < ZD_CAUSES; cause++)
        total->rejected[cause] += more->rejected[cause];
}

/* The caller holds the lock, which is released while the task runs. */
static void run_task(zd_pipeline *pipeline)
{
    zd_task *task = pipeline->first_task;
    pipeline->first_task = task->next;
    pthread_mutex_unlock(&pipeline->lock);
    task->run(task->context);
    pthread_mutex_lock(&pipeline->lock);
    task->is_done = true;
    pthread_cond_broadcast(&pipeline->task_done);
}

/* Tasks come first, because an input needs their results to fill its next batch. */
static zd_batch *take_batch(zd_pipeline *pipeline)
{
    ZD_LOCK(&pipeline->lock);
    while (pipeline->first_task != NULL || (pipeline->first == NULL && !pipeline->closing)) {
        if (pipeline->first_task != NULL)
            run_task(pipeline);
        else
            pthread_cond_wait(&pipeline->has_work, &pipeline->lock);
    }
    zd_batch *batch = pipeline->first;
    if (batch != NULL)
        pipeline->first = batch->next;
    return batch;
}

/* Logs why the job is paused. Returns false if the job should stop waiting. */
static bool may_wait(zd_job *job, int64_t since, const zd_error *why)
{
    zd_pipeline *pipeline = job->pipeline;
    if (zd_throttle_allows(&pipeline->throttle, 1))
        zd_log(ZD_WARNING, "ingestion is paused: %s", why->text);
    ZD_LOCK(&pipeline->lock);
    if (job->retries_forever && zd_stop_requested())
        job->cancelled = true;
    return !job->cancelled && !job->failed &&
           (job->retries_forever || (!zd_stop_requested() && zd_uptime() - since <= wait_timeout));
}

static bool wait_for_sink(zd_job *job, bool (*wait)(void *, zd_error *), zd_error *err)
{
    for (int64_t since = zd_uptime(); !wait(job->pipeline->sink->context, err);)
        if (err->kind != ZD_ERROR_RETRY || !may_wait(job, since, err))
            return false;
    return true;
}

static bool wait_to_decode(zd_pipeline *pipeline, zd_job *job, int64_t since, bool for_registry,
                           const zd_error *why)
{
    if (!may_wait(job, since, why))
        return false;
    ZD_LOCK(&pipeline->lock);
    pipeline->paused_workers += for_registry;
    zd_wait_for(&pipeline->batch_done, &pipeline->lock, ZD_SECOND);
    pipeline->paused_workers -= for_registry;
    return true;
}

/* False if an earlier batch of the job has ended it. */
static bool wait_for_turn(zd_pipeline *pipeline, const zd_batch *batch)
{
    ZD_LOCK(&pipeline->lock);
    while (pipeline->next_to_write != batch->sequence)
        pthread_cond_wait(&pipeline->batch_done, &pipeline->lock);
    return !batch->job->failed && !batch->job->abandoned;
}

static void count_batch(zd_pipeline *pipeline, zd_job *job, const zd_worker *worker)
{
    ZD_LOCK(&pipeline->lock);
    zd_tally_add(&pipeline->tally, &worker->tally);
    zd_tally_add(&job->tally, &worker->tally);
    ZD_EACH (more, worker->tables)
        zd_table_tally_add(zd_tally_at(&pipeline->tables, (size_t)(more - worker->tables.items)),
                           more);
    ZD_EACH (end, worker->marker.ends)
        ZD_PUSH(job->snapshot_ends, *end);
    if (job->first_rejection.text[0] == '\0')
        job->first_rejection = worker->first_rejection;
}

static void end_job(zd_job *job, const zd_error *failure)
{
    ZD_LOCK(&job->pipeline->lock);
    job->failed = failure != NULL;
    job->abandoned = failure == NULL;
    if (failure != NULL)
        job->failure = *failure;
}

static void process(zd_pipeline *pipeline, zd_worker *worker, zd_batch *batch)
{
    zd_job *job = batch->job;
    zd_error err;
    bool decoded;
    zd_worker_reset(worker);
    for (int64_t since = zd_uptime(); !(decoded = zd_worker_decode(worker, batch, &err));)
        if (!wait_to_decode(pipeline, job, since, *worker->postponed.text == '\0', &err))
            break;
    if (!wait_for_turn(pipeline, batch))
        return;

    zd_error fault;
    if (!wait_for_sink(job, pipeline->sink->wait_for_room, &fault) ||
        !zd_worker_write(worker, batch, &fault)) {
        end_job(job, fault.kind == ZD_ERROR_RETRY && job->cancelled ? NULL : &fault);
        return;
    }
    count_batch(pipeline, job, worker);
    if (worker->stopped)
        zd_fail(
            &err,
            "stopped at %s (on_error = \"stop\"). Fix the config, or go past it with on_error = \"reject\"",
            worker->first_rejection.text);
    if (worker->stopped || !decoded)
        end_job(job, worker->stopped || !job->cancelled ? &err : NULL);
}

static void recycle(zd_pipeline *pipeline, zd_batch *batch)
{
    ZD_EACH (buffer, batch->buffers)
        ZD_PUSH(pipeline->free_buffers, *buffer)->len = 0;
    batch->full = false;
    batch->entries.count = batch->used = batch->buffers.count = batch->buffer_bytes = 0;
    zd_arena_reset(&batch->arena);
    batch->next = pipeline->free_batches;
    pipeline->free_batches = batch;
}

static void *work(void *argument)
{
    zd_pipeline *pipeline = argument;
    ZD_SCOPED(zd_worker_free)
    zd_worker worker = zd_worker_new(pipeline->config, pipeline->sink, &pipeline->throttle);
    for (zd_batch *batch; (batch = take_batch(pipeline)) != NULL;) {
        process(pipeline, &worker, batch);
        ZD_LOCK(&pipeline->lock);
        pipeline->next_to_write++;
        pipeline->queued_bytes -= memory_size_of(batch);
        batch->job->in_flight--;
        recycle(pipeline, batch);
        pthread_cond_broadcast(&pipeline->batch_done);
    }
    return NULL;
}

zd_pipeline *zd_pipeline_new(const zd_config *config, const zd_sink *sink)
{
    /* Reading and storing have one thread each, so more than 8 decode workers would only wait. */
    size_t workers = ZD_MIN(ZD_MIN(zd_core_count(), 8), config->memory_bytes / (64 * ZD_MIB));
    zd_pipeline *pipeline = zd_alloc(1, sizeof *pipeline);
    *pipeline = (zd_pipeline){
        .config = config,
        .sink = sink,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .batch_done = PTHREAD_COND_INITIALIZER,
        .task_done = PTHREAD_COND_INITIALIZER,
        .queued_bytes_max = (2 * workers + 2) * batch_bytes,
    };

    while (pipeline->workers.count < workers)
        ZD_PUSH(pipeline->workers, zd_thread_start("decode", work, pipeline));
    return pipeline;
}

static void tell_workers_to_stop(zd_pipeline *pipeline)
{
    ZD_LOCK(&pipeline->lock);
    pipeline->closing = true;
    pthread_cond_broadcast(&pipeline->has_work);
}

void zd_pipeline_free(zd_pipeline *pipeline)
{
    if (pipeline == NULL)
        return;
    tell_workers_to_stop(pipeline);
    ZD_EACH (worker, pipeline->workers)
        pthread_join(*worker, NULL);
    while (pipeline->free_batches != NULL) {
        zd_batch *batch = pipeline->free_batches;
        pipeline->free_batches = batch->next;
        free(batch->entries.items);
        free(batch->buffers.items);
        free(batch->bytes);
        zd_arena_free(&batch->arena);
        free(batch);
    }
    ZD_EACH (buffer, pipeline->free_buffers)
        zd_buf_free(buffer);
    free(pipeline->free_buffers.items);
    free(pipeline->workers.items);
    free(pipeline->tables.items);
    free(pipeline);
}

zd_ingest_stats zd_pipeline_read_stats(zd_pipeline *pipeline)
{
    ZD_LOCK(&pipeline->lock);
    zd_ingest_stats stats = {pipeline->tally, .paused = pipeline->paused_workers > 0};
    ZD_EACH (counted, pipeline->tables)
        ZD_PUSH(stats.tables, *counted);
    return stats;
}

void zd_pipeline_count_rejected(zd_pipeline *pipeline, zd_cause cause, uint64_t count)
{
    ZD_LOCK(&pipeline->lock);
    pipeline->tally.rejected[cause] += count;
}

bool zd_pipeline_is_behind(zd_pipeline *pipeline)
{
    ZD_LOCK(&pipeline->lock);
    return pipeline->last_wait != 0 && zd_uptime() - pipeline->last_wait < ZD_SECOND;
}

void zd_pipeline_start_task(zd_pipeline *pipeline, zd_task *task)
{
    ZD_LOCK(&pipeline->lock);
    *(pipeline->first_task ? &pipeline->last_task->next : &pipeline->first_task) = task;
    pipeline->last_task = task;
    pthread_cond_signal(&pipeline->has_work);
}

void zd_pipeline_await_task(zd_pipeline *pipeline, const zd_task *task)
{
    ZD_LOCK(&pipeline->lock);
    while (!task->is_done)
        pthread_cond_wait(&pipeline->task_done, &pipeline->lock);
}

static zd_batch *filling(zd_job *job)
{
    if (job->filling != NULL)
        return job->filling;
    zd_pipeline *pipeline = job->pipeline;
    ZD_LOCK(&pipeline->lock);
    zd_batch *batch = pipeline->free_batches;
    if (batch != NULL) {
        pipeline->free_batches = batch->next;
    } else {
        batch = zd_alloc(1, sizeof *batch);
        batch->bytes = zd_alloc(2 * batch_bytes + ZD_MESSAGE_PADDING, 1);
    }
    batch->job = job;
    return job->filling = batch;
}

zd_arena *zd_job_arena(zd_job *job)
{
    return &filling(job)->arena;
}

/* Batches are recycled in order, so the buffer outlasts the earlier ones too. */
void zd_job_exchange_buffer(zd_job *job, zd_buf *buffer)
{
    zd_batch *batch = filling(job);
    batch->buffer_bytes += ZD_PUSH(batch->buffers, *buffer)->capacity;
    zd_pipeline *pipeline = job->pipeline;
    ZD_LOCK(&pipeline->lock);
    *buffer = pipeline->free_buffers.count > 0
                  ? pipeline->free_buffers.items[--pipeline->free_buffers.count]
                  : (zd_buf){0};
}

static zd_slice keep(zd_batch *batch, zd_slice bytes)
{
    char *copy = batch->bytes + batch->used;
    if (batch->used + bytes.len <= 2 * batch_bytes)
        batch->used += bytes.len;
    else
        copy = zd_arena_alloc(&batch->arena, bytes.len + ZD_MESSAGE_PADDING, 1);
    return (zd_slice){bytes.len ? memcpy(copy, bytes.data, bytes.len) : copy, bytes.len};
}

bool zd_job_add(zd_job *job, const zd_entry *entry, zd_error *err)
{
    zd_batch *batch = filling(job);
    zd_entry *kept = ZD_PUSH(batch->entries, *entry);
    kept->size = ZD_MAX(entry->size, entry->value.len);
    if (kept->size > job->pipeline->config->message_bytes_max)
        kept->value.len = ZD_MIN(kept->value.len, kept_of_oversized);
    if (!kept->is_lasting)
        kept->value = keep(batch, kept->value);
    kept->key = keep(batch, kept->key);
    if (entry->fault != NULL)
        kept->fault = zd_arena_text(&batch->arena, entry->fault);
    batch->full = batch->used + batch->arena.used + batch->buffer_bytes >= batch_bytes ||
                  batch->entries.count >= batch_entries_max;
    return !batch->full || zd_job_submit(job, err);
}

/* The caller holds the lock. */
static bool job_result(const zd_job *job, zd_error *err)
{
    if (job->failed)
        *err = job->failure;
    return !job->failed;
}

bool zd_job_submit(zd_job *job, zd_error *err)
{
    zd_pipeline *pipeline = job->pipeline;
    zd_batch *batch = job->filling;
    job->filling = NULL;
    ZD_LOCK(&pipeline->lock);
    if (batch == NULL)
        return job_result(job, err);

    while (pipeline->queued_bytes > 0 &&
           pipeline->queued_bytes + memory_size_of(batch) > pipeline->queued_bytes_max) {
        pipeline->last_wait = zd_uptime();
        pthread_cond_wait(&pipeline->batch_done, &pipeline->lock);
    }
    batch->sequence = pipeline->next_to_queue++;
    batch->next = NULL;
    *(pipeline->first ? &pipeline->last->next : &pipeline->first) = batch;
    pipeline->last = batch;
    pipeline->queued_bytes += memory_size_of(batch);
    job->in_flight++;
    pthread_cond_signal(&pipeline->has_work);
    return job_result(job, err);
}

static bool wait_for_batches(zd_job *job, zd_error *err)
{
    ZD_LOCK(&job->pipeline->lock);
    while (job->in_flight > 0)
        pthread_cond_wait(&job->pipeline->batch_done, &job->pipeline->lock);
    return job_result(job, err);
}

bool zd_job_write(zd_job *job, zd_writes *writes, bool more_follows, zd_error *err)
{
    const zd_sink *sink = job->pipeline->sink;
    bool ok = wait_for_sink(job, sink->wait_for_room, err) &&
              sink->write(sink->context, writes, more_follows, err) &&
              (more_follows || wait_for_sink(job, sink->drain, err));
    zd_writes_clear(writes);
    return ok;
}

bool zd_job_finish(zd_job *job, zd_error *err)
{
    zd_job_submit(job, err);
    bool ok = wait_for_batches(job, err);
    /* A job that sent nothing need not wait for the sink to deliver the writes of other jobs. */
    if (!job->retries_forever && job->tally.messages == 0)
        return ok;
    zd_error fault;
    if (wait_for_sink(job, job->pipeline->sink->drain, &fault) || !ok ||
        (fault.kind == ZD_ERROR_RETRY && job->cancelled))
        return ok;
    *err = fault;
    return false;
}
