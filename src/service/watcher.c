/* Lag, from end offsets that are refreshed apart from intake. */
#include "live.h"

#include "zipperd/clock.h"

#include <stdlib.h>

static const int64_t refresh_interval = ZD_SECOND, question_timeout = 3 * ZD_SECOND;
/* The list of all topics is large on a large cluster. */
static const unsigned refreshes_per_topic_list = 3, refreshes_per_hearing = 5;

void zd_live_note_broker(zd_live *live, const zd_error *trouble)
{
    ZD_LOCK(&live->lock);
    if (trouble != NULL && (zd_throttle_allows(&live->throttle, 1) || live->up))
        zd_log(ZD_WARNING, "%s. Still trying", trouble->text);
    if (trouble == NULL && !live->up)
        zd_log(ZD_INFO, "connected to Kafka at %s", live->service->config->kafka.brokers);
    live->up = trouble == NULL;
    if (trouble != NULL)
        live->trouble = *trouble;
}

static bool same_places(const zd_places *a, const zd_places *b)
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

void zd_live_watch(zd_live *live, const zd_partitions *partitions)
{
    ZD_LOCK(&live->lock);
    zd_places_free(&live->places);
    live->places = zd_places_copy(&partitions->places);
    free(live->gauges);
    live->gauges = zd_alloc(partitions->count, sizeof(zd_gauge));
    for (size_t i = 0; i < partitions->count; i++)
        live->gauges[i] =
            (zd_gauge){.end = partitions->items[i].end,
                       .found_at = zd_now(),
                       .feed = &partitions->items[i].feed,
                       .safe = live->service->outlet.relay ? partitions->items[i].start : INT64_MAX,
                       .theirs = partitions->items[i].theirs};
}

void zd_live_unwatch(zd_live *live)
{
    ZD_LOCK(&live->lock);
    for (zd_gauge *gauge = live->gauges; gauge && gauge < live->gauges + live->places.count;
         gauge++) {
        gauge->applied = applied_of(gauge);
        gauge->feed = NULL;
    }
}

/* With the offsets that have been applied. */
static void watched_places(zd_live *live, zd_places *out)
{
    ZD_LOCK(&live->lock);
    *out = zd_places_copy(&live->places);
    for (size_t i = 0; i < out->count; i++)
        out->items[i].offset = applied_of(&live->gauges[i]);
}

/* Moves the places to their ends. False if they are no longer those being watched. */
static bool note_ends(zd_live *live, zd_places *asked, const int64_t *ends, int64_t asked_at)
{
    ZD_LOCK(&live->lock);
    if (!same_places(asked, &live->places))
        return false;
    for (size_t i = 0; i < asked->count; i++) {
        zd_gauge *gauge = &live->gauges[i];
        if (applied_of(gauge) >= ends[i])
            gauge->caught_up_at = asked_at;
        gauge->end = asked->items[i].offset = ends[i];
    }
    return true;
}

static void note_safe(zd_live *live, const zd_places *applied)
{
    ZD_LOCK(&live->lock);
    if (same_places(applied, &live->places))
        for (size_t i = 0; i < applied->count; i++)
            live->gauges[i].safe = ZD_MAX(live->gauges[i].safe, applied->items[i].offset);
}

void zd_live_commit(zd_live *live)
{
    ZD_SCOPED(zd_places_free) zd_places applied = {0};
    watched_places(live, &applied);
    zd_relay *relay = live->service->outlet.relay;
    if (relay != NULL) {
        zd_error told_by_intake;
        if (relay->drain(relay, &told_by_intake))
            note_safe(live, &applied);
        relay->commit(relay);
        return;
    }
    uint64_t digest = 0;
    ZD_EACH (place, applied)
        digest = zd_hash(zd_slice_of(place->topic), digest + (uint64_t)place->offset);
    if (digest != live->committed_digest && zd_kafka_commit(live->kafka, &applied))
        live->committed_digest = digest;
}

static bool refresh(zd_live *live, bool list_topics, zd_error *err)
{
    ZD_SCOPED(zd_places_free) zd_places watched = {0}, present = {0};
    watched_places(live, &watched);
    if (list_topics || watched.count == 0) {
        if (!zd_kafka_partitions(live->kafka, zd_config_reads_topic, live->service->config,
                                 question_timeout, &present, err))
            return false;
        if (!same_places(&watched, &present))
            live->plan_is_stale = true;
    }
    int64_t *ends = zd_alloc(watched.count, sizeof *ends), asked_at = zd_now();
    bool ok = zd_kafka_offsets(live->kafka, &watched, ZD_LATEST, question_timeout, ends, err);
    if (ok && note_ends(live, &watched, ends, asked_at))
        zd_service_note_ends(live->service, NULL, &watched);
    free(ends);
    return ok;
}

static bool look_for_reborn(zd_live *live, zd_error *err)
{
    ZD_SCOPED(zd_places_free) zd_places watched = {0};
    watched_places(live, &watched);
    bool *reborn = zd_alloc(watched.count, sizeof *reborn);
    bool ok = zd_find_reborn(&live->service->outlet, live->kafka, &watched, false, question_timeout,
                             reborn, err);
    if (memchr(reborn, true, watched.count) != NULL)
        live->plan_is_stale = true;
    free(reborn);
    return ok;
}

void *zd_watch(void *argument)
{
    zd_live *live = argument;
    bool ok = true;
    for (unsigned round = 1; zd_live_wait(live, refresh_interval); round++) {
        zd_error trouble;
        ok = refresh(live, round % refreshes_per_topic_list == 0 || !ok, &trouble) &&
             (round % refreshes_per_hearing != 1 || look_for_reborn(live, &trouble));
        zd_live_note_broker(live, ok ? NULL : &trouble);
        if (ok)
            zd_live_commit(live);
    }
    return NULL;
}

/* The oldest message not applied is no older than the last one that was, nor than the last moment
 * with no lag. Where it has been fetched, its own time is known. */
static double age_of_oldest(const zd_gauge *gauge)
{
    int64_t since = ZD_MAX(gauge->feed ? gauge->feed->next_time : 0, gauge->caught_up_at);
    return (double)ZD_MAX(zd_now() - (since ? since : gauge->found_at), 0) / ZD_SECOND;
}

json_t *zd_live_report(zd_live *live)
{
    ZD_LOCK(&live->lock);
    json_t *partitions = json_array();
    for (size_t i = 0; i < live->places.count; i++) {
        const zd_gauge *gauge = &live->gauges[i];
        const zd_place *place = &live->places.items[i];
        if (!gauge->theirs)
            json_array_append_new(partitions,
                                  zd_partition_report(place->topic, place->partition,
                                                      ZD_MIN(applied_of(gauge), gauge->safe),
                                                      gauge->end, age_of_oldest(gauge)));
    }
    return json_pack("{sb so? sI so}", "up", live->up, "problem",
                     live->up ? NULL : zd_document_text(live->trouble.text), "missed_messages",
                     (json_int_t)live->missed_messages, "partitions", partitions);
}
