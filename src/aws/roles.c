/* Fetches a role's temporary credentials: from STS, from a container's agent, or from the instance
 * metadata service. A reply may hold secrets, so a message quotes at most its error code. */
#include "credentials.h"

#include "zipperd/aws/xml.h"
#include "zipperd/base/file.h"
#include "zipperd/base/text.h"
#include "zipperd/http/client.h"
#include "zipperd/http/url.h"

#include <arpa/inet.h>

static const int64_t sts_retry_for = 10 * ZD_SECOND, metadata_retry_for = ZD_SECOND;
static const size_t reply_bytes_max = ZD_MIB;

typedef struct {
    const char *key_id, *secret, *session_token, *expiration; /* each may be NULL */
} reply_fields;

static bool take_fields(const zd_aws_search *search, reply_fields fields, zd_aws_credentials *out,
                        zd_error *err)
{
    zd_arena *arena = search->arena;
    out->expires = ZD_NEVER_EXPIRES;
    if (fields.key_id == NULL || fields.secret == NULL ||
        (fields.expiration != NULL && !zd_aws_time_parse(fields.expiration, &out->expires)))
        return zd_fail(err, "its reply holds no valid credentials");
    out->key_id = zd_arena_text(arena, fields.key_id);
    out->secret = zd_arena_text(arena, fields.secret);
    out->session_token = fields.session_token && *fields.session_token
                             ? zd_arena_text(arena, fields.session_token)
                             : NULL;
    return true;
}

/* A token's file is read each time, because the token is rotated. */
static const char *read_token(const zd_aws_search *search, const char *path, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    if (!zd_file_read(path, &text, err))
        return NULL;
    zd_slice token = zd_trim(zd_buf_slice(&text));
    return zd_arena_copy(search->arena, token.data, token.len);
}

/* STS */

static void put_parameter(zd_buf *form, const char *name, const char *value)
{
    if (value == NULL)
        return;
    zd_buf_printf(form, "&%s=", name);
    zd_put_url_part(form, value);
}

static const char *find_field(const zd_xml *reply, const char *action, const char *name)
{
    ZD_SCOPED(zd_text_free)
    char *path = zd_format("%sResponse/%sResult/Credentials/%s", action, action, name);
    return zd_xml_find(reply, path);
}

/* Proves the caller's identity with a token or, if that is NULL, with a signature. */
static bool call_sts(const zd_aws_search *search, zd_aws_role role, const char *token,
                     const zd_sigv4 *sigv4, zd_aws_credentials *out, zd_error *err)
{
    const char *action = token ? "AssumeRoleWithWebIdentity" : "AssumeRole";
    ZD_SCOPED(zd_buf_free) zd_buf form = {0};
    zd_buf_printf(&form, "Action=%s&Version=2011-06-15", action);
    put_parameter(&form, "RoleArn", role.arn);
    put_parameter(&form, "RoleSessionName", role.session_name ? role.session_name : "zipperd");
    put_parameter(&form, "DurationSeconds", role.duration_s);
    put_parameter(&form, token ? "WebIdentityToken" : "ExternalId",
                  token ? token : role.external_id);

    zd_http_client *client = zd_http_client_new((zd_http_options){.ca = search->ca_bundle});
    zd_http_request request = {.method = "POST",
                               .url = search->sts_url,
                               .body = zd_buf_slice(&form),
                               .content_type = "application/x-www-form-urlencoded",
                               .sigv4 = sigv4,
                               .reply_bytes_max = reply_bytes_max,
                               .retry_for = sts_retry_for};
    ZD_SCOPED(zd_http_response_free) zd_http_response response = {0};
    bool ok = zd_http_send(client, &request, &response, err);
    zd_http_client_free(client);

    ZD_SCOPED(zd_xml_free) zd_xml reply = {0};
    zd_xml_parse(zd_buf_slice(&response.body), &reply);
    const char *code = zd_xml_find(&reply, "ErrorResponse/Error/Code");
    reply_fields fields = {
        find_field(&reply, action, "AccessKeyId"), find_field(&reply, action, "SecretAccessKey"),
        find_field(&reply, action, "SessionToken"), find_field(&reply, action, "Expiration")};
    if (ok && response.status != 200)
        ok = zd_fail(err, "HTTP status %ld, %.64s", response.status, code ? code : "with no code");
    return (ok && take_fields(search, fields, out, err)) ||
           zd_fail_within(err, "STS did not grant the role %s", role.arn);
}

bool zd_aws_assume_role(const zd_aws_search *search, zd_aws_role role, zd_aws_credentials source,
                        zd_aws_credentials *out, zd_error *err)
{
    zd_sigv4 sigv4 = {"sts", search->region, source.key_id, source.secret, source.session_token};
    return call_sts(search, role, NULL, &sigv4, out, err);
}

bool zd_aws_assume_role_with_web_identity(const zd_aws_search *search, zd_aws_role role,
                                          const char *token_file, zd_aws_credentials *out,
                                          zd_error *err)
{
    const char *token = read_token(search, token_file, err);
    return token != NULL && call_sts(search, role, token, NULL, out, err);
}

/* The container's agent and the instance metadata service */

/* Returns the reply's text, or NULL. These servers are on the machine, so the timeouts are short.
 */
