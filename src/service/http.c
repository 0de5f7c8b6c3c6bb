/* The HTTP port. Nothing on it shows row data or changes anything. */
#include "internal.h"
#include "page.h"
#include "trend.h"

#include <microhttpd.h>
#include <netdb.h>
#include <stdlib.h>

enum { idle_timeout_s = 15, clients_max = 64 };

struct zd_http_server {
    zd_current_service *current;
    struct MHD_Daemon *daemon;
    zd_trend *trend;
    char *address, *policy;
    /* Only the daemon's thread uses this list. The first client has been idle the longest. */
    struct MHD_Connection *clients[clients_max];
    size_t client_count;
};

typedef struct {
    unsigned status;
    const char *type;
    zd_buf body;
} reply;

/* Returns the report to show, which is either made in `fresh` or left by a reload. */
static const zd_report *report_of(const zd_http_server *http, zd_report_scope scope,
                                  zd_report *fresh)
{
    if (http->current->last_report != NULL)
        return http->current->last_report;
    zd_service *service = http->current->service;
    service->ops->report(service, scope, fresh);
    return fresh;
}

static void serve_page(zd_http_server *http, reply *out)
{
    (void)http;
    out->type = "text/html; charset=utf-8";
    zd_put(&out->body, zd_slice_of(zd_page_html));
}

static void serve_status(zd_http_server *http, reply *out)
{
    /* The trend is read first, so that none of it is newer than the report. */
    json_t *trend = zd_trend_report(http->trend);
    ZD_SCOPED(zd_report_free) zd_report fresh = {0};
    ZD_SCOPED(zd_document_free)
    json_t *status = zd_report_to_json(report_of(http, ZD_REPORT_ALL, &fresh));
    json_object_set_new(status, "trend", trend);
    out->type = "application/json";
    zd_document_print(&out->body, status, JSON_COMPACT | JSON_REAL_PRECISION(12));
}

static void serve_metrics(zd_http_server *http, reply *out)
{
    ZD_SCOPED(zd_report_free) zd_report fresh = {0};
    out->type = "text/plain; version=0.0.4; charset=utf-8";
    zd_print_metrics(&out->body, report_of(http, ZD_REPORT_PROCESS, &fresh));
}

static void serve_health(zd_http_server *http, reply *out)
{
    (void)http;
    zd_buf_printf(&out->body, "ok\n");
}

static void serve_readiness(zd_http_server *http, reply *out)
{
    ZD_SCOPED(zd_report_free) zd_report fresh = {0};
    const char *problem = zd_report_obstacle(report_of(http, ZD_REPORT_PROCESS, &fresh));
    if (*problem != '\0')
        out->status = MHD_HTTP_SERVICE_UNAVAILABLE;
    zd_buf_printf(&out->body, "%s\n", *problem ? problem : "ready");
}

typedef void handler(zd_http_server *http, reply *out);

static const struct {
    const char *path;
    handler *serve;
    bool needs_service;
} routes[] = {
    {"/", serve_page, false},           {"/status.json", serve_status, true},
    {"/metrics", serve_metrics, true},  {"/healthz", serve_health, false},
    {"/readyz", serve_readiness, true},
};

static void serve_with_service(zd_http_server *http, handler *serve, reply *out)
{
    ZD_LOCK_SHARED(&http->current->lock);
    if (http->current->service != NULL || http->current->last_report != NULL) {
        serve(http, out);
        return;
    }
    out->status = MHD_HTTP_SERVICE_UNAVAILABLE;
    zd_buf_printf(&out->body, "the service is stopping\n");
}

static reply answer(zd_http_server *http, const char *method, const char *path)
{
    reply out = {MHD_HTTP_OK, "text/plain; charset=utf-8", {0}};
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        out.status = MHD_HTTP_METHOD_NOT_ALLOWED;
        zd_buf_printf(&out.body, "only GET and HEAD are served\n");
        return out;
    }
    for (size_t i = 0; i < ZD_COUNT(routes); i++) {
        if (strcmp(routes[i].path, path) == 0) {
            if (routes[i].needs_service)
                serve_with_service(http, routes[i].serve, &out);
            else
                routes[i].serve(http, &out);
            return out;
        }
    }
    out.status = MHD_HTTP_NOT_FOUND;
    zd_buf_printf(&out.body, "not found; try /, /metrics, /healthz or /readyz\n");
    return out;
}

