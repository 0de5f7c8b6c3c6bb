/* Keeps each record in two places, so that it survives the loss of either:
 *
 *   OUTPUT_DIR/_erasures/TABLE.ID.json  the record, which never changes
 *   OUTPUT_DIR/_erasures/TABLE.ID.done  an empty file, once the erasure is finished
 *   The state's document erasures/TABLE.ID */
#pragma once

#include "zipperd/engine/erasure.h"

/* Gives each place the records that only the other has, and returns them all. Adds the problems of
 * the unfinished ones. */
bool zd_erasures_exchange(zd_storage *output, const zd_config *config, zd_store *store,
                          zd_erasures *out, zd_problems *problems, zd_error *err);
/* TABLE.ID. The caller frees it. */
char *zd_erasure_name(const zd_erasure *erasure);
