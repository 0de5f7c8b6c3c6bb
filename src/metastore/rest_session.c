/* Sends the requests of the REST client, with a fixed token, an OAuth2 token or a signature. */
#include "rest_session.h"

#include "zipperd/aws/aws.h"
#include "zipperd/base/clock.h"
#include "zipperd/base/text.h"
#include "zipperd/http/client.h"
#include "zipperd/http/url.h"

#include <stdlib.h>

enum { message_bytes_max = 400, lifetime_s_max = 86400 };

struct zd_rest_session {
    const zd_catalog_settings *settings;
    const atomic_bool *cancelled;
    zd_http_client *http;
    const char *region; /* or NULL */
    zd_aws *aws;        /* NULL until a request is signed */

    /* From the catalog's config. Both are NULL until it is fetched. */
    char *namespaces_url;
    char *separator; /* between the levels of a namespace, encoded */

    char *access_token; /* that `credential` was exchanged for, or NULL */
    int64_t renew_at;   /* an uptime */
};

zd_rest_session *zd_rest_session_new(const zd_config *config, const atomic_bool *cancelled)
{
    zd_rest_session *session = zd_alloc(1, sizeof *session);
    *session = (zd_rest_session){
        &config->catalog, cancelled, .region = config->s3.region,
        .http = zd_http_client_new((zd_http_options){.timeout_s = ZD_METASTORE_TIMEOUT_S})};
    return session;
}

static void disconnect(zd_rest_session *session)
{
    free(session->namespaces_url);
    free(session->separator);
    session->namespaces_url = session->separator = NULL;
}

void zd_rest_session_free(zd_rest_session *session)
{
    disconnect(session);
    zd_aws_free(session->aws);
    zd_http_client_free(session->http);
    free(session->access_token);
    free(session);
}

static const char *client_secret(const zd_catalog_settings *settings)
{
    const char *colon = settings->credential ? strchr(settings->credential, ':') : NULL;
    return colon ? colon + 1 : settings->credential;
}

/* Returns one line of what the server said. A server may quote a secret that it has refused. */
static char *describe_reply(const zd_rest_session *session, const json_t *reply)
{
    const json_t *error = json_object_get(reply, "error");
    const char *text = json_is_string(error) ? json_string_value(error) /* as OAuth2 has it */
                                             : zd_member_text(error, "message");
    const char *secrets[] = {session->settings->token, client_secret(session->settings),
                             session->access_token};
    for (size_t i = 0; i < ZD_COUNT(secrets); i++)
        if (secrets[i] != NULL && strstr(text, secrets[i]) != NULL)
            return zd_format(": (left out, because it quotes a secret)");
    zd_slice shown = zd_clip(zd_slice_of(text), message_bytes_max);
    char *line = zd_format("%s%.*s", *text ? ": " : "", ZD_SHOW(shown));
    for (char *c = line; *c != '\0'; c++)
        if ((unsigned char)*c < ' ')
            *c = ' ';
    return line;
}

static zd_error_kind kind_of_status(long status, bool writes)
{
    if (status == 404)
        return ZD_ERROR_NOT_FOUND;
    if (status == 409)
        return ZD_ERROR_CONFLICT;
    if (status == 429)
        return ZD_ERROR_RETRY;
    if (status < 500 && status != 408)
        return ZD_ERROR_OTHER;
    /* A 500 may concern just one table, so it does not count as the catalog being down. */
    return writes ? ZD_ERROR_UNKNOWN_OUTCOME : status == 500 ? ZD_ERROR_IO : ZD_ERROR_RETRY;
}

static bool transmit(zd_rest_session *session, const zd_http_request *request,
                     zd_http_response *response, zd_error *err)
{
    const char *service = session->settings->signing_name;
    if (service == NULL)
        return zd_http_send(session->http, request, response, err);
    return (session->aws != NULL || (session->aws = zd_aws_new(session->region, err)) != NULL) &&
           zd_aws_send(session->aws, service, session->http, request, response, err);
}