/* Returns false if the connection was not in the list. */
static bool forget_client(zd_http_server *http, const struct MHD_Connection *connection)
{
    size_t kept = 0, count = http->client_count;
    for (size_t i = 0; i < count; i++)
        if (http->clients[i] != connection)
            http->clients[kept++] = http->clients[i];
    http->client_count = kept;
    return kept < count;
}

/* At its connection limit the daemon would accept nobody, so idle clients could block a scrape.
 * Instead, each new client replaces the client that has been idle the longest. */
static void take_client(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_ConnectionNotificationCode event)
{
    (void)state;
    zd_http_server *http = context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        forget_client(http, connection);
        return;
    }
    if (http->client_count == clients_max) {
        struct MHD_Connection *idlest = http->clients[0];
        /* The daemon sees the shutdown and closes the connection. If the call fails, the connection
         * has already ended. */
        (void)shutdown(
            MHD_get_connection_info(idlest, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
            SHUT_RDWR);
        forget_client(http, idlest);
    }
    http->clients[http->client_count++] = connection;
}

static enum MHD_Result take_request(void *context, struct MHD_Connection *connection,
                                    const char *path, const char *method, const char *version,
                                    const char *upload, size_t *upload_size, void **state)
{
    (void)version, (void)upload, (void)state;
    *upload_size = 0;
    zd_http_server *http = context;
    if (forget_client(http, connection))
        http->clients[http->client_count++] = connection;
    reply out = answer(http, method, path);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(out.body.len, out.body.data, MHD_RESPMEM_MUST_COPY);
    zd_buf_free(&out.body);
    if (response == NULL)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, out.type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Content-Security-Policy", http->policy);
    enum MHD_Result result = MHD_queue_response(connection, out.status, response);
    MHD_destroy_response(response);
    return result;
}

static bool listen_on(zd_http_server *http, const zd_config *config, const struct addrinfo *address,
                      zd_error *err)
{
    bool ipv6 = address->ai_family == AF_INET6;
    http->daemon = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC | (ipv6 ? MHD_USE_IPv6 : 0), 0, NULL, NULL,
        take_request, http, MHD_OPTION_SOCK_ADDR, address->ai_addr, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)idle_timeout_s, MHD_OPTION_CONNECTION_LIMIT, 2U * clients_max,
        MHD_OPTION_NOTIFY_CONNECTION, take_client, http, MHD_OPTION_END);
    if (http->daemon == NULL)
        return zd_fail_errno(err, "cannot listen on %s:%s; set another http.listen in %s",
                             config->http.host, config->http.port, config->path);
    unsigned port = MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_BIND_PORT)->port;
    const char *host = *config->http.host ? config->http.host : "0.0.0.0";
    http->address =
        strchr(host, ':') ? zd_format("[%s]:%u", host, port) : zd_format("%s:%u", host, port);
    return true;
}

zd_http_server *zd_http_server_start(zd_current_service *current, zd_error *err)
{
    ZD_LOCK_SHARED(&current->lock);
    const zd_config *config = current->service->state.config;
    struct addrinfo *addresses, wanted = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
    int code = getaddrinfo(*config->http.host ? config->http.host : NULL, config->http.port,
                           &wanted, &addresses);
    if (code != 0) {
        zd_fail_usage(err, "%s: cannot find the host \"%s\" of http.listen: %s", config->path,
                      config->http.host, gai_strerror(code));
        return NULL;
    }
    zd_http_server *http = zd_alloc(1, sizeof *http);
    *http = (zd_http_server){
        .current = current, .trend = zd_trend_start(current), .policy = zd_page_policy()};
    bool ok = listen_on(http, config, addresses, err);
    freeaddrinfo(addresses);
    if (ok)
        return http;
    zd_http_server_stop(http);
    return NULL;
}

const char *zd_http_server_address(const zd_http_server *http)
{
    return http->address;
}

void zd_http_server_stop(zd_http_server *http)
{
    if (http == NULL)
        return;
    if (http->daemon != NULL)
        MHD_stop_daemon(http->daemon);
    zd_trend_stop(http->trend);
    free(http->policy);
    free(http->address);
    free(http);
}
