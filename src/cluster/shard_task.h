/* A node's hold on one shard, from when the group gives it until the group takes it away. It has a
 * thread, which claims the shard, fetches its state, and applies its partition. After a failure, or
 * another's claim, it starts over. */
#pragma once

#include "parts.h"

/* What a node's tenures share. */
typedef struct {
    zd_cluster *cluster;
    bool stands_in;
    int64_t session;        /* of the group */
    _Atomic uint64_t *late; /* for each table */

    pthread_mutex_t lock; /* guards the rest, and what tenures report */
    json_t *past;         /* a report with the counts of the shards that were closed */
} zd_shard_manager;

typedef struct zd_shard_task zd_shard_task;

typedef enum {
    ZD_KEEP_RUNNING,
    ZD_FINISH,    /* reads on to the end that it was last told of, and then hands over */
    ZD_HAND_OVER, /* flushes and backs up */
    ZD_ABANDON,   /* the shard may have its next owner already */
} zd_stop_mode;

zd_shard_task *zd_shard_task_start(zd_shard_manager *manager, int shard);
void zd_shard_task_request_stop(zd_shard_task *task, zd_stop_mode stop_mode);
/* Waits until it has left. Fails if it could not hand over, which costs the next owner time. */
bool zd_shard_task_wait(zd_shard_task *task, zd_error *err);
void zd_shard_task_free(zd_shard_task *task);

void zd_shard_task_note_end(zd_shard_task *task, int64_t end, int64_t asked_at);
/* Adds the shard to its node's report. The caller holds the landlord's lock. */
void zd_shard_task_report(const zd_shard_task *task, json_t *report);
