/* A batch of messages, and a worker's handling of it. */
#pragma once

#include "snapshot_marks.h"

#include "zipperd/base/log.h"

typedef struct zd_batch {
    struct zd_batch *next;
    zd_job *job;
    uint64_t sequence;
    bool full;
    ZD_LIST(zd_entry) entries;
    char *bytes; /* holds the entries that fit; the arena has the rest */
    size_t used;
    zd_arena arena;
    /* The lasting entries of this batch and of earlier ones lie in these. */
    ZD_LIST(zd_buf) buffers;
    size_t buffer_bytes;
} zd_batch;

/* A rejection of the current entry. */
typedef struct {
    const char *table, *reason;
    int row;
    zd_cause cause;
} zd_rejected_row;

typedef struct {
    const zd_config *config;
    zd_throttle *throttle;

    zd_decoder *decoder;
    const zd_sink *sink;
    zd_writes *writes;
    zd_marker marker;

    /* These members describe the current batch. */
    int64_t now;
    zd_entry *entry;
    size_t done;          /* how many entries are decoded */
    size_t rejected_rows; /* in the current entry */
    /* One dead letter covers all further bad rows of this table in the current entry. */
    const zd_schema *summarized_table;
    /* Masking a dead letter needs the decoder, so they are made after the entry is decoded. */
    ZD_LIST(zd_rejected_row) rejections;
    zd_arena letter_bytes;
    /* The catalog's count of postponed changes when decoding began, and why the current entry must
     * be decoded again. That text is usually empty. */
    uint64_t postponements;
    zd_error postponed;
    bool retry_failed, stopped, is_written;
    zd_tally tally;
    zd_table_tallies tables;
    zd_error first_rejection;
    ZD_LIST(zd_feed *) feeds;
} zd_worker;

zd_worker zd_worker_new(const zd_config *config, const zd_sink *sink, zd_throttle *throttle);
void zd_worker_free(zd_worker *worker);
void zd_worker_reset(zd_worker *worker);
/* Decodes entries, starting at worker->done. It fails only while the schema registry does not
 * answer or a table's definition can't be committed, and may then be called again. With on_error =
 * "stop", a bad message sets worker->stopped. */
bool zd_worker_decode(zd_worker *worker, const zd_batch *batch, zd_error *err);
/* Writes what was decoded, together with the next offsets. Only one worker may call it at a
 * time. */
bool zd_worker_write(zd_worker *worker, const zd_batch *batch, zd_error *err);
