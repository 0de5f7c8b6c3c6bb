/* The interfaces between ingestion and whatever keeps its results. Any thread may call them. */
#pragma once

#include "zipperd/engine/engine.h"
#include "zipperd/engine/input_log.h"
#include "zipperd/engine/loss.h"

/* Takes the changes, the dead letters and the offsets that ingestion produces. */
typedef struct {
    void *context;
    /* These two may fail with ZD_ERROR_RETRY after waiting a moment, and may then be called again.
     * Once `drain` has succeeded, the sink has all that was written before. */
    bool (*wait_for_room)(void *context, zd_error *err);
    bool (*drain)(void *context, zd_error *err);
    bool (*write)(void *context, zd_writes *writes, bool more_follows, zd_error *err);

    /* These three work like their namesakes in watermark.h. `complete_until` may be NULL. */
    bool (*note_load)(void *context, uint32_t table_id, int64_t logged, zd_error *err);
    void (*note_ends)(void *context, const zd_table *only, const zd_partition_offsets *ends);
    const _Atomic int64_t *complete_until;
} zd_sink;

/* Numbers the sources, and knows how far each has been read. */
typedef struct {
    void *context;
    /* Finds out how far others have read these partitions. Call it before fetching the end offsets,
     * so that no saved offset is ahead of an end offset. May be NULL. */
    bool (*refresh)(void *context, zd_kafka *kafka, const zd_partition_offsets *partitions,
                    zd_error *err);
    bool (*list_cursors)(void *context, zd_offset_map *out, zd_error *err);
    /* These two work like their namesakes in store.h. */
    bool (*file_source)(void *context, const char *name, uint64_t *source, zd_error *err);
    bool (*partition_source)(void *context, const char *topic, int32_t partition,
                             bool new_incarnation, uint64_t *source, zd_error *err);
} zd_sources;

/* The consumer group of live ingestion. */
typedef struct {
    void *context;
    /* Whether this process is to read the partition. NULL if it reads all. */
    bool (*owns)(void *context, const char *topic, int32_t partition);
    /* Commits the offsets up to which the sink has been written to. Returns false unless the sink
     * is known to have all of that. */
    bool (*commit)(void *context, const zd_partition_offsets *written, bool is_last);
    /* The sink takes a while to deliver, so lag counts only what `commit` has confirmed. */
    bool needs_confirmation;
} zd_consumer_group;

/* Makes the new tables of a rebuild, and switches to them. Each function works like its namesake in
 * engine.h or loss.h. */
typedef struct {
    void *context;
    const zd_schema *(*start_rebuild)(void *context, const zd_table *table, zd_error *err);
    bool (*measure_loss)(void *context, const zd_schema *rebuilt, zd_loss *out, zd_error *err);
    bool (*end_rebuild)(void *context, const zd_schema *const *rebuilt, size_t count, bool adopt,
                        zd_error *err);
} zd_rebuilder;

/* What ingestion remembers, and where. All of it is borrowed. */
typedef struct {
    const zd_config *config;
    zd_catalog *catalog;
    zd_sources sources;
    zd_documents *fingerprints, *problems;
    zd_input_log *input_log;
} zd_ingest_state;

/* These three implement the interfaces on one engine. */
zd_sink zd_engine_sink(zd_engine *engine);
zd_rebuilder zd_engine_rebuilder(zd_engine *engine);
zd_ingest_state zd_engine_ingest_state(zd_engine *engine, zd_input_log *input_log);
