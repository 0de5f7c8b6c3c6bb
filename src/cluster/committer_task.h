/* The thread that runs the Iceberg committer, on the node that the group has given shard 0. It
 * commits when the heartbeats tell of new commits, and when a request asks it to. */
#pragma once

#include "internal.h"

typedef struct zd_committer_task zd_committer_task;

/* It raises `changed` once it serves requests, and once it has ended. */
zd_committer_task *zd_committer_task_start(zd_cluster *cluster, zd_wakeup *changed);
/* With `shows_all`, it first commits once more. */
void zd_committer_task_request_stop(zd_committer_task *task, bool shows_all);
bool zd_committer_task_is_stopping(const zd_committer_task *task);
bool zd_committer_task_has_ended(const zd_committer_task *task);
/* Waits until the task has ended. Fails if its last commit did. */
bool zd_committer_task_wait(zd_committer_task *task, zd_error *err);
void zd_committer_task_free(zd_committer_task *task);

void zd_committer_task_describe(zd_committer_task *task, zd_node_status *status);
/* Why its last commit failed. The text is empty after a success. */
zd_error zd_committer_task_failure(zd_committer_task *task);
