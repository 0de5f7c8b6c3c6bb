/* Runs the steps of an erasure on all shards. See erasure.h. */
#pragma once

#include "zipperd/engine/erasure.h"
#include "zipperd/service/service.h"

extern const zd_shard_command zd_find_erased_keys, zd_find_erased_letters, zd_erase_shard,
    zd_purge_shard, zd_follow_erasures;

/* Completes the draft with what the shards have stored, and changes nothing. */
bool zd_service_plan_erasure(zd_service *service, const zd_table *table, zd_erasure *draft,
                             zd_console *console, zd_erasure_extent *out, zd_error *err);
/* Carries out all those of the table's records that are not finished. They must be in the output.
 */
bool zd_service_finish_erasures(zd_service *service, zd_storage *output, const zd_table *table,
                                const zd_erasures *erasures, zd_console *console, zd_error *err);
