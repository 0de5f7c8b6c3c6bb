/* The watcher thread measures lag. It refreshes the end offsets independently of the reader. */
#include "live.h"

#include "zipperd/clock.h"

#include <stdlib.h>

static const int64_t refresh_interval = ZD_SECOND, request_timeout = 3 * ZD_SECOND;
/* These two requests are expensive, so they are not made on every refresh. */
static const unsigned refreshes_per_topic_list = 3, refreshes_per_fingerprint_check = 5;
/* Longer than a leader election, or a hand-over of partitions between nodes, usually takes. */
static const int64_t stall_after = 15 * ZD_SECOND;

void zd_live_note_broker(zd_live *live, const zd_error *error)
{
    ZD_LOCK(&live->lock);
    if (error != NULL && (zd_throttle_allows(&live->throttle, 1) || live->up))
        zd_log(ZD_WARNING, "%s. Still trying", error->text);
    if (error == NULL && !live->up)
        zd_log(ZD_INFO, "connected to Kafka at %s", live->service->config->kafka.brokers);
    live->up = error == NULL;
    if (error == NULL)
        return;
    live->error = *error;
    for (size_t i = 0; i < live->offsets.count; i++)
        live->gauges[i].waiting_since = zd_uptime();
}

void zd_live_note_plan_failure(zd_live *live, const zd_error *failure)
{
    ZD_LOCK(&live->lock);
    live->plan_failure = *failure;
    if (zd_throttle_allows(&live->throttle, 1))
        zd_log(ZD_WARNING, "%s. Still trying", failure->text);
}

static bool same_partitions(const zd_partition_offsets *a, const zd_partition_offsets *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (a->items[i].partition != b->items[i].partition ||
            strcmp(a->items[i].topic, b->items[i].topic) != 0)
            return false;
    return true;
}

static int64_t applied_of(const zd_gauge *gauge)
{
    return gauge->feed ? gauge->feed->applied : gauge->applied;
}

/* With a relay, what was applied counts only once it is delivered. */
static int64_t reached_by(const zd_gauge *gauge)
{
    return ZD_MIN(applied_of(gauge), gauge->safe);
}

static void warn_unavailable(zd_live *live, const zd_partition_offset *partition_offset)
{
    static zd_throttle throttle;
    if (zd_throttle_allows(&throttle, 10))
        zd_log(ZD_WARNING, "%s[%d] has no leader that answers in Kafka at %s; waiting for it",
               partition_offset->topic, partition_offset->partition,
               live->service->config->kafka.brokers);
}

static zd_gauge new_gauge(zd_live *live, const zd_ingestion_partition *partition)
{
    zd_gauge gauge = {.end = partition->end,
                      .found_at = zd_now(),
                      .feed = &partition->feed,
                      .safe = live->service->outlet.relay ? partition->start : INT64_MAX,
                      .owned_elsewhere = partition->owned_elsewhere,
                      .unassigned = partition->end == ZD_UNKNOWN_OFFSET,
                      .seen = partition->start,
                      .waiting_since = zd_uptime()};
    /* A new plan does not count as progress. Otherwise a reader that only ever makes plans would
     * never count as stalled. */
    const zd_partition_offset *partition_offset =
        zd_partition_offsets_find(&live->offsets, partition->feed.name, partition->feed.partition);
    const zd_gauge *former =
        partition_offset ? &live->gauges[partition_offset - live->offsets.items] : NULL;
    if (former != NULL && !former->owned_elsewhere && former->seen == gauge.seen) {
        gauge.waiting_since = former->waiting_since;
        gauge.stalled = former->stalled;
    }
    return gauge;
}

void zd_live_watch(zd_live *live, const zd_partitions *partitions)
{
    ZD_LOCK(&live->lock);
    zd_gauge *gauges = zd_alloc(partitions->count, sizeof *gauges);
    for (size_t i = 0; i < partitions->count; i++) {
        gauges[i] = new_gauge(live, &partitions->items[i]);
        if (gauges[i].unassigned)
            warn_unavailable(live, &partitions->offsets.items[i]);
    }
    free(live->gauges);
    live->gauges = gauges;
    zd_partition_offsets_free(&live->offsets);
    live->offsets = zd_partition_offsets_copy(&partitions->offsets);
    live->plan_failure = (zd_error){0};
}