/* `writes` says whether the request changes the catalog. *status is 0 if there was no reply. */
static bool exchange(zd_rest_session *session, const zd_http_request *request, bool writes,
                     long *status, json_t **reply, zd_error *err)
{
    *status = 0;
    json_decref(*reply);
    *reply = NULL;
    if (session->cancelled != NULL && *session->cancelled)
        return zd_fail_as(err, ZD_ERROR_RETRY, "zipperd stopped before the catalog had answered");
    ZD_SCOPED(zd_http_response_free) zd_http_response response = {0};
    if (!transmit(session, request, &response, err)) {
        if (!writes || err->kind != ZD_ERROR_UNKNOWN_OUTCOME)
            err->kind = ZD_ERROR_RETRY;
        return zd_fail_within(err, "cannot reach the catalog");
    }
    *status = response.status;
    *reply = json_loadb(zd_buf_slice(&response.body).data, response.body.len, 0, NULL);
    if (*status / 100 == 2)
        return true;
    ZD_SCOPED(zd_text_free) char *description = describe_reply(session, *reply);
    return zd_fail_as(err, kind_of_status(*status, writes), "%.*s answered %ld%s%s",
                      ZD_SHOW(zd_url_host(request->url)), *status, description,
                      *status == 401 || *status == 403 ? "; check the catalog's credentials" : "");
}

static char *url_below(const char *uri, const char *path)
{
    size_t len = strlen(uri);
    return zd_format("%.*s/v1/%s", (int)(uri[len - 1] == '/' ? len - 1 : len), uri, path);
}

/* Whether a server's text is safe to put into a header or a URL. */
static bool is_one_word(const char *text)
{
    for (; *text != '\0'; text++)
        if (*text <= ' ' || *text > '~')
            return false;
    return true;
}

static void put_token_form(zd_buf *out, const zd_catalog_settings *settings)
{
    zd_buf_printf(out, "grant_type=client_credentials&scope=");
    zd_put_url_part(out, settings->scope ? settings->scope : "catalog");
    const char *secret = client_secret(settings);
    if (secret != settings->credential) {
        ZD_SCOPED(zd_text_free)
        char *id =
            zd_format("%.*s", (int)(secret - 1 - settings->credential), settings->credential);
        zd_buf_printf(out, "&client_id=");
        zd_put_url_part(out, id);
    }
    zd_buf_printf(out, "&client_secret=");
    zd_put_url_part(out, secret);
}

static bool renew_token(zd_rest_session *session, zd_error *err)
{
    const zd_catalog_settings *settings = session->settings;
    ZD_SCOPED(zd_buf_free) zd_buf form = {0};
    put_token_form(&form, settings);
    ZD_SCOPED(zd_text_free) char *own_endpoint = url_below(settings->uri, "oauth/tokens");
    zd_http_request request = {.method = "POST",
                               .url = settings->oauth2_uri ? settings->oauth2_uri : own_endpoint,
                               .body = zd_buf_slice(&form),
                               .content_type = "application/x-www-form-urlencoded"};
    ZD_SCOPED(zd_document_free) json_t *reply = NULL;
    if (!exchange(session, &request, false, &(long){0}, &reply, err)) {
        if (err->kind == ZD_ERROR_NOT_FOUND)
            err->kind = ZD_ERROR_OTHER;
        return zd_fail_within(err, "cannot exchange catalog.credential for a token");
    }
    const char *token = zd_member_text(reply, "access_token");
    if (*token == '\0' || !is_one_word(token))
        return zd_fail(err, "the reply to catalog.credential has no usable access_token");
    free(session->access_token);
    session->access_token = zd_format("%s", token);
    /* It is renewed at three quarters of its life, so that it does not expire on the way. */
    int64_t lifetime_s = zd_member_long(reply, "expires_in");
    if (lifetime_s <= 0 || lifetime_s > lifetime_s_max)
        lifetime_s = lifetime_s_max;
    session->renew_at = zd_uptime() + lifetime_s * ZD_SECOND / 4 * 3;
    return true;
}

static bool send_once(zd_rest_session *session, zd_http_request request, long *status,
                      json_t **reply, zd_error *err)
{
    const zd_catalog_settings *settings = session->settings;
    if (settings->credential != NULL && zd_uptime() >= session->renew_at &&
        !renew_token(session, err))
        return false;
    const char *token = settings->token ? settings->token : session->access_token;
    ZD_SCOPED(zd_text_free)
    char *authorization = token ? zd_format("Authorization: Bearer %s", token) : NULL;
    request.headers = ZD_HEADERS("Accept: application/json", authorization);
    request.content_type = "application/json";
    /* If libcurl repeated a commit that had succeeded, the reply would say that it had failed. */
    request.at_most_once = strcmp(request.method, "GET") != 0;
    return exchange(session, &request, request.at_most_once, status, reply, err);
}

