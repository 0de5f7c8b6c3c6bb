/* The reader thread of live ingestion, and the functions that start, pause and stop it. */
#include "live.h"

#include "zipperd/base/clock.h"

#include <inttypes.h>
#include <stdlib.h>

static const int64_t request_timeout = 3 * ZD_SECOND, poll_timeout = 100 * ZD_MILLISECOND;
/* The least time between batches that are not full. Each costs a write, and a thread's wake-up. */
static const int64_t batch_interval = 100 * ZD_MILLISECOND;

typedef struct {
    zd_live *live;
    zd_partitions partitions;
    zd_first_messages first_messages; /* not yet saved as fingerprints */
    const char *warned_of;
    int64_t next_batch_at;
} reader;

static bool check_gap(const zd_ingest_state *state, const zd_ingestion_partition *partition,
                      size_t table, zd_error *err)
{
    const zd_feed *feed = &partition->feed;
    int64_t next = partition->cursors[table].next;
    if (next < 0 || next >= partition->earliest)
        return true;
    const zd_table *behind = zd_mapping_schema(feed->tables[table])->table;
    zd_missed missed = {behind, feed->name, feed->partition, .first = next,
                        .end = partition->earliest};
    if (!zd_save_missed(state, &missed, err))
        return false;
    zd_error gap = zd_describe_missed(&missed);
    if (!state->config->kafka.continue_on_gap)
        return zd_fail(
            err,
            "%s. Load those changes from elsewhere if you can, then go on with kafka.on_gap = \"continue\"",
            gap.text);
    zd_log(ZD_WARNING, "%s; going on without them", gap.text);
    return zd_input_log_note_gap(state->input_log, behind->name, feed->name, feed->partition, next,
                                 err);
}

/* Counts the offsets that a table has missed. It also moves the saved offsets past the gap, so that
 * the gap is counted only once. */
static bool skip_gap(zd_live *live, zd_ingestion_partition *partition, zd_error *err)
{
    int64_t missed = 0;
    for (size_t i = 0; i < partition->feed.table_count; i++)
        if (partition->cursors[i].next >= 0)
            missed = ZD_MAX(missed, partition->earliest - partition->cursors[i].next);
    live->missed_messages += missed;
    zd_delivery partition_end = {.kind = ZD_PARTITION_END, .offset = partition->earliest};
    return missed == 0 || zd_partition_take(partition, &partition_end, &live->job, err);
}

static bool plan_partition(zd_live *live, const zd_partitions *partitions,
                           zd_ingestion_partition *partition, zd_error *err)
{
    zd_feed *feed = &partition->feed;
    partition->finished = partition->owned_elsewhere =
        live->group.owns != NULL &&
        !live->group.owns(live->group.context, feed->name, feed->partition);
    if (partition->owned_elsewhere)
        return true;
    partition->finished = partition->end == ZD_UNKNOWN_OFFSET;
    if (!zd_partition_read_cursors(partitions, partition, !partition->finished, err))
        return false;
    if (partition->finished) {
        feed->applied = partition->start = ZD_MAX(partition->cursors[0].next, 0);
        return true;
    }
    for (size_t i = 0; i < feed->table_count; i++) {
        if (!check_gap(partitions->state, partition, i, err))
            return false;
        const zd_cursor *cursor = &partition->cursors[i];
        int64_t from = ZD_MAX(cursor->next, partition->earliest);
        feed->routes[i] = (zd_route){from, from};
        if (cursor->last > feed->last) {
            feed->last = cursor->last;
            feed->last_digest = cursor->last_digest;
        }
    }
    partition->has_fingerprint = feed->last >= 0;
    feed->applied = partition->start = feed->routes[0].from;
    return skip_gap(live, partition, err);
}

static void note_missing_topics(zd_live *live, const zd_partitions *partitions)
{
    zd_problems missing = {0};
    zd_add_missing_topics(&missing, partitions->state, &partitions->offsets, &partitions->saved);
    ZD_LOCK(&live->lock);
    zd_problems_free(&live->missing_topics);
    live->missing_topics = missing;
}

