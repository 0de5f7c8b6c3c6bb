/* Copies the old states of a reshard into the new ones, each change to the shard of its key. The
 * chain index is not copied, because the new states write all their files again. */
#pragma once

#include "reshard_masks.h"
#include "router.h"
#include "shard_claim.h"

#include "zipperd/base/console.h"
#include "zipperd/input/kafka.h"

typedef struct {
    zd_store *store;
    zd_writes *writes;
} zd_destination;

typedef struct {
    zd_catalog *catalog;
    zd_router router; /* of the new shards */
    zd_reshard_masks *masks;
    zd_console *console;
    zd_progress progress;
    uint64_t changes;
    ZD_LIST(zd_destination) destinations;
    zd_writes *scratch;

    /* These maps also hold each finished load, as a cursor with no partition. */
    zd_offset_map current; /* the offsets of the old state that is being copied */
    zd_offset_map lowest;  /* the lowest offsets of the old states copied before it */
    size_t states;
    bool has_gap; /* batches were lost, so the markers after them were ignored */
} zd_reshard_copy;

/* Creates a store for each shard claim. The caller frees *out even after a failure. */
bool zd_reshard_copy_start(zd_reshard_copy *out, const zd_shard_claims *claims, zd_catalog *catalog,
                           zd_reshard_masks *masks, zd_console *console, zd_error *err);
/* Closes the new stores. It is safe to call this twice. */
void zd_reshard_copy_free(zd_reshard_copy *transfer);

/* Sends the writes to their shards, and leaves them empty. `context` is the zd_reshard_copy. */
bool zd_reshard_copy_writes(void *context, zd_writes *writes, zd_error *err);

/* Call these in order for each old state. Skip the first if it has no store, and the second if it
 * has no partition of the internal topic. */
bool zd_reshard_copy_store(zd_reshard_copy *transfer, zd_store *store, zd_error *err);
bool zd_reshard_copy_unapplied(zd_reshard_copy *transfer, zd_kafka *kafka, zd_partition_offset from,
                               int64_t end, bool stops_at_damage, zd_error *err);
void zd_reshard_copy_end_state(zd_reshard_copy *transfer);

/* Makes the new stores durable. */
bool zd_reshard_copy_finish(zd_reshard_copy *transfer, zd_error *err);