void zd_live_unwatch(zd_live *live)
{
    ZD_LOCK(&live->lock);
    for (zd_gauge *gauge = live->gauges; gauge && gauge < live->gauges + live->offsets.count;
         gauge++) {
        gauge->applied = applied_of(gauge);
        gauge->feed = NULL;
    }
}

static int64_t end_of(const zd_gauge *gauge)
{
    return gauge->end;
}

static zd_partition_offsets watched_offsets(zd_live *live, int64_t (*offset_of)(const zd_gauge *))
{
    ZD_LOCK(&live->lock);
    zd_partition_offsets offsets = zd_partition_offsets_copy(&live->offsets);
    for (size_t i = 0; i < offsets.count; i++)
        offsets.items[i].offset = offset_of(&live->gauges[i]);
    return offsets;
}

/* While ingestion works through a backlog, a partition may wait a long time to be read. That is not
 * a stall. */
static void note_progress(zd_gauge *gauge, bool ingestion_is_busy)
{
    int64_t reached = reached_by(gauge);
    if (ingestion_is_busy || reached != gauge->seen || reached >= gauge->end)
        gauge->waiting_since = zd_uptime();
    gauge->seen = reached;
    gauge->stalled = zd_uptime() - gauge->waiting_since > stall_after;
}

/* Returns false if the watched partitions have changed since `ends` was copied. */
static bool note_ends(zd_live *live, const zd_partition_offsets *ends, int64_t asked_at)
{
    bool ingestion_is_busy = zd_pipeline_is_behind(live->service->pipeline);
    ZD_LOCK(&live->lock);
    if (!same_partitions(ends, &live->offsets))
        return false;
    for (size_t i = 0; i < ends->count; i++) {
        zd_gauge *gauge = &live->gauges[i];
        bool available = ends->items[i].offset != ZD_UNKNOWN_OFFSET;
        if (!available && gauge->end != ZD_UNKNOWN_OFFSET)
            warn_unavailable(live, &ends->items[i]);
        gauge->end = ends->items[i].offset;
        if (available && applied_of(gauge) >= gauge->end)
            gauge->caught_up_at = asked_at;
        if (available && gauge->unassigned && gauge->feed != NULL)
            live->plan_is_stale = true;
        note_progress(gauge, ingestion_is_busy);
    }
    return true;
}

static void note_safe(zd_live *live, const zd_partition_offsets *applied)
{
    ZD_LOCK(&live->lock);
    if (same_partitions(applied, &live->offsets))
        for (size_t i = 0; i < applied->count; i++)
            live->gauges[i].safe = ZD_MAX(live->gauges[i].safe, applied->items[i].offset);
}

void zd_live_commit(zd_live *live, bool last)
{
    ZD_SCOPED(zd_partition_offsets_free)
    zd_partition_offsets applied = watched_offsets(live, applied_of);
    zd_relay *relay = live->service->outlet.relay;
    if (relay != NULL) {
        zd_error reported_by_ingestion;
        if (relay->drain(relay, &reported_by_ingestion))
            note_safe(live, &applied);
        relay->commit(relay);
    } else if (last) {
        zd_committer_finish(live->committer, &applied);
    } else {
        zd_committer_send(live->committer, &applied);
    }
}

/* Partitions that are unavailable are tried again only when the topics are listed. */
static bool refresh(zd_live *live, bool list_topics, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free)
    zd_partition_offsets ends = watched_offsets(live, end_of), present = {0};
    if (list_topics || ends.count == 0) {
        if (!zd_kafka_partitions(live->kafka, zd_config_reads_topic, live->service->config,
                                 request_timeout, &present, err))
            return false;
        if (!same_partitions(&ends, &present))
            live->plan_is_stale = true;
        ZD_EACH (end, ends) {
            const zd_partition_offset *listed =
                zd_partition_offsets_find(&present, end->topic, end->partition);
            end->offset = listed ? listed->offset : ZD_UNKNOWN_OFFSET;
        }
    }
    int64_t asked_at = zd_now();
    if (!zd_kafka_available_offsets(live->kafka, &ends, ZD_LATEST, request_timeout, err))
        return false;
    if (note_ends(live, &ends, asked_at))
        zd_service_note_ends(live->service, NULL, &ends);
    return true;
}

