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
} zd_landlord;

typedef struct zd_tenure zd_tenure;

typedef enum {
    ZD_STAY,
    ZD_FINISH,    /* reads on to the end that it was last told of, and then hands over */
    ZD_HAND_OVER, /* flushes and backs up */
    ZD_ABANDON,   /* the shard may have its next owner already */
} zd_notice;

zd_tenure *zd_tenure_start(zd_landlord *landlord, int shard);
void zd_tenure_give_notice(zd_tenure *tenure, zd_notice notice);
/* Waits until it has left. Fails if it could not hand over, which costs the next owner time. */
bool zd_tenure_wait(zd_tenure *tenure, zd_error *err);
void zd_tenure_free(zd_tenure *tenure);

void zd_tenure_note_end(zd_tenure *tenure, int64_t end, int64_t asked_at);
/* Adds the shard to its node's report. The caller holds the landlord's lock. */
void zd_tenure_report(const zd_tenure *tenure, json_t *report);
