/* A batch of messages, and a worker's handling of it. */
#pragma once

#include "pipeline.h"

#include "zipperd/log.h"

typedef struct zd_batch {
    struct zd_batch *next;
    zd_job *job;
    uint64_t turn;
    bool full;
    ZD_LIST(zd_entry) entries;
    char *bytes; /* of the entries that fit; the arena has the rest */
    size_t used;
    zd_arena arena;
} zd_batch;

typedef struct {
    const zd_config *config;
    zd_throttle *throttle;
    const _Atomic int64_t *complete_until;
    zd_decoder *decoder;
    zd_outlet *outlet;
    zd_writes *writes;

    /* Of the batch in hand. */
    int64_t now;
    zd_entry *entry;
    size_t done;                /* entries */
    size_t letters;             /* of the entry in hand */
    const zd_schema *summed_up; /* the table that has a letter for all its further rows */
    bool retry_failed, stopped;
    zd_tally tally;
    zd_table_tally *tables;
    zd_error first_rejection;
    ZD_LIST(zd_feed *) feeds;
} zd_worker;

zd_worker zd_worker_new(const zd_config *config, zd_outlet *outlet, zd_throttle *throttle,
                        const _Atomic int64_t *complete_until);
void zd_worker_free(zd_worker *worker);
void zd_worker_reset(zd_worker *worker);
/* Decodes entries from worker->done on. It fails only while the schema registry can't answer, and
 * may then be called again. With on_error = "stop", a bad message sets worker->stopped. */
bool zd_worker_decode(zd_worker *worker, const zd_batch *batch, zd_error *err);
/* Writes what was decoded, with the offsets after it. One worker at a time. */
bool zd_worker_write(zd_worker *worker, const zd_batch *batch, zd_error *err);
