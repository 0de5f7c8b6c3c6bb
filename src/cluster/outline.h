/* Compares a config with the cluster's outline: the settings that all nodes must share. */
#pragma once

#include "zipperd/base/document.h"
#include "zipperd/config/config.h"

/* {SETTING: value}. The caller frees it. */
json_t *zd_outline_to_json(const zd_config *config);
/* These two fail with the first difference. The second looks only at the settings that nothing but
 * a reshard can change. */
bool zd_outline_check(const json_t *outline, const zd_config *config, zd_error *err);
bool zd_outline_check_fixed(const json_t *outline, const zd_config *config, zd_error *err);
/* The name of a setting that differs, or NULL. It belongs to one of the two. */
const char *zd_outline_difference(const json_t *outline, const zd_config *config);
