/* Before a config replaces the cluster's, running nodes confirm that their files have it too. They
 * compare the outline, and also the mask_key, which an outline leaves out. */
#pragma once

#include "metadata_log.h"

bool zd_config_needs_confirming(zd_metadata_log *log, const zd_config *config);
json_t *zd_confirmation_request(const zd_config *config);
/* Reads the file of the running config again. Returns an empty object, or NULL if that differs or
 * needs a restart. */
json_t *zd_confirmation_answer(const json_t *request, const zd_config *running, zd_error *err);
