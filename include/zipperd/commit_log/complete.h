/* Tells from a table's published watermark which days are complete in its files. */
#pragma once

#include "zipperd/commit_log/manifest.h"

#define ZD_NO_DAY INT32_MIN

/* Whether a log time is so far ahead of the clock that it must not count for the watermark. */
bool zd_is_in_future(int64_t log_time, int64_t now);
/* The last day that ended complete_after_s or more before the watermark. ZD_NO_WATERMARK gives
 * ZD_NO_DAY, which is before any other. */
int32_t zd_last_complete_day(const zd_table *table, int64_t watermark);
/* Fails unless the manifest makes the day complete. The error gives the watermark that is
 * needed. */
bool zd_check_day_complete(const zd_manifest *manifest, const zd_table *table, int32_t day,
                           zd_error *err);
