/* The watcher thread measures lag. It refreshes the end offsets independently of the reader. */
#include "live.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

static const int64_t request_timeout = 3 * ZD_SECOND;
/* These two requests are expensive, so they are not made on every refresh. */
static const unsigned refreshes_per_topic_list = 3, refreshes_per_fingerprint_check = 5;
/* Longer than a leader election, or a hand-over of partitions between nodes, usually takes. */
static const int64_t stall_after = 15 * ZD_SECOND;

bool zd_live_wait(zd_live *live, int64_t duration)
{
    ZD_LOCK(&live->lock);
    if (!live->stopping)
        zd_wait_for(&live->changed, &live->lock, duration);
    return !live->stopping;
}

void zd_live_note_broker(zd_live *live, const zd_error *error)
{
    ZD_LOCK(&live->lock);
    if (error != NULL && (zd_throttle_allows(&live->throttle, 1) || live->up))
        zd_log(ZD_WARNING, "%s. Still trying", error->text);
    if (error == NULL && !live->up)
        zd_log(ZD_INFO, "connected to Kafka at %s", live->ingest->config->kafka.brokers);
    live->up = error == NULL;
    if (error == NULL)
        return;
    live->error = *error;
    for (size_t i = 0; i < live->offsets.count; i++)
        live->watched[i].waiting_since = zd_uptime();
}

void zd_live_note_plan_failure(zd_live *live, const zd_error *failure)
{
    ZD_LOCK(&live->lock);
    live->plan_failure = *failure;
    if (zd_throttle_allows(&live->throttle, 1))
        zd_log(ZD_WARNING, "%s. Still trying", failure->text);
}

static int64_t applied_of(const zd_watched_partition *watch)
{
    return watch->feed ? watch->feed->applied : watch->applied;
}

/* What was written counts only once the sink is known to have it. */
static int64_t reached_by(const zd_watched_partition *watch)
{
    return ZD_MIN(applied_of(watch), watch->safe);
}

static void warn_unavailable(zd_live *live, const zd_partition_offset *partition_offset)
{
    static zd_throttle throttle;
    if (zd_throttle_allows(&throttle, 10))
        zd_log(ZD_WARNING, "%s[%d] has no leader that answers in Kafka at %s; waiting for it",
               partition_offset->topic, partition_offset->partition,
               live->ingest->config->kafka.brokers);
}

static zd_watched_partition new_watch(zd_live *live, const zd_ingestion_partition *partition)
{
    zd_watched_partition watch = {.end = partition->end,
                                  .found_at = zd_now(),
                                  .feed = &partition->feed,
                                  .safe =
                                      live->group.needs_confirmation ? partition->start : INT64_MAX,
                                  .owned_elsewhere = partition->owned_elsewhere,
                                  .unassigned = partition->end == ZD_UNKNOWN_OFFSET,
                                  .seen = partition->start,
                                  .waiting_since = zd_uptime()};
    /* A new plan does not count as progress. Otherwise a reader that only ever makes plans would
     * never count as stalled. */
    const zd_partition_offset *partition_offset =
        zd_partition_offsets_find(&live->offsets, partition->feed.name, partition->feed.partition);
    const zd_watched_partition *former =
        partition_offset ? &live->watched[partition_offset - live->offsets.items] : NULL;
    if (former != NULL && !former->owned_elsewhere && former->seen == watch.seen) {
        watch.waiting_since = former->waiting_since;
        watch.stalled = former->stalled;
    }
    return watch;
}

void zd_live_watch(zd_live *live, const zd_partitions *partitions)
{
    ZD_LOCK(&live->lock);
    zd_watched_partition *watched = zd_alloc(partitions->count, sizeof *watched);
    for (size_t i = 0; i < partitions->count; i++) {
        watched[i] = new_watch(live, &partitions->items[i]);
        if (watched[i].unassigned)
            warn_unavailable(live, &partitions->offsets.items[i]);
    }
    free(live->watched);
    live->watched = watched;
    zd_partition_offsets_free(&live->offsets);
    live->offsets = zd_partition_offsets_copy(&partitions->offsets);
    live->plan_failure = (zd_error){0};
}

