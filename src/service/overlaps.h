/* Has every shard withdraw the imported versions that overlap, and reports them by key. */
#pragma once

#include "zipperd/service/service.h"

extern const zd_shard_command zd_withdraw_overlaps_command;

/* `table` is NULL for all. Counts the withdrawn versions in *result. If `source` is not 0, it warns
 * if that source's ends look inclusive. */
bool zd_service_withdraw_overlaps(zd_service *service, const zd_table *table, uint64_t source,
                                  zd_console *console, zd_job_result *result, zd_error *err);