static bool send_authorized(zd_rest_session *session, zd_http_request request, json_t **reply,
                            zd_error *err)
{
    long status = 0;
    if (send_once(session, request, &status, reply, err))
        return true;
    /* A token may be revoked before it expires. The specification also uses 419 for that. */
    if (session->settings->credential == NULL || (status != 401 && status != 419))
        return false;
    session->renew_at = 0;
    return send_once(session, request, &status, reply, err);
}

/* The catalog's overrides beat the client's own setting, which beats the catalog's defaults. */
static const char *setting_of(const json_t *config, const char *name, const char *own)
{
    const char *override = zd_member_text(json_object_get(config, "overrides"), name);
    return *override != '\0' ? override
           : own != NULL     ? own
                             : zd_member_text(json_object_get(config, "defaults"), name);
}

static bool adopt_config(zd_rest_session *session, const json_t *config, zd_error *err)
{
    const char *own_uri = session->settings->uri, *uri = setting_of(config, "uri", own_uri),
               *prefix = setting_of(config, "prefix", NULL),
               *separator = setting_of(config, "namespace-separator", NULL);
    /* An override must not move the credentials from https to plain http. */
    bool is_allowed = zd_slice_starts(zd_slice_of(uri), zd_slice_of("https://")) ||
                      strncmp(uri, own_uri, strlen("http://")) == 0;
    if (!json_is_object(config) || !is_allowed || !is_one_word(uri) || !is_one_word(prefix) ||
        !is_one_word(separator))
        return zd_fail(err, "its reply is not a usable config of an Iceberg REST catalog");
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s%snamespaces", prefix, *prefix ? "/" : "");
    session->namespaces_url = url_below(uri, path);
    session->separator = zd_format("%s", *separator ? separator : "%1F");
    return true;
}

bool zd_rest_connect(zd_rest_session *session, zd_error *err)
{
    if (session->namespaces_url != NULL)
        return true;
    const zd_catalog_settings *settings = session->settings;
    ZD_SCOPED(zd_buf_free) zd_buf path = {0};
    zd_buf_printf(&path, "config%s", settings->warehouse ? "?warehouse=" : "");
    zd_put_url_part(&path, settings->warehouse ? settings->warehouse : "");
    ZD_SCOPED(zd_text_free) char *url = url_below(settings->uri, zd_buf_text(&path));
    ZD_SCOPED(zd_document_free) json_t *config = NULL;
    if (send_authorized(session, (zd_http_request){.method = "GET", .url = url}, &config, err) &&
        adopt_config(session, config, err))
        return true;
    /* This 404 must not pass for a missing table. */
    if (err->kind == ZD_ERROR_NOT_FOUND)
        err->kind = ZD_ERROR_OTHER;
    return err->kind != ZD_ERROR_RETRY &&
           zd_fail_within(err, "cannot use the catalog at %s", settings->uri);
}

static void put_url(zd_buf *out, const zd_rest_session *session, zd_rest_request request)
{
    zd_buf_printf(out, "%s", session->namespaces_url);
    ZD_SCOPED(zd_text_free)
    char *levels = zd_format("%s", request.namespace_name ? request.namespace_name : "");
    for (char *rest = levels, *level; (level = strtok_r(rest, ".", &rest)) != NULL;) {
        zd_buf_printf(out, "%s", level == levels ? "/" : session->separator);
        zd_put_url_part(out, level);
    }
    if (request.table != NULL) {
        zd_buf_printf(out, "/tables/");
        zd_put_url_part(out, request.table);
    }
    if (request.query != NULL)
        zd_buf_printf(out, "?%s", request.query);
}

bool zd_rest_send(zd_rest_session *session, zd_rest_request request, json_t **reply, zd_error *err)
{
    *reply = NULL;
    if (!zd_rest_connect(session, err))
        return false;
    ZD_SCOPED(zd_buf_free) zd_buf url = {0}, body = {0};
    put_url(&url, session, request);
    if (request.body != NULL)
        zd_document_print(&body, request.body, JSON_COMPACT);
    zd_http_request http = {
        .method = request.method, .url = zd_buf_text(&url), .body = zd_buf_slice(&body)};
    if (send_authorized(session, http, reply, err))
        return true;
    /* A catalog that comes back may have another config. */
    if (err->kind == ZD_ERROR_RETRY)
        disconnect(session);
    return false;
}