static bool plan(reader *state, zd_error *err)
{
    zd_live *live = state->live;
    zd_partitions *partitions = &state->partitions;
    ZD_EACH (partition, *partitions)
        if (!plan_partition(live, partitions, partition, err))
            return false;

    const char *missing = zd_partitions_missing_topic(partitions);
    if (missing == NULL && partitions->count == 0)
        missing = "that matches `topics`";
    if (missing != NULL && missing != state->warned_of)
        zd_log(ZD_WARNING, "Kafka has no topic %s yet; waiting for it", missing);
    state->warned_of = missing;
    note_missing_topics(live, partitions);
    zd_live_watch(live, partitions);
    live->ingest->sink.note_ends(live->ingest->sink.context, NULL, &partitions->offsets);
    return zd_partitions_assign(partitions, live->kafka, err);
}

static void note_if_first(reader *state, zd_ingestion_partition *partition,
                          const zd_delivery *message)
{
    if (partition->has_fingerprint || message->kind != ZD_MESSAGE)
        return;
    partition->has_fingerprint = true;
    ZD_PUSH(state->first_messages,
            (zd_first_message){partition->feed.source, message->offset,
                               zd_message_digest(state->live->ingest->config, partition->feed.name,
                                                 message->value, message->time)});
}

/* Call it when no more messages are waiting. Sets *timeout to how long the next poll may wait. */
static bool submit_if_due(reader *state, int64_t *timeout, zd_error *err)
{
    zd_live *live = state->live;
    int64_t now = zd_uptime();
    if (now < state->next_batch_at) {
        *timeout = state->next_batch_at - now + ZD_MILLISECOND;
        return true;
    }
    *timeout = poll_timeout;
    if (live->job.filling != NULL)
        state->next_batch_at = now + batch_interval;
    return zd_trust_first_messages(live->ingest->state, &state->first_messages, err) &&
           zd_job_submit(&live->job, err);
}

static bool poll_messages(reader *state, zd_error *err)
{
    zd_live *live = state->live;
    for (int64_t timeout = 0; !live->plan_is_stale;) {
        zd_delivery delivery;
        if (!zd_kafka_poll(live->kafka, timeout, &delivery, err))
            return false;
        timeout = 0;
        if (delivery.kind == ZD_NOTHING && !submit_if_due(state, &timeout, err))
            return false;

        zd_ingestion_partition *partition = zd_partition_of_delivery(&state->partitions, &delivery);
        if (partition == NULL || partition->finished)
            continue;
        if (delivery.kind == ZD_OUT_OF_RANGE)
            return true;
        note_if_first(state, partition, &delivery);
        if (!zd_partition_take(partition, &delivery, &live->job, err))
            return false;
    }
    return true;
}

static void end_wait(zd_live *live)
{
    ZD_LOCK(&live->lock);
    if (live->is_awaited)
        pthread_cond_broadcast(&live->changed);
    live->is_awaited = false;
}

static bool read_until_stale(reader *state, zd_error *err)
{
    zd_live *live = state->live;
    zd_partitions *partitions = &state->partitions;
    partitions->tables = zd_ingest_mappings(live->ingest, NULL);
    zd_error error;
    bool found = zd_partitions_find(partitions, live->kafka, request_timeout, &error) &&
                 zd_partitions_find_recreated(partitions, live->kafka, request_timeout, &error);
    bool ok = !found || plan(state, err);
    if (found)
        zd_live_note_broker(live, NULL);
    else
        zd_live_note_plan_failure(live, &error);
    if (ok)
        end_wait(live);
    ok = ok && (!found || poll_messages(state, err)) &&
         zd_trust_first_messages(live->ingest->state, &state->first_messages, err);
    ok = zd_job_finish(&live->job, err) && ok;

    zd_live_unwatch(live);
    zd_partitions_free(partitions);
    free(partitions->tables.items);
    ok = ok && zd_kafka_assign(live->kafka, &(zd_partition_offsets){0}, err);
    if (ok && !live->plan_is_stale)
        zd_live_wait(live, poll_timeout);
    return ok;
}

/* Blocks while ingestion is paused. Returns false once it is time to stop. */
static bool may_read(zd_live *live)
{
    ZD_LOCK(&live->lock);
    while (live->pause_wanted && !live->stopping) {
        live->paused = true;
        pthread_cond_broadcast(&live->changed);
        pthread_cond_wait(&live->changed, &live->lock);
    }
    live->paused = false;
    live->plan_is_stale = false;
    live->job.cancelled = false;
    live->job.abandoned = false;
    return !live->stopping;
}