void zd_live_unwatch(zd_live *live)
{
    ZD_LOCK(&live->lock);
    for (zd_watched_partition *watch = live->watched;
         watch && watch < live->watched + live->offsets.count; watch++) {
        watch->applied = applied_of(watch);
        watch->feed = NULL;
    }
}

static int64_t end_of(const zd_watched_partition *watch)
{
    return watch->end;
}

static zd_partition_offsets watched_offsets(zd_live *live,
                                            int64_t (*offset_of)(const zd_watched_partition *))
{
    ZD_LOCK(&live->lock);
    zd_partition_offsets offsets = zd_partition_offsets_copy(&live->offsets);
    for (size_t i = 0; i < offsets.count; i++)
        offsets.items[i].offset = offset_of(&live->watched[i]);
    return offsets;
}

/* While ingestion works through a backlog, a partition may wait a long time to be read. That is not
 * a stall. */
static void note_progress(zd_watched_partition *watch, bool ingestion_is_busy)
{
    int64_t reached = reached_by(watch);
    if (ingestion_is_busy || reached != watch->seen || reached >= watch->end)
        watch->waiting_since = zd_uptime();
    watch->seen = reached;
    watch->stalled = zd_uptime() - watch->waiting_since > stall_after;
}

/* Returns false if the watched partitions have changed since `ends` was copied. */
static bool note_ends(zd_live *live, const zd_partition_offsets *ends, int64_t asked_at)
{
    bool ingestion_is_busy = zd_pipeline_is_behind(live->ingest->pipeline);
    ZD_LOCK(&live->lock);
    if (!zd_same_partitions(ends, &live->offsets))
        return false;
    for (size_t i = 0; i < ends->count; i++) {
        zd_watched_partition *watch = &live->watched[i];
        bool available = ends->items[i].offset != ZD_UNKNOWN_OFFSET;
        if (!available && watch->end != ZD_UNKNOWN_OFFSET)
            warn_unavailable(live, &ends->items[i]);
        watch->end = ends->items[i].offset;
        if (available && applied_of(watch) >= watch->end)
            watch->caught_up_at = asked_at;
        if (available && watch->unassigned && watch->feed != NULL)
            live->plan_is_stale = true;
        note_progress(watch, ingestion_is_busy);
    }
    return true;
}

static void note_safe(zd_live *live, const zd_partition_offsets *applied)
{
    ZD_LOCK(&live->lock);
    if (zd_same_partitions(applied, &live->offsets))
        for (size_t i = 0; i < applied->count; i++)
            live->watched[i].safe = ZD_MAX(live->watched[i].safe, applied->items[i].offset);
}

void zd_live_commit(zd_live *live, bool last)
{
    ZD_SCOPED(zd_partition_offsets_free)
    zd_partition_offsets applied = watched_offsets(live, applied_of);
    if (live->group.commit(live->group.context, &applied, last))
        note_safe(live, &applied);
}

/* Partitions that are unavailable are tried again only when the topics are listed. */
static bool refresh(zd_live *live, bool list_topics, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free)
    zd_partition_offsets ends = watched_offsets(live, end_of), present = {0};
    if (list_topics || ends.count == 0) {
        if (!zd_kafka_partitions(live->kafka, zd_config_reads_topic, live->ingest->config,
                                 request_timeout, &present, err))
            return false;
        if (!zd_same_partitions(&ends, &present))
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
        live->ingest->sink.note_ends(live->ingest->sink.context, NULL, &ends);
    return true;
}

/* Each process looks only at the partitions that it reads. */
static int64_t end_if_ours(const zd_watched_partition *watch)
{
    return watch->owned_elsewhere ? ZD_UNKNOWN_OFFSET : watch->end;
}

static bool look_for_recreated(zd_live *live, unsigned round, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free)
    zd_partition_offsets watched = watched_offsets(live, end_if_ours);
    bool *recreated = zd_alloc(watched.count, sizeof *recreated);
    bool ok = zd_find_recreated(live->ingest->state, live->kafka, &watched, round, request_timeout,
                                recreated, err);
    if (memchr(recreated, true, watched.count) != NULL)
        live->plan_is_stale = true;
    free(recreated);
    return ok;
}

