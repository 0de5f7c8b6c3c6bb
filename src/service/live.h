/* Live intake has two threads. The reader plans where to start and polls. The watcher asks where
 * the partitions end, so lag stays true however stalled the reader is. When the set of partitions
 * changes, or one is reborn, the reader drains and plans again. */
#pragma once

#include "input_problems.h"

#include "zipperd/log.h"

/* One partition's lag. */
typedef struct {
    int64_t end; /* or ZD_UNKNOWN_OFFSET */
    int64_t found_at, caught_up_at;
    const zd_feed *feed; /* NULL between plans */
    int64_t applied;     /* what the feed had reached, between plans */
    int64_t safe;        /* the same, of what a relay has delivered; INT64_MAX without one */
    bool theirs;
    bool unassigned; /* it was unavailable when the plan was made */

    /* The offset that the watcher last saw, and the uptime since which lag has not moved it. */
    int64_t seen, waiting_since;
    bool stalled;
} zd_gauge;

struct zd_live {
    zd_service *service;
    zd_kafka *kafka;
    pthread_t reader, watcher;
    zd_job job;
    atomic_bool plan_is_stale;
    _Atomic int64_t missed_messages;
    zd_committer *committer; /* NULL with a relay, which commits for itself */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    bool stopping, pause_wanted, paused;
    bool failed;
    zd_error failure;

    zd_partition_offsets places; /* being watched */
    zd_gauge *gauges;            /* one for each */
    bool up;
    zd_error trouble;
    zd_error plan_failure;      /* why the reader has no plan; its text is empty if it has one */
    zd_problems missing_topics; /* as of the last plan */
    zd_throttle throttle;
};

/* watcher.c */
void *zd_watch(void *argument); /* a zd_live */
/* Says how the last question to the broker went. `trouble` is NULL if it was answered. */
void zd_live_note_broker(zd_live *live, const zd_error *trouble);
/* Says why the reader could make no plan. */
void zd_live_note_plan_failure(zd_live *live, const zd_error *failure);
/* Points the gauges at a new plan's feeds. */
void zd_live_watch(zd_live *live, const zd_partitions *partitions);
/* Lets go of the feeds, and keeps what they had reached. */
void zd_live_unwatch(zd_live *live);
/* Tells the consumer group how far intake has got. Only the last commit waits for an answer. */
void zd_live_commit(zd_live *live, bool last);

/* live.c */

/* False once it is time to stop. */
bool zd_live_wait(zd_live *live, int64_t duration);