static void *read_live(void *argument)
{
    reader state = {.live = argument};
    zd_live *live = state.live;
    state.partitions.state = live->ingest->state;
    state.partitions.allows_unavailable = true;
    bool ok = true;
    while (ok && may_read(live))
        ok = read_until_stale(&state, &live->failure);
    free(state.first_messages.items);

    ZD_LOCK(&live->lock);
    if (!ok && !live->is_awaited)
        zd_request_stop();
    live->failed = !ok;
    live->paused = true;
    pthread_cond_broadcast(&live->changed);
    return NULL;
}

/* Sets one of the reader's flags, and makes the reader end its current plan. */
static void interrupt_reader(zd_live *live, bool *flag)
{
    ZD_LOCK(&live->lock);
    *flag = true;
    live->plan_is_stale = true;
    live->job.cancelled = true;
    pthread_cond_broadcast(&live->changed);
}

void zd_live_pause(zd_live *live)
{
    interrupt_reader(live, &live->pause_wanted);
    ZD_LOCK(&live->lock);
    while (!live->paused)
        pthread_cond_wait(&live->changed, &live->lock);
}

void zd_live_resume(zd_live *live)
{
    ZD_LOCK(&live->lock);
    live->pause_wanted = false;
    pthread_cond_broadcast(&live->changed);
}

void zd_ingest_reassign(zd_ingest *ingest, void (*change)(void *context), void *context)
{
    ZD_LOCK(&ingest->live_control);
    zd_live *live = ingest->live;
    if (live != NULL) {
        zd_live_pause(live);
        zd_live_commit(live, false);
    }
    change(context);
    if (live != NULL)
        zd_live_resume(live);
}

static void set_live(zd_ingest *ingest, zd_live *live)
{
    ZD_LOCK(&ingest->lock);
    ingest->live = live;
}

static zd_live *start_live(zd_ingest *ingest, zd_kafka *kafka, zd_consumer_group group,
                           bool is_awaited)
{
    zd_live *live = zd_alloc(1, sizeof *live);
    *live = (zd_live){.ingest = ingest,
                      .kafka = kafka,
                      .group = group,
                      .is_awaited = is_awaited,
                      .job = {.pipeline = ingest->pipeline, .retries_forever = true},
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .changed = PTHREAD_COND_INITIALIZER};
    zd_fail(&live->error, "Kafka at %s has not answered yet", ingest->config->kafka.brokers);
    zd_fail(&live->plan_failure, "ingestion has not started yet");
    ZD_LOCK(&ingest->live_control);

    live->reader = zd_thread_start("kafka-read", read_live, live);
    live->watcher = zd_thread_start("kafka-watch", zd_watch, live);
    set_live(ingest, live);
    return live;
}

void zd_ingest_start_live(zd_ingest *ingest, zd_kafka *kafka, zd_consumer_group group)
{
    start_live(ingest, kafka, group, false);
}

bool zd_ingest_resume_live(zd_ingest *ingest, zd_kafka *kafka, zd_consumer_group group,
                           zd_error *err)
{
    zd_live *live = start_live(ingest, kafka, group, true);
    ZD_LOCK(&live->lock);
    while (live->is_awaited && !live->failed)
        pthread_cond_wait(&live->changed, &live->lock);
    if (live->is_awaited)
        *err = live->failure;
    return !live->is_awaited;
}

bool zd_ingest_stop_live(zd_ingest *ingest, bool *broker_is_up, zd_error *err)
{
    ZD_LOCK(&ingest->live_control);
    zd_live *live = ingest->live;
    *broker_is_up = false;
    if (live == NULL)
        return true;
    set_live(ingest, NULL);
    interrupt_reader(live, &live->stopping);
    pthread_join(live->reader, NULL);
    pthread_join(live->watcher, NULL);
    if (live->up)
        zd_live_commit(live, true);
    *broker_is_up = live->up;

    bool ok = !live->failed;
    if (!ok)
        *err = live->failure;
    zd_partition_offsets_free(&live->offsets);
    zd_problems_free(&live->missing_topics);
    free(live->watched);
    free(live);
    return ok;
}
