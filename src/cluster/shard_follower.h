/* How a shard's engine sees the Iceberg committer, which may be on another node. The shard deletes
 * a replaced file only once the committer has released it. */
#pragma once

#include "iceberg_committer.h"

#include "zipperd/base/thread.h"

/* The caller sets the first four members and the lock. */
typedef struct {
    int shard;
    void *context;
    /* Has the committer show the newest commits. Returns what it has released, or NULL. */
    json_t *(*show)(void *context, zd_show_options options, zd_error *err);
    zd_wakeup *has_commit; /* raised after each new commit; may be NULL */

    _Atomic uint64_t commit; /* the newest that the shard's folders show */

    pthread_mutex_t lock; /* guards the rest */
    json_t *released;
    zd_show_options next; /* what the next `show` must do */
} zd_shard_follower;

zd_follower zd_shard_follower_of(zd_shard_follower *follower);
void zd_shard_follower_free(zd_shard_follower *follower);
/* It borrows `released`, and ignores NULL. */
void zd_shard_follower_note_released(zd_shard_follower *follower, json_t *released);
