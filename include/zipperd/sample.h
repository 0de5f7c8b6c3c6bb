/* A dry run: some messages of each topic are decoded, and nothing is stored. */
#pragma once

#include "zipperd/service.h"

/* How many messages are read from each end of a topic. A new table reads the oldest messages first,
 * and the newest messages show the source as it is now. */
enum { ZD_SAMPLE_MESSAGES = 500 };

/* The service may be a reader. NULL if the broker or the schema registry does not answer.
 *
 *   {"topics": {NAME: {"partitions", "messages", "sampled", "formats": counts, "sources": counts,
 *                      "skipped": counts, "rejected": counts, "rejections": [text]}},
 *    "tables": {NAME: {"changes", "missing_topics": [text], "warnings": [text],
 *                      "rows": [{"op", "origin", "log_time", "values": {COLUMN: text or null}}]}}}
 *
 * Only the first few rejections and rows are listed. A value that a row lacked is left out. */
json_t *zd_service_sample(zd_service *service, zd_error *err);
