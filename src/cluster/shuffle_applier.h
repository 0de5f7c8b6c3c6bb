/* The second stage of a cluster: applies shuffle batches from the internal topic to one shard's
 * store. Each write also stores the offset of the next batch. */
#pragma once

#include "definitions.h"
#include "router.h"
#include "shard_claim.h"

#include "zipperd/ingest/ingest.h"

#include <stdatomic.h>

/* How many late changes each table has had. */
typedef struct {
    pthread_mutex_t lock;
    zd_table_tallies tables;
} zd_late_changes;

typedef struct {
    zd_definitions *definitions;
    zd_engine *engine;
    zd_late_changes *late;

    zd_router router;
    const zd_schema *recent;  /* of the last change that may have been late */
    zd_cursor published;      /* the newest commit's offset when the shard was opened */
    zd_cursor applied_offset; /* the offset after the last batch that was taken */
    int64_t time;             /* when that batch was sent */
    zd_offset_map markers;
    zd_writes *writes;
    bool more_follows;
    int64_t applied;
} zd_applier;

/* The caller sets the first three members, and frees the applier even after a failure. */
bool zd_applier_start(zd_applier *applier, zd_error *err);
void zd_applier_free(zd_applier *applier);
/* Also pass the last batch that the state already has. Its digest shows whether Kafka has lost
 * messages and reused their offsets. */
bool zd_applier_take(zd_applier *applier, const zd_delivery *delivery, zd_error *err);
/* Applies the batches taken so far, even if they do not fill a write. */
bool zd_applier_apply(zd_applier *applier, zd_error *err);