static const char *ask(const zd_aws_search *search, const char *method, const char *url,
                       const char *header, zd_error *err)
{
    zd_http_client *client = zd_http_client_new((zd_http_options){
        .connect_timeout_s = 1, .timeout_s = 2, .bypasses_proxy = true, .ca = search->ca_bundle});
    zd_http_request request = {method, url, ZD_HEADERS(header), .reply_bytes_max = reply_bytes_max,
                               .retry_for = metadata_retry_for};
    ZD_SCOPED(zd_http_response_free) zd_http_response response = {0};
    bool ok = zd_http_send(client, &request, &response, err) &&
              (response.status == 200 || zd_fail(err, "HTTP status %ld", response.status));
    zd_http_client_free(client);
    zd_slice text = zd_trim(zd_buf_slice(&response.body));
    return ok ? zd_arena_copy(search->arena, text.data, text.len) : NULL;
}

static bool fetch_document(const zd_aws_search *search, const char *url, const char *header,
                           zd_aws_credentials *out, zd_error *err)
{
    const char *text = ask(search, "GET", url, header, err);
    if (text == NULL)
        return false;
    ZD_SCOPED(zd_document_free) json_t *reply = json_loads(text, 0, NULL);
    reply_fields fields = {json_string_value(json_object_get(reply, "AccessKeyId")),
                           json_string_value(json_object_get(reply, "SecretAccessKey")),
                           json_string_value(json_object_get(reply, "Token")),
                           json_string_value(json_object_get(reply, "Expiration"))};
    return take_fields(search, fields, out, err);
}

bool zd_aws_has_container_role(void)
{
    return zd_aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") != NULL ||
           zd_aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI") != NULL;
}

/* Without TLS, the token and the credentials must not leave the machine. */
static bool is_safe_agent(const char *url)
{
    static const char *const agents[] = {"169.254.170.2", "169.254.170.23", "[fd00:ec2::23]",
                                         "localhost", "[::1]"};
    if (strncmp(url, "https://", strlen("https://")) == 0)
        return true;
    if (strchr(url, '@') != NULL)
        return false;
    zd_slice authority = zd_url_host(url);
    size_t len =
        *authority.data == '[' ? strcspn(authority.data, "]") + 1 : strcspn(authority.data, ":");
    ZD_SCOPED(zd_text_free)
    char *host = zd_format("%.*s", (int)ZD_MIN(len, authority.len), authority.data);
    for (size_t i = 0; i < ZD_COUNT(agents); i++)
        if (strcmp(host, agents[i]) == 0)
            return true;
    struct in_addr address;
    return inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
}

bool zd_aws_fetch_container_role(const zd_aws_search *search, zd_aws_credentials *out,
                                 zd_error *err)
{
    const char *path = zd_aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
               *token_file = zd_aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
               *token = zd_aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    ZD_SCOPED(zd_text_free)
    char *url = path ? zd_format("http://169.254.170.2%s", path)
                     : zd_format("%s", zd_aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"));
    if (!is_safe_agent(url))
        return zd_fail(err, "AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, or name a loopback "
                            "address or the agent of ECS or EKS");
    if (token_file != NULL && (token = read_token(search, token_file, err)) == NULL)
        return false;
    ZD_SCOPED(zd_text_free) char *header = token ? zd_format("Authorization: %s", token) : NULL;
    return fetch_document(search, url, header, out, err) ||
           zd_fail_within(err, "the container's credential agent");
}

static const char *metadata_endpoint(const json_t *profile)
{
    const char *url = zd_aws_setting("AWS_EC2_METADATA_SERVICE_ENDPOINT", profile,
                                     "ec2_metadata_service_endpoint"),
               *mode = zd_aws_setting("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", profile,
                                      "ec2_metadata_service_endpoint_mode");
    return url                                             ? url
           : mode && zd_is_word(zd_slice_of(mode), "IPv6") ? "http://[fd00:ec2::254]"
                                                           : "http://169.254.169.254";
}

/* This is version 2 of the protocol, in which each request carries a session token. */
static bool ask_instance(const zd_aws_search *search, const char *endpoint, zd_aws_credentials *out,
                         zd_error *err)
{
    const char *slash = endpoint[strlen(endpoint) - 1] == '/' ? "" : "/";
    ZD_SCOPED(zd_text_free) char *token_url = zd_format("%s%slatest/api/token", endpoint, slash);
    const char *token =
        ask(search, "PUT", token_url, "X-aws-ec2-metadata-token-ttl-seconds: 60", err);
    if (token == NULL)
        return false;
    ZD_SCOPED(zd_text_free) char *header = zd_format("X-aws-ec2-metadata-token: %s", token);
    ZD_SCOPED(zd_buf_free) zd_buf url = {0};
    zd_buf_printf(&url, "%s%slatest/meta-data/iam/security-credentials/", endpoint, slash);
    const char *role = ask(search, "GET", zd_buf_text(&url), header, err);
    if (role == NULL)
        return false;
    zd_put(&url, zd_slice_of(role));
    return fetch_document(search, zd_buf_text(&url), header, out, err);
}

bool zd_aws_fetch_instance_role(const zd_aws_search *search, const json_t *profile,
                                zd_aws_credentials *out, zd_error *err)
{
    const char *disabled = zd_aws_variable("AWS_EC2_METADATA_DISABLED");
    if (disabled != NULL && zd_is_word(zd_slice_of(disabled), "true"))
        return zd_fail(err, "AWS_EC2_METADATA_DISABLED rules out an instance's role");
    return ask_instance(search, metadata_endpoint(profile), out, err) ||
           zd_fail_within(err, "the instance metadata service");
}
