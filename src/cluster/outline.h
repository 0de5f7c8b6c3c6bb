/* Compares a config with the cluster's outline: the settings that all nodes must share. */
#pragma once

#include "metadata_log.h"

#include "zipperd/base/document.h"
#include "zipperd/config/config.h"

/* {SETTING: value}. The caller frees it. */
json_t *zd_outline_to_json(const zd_config *config);
/* These two fail with the first difference. The second looks only at the settings that nothing but
 * a reshard can change. */
bool zd_outline_check(const json_t *outline, const zd_config *config, zd_error *err);
bool zd_outline_check_fixed(const json_t *outline, const zd_config *config, zd_error *err);
/* zd_outline_check, with the outline that the log had at its last refresh. */
bool zd_outline_check_log(zd_metadata_log *log, const zd_config *config, zd_error *err);
/* A node's answer to whether its config file now has this outline: an empty object, or NULL. */
json_t *zd_outline_confirm(const json_t *outline, const zd_config *running, zd_error *err);
