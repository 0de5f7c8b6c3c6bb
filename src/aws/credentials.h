/* Where credentials come from. */
#pragma once

#include "profiles.h"

#include "zipperd/base/clock.h"

#define ZD_NEVER_EXPIRES INT64_MAX

typedef struct {
    const char *key_id, *secret;
    const char *session_token; /* or NULL */
    int64_t expires;           /* an instant */
} zd_aws_credentials;

typedef struct {
    const char *sts_url, *region;
    const char *ca_bundle; /* or NULL */
    zd_arena *arena;       /* takes the texts of the credentials */
} zd_aws_search;

/* credentials.c */
/* Takes the first source that is set up. If that source fails, the later ones are not tried, since
 * they would give another identity. */
bool zd_aws_find_credentials(const zd_aws_search *search, zd_aws_credentials *out, zd_error *err);

/* roles.c */
typedef struct {
    const char *arn;
    const char *session_name, *external_id, *duration_s; /* each may be NULL */
} zd_aws_role;

bool zd_aws_assume_role(const zd_aws_search *search, zd_aws_role role, zd_aws_credentials source,
                        zd_aws_credentials *out, zd_error *err);
bool zd_aws_assume_role_with_web_identity(const zd_aws_search *search, zd_aws_role role,
                                          const char *token_file, zd_aws_credentials *out,
                                          zd_error *err);
bool zd_aws_has_container_role(void);
bool zd_aws_fetch_container_role(const zd_aws_search *search, zd_aws_credentials *out,
                                 zd_error *err);
bool zd_aws_fetch_instance_role(const zd_aws_search *search, const json_t *profile,
                                zd_aws_credentials *out, zd_error *err);
