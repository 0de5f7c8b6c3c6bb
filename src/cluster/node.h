/* A node is a member of the shards' consumer group. It has three threads of its own, so that
 * neither Kafka nor the storage can hold up the other's work:
 *
 *   node.c          starts and stops the tasks as the group assigns shards, and sends heartbeats
 *   node_monitor.c  one thread measures the lag; the other follows the log and cleans up */
#pragma once

#include "committer_task.h"
#include "shard_task.h"

struct zd_node {
    zd_shard_manager manager;
    zd_cluster *cluster;
    int shards;
    pthread_t supervisor, lag_monitor, housekeeper;
    zd_wakeup stops_lag_monitor;
    atomic_bool finishing; /* the node takes no more shards */
    atomic_bool stopping;  /* its threads end */
    _Atomic uint64_t purged_revision;
    json_t *earlier; /* the last report of the service that a reload has replaced, or NULL */

    /* It is held while tasks or local copies come and go, and guards the next five. */
    pthread_mutex_t tasks_lock;
    bool *recently_held; /* for each shard: whether it was held since the last sweep */
    uint64_t losses;     /* of the member, which the tasks have been told of */
    bool has_committed;  /* some shard has been here since the node began */
    bool failed;
    zd_error failure;

    /* The shard manager's lock guards the rest. To change the first two, hold both locks. */
    zd_shard_task **tasks;        /* for each shard; NULL unless it is this node's */
    zd_committer_task *committer; /* or NULL */
    bool up;
    zd_error kafka_error;      /* why Kafka is down, unless `up` is set */
    zd_error unread_partition; /* names a source partition that no node reads, or has empty text */
    uint64_t refused_generation;
    zd_error refusal; /* why the node has not reloaded for that generation */
};

/* node_monitor.c */
/* Passes the ends of the internal topic on to the tasks. */
bool zd_node_measure_lag(zd_node *node, zd_partition_offsets *ends);
/* These two are the threads. */
void *zd_node_monitor_lag(void *argument);
void *zd_node_keep_house(void *argument);

/* node_report.c */
void zd_node_report(zd_node *node, zd_report *out);
/* All but the report. The caller releases it. */
zd_node_status *zd_node_describe(zd_node *node);
