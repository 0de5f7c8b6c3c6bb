/* The settings of the AWS tools: their environment variables, and the profiles in their shared
 * files. An empty value counts as none. */
#pragma once

#include "zipperd/base/document.h"

/* Returns NULL if the variable is not set. */
const char *zd_aws_variable(const char *name);

/* Reads the config file and then the credentials file, whose settings take precedence. Returns an
 * object of sections, or NULL on failure. A missing file is an empty one. */
json_t *zd_aws_read_sections(zd_error *err);
/* Adds the sections of one file. A nested setting is named PARENT.CHILD. */
void zd_aws_parse_sections(zd_slice text, bool is_config, json_t *sections);

/* `kind` is "profile" or "services". Returns NULL if there is no such section. */
const json_t *zd_aws_section(const json_t *sections, const char *kind, const char *name);
/* The name of the profile that the environment chooses. */
const char *zd_aws_profile_name(void);
/* Returns the variable or else the profile's setting, or NULL. The first two may be NULL. */
const char *zd_aws_setting(const char *variable, const json_t *profile, const char *name);
