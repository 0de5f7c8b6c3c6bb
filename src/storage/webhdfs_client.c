#include "webhdfs_client.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/console.h"
#include "zipperd/base/file.h"
#include "zipperd/base/log.h"
#include "zipperd/base/thread.h"
#include "zipperd/http/url.h"

#include <stdlib.h>
#include <unistd.h>

enum { default_web_port = 9870 };
/* The first is long enough for a failover. The second applies until a name node has answered, and
 * after a call has given up, so that a wrong address or an outage does not cost as much each time.
 */
static const int64_t retry_for = 30 * ZD_SECOND, retry_briefly_for = 5 * ZD_SECOND;

struct zd_webhdfs {
    const zd_hdfs_settings *settings;
    zd_names name_nodes; /* the URL of each, up to the path of a file */
    char *user;          /* NULL with Kerberos */
    /* A data node takes a delegation token, and need not have a Kerberos principal for HTTP. */
    zd_http_client *for_name_nodes, *for_data_nodes;
    atomic_size_t active; /* the index of the name node that answered last */
    atomic_bool is_answering;
    pthread_mutex_t token_lock;
    zd_buf token;
};

/* The port in an hdfs:// URL is for Hadoop's RPC. */
static char *default_name_node(const char *location)
{
    zd_slice host = zd_location_split(location).authority;
    const char *colon = memrchr(host.data, ':', host.len);
    if (colon != NULL && host.data[host.len - 1] != ']')
        host.len = (size_t)(colon - host.data);
    return zd_format("http://%.*s:%d/webhdfs/v1", ZD_SHOW(host), default_web_port);
}

/* Users copy the address from a browser or from a curl command, so it may have either ending. */
static char *name_node_at(const char *address)
{
    zd_slice base = zd_slice_of(address);
    const char *ending = strstr(address, "/webhdfs/v1");
    if (ending != NULL)
        base.len = (size_t)(ending - address);
    while (base.data[base.len - 1] == '/')
        base.len--;
    return zd_format("%.*s/webhdfs/v1", ZD_SHOW(base));
}

