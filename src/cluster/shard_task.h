/* The thread that runs one shard on a node, from when the consumer group assigns the shard until
 * the group revokes it. The thread claims the shard, fetches its state, and applies its partition
 * of the internal topic. It starts over after a failure, or after another node's claim. */
#pragma once

#include "internal.h"
#include "member.h"
#include "shuffle_applier.h"

/* What the shard tasks of one node share. */
typedef struct {
    zd_cluster *cluster;
    zd_member *member; /* its wakeup is raised whenever a task's status changes */
    bool temporary;
    zd_late_changes late;

    pthread_mutex_t lock; /* guards the rest, and the members that tasks report */
    zd_engine_stats past; /* the counts of the shards that were closed */
} zd_shard_manager;

typedef struct zd_shard_task zd_shard_task;

typedef enum {
    ZD_KEEP_RUNNING,
    ZD_FINISH,    /* reads up to the last known end offset, and then hands over */
    ZD_HAND_OVER, /* flushes and backs up */
    ZD_ABANDON,   /* the shard may have its next owner already */
    ZD_SUSPEND,   /* closes the shard, which the node opens again with another config */
} zd_stop_mode;

zd_shard_task *zd_shard_task_start(zd_shard_manager *manager, int shard);
/* A second request counts only if it is for a later mode. Both return at once. */
void zd_shard_task_request_stop(zd_shard_task *task, zd_stop_mode stop_mode);
bool zd_shard_task_has_ended(const zd_shard_task *task);
zd_stop_mode zd_shard_task_stop_mode(const zd_shard_task *task);
/* Waits until the task has stopped. Fails if its last flush or backup failed, which costs the next
 * owner time. */
bool zd_shard_task_wait(zd_shard_task *task, zd_error *err);
void zd_shard_task_free(zd_shard_task *task);

void zd_shard_task_note_end(zd_shard_task *task, int64_t end, int64_t asked_at);

/* The caller of these three holds the shard manager's lock. */
/* Tells the task what the heartbeats say of its shard. */
void zd_shard_task_observe(zd_shard_task *task, const zd_nodes *nodes);
zd_shard_status zd_shard_task_status(const zd_shard_task *task, zd_arena *arena);
/* Adds the shard to its node's report. */
void zd_shard_task_report(const zd_shard_task *task, zd_report *report);
