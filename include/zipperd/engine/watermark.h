/* A table's watermark is the log time up to which its files hold every change. The tables of a
 * database share one. Any thread may call these functions. */
#pragma once

#include "zipperd/input/kafka.h"
#include "zipperd/publish/publish.h"
#include "zipperd/schema/catalog.h"

typedef struct zd_watermarks zd_watermarks;

zd_watermarks *zd_watermarks_new(const zd_config *config, zd_catalog *catalog, zd_store *store,
                                 zd_commit_log *log);
/* Accepts NULL. */
void zd_watermarks_free(zd_watermarks *watermarks);
/* Release 0.1.0 counted log times up to a day ahead of the clock. Left in the state, such a time
 * would hide all real ones, and would complete days once the clock reached it. Call this before
 * ingestion. */
bool zd_watermarks_forget_future(zd_watermarks *watermarks, zd_error *err);

/* Records the end offset of every partition that the table `only` reads or, if `only` is NULL, that
 * any table reads. */
void zd_watermarks_note_ends(zd_watermarks *watermarks, const zd_table *only,
                             const zd_partition_offsets *ends);
/* End offsets keep growing during live ingestion, so a flush that would raise a watermark asks
 * `kafka` for them again. That client should not consume, or the request waits behind a fetch. */
void zd_watermarks_start_live(zd_watermarks *watermarks, zd_kafka *kafka);
/* Call once nothing more is read. */
void zd_watermarks_stop_live(zd_watermarks *watermarks, bool broker_is_up);
/* Records the newest log time of a load. Call it once the whole load is applied. */
bool zd_watermarks_note_load(zd_watermarks *watermarks, uint32_t table_id, int64_t logged,
                             zd_error *err);

/* Raises the watermarks in a flush's commit. The cursors are those of its view. */
bool zd_watermarks_raise(zd_watermarks *watermarks, zd_tables tables, zd_view *view,
                         const zd_offset_map *cursors, zd_commit *commit, zd_error *err);
/* Fetches the end offsets again, if ingestion is live. */
void zd_watermarks_fetch_ends(zd_watermarks *watermarks);
/* Whether the table has read, in all its partitions, what was sent before a message that has this
 * origin and log time. Only the writer of commits may call it. */
bool zd_watermarks_have_passed(zd_watermarks *watermarks, const zd_table *table,
                               const zd_offset_map *cursors, zd_origin origin, int64_t log_time);
/* By the index of a table's reader: a change that was logged before this instant is late. */
const _Atomic int64_t *zd_watermarks_complete_until(const zd_watermarks *watermarks);

/* The topics that hold a table's watermark back: those that it names or has read, and that are not
 * among the `present` partitions. */
zd_names zd_missing_topics(const zd_schema *schema, const zd_partition_offsets *present,
                           const zd_offset_map *cursors);