zd_webhdfs *zd_webhdfs_new(const zd_config *config, const char *location, zd_error *err)
{
    const zd_hdfs_settings *settings = &config->hdfs;
    char *user = NULL;
    if (!settings->kerberos && (user = zd_hadoop_user(settings)) == NULL) {
        zd_fail_usage(err, "the user of this process has no name, so set hdfs.user");
        return NULL;
    }
    zd_webhdfs *client = zd_alloc(1, sizeof *client);
    *client = (zd_webhdfs){
        .settings = settings,
        .user = user,
        .for_name_nodes = zd_http_client_new(
            (zd_http_options){.ca = settings->ca, .negotiate = settings->kerberos}),
        .for_data_nodes = zd_http_client_new((zd_http_options){.ca = settings->ca}),
        .token_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    ZD_EACH (address, settings->web)
        ZD_PUSH(client->name_nodes, name_node_at(*address));
    if (settings->web.count == 0)
        ZD_PUSH(client->name_nodes, default_name_node(location));
    return client;
}

void zd_webhdfs_free(zd_webhdfs *client)
{
    zd_http_client_free(client->for_name_nodes);
    zd_http_client_free(client->for_data_nodes);
    zd_names_free(&client->name_nodes);
    zd_buf_free(&client->token);
    free(client->user);
    free(client);
}

/* A late request to a data node can only make a temporary file. */
bool zd_webhdfs_is_settled(const zd_webhdfs *client)
{
    return zd_http_client_is_settled(client->for_name_nodes);
}

void zd_webhdfs_call_free(zd_webhdfs_call *call)
{
    zd_http_response_free(&call->response);
}

bool zd_webhdfs_fail_malformed(zd_error *err)
{
    return zd_fail_as(err, ZD_ERROR_IO,
                      "the reply is not that of WebHDFS; check that hdfs.web names a WebHDFS or "
                      "HttpFS server");
}

static bool fail_unauthenticated(const zd_webhdfs *client, zd_error *err)
{
    return zd_fail_as(err, ZD_ERROR_IO, "%s",
                      client->settings->kerberos
                          ? "Kerberos authentication failed; run kinit, or set KRB5_CLIENT_KTNAME "
                            "to a keytab, and name the host as its HTTP principal does"
                          : "the server asks for authentication; set hdfs.kerberos = true");
}

/* Messages name only the host of the URL, since its query may hold a delegation token. */
static bool exchange(const zd_webhdfs *client, zd_http_client *http, const zd_http_request *request,
                     zd_http_response *response, zd_error *err)
{
    if (!zd_http_send(http, request, response, err)) {
        err->kind = zd_http_may_pass(response) ? ZD_ERROR_RETRY : ZD_ERROR_IO;
        return false;
    }
    if (response->status / 100 == 2 || response->status == 307)
        return true;
    if (response->status == 401)
        fail_unauthenticated(client, err);
    else
        zd_webhdfs_fail(response->status, zd_buf_slice(&response->body), err);
    return zd_fail_within(err, "%.*s", ZD_SHOW(zd_url_host(request->url)));
}

/* Starts with the name node that answered last, and goes on while they are down or on standby. */
static bool ask_name_nodes(zd_webhdfs *client, const zd_webhdfs_request *request,
                           const char *target, zd_http_response *response, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf causes = {0};
    size_t first = client->active, count = client->name_nodes.count;
    for (size_t i = 0; i < count; i++) {
        size_t index = (first + i) % count;
        ZD_SCOPED(zd_text_free)
        char *url = zd_format("%s%s", client->name_nodes.items[index], target);
        zd_http_request http = {request->method, url, .reply_bytes_max = request->reply_bytes_max};
        bool ok = exchange(client, client->for_name_nodes, &http, response, err);
        if (ok || err->kind != ZD_ERROR_RETRY) {
            client->is_answering = true;
            if (atomic_exchange(&client->active, index) != index)
                zd_log(ZD_DEBUG, "using the name node %.*s", ZD_SHOW(zd_url_host(url)));
            return ok;
        }
        zd_buf_printf(&causes, "%s%s", i > 0 ? "; " : "", err->text);
    }
    if (client->settings->web.count == 0 && response->status == 0)
        zd_buf_printf(&causes, "; if WebHDFS is at another address, set hdfs.web");
    return zd_fail_as(err, ZD_ERROR_RETRY, "%s", zd_buf_text(&causes));
}

static bool is_encrypted(const char *url)
{
    return zd_slice_starts(zd_slice_of(url), zd_slice_of("https:"));
}

static bool follow_redirect(zd_webhdfs *client, const zd_webhdfs_request *request,
                            zd_webhdfs_call *call, zd_error *err)
{
    const char *name_node = client->name_nodes.items[client->active];
    const char *header = zd_http_header(&call->response, "Location");
    if (header == NULL || !request->moves_data)
        return zd_webhdfs_fail_malformed(err);
    ZD_SCOPED(zd_text_free) char *url = zd_format("%s", header);
    zd_slice host = zd_url_host(url);
    if (is_encrypted(name_node) && !is_encrypted(url))
        return zd_fail_as(err, ZD_ERROR_IO,
                          "hdfs.web uses HTTPS, but the redirect to %.*s does not; check "
                          "dfs.http.policy",
                          ZD_SHOW(host));
    /* A gateway redirects to itself. */
    bool is_gateway = zd_slice_equal(host, zd_url_host(name_node));
    zd_http_request http = {request->method, url, .body = request->body,
                            .body_file = request->body_file,
                            .reply_bytes_max = request->reply_bytes_max};
    if (exchange(client, is_gateway ? client->for_name_nodes : client->for_data_nodes, &http,
                 &call->response, err))
        return call->response.status != 307 || zd_webhdfs_fail_malformed(err);
    /* The name node takes ten minutes to see that a data node is dead, and may choose it again. */
    const char *port = memrchr(host.data, ':', host.len);
    if (!is_gateway && port != NULL && call->response.status == 0)
        snprintf(call->failed_data_node, sizeof call->failed_data_node, "%.*s",
                 (int)(port - host.data), host.data);
    return false;
}

static void put_parameter(zd_buf *target, const char *name, const char *value)
{
    if (value == NULL || *value == '\0')
        return;
    zd_buf_printf(target, "&%s=", name);
    zd_put_url_part(target, value);
}

static bool try_with_token(zd_webhdfs *client, const zd_webhdfs_request *request, const char *token,
                           zd_webhdfs_call *call, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf target = {0};
    const char *path = zd_location_split(request->location).path;
    zd_put_url_path(&target, *path != '\0' ? path : "/");
    zd_buf_printf(&target, "?op=%s%s", request->operation,
                  request->parameters ? request->parameters : "");
    put_parameter(&target, "user.name", client->user);
    put_parameter(&target, "delegation", token);
    put_parameter(&target, "excludedatanodes", call->failed_data_node);
    *call->failed_data_node = '\0'; /* it may have the only replica */
    return ask_name_nodes(client, request, zd_buf_text(&target), &call->response, err) &&
           (call->response.status != 307 || follow_redirect(client, request, call, err));
}

/* For a request without a token, the name node makes a new one, and keeps it in its memory for a
 * day. So this client uses one token for as long as that is accepted. */
static bool copy_token(zd_webhdfs *client, zd_buf *out, bool *is_new, zd_error *err)
{
    ZD_LOCK(&client->token_lock);
    *is_new = client->token.len == 0;
    if (*is_new) {
        ZD_SCOPED(zd_webhdfs_call_free) zd_webhdfs_call call = {0};
        zd_webhdfs_request request = {"GET", "GETDELEGATIONTOKEN", .location = "hdfs://"};
        if (!try_with_token(client, &request, NULL, &call, err))
            return false;
        if (!zd_webhdfs_parse_token(zd_buf_slice(&call.response.body), &client->token))
            return zd_webhdfs_fail_malformed(err);
    }
    zd_put(out, zd_buf_slice(&client->token));
    return true;
}

static void forget_token(zd_webhdfs *client)
{
    ZD_LOCK(&client->token_lock);
    client->token.len = 0;
}

bool zd_webhdfs_try(zd_webhdfs *client, const zd_webhdfs_request *request, zd_webhdfs_call *call,
                    zd_error *err)
{
    if (call->backoff.started == 0) {
        call->backoff = zd_backoff_start(retry_briefly_for);
        call->try_started = call->backoff.started;
    }
    if (!client->settings->kerberos || !request->moves_data)
        return try_with_token(client, request, NULL, call, err);

    ZD_SCOPED(zd_buf_free) zd_buf token = {0};
    bool is_new;
    if (!copy_token(client, &token, &is_new, err))
        return false;
    if (try_with_token(client, request, zd_buf_text(&token), call, err))
        return true;
    /* Servers report an expired token in many ways, so any refusal gets a try with a new one. */
    bool is_refused = call->response.status >= 400 && err->kind != ZD_ERROR_NOT_FOUND;
    if (is_refused && !is_new && !call->has_renewed_token) {
        forget_token(client);
        call->has_renewed_token = true;
        err->kind = ZD_ERROR_RETRY;
    }
    return false;
}

/* One stalled connection or long transfer must not use up the time for further tries. */
static void discount_longest_try(zd_webhdfs_call *call)
{
    int64_t excess = zd_uptime() - call->try_started - call->longest_try;
    if (excess <= 0 || zd_stop_requested())
        return;
    call->longest_try += excess;
    call->backoff.started += excess;
}

bool zd_webhdfs_may_retry(zd_webhdfs *client, zd_webhdfs_call *call, zd_error *err)
{
    if (err->kind != ZD_ERROR_RETRY)
        return false;
    zd_log(ZD_DEBUG, "a request to HDFS failed: %s", err->text);
    if (client->is_answering)
        call->backoff.retry_for = retry_for;
    discount_longest_try(call);
    if (zd_backoff_wait(&call->backoff)) {
        call->try_started = zd_uptime();
        return true;
    }
    client->is_answering = false;
    err->kind = ZD_ERROR_IO;
    return false;
}

bool zd_webhdfs_send(zd_webhdfs *client, const zd_webhdfs_request *request, zd_webhdfs_call *call,
                     zd_error *err)
{
    while (!zd_webhdfs_try(client, request, call, err))
        if (!zd_webhdfs_may_retry(client, call, err))
            return false;
    return true;
}

bool zd_webhdfs_stat(zd_webhdfs *client, const char *location, zd_hdfs_entry *out, zd_error *err)
{
    ZD_SCOPED(zd_webhdfs_call_free) zd_webhdfs_call call = {0};
    zd_webhdfs_request request = {"GET", "GETFILESTATUS", .location = location};
    return zd_webhdfs_send(client, &request, &call, err) &&
           (zd_webhdfs_parse_status(zd_buf_slice(&call.response.body), out) ||
            zd_webhdfs_fail_malformed(err));
}

bool zd_webhdfs_delete(zd_webhdfs *client, const char *location, bool recursive, zd_error *err)
{
    ZD_SCOPED(zd_webhdfs_call_free) zd_webhdfs_call call = {0};
    zd_webhdfs_request request = {"DELETE", "DELETE", location,
                                  .parameters = recursive ? "&recursive=true" : "&recursive=false"};
    bool existed;
    return zd_webhdfs_send(client, &request, &call, err) &&
           (zd_webhdfs_parse_boolean(zd_buf_slice(&call.response.body), &existed) ||
            zd_webhdfs_fail_malformed(err));
}
