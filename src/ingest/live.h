/* Live ingestion has two threads. The reader makes a plan, which says where to start in each
 * partition, and polls. The watcher fetches the end offsets, so lag stays correct even if the
 * reader stalls. When the set of partitions changes, or a partition is recreated, the reader drains
 * the pipeline and makes a new plan. */
#pragma once

#include "input_problems.h"

#include "zipperd/base/log.h"

/* One partition's lag. */
typedef struct {
    int64_t end; /* or ZD_UNKNOWN_OFFSET */
    int64_t found_at, caught_up_at;
    const zd_feed *feed; /* NULL between plans */
    int64_t applied;     /* the feed's offset, kept between plans */
    /* The offset up to which the group has confirmed the writes, or INT64_MAX if it need not. */
    int64_t safe;
    bool owned_elsewhere;
    bool unassigned; /* it was unavailable when the plan was made */

    /* The offset that the watcher last saw, and the uptime since which that offset has not moved
     * although there is lag. */
    int64_t seen, waiting_since;
    bool stalled;
} zd_watched_partition;

struct zd_live {
    zd_ingest *ingest;
    zd_kafka *kafka;
    pthread_t reader, watcher;
    zd_job job;
    atomic_bool plan_is_stale;
    _Atomic int64_t missed_messages;
    zd_consumer_group group;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    bool stopping, pause_wanted, paused;
    bool is_awaited; /* zd_ingest_resume_live waits for the first plan */
    bool failed;
    zd_error failure;

    zd_partition_offsets offsets;  /* being watched */
    zd_watched_partition *watched; /* one for each of `offsets` */
    bool up;
    zd_error error;
    zd_error plan_failure;      /* why the reader has no plan; its text is empty if it has one */
    zd_problems missing_topics; /* as of the last plan */
    zd_throttle throttle;
};

/* watcher.c */
void *zd_watch(void *argument); /* a zd_live */
/* Records the result of the last request to the broker. `error` is NULL if the broker answered. */
void zd_live_note_broker(zd_live *live, const zd_error *error);
/* Records why the reader could not make a plan. */
void zd_live_note_plan_failure(zd_live *live, const zd_error *failure);
/* Points the watched partitions at a new plan's feeds. */
void zd_live_watch(zd_live *live, const zd_partitions *partitions);
/* Detaches the watched partitions from the feeds, and keeps the offsets that the feeds had reached.
 */
void zd_live_unwatch(zd_live *live);
/* Commits the applied offsets to the consumer group. Only the last commit waits for an answer. */
void zd_live_commit(zd_live *live, bool last);

/* Waits for up to `duration`. Returns false once it is time to stop. */
bool zd_live_wait(zd_live *live, int64_t duration);
