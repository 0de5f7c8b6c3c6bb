/* The log of loads and backfills. Each manifest has a copy, so a restored state can tell which of
 * them it must repeat. Any thread may use it. */
#pragma once

#include "zipperd/commit_log/manifest.h"

typedef struct zd_input_log zd_input_log;

/* Keeps the log among the documents. For a restored state, `awaited` is the newest commit, which
 * the state must catch up with; otherwise it is NULL. */
zd_input_log *zd_input_log_open(zd_documents *documents, const zd_manifest *awaited, bool writer,
                                zd_error *err);
/* Accepts NULL. */
void zd_input_log_close(zd_input_log *log);
zd_inputs zd_input_log_copy(zd_input_log *log);

/* Starts the log of a new state with the inputs of a commit. */
bool zd_input_log_seed(zd_documents *documents, const zd_inputs *inputs, zd_error *err);

/* Call ahead of the input's first write. */
bool zd_input_log_begin(zd_input_log *log, zd_input *input, zd_error *err);
/* `used` says that some of the input was applied. If the input is not `whole`, this returns false
 * and leaves err unchanged. */
bool zd_input_log_end(zd_input_log *log, const zd_input *input, bool used, bool whole,
                      zd_error *err);

/* Notes that Kafka has deleted a partition's messages from `offset` on. If the awaited commit has
 * those messages, the state can never catch up. */
bool zd_input_log_note_gap(zd_input_log *log, const char *table, const char *topic,
                           int32_t partition, int64_t offset, zd_error *err);
/* Notes such a gap if a topic was recreated between the backup and the awaited commit. Call it
 * before ingestion. Here and below, `ours` has the state's offsets. */
bool zd_input_log_compare_sources(zd_input_log *log, const zd_ingested *ours, zd_error *err);
/* Fails with ZD_ERROR_RETRY, and says what to do, while the state lacks input that the awaited
 * commit has. */
bool zd_input_log_check(zd_input_log *log, const zd_ingested *ours, zd_error *err);
/* From now on, the state counts as caught up. */
void zd_input_log_stop_waiting(zd_input_log *log);

/* Forgets the digests of the loaded files. The input log must not be open. */
bool zd_input_log_drop_digests(zd_documents *documents, zd_error *err);
