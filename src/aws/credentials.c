/* Goes through the sources of credentials, in the order of the AWS command line:
 *
 *   1. The keys in the environment
 *   2. The profile's role, which is assumed with the credentials of another source
 *   3. A web identity
 *   4. The profile's keys
 *   5. The container's role
 *   6. The instance's role */
#include "credentials.h"

/* A longer chain of source_profile is taken for a cycle. */
enum { source_profiles_max = 8 };

static const char *setting(const json_t *profile, const char *name)
{
    return zd_aws_setting(NULL, profile, name);
}

static bool take_keys(const zd_aws_search *search, zd_aws_credentials keys, const char *where,
                      zd_aws_credentials *out, zd_error *err)
{
    if (keys.key_id == NULL || keys.secret == NULL)
        return zd_fail(err, "%s must have both an access key id and a secret access key", where);
    zd_arena *arena = search->arena;
    *out = (zd_aws_credentials){
        zd_arena_text(arena, keys.key_id), zd_arena_text(arena, keys.secret),
        keys.session_token ? zd_arena_text(arena, keys.session_token) : NULL, ZD_NEVER_EXPIRES};
    return true;
}

static bool from_environment(const zd_aws_search *search, zd_aws_credentials *out, zd_error *err)
{
    zd_aws_credentials keys = {.key_id = zd_aws_variable("AWS_ACCESS_KEY_ID"),
                               .secret = zd_aws_variable("AWS_SECRET_ACCESS_KEY"),
                               .session_token = zd_aws_variable("AWS_SESSION_TOKEN")};
    return take_keys(search, keys, "the environment", out, err);
}

static bool from_profile_keys(const zd_aws_search *search, const json_t *profile,
                              zd_aws_credentials *out, zd_error *err)
{
    zd_aws_credentials keys = {.key_id = setting(profile, "aws_access_key_id"),
                               .secret = setting(profile, "aws_secret_access_key"),
                               .session_token = setting(profile, "aws_session_token")};
    return take_keys(search, keys, "it", out, err);
}

static bool from_named_source(const zd_aws_search *search, const json_t *profile,
                              zd_aws_credentials *out, zd_error *err)
{
    const char *source = zd_member_text(profile, "credential_source");
    if (strcmp(source, "Environment") == 0)
        return from_environment(search, out, err);
    if (strcmp(source, "EcsContainer") == 0 && zd_aws_has_container_role())
        return zd_aws_fetch_container_role(search, out, err);
    if (strcmp(source, "Ec2InstanceMetadata") == 0)
        return zd_aws_fetch_instance_role(search, profile, out, err);
    return zd_fail(err, "its role_arn needs a source_profile, a web_identity_token_file, or a "
                        "credential_source that is available");
}

static bool needs_other_program(const json_t *profile)
{
    return setting(profile, "credential_process") || setting(profile, "sso_session") ||
           setting(profile, "sso_start_url");
}

/* `depth` is 0 for the chosen profile. In a source_profile, keys take precedence over a role. */
static bool from_profile(const zd_aws_search *search, const json_t *sections, const char *name,
                         int depth, zd_aws_credentials *out, zd_error *err)
{
    const json_t *profile = zd_aws_section(sections, "profile", name);
    zd_aws_role role = {setting(profile, "role_arn"), setting(profile, "role_session_name"),
                        setting(profile, "external_id"), setting(profile, "duration_seconds")};
    const char *token_file = setting(profile, "web_identity_token_file"),
               *source_name = setting(profile, "source_profile");
    bool has_keys = setting(profile, "aws_access_key_id") != NULL, ok;
    zd_aws_credentials source;
    if (profile == NULL)
        ok = zd_fail(err, "the shared files have no such profile");
    else if (depth > source_profiles_max)
        ok = zd_fail(err, "its source_profile leads back to it");
    else if (role.arn == NULL && !has_keys && needs_other_program(profile))
        ok = zd_fail(err, "zipperd runs neither credential_process nor SSO; pass it the output of "
                          "`aws configure export-credentials --format env`");
    else if (role.arn == NULL || (has_keys && depth > 0))
        ok = from_profile_keys(search, profile, out, err);
    else if (token_file != NULL)
        ok = zd_aws_assume_role_with_web_identity(search, role, token_file, out, err);
    else
        ok = (source_name ? from_profile(search, sections, source_name, depth + 1, &source, err)
                          : from_named_source(search, profile, &source, err)) &&
             zd_aws_assume_role(search, role, source, out, err);
    return ok || zd_fail_within(err, "the profile \"%s\"", name);
}

bool zd_aws_find_credentials(const zd_aws_search *search, zd_aws_credentials *out, zd_error *err)
{
    if (zd_aws_variable("AWS_ACCESS_KEY_ID") != NULL)
        return from_environment(search, out, err);

    /* The files are read each time, because another program may keep them current. */
    ZD_SCOPED(zd_document_free) json_t *sections = zd_aws_read_sections(err);
    if (sections == NULL)
        return false;
    const char *name = zd_aws_profile_name(),
               *token_file = zd_aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE");
    const json_t *profile = zd_aws_section(sections, "profile", name);
    if (setting(profile, "source_profile") || setting(profile, "credential_source"))
        return from_profile(search, sections, name, 0, out, err);
    if (token_file != NULL) {
        zd_aws_role role = {
            .arn = zd_aws_setting("AWS_ROLE_ARN", profile, "role_arn"),
            .session_name = zd_aws_setting("AWS_ROLE_SESSION_NAME", profile, "role_session_name")};
        return role.arn != NULL
                   ? zd_aws_assume_role_with_web_identity(search, role, token_file, out, err)
                   : zd_fail(err, "AWS_WEB_IDENTITY_TOKEN_FILE is set, but AWS_ROLE_ARN is not");
    }
    if (setting(profile, "role_arn") || setting(profile, "aws_access_key_id") ||
        needs_other_program(profile) || (profile == NULL && strcmp(name, "default") != 0))
        return from_profile(search, sections, name, 0, out, err);
    if (zd_aws_has_container_role())
        return zd_aws_fetch_container_role(search, out, err);
    return zd_aws_fetch_instance_role(search, profile, out, err) ||
           zd_fail_within(err, "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile or a "
                               "role; none was found");
}
