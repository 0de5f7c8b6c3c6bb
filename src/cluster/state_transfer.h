/* Copies all that some states hold into new ones, each change to the shard of its key. The chain
 * index stays behind: the new states write their files afresh. */
#pragma once

#include "offset_map.h"
#include "shard_claim.h"

#include "zipperd/console.h"
#include "zipperd/kafka.h"

typedef struct {
    zd_store *store;
    zd_writes *writes;
} zd_destination;

typedef struct {
    const json_t *catalog;
    zd_console *console;
    zd_progress progress;
    uint64_t changes;
    ZD_LIST(zd_destination) destinations;
    zd_writes *scratch;

    /* A finished load is kept in these too, as a cursor of no partition. */
    zd_offset_map current; /* how far the old state in hand has got */
    zd_offset_map lowest;  /* and how far all of those before it have */
    size_t states;
    bool has_gap; /* a partition lacks parcels, so the marks that went on from them were left out */
} zd_transfer;

/* Makes a store in each berth. On failure too, the caller frees *out. */
bool zd_transfer_start(zd_transfer *out, zd_shard_claim *shard_claims, size_t count,
                       const json_t *catalog, zd_console *console, zd_error *err);
/* Closes the new stores. It may be repeated. */
void zd_transfer_free(zd_transfer *transfer);

/* For each old state: its store, then the rest of its partition, if it has either, and then the
 * last of these. */
bool zd_transfer_store(zd_transfer *transfer, zd_store *store, zd_error *err);
bool zd_transfer_unapplied(zd_transfer *transfer, zd_kafka *kafka, zd_partition_offset from,
                           int64_t end, zd_error *err);
void zd_transfer_end_state(zd_transfer *transfer);

/* Makes it all durable. */
bool zd_transfer_finish(zd_transfer *transfer, zd_error *err);
