/* A table's watermark is the log time up to which its files hold every change. Any thread may call
 * these functions. */
#pragma once

#include "pipeline.h"

#include "zipperd/kafka.h"
#include "zipperd/shard.h"

typedef struct zd_watermarks zd_watermarks;

/* Release 0.1.0 counted log times up to a day ahead of the clock. Left in the state, such a time
 * would hide all real ones, and would complete days once the clock reached it. Call before
 * ingestion.
 */
bool zd_forget_future_times(const zd_config *config, zd_shard *shard, zd_error *err);

/* From now on, each of the shard's flushes raises the watermarks, and tells the pipeline. */
zd_watermarks *zd_watermarks_new(const zd_config *config, zd_shard *shard, zd_pipeline *pipeline);
/* Accepts NULL. */
void zd_watermarks_free(zd_watermarks *marks);

/* Records the end offset of every partition that the table `only` reads or, if `only` is NULL, that
 * any table reads. */
void zd_watermarks_note_ends(zd_watermarks *marks, const zd_table *only,
                             const zd_partition_offsets *ends);
/* End offsets keep growing during live ingestion. A flush may fetch them again from `kafka`. */
void zd_watermarks_start_live(zd_watermarks *marks, zd_kafka *kafka);
/* Call once nothing more is read. */
void zd_watermarks_stop_live(zd_watermarks *marks, bool broker_is_up);

/* The topics that hold a table's watermark back: those that it names or has read, and that are not
 * among the `present` partitions. */
zd_names zd_missing_topics(const zd_schema *schema, const zd_partition_offsets *present,
                           const zd_cursors *cursors);

/* Records the newest log time of a load. Call it once the whole load is stored. */
bool zd_watermarks_note_load(zd_watermarks *marks, uint32_t table_id, int64_t logged,
                             zd_error *err);