/* A refresh costs CPU for each partition, so many partitions are refreshed less often. */
static int64_t refresh_interval(zd_live *live)
{
    ZD_LOCK(&live->lock);
    int64_t scaled = (int64_t)live->offsets.count * 3 * ZD_MILLISECOND;
    return ZD_MIN(ZD_MAX(scaled, ZD_SECOND), 3 * ZD_SECOND);
}

static bool has_many(zd_live *live)
{
    return refresh_interval(live) > ZD_SECOND;
}

/* Whether many partitions were read to their ends, and have delivered nothing since. Their ends are
 * then asked for only when the topics are listed. */
static bool are_many_idle(zd_live *live)
{
    bool are_many = has_many(live);
    ZD_LOCK(&live->lock);
    for (size_t i = 0; are_many && i < live->offsets.count; i++)
        if (applied_of(&live->watched[i]) != live->watched[i].end)
            return false;
    return are_many;
}

void *zd_watch(void *argument)
{
    zd_live *live = argument;
    bool ok = true;
    for (unsigned round = 1, fingerprint_checks = 0; zd_live_wait(live, refresh_interval(live));
         round++) {
        zd_error error;
        bool lists_topics = round % refreshes_per_topic_list == 0 || !ok;
        /* The plan has just checked every fingerprint, which is costly to repeat for many. */
        bool checks_fingerprints =
            round % refreshes_per_fingerprint_check == 1 && !(round == 1 && has_many(live));
        ok = ((!lists_topics && are_many_idle(live)) || refresh(live, lists_topics, &error)) &&
             (!checks_fingerprints || look_for_recreated(live, ++fingerprint_checks, &error));
        zd_live_note_broker(live, ok ? NULL : &error);
        if (ok)
            zd_live_commit(live, false);
    }
    return NULL;
}

/* The oldest unapplied message is no older than the last applied message, and no older than the
 * last moment with no lag. Once the message has been fetched, its own time is used. */
static double age_of_oldest(const zd_watched_partition *watch)
{
    int64_t since = ZD_MAX(watch->feed ? watch->feed->next_time : 0, watch->caught_up_at);
    return (double)ZD_MAX(zd_now() - (since ? since : watch->found_at), 0) / ZD_SECOND;
}

static bool is_waiting(const zd_live *live, const zd_watched_partition *watch, zd_wait_cause cause)
{
    if (watch->end == ZD_UNKNOWN_OFFSET)
        return cause == ZD_WAITS_FOR_LEADER;
    return watch->stalled && !watch->owned_elsewhere &&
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
            if (is_waiting(live, &live->watched[i], cause))
                zd_partition_offsets_add(&waiting, live->offsets.items[i].topic,
                                         live->offsets.items[i].partition, 0);
        zd_add_waiting_partitions(problems, live->ingest->config, &waiting, cause);
    }
}

static void read_lag(zd_live *live, zd_kafka_status *out, zd_problems *problems)
{
    ZD_LOCK(&live->lock);
    ZD_SCOPED(zd_problems_free) zd_problems obstacles = {0};
    add_obstacles(live, &obstacles);
    if (obstacles.count > 0)
        zd_fail(&out->problem, "%s", obstacles.items[0].message);
    zd_problems_add_all(problems, &obstacles);
    zd_problems_add_all(problems, &live->missing_topics);

    out->up = live->up;
    out->missed_messages = (uint64_t)live->missed_messages;
    for (size_t i = 0; i < live->offsets.count; i++) {
        const zd_watched_partition *watch = &live->watched[i];
        const zd_partition_offset *partition = &live->offsets.items[i];
        if (!watch->owned_elsewhere)
            zd_kafka_status_add(
                out, (zd_lag){partition->topic, partition->partition, reached_by(watch),
                              live->up ? watch->end : ZD_UNKNOWN_OFFSET, age_of_oldest(watch)});
    }
}

bool zd_ingest_read_lag(zd_ingest *ingest, zd_kafka_status *out, zd_problems *problems)
{
    ZD_LOCK(&ingest->lock);
    if (ingest->live != NULL)
        read_lag(ingest->live, out, problems);
    return ingest->live != NULL;
}
