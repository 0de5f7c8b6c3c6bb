/* Keeps the credentials current, and signs requests with them. */
#include "zipperd/aws/aws.h"

#include "credentials.h"

#include "zipperd/base/log.h"
#include "zipperd/base/text.h"
#include "zipperd/base/thread.h"

#include <ctype.h>
#include <stdlib.h>

/* A source is asked again at least this often, since a file's keys may be rotated. */
static const int64_t longest_use = 600 * ZD_SECOND;
static const int64_t retry_delay = 10 * ZD_SECOND, shortest_use = ZD_SECOND;

struct zd_aws {
    json_t *sections;
    const json_t *profile; /* or NULL */
    const char *region;
    char *sts_url;

    pthread_mutex_t lock;           /* guards the rest */
    zd_aws_credentials credentials; /* key_id is NULL until they are first found */
    zd_arena texts;
    int64_t next_refresh; /* an instant */
    zd_throttle warnings;
};

/* The region becomes part of a host's name, and of libcurl's option for the signature. */
static bool is_valid_region(const char *region)
{
    for (const char *c = region; *c != '\0'; c++)
        if (!isalnum((unsigned char)*c) && *c != '-' && *c != '_')
            return false;
    return *region != '\0';
}

zd_aws *zd_aws_new(const char *region, zd_error *err)
{
    json_t *sections = zd_aws_read_sections(err);
    if (sections == NULL)
        return NULL;
    const json_t *profile = zd_aws_section(sections, "profile", zd_aws_profile_name());
    if (region == NULL && (region = zd_aws_variable("AWS_REGION")) == NULL)
        region = zd_aws_setting("AWS_DEFAULT_REGION", profile, "region");
    zd_aws *aws = zd_alloc(1, sizeof *aws);
    *aws = (zd_aws){sections, profile, region ? region : "us-east-1",
                    .lock = PTHREAD_MUTEX_INITIALIZER};
    const char *sts = zd_aws_custom_endpoint(aws, "sts");
    ZD_SCOPED(zd_text_free) char *host = zd_aws_host(aws, "sts");
    aws->sts_url = sts ? zd_format("%s", sts) : zd_format("https://%s/", host);
    if (is_valid_region(aws->region))
        return aws;
    zd_fail_usage(err, "\"%s\" is not the name of an AWS region, such as \"eu-west-1\"",
                  aws->region);
    zd_aws_free(aws);
    return NULL;
}

void zd_aws_free(zd_aws *aws)
{
    if (aws == NULL)
        return;
    json_decref(aws->sections);
    free(aws->sts_url);
    zd_arena_free(&aws->texts);
    free(aws);
}

const char *zd_aws_region(const zd_aws *aws)
{
    return aws->region;
}

const char *zd_aws_ca_bundle(const zd_aws *aws)
{
    return zd_aws_setting("AWS_CA_BUNDLE", aws->profile, "ca_bundle");
}

const char *zd_aws_custom_endpoint(const zd_aws *aws, const char *service)
{
    const char *ignored = zd_aws_setting("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", aws->profile,
                                         "ignore_configured_endpoint_urls");
    if (ignored != NULL && zd_is_word(zd_slice_of(ignored), "true"))
        return NULL;
    ZD_SCOPED(zd_text_free) char *variable = zd_format("AWS_ENDPOINT_URL_%s", service);
    for (char *c = variable; *c != '\0'; c++)
        *c = (char)toupper((unsigned char)*c);
    ZD_SCOPED(zd_text_free) char *nested = zd_format("%s.endpoint_url", service);
    const json_t *services =
        zd_aws_section(aws->sections, "services", zd_member_text(aws->profile, "services"));
    const char *url = zd_aws_variable(variable);
    if (url == NULL)
        url = zd_aws_setting("AWS_ENDPOINT_URL", services, nested);
    return url ? url : zd_aws_setting(NULL, aws->profile, "endpoint_url");
}

char *zd_aws_host(const zd_aws *aws, const char *service)
{
    return zd_format("%s.%s.amazonaws.com%s", service, aws->region,
                     strncmp(aws->region, "cn-", strlen("cn-")) == 0 ? ".cn" : "");
}

/* The caller holds the lock. While the old credentials last, a failure is only logged. */
static bool refresh(zd_aws *aws, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena texts = {0};
    zd_aws_search search = {aws->sts_url, aws->region, zd_aws_ca_bundle(aws), &texts};
    zd_aws_credentials found;
    bool ok = zd_aws_find_credentials(&search, &found, err);
    int64_t now = zd_now();
    if (ok) {
        zd_arena former = aws->texts;
        aws->texts = texts;
        texts = former;
        aws->credentials = found;
    } else if (aws->credentials.expires <= now) {
        err->kind = ZD_ERROR_IO; /* a missing file of a token must not pass for a missing object */
        return zd_fail_within(err, "no AWS credentials");
    } else if (zd_throttle_allows(&aws->warnings, 1)) {
        zd_log(ZD_WARNING, "cannot refresh the AWS credentials, which still work: %s", err->text);
    }
    int64_t half_left = (aws->credentials.expires - now) / 2;
    aws->next_refresh =
        now + ZD_MAX(shortest_use, ZD_MIN(half_left, ok ? longest_use : retry_delay));
    return true;
}

/* The result's texts are copies in the arena, since another thread may refresh the credentials. */
static bool get_credentials(zd_aws *aws, bool were_refused, zd_arena *arena, zd_sigv4 *out,
                            zd_error *err)
{
    ZD_LOCK(&aws->lock);
    const zd_aws_credentials *current = &aws->credentials;
    bool is_stale = were_refused && strcmp(out->key_id, current->key_id) == 0;
    if ((is_stale || zd_now() >= aws->next_refresh) && !refresh(aws, err))
        return false;
    out->key_id = zd_arena_text(arena, current->key_id);
    out->secret = zd_arena_text(arena, current->secret);
    out->session_token =
        current->session_token ? zd_arena_text(arena, current->session_token) : NULL;
    return true;
}

/* S3 answers an expired token with the status 400. */
static bool refuses_credentials(const zd_http_response *response)
{
    zd_slice body = zd_buf_slice(&response->body);
    return response->status == 401 || response->status == 403 ||
           (response->status == 400 && memmem(body.data, body.len, "Token", strlen("Token")));
}

static bool is_same_text(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

bool zd_aws_send(zd_aws *aws, const char *service, zd_http_client *client,
                 const zd_http_request *request, zd_http_response *response, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_sigv4 sigv4 = {.service = service, .region = aws->region};
    zd_http_request signed_request = *request;
    signed_request.sigv4 = &sigv4;
    response->status = 0;
    response->may_be_repeat = false;
    if (!get_credentials(aws, false, &arena, &sigv4, err) ||
        !zd_http_send(client, &signed_request, response, err))
        return false;

    /* If an earlier try may have taken effect, the caller must see the refusal and that doubt. */
    zd_sigv4 refused = sigv4;
    if (!refuses_credentials(response) || response->may_be_repeat ||
        !get_credentials(aws, true, &arena, &sigv4, &(zd_error){0}) ||
        (is_same_text(sigv4.secret, refused.secret) &&
         is_same_text(sigv4.session_token, refused.session_token)))
        return true;
    return zd_http_send(client, &signed_request, response, err);
}