/* In a cluster, each node looks only at the partitions that it reads. */
static int64_t end_if_ours(const zd_gauge *gauge)
{
    return gauge->owned_elsewhere ? ZD_UNKNOWN_OFFSET : gauge->end;
}

static bool look_for_recreated(zd_live *live, unsigned round, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free)
    zd_partition_offsets watched = watched_offsets(live, end_if_ours);
    bool *recreated = zd_alloc(watched.count, sizeof *recreated);
    bool ok = zd_find_recreated(&live->service->outlet, live->kafka, &watched, round,
                                request_timeout, recreated, err);
    if (memchr(recreated, true, watched.count) != NULL)
        live->plan_is_stale = true;
    free(recreated);
    return ok;
}

void *zd_watch(void *argument)
{
    zd_live *live = argument;
    bool ok = true;
    for (unsigned round = 1, fingerprint_checks = 0; zd_live_wait(live, refresh_interval);
         round++) {
        zd_error error;
        ok = refresh(live, round % refreshes_per_topic_list == 0 || !ok, &error) &&
             (round % refreshes_per_fingerprint_check != 1 ||
              look_for_recreated(live, ++fingerprint_checks, &error));
        zd_live_note_broker(live, ok ? NULL : &error);
        if (ok)
            zd_live_commit(live, false);
    }
    return NULL;
}

/* The oldest unapplied message is no older than the last applied message, and no older than the
 * last moment with no lag. Once the message has been fetched, its own time is used. */
static double age_of_oldest(const zd_gauge *gauge)
{
    int64_t since = ZD_MAX(gauge->feed ? gauge->feed->next_time : 0, gauge->caught_up_at);
    return (double)ZD_MAX(zd_now() - (since ? since : gauge->found_at), 0) / ZD_SECOND;
}

static bool is_waiting(const zd_live *live, const zd_gauge *gauge, zd_wait_cause cause)
{
    if (gauge->end == ZD_UNKNOWN_OFFSET)
        return cause == ZD_WAITS_FOR_LEADER;
    return gauge->stalled && !gauge->owned_elsewhere &&
           cause == (live->paused ? ZD_WAITS_FOR_REBUILD : ZD_WAITS_FOR_MESSAGES);
}

/* Adds every problem that keeps messages from being read. The caller holds the lock. */
static void add_obstacles(const zd_live *live, zd_problems *problems)
{
    if (!live->up) {
        zd_add_kafka_down(problems, live->error.text);
        return;
    }
    if (*live->plan_failure.text != '\0') {
        zd_add_intake_stalled(problems, live->plan_failure.text);
        return;
    }
    for (zd_wait_cause cause = 0; cause < ZD_WAIT_CAUSES; cause++) {
        ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets waiting = {0};
        for (size_t i = 0; i < live->offsets.count; i++)
            if (is_waiting(live, &live->gauges[i], cause))
                zd_partition_offsets_add(&waiting, live->offsets.items[i].topic,
                                         live->offsets.items[i].partition, 0);
        zd_add_waiting_partitions(problems, live->service->config, &waiting, cause);
    }
}

json_t *zd_live_report(zd_live *live, zd_problems *problems)
{
    ZD_LOCK(&live->lock);
    size_t earlier = problems->count;
    add_obstacles(live, problems);
    json_t *obstacle =
        problems->count > earlier ? zd_document_text(problems->items[earlier].message) : NULL;
    ZD_EACH (problem, live->missing_topics)
        zd_problems_add(problems, *problem);

    json_t *partitions = json_array();
    for (size_t i = 0; i < live->offsets.count; i++) {
        const zd_gauge *gauge = &live->gauges[i];
        const zd_partition_offset *partition_offset = &live->offsets.items[i];
        if (!gauge->owned_elsewhere)
            json_array_append_new(
                partitions,
                zd_partition_report(partition_offset->topic, partition_offset->partition,
                                    reached_by(gauge), live->up ? gauge->end : ZD_UNKNOWN_OFFSET,
                                    age_of_oldest(gauge)));
    }
    return json_pack("{sb so? sI so}", "up", live->up, "problem", obstacle, "missed_messages",
                     (json_int_t)live->missed_messages, "partitions", partitions);
}
