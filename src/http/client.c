/* Sends requests through a pool of libcurl handles, each of which keeps its connections open. */
#include "zipperd/http/client.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/console.h"
#include "zipperd/base/text.h"
#include "zipperd/base/thread.h"
#include "zipperd/http/url.h"

#include <curl/curl.h>
#include <nettle/sha2.h>
#include <poll.h>
#include <stdlib.h>
#include <strings.h>

enum { default_connect_timeout_s = 10, default_stall_timeout_s = 30 };
static const size_t default_reply_bytes_max = 64 * ZD_MIB;
static const int64_t first_pause = 50 * ZD_MILLISECOND, longest_pause = 2 * ZD_SECOND;
/* How long a stopping process waits for a server, and for one that it has given up on before. */
static const int64_t stop_grace = 3 * ZD_SECOND, short_stop_grace = ZD_SECOND / 2;
static const int64_t outage_retry_for = 3 * ZD_SECOND;
static const int64_t longest_delivery = 900 * ZD_SECOND;

struct zd_http_client {
    zd_http_options options;
    pthread_mutex_t lock;
    ZD_LIST(CURL *) idle;
    atomic_bool is_failing;     /* the last request had no reply, or only a transient one */
    _Atomic int64_t settles_at; /* an uptime */
};

/* One try of a request. */
typedef struct {
    const zd_http_request *request;
    zd_http_response *response;
    int64_t stall_timeout, stop_timeout;
    int64_t moved_at; /* the uptime when a byte was last sent or received */
    curl_off_t moved;
    int sends;
} transfer;

zd_http_client *zd_http_client_new(zd_http_options options)
{
    zd_http_client *client = zd_alloc(1, sizeof *client);
    *client = (zd_http_client){.options = options, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (options.connect_timeout_s == 0)
        client->options.connect_timeout_s = default_connect_timeout_s;
    if (options.stall_timeout_s == 0)
        client->options.stall_timeout_s = default_stall_timeout_s;
    return client;
}

void zd_http_client_free(zd_http_client *client)
{
    if (client == NULL)
        return;
    ZD_EACH (curl, client->idle)
        curl_easy_cleanup(*curl);
    free(client->idle.items);
    free(client);
}

bool zd_http_client_is_settled(const zd_http_client *client)
{
    return zd_uptime() >= client->settles_at;
}

static CURL *take_handle(zd_http_client *client)
{
    ZD_LOCK(&client->lock);
    return client->idle.count > 0 ? client->idle.items[--client->idle.count] : curl_easy_init();
}

static void return_handle(zd_http_client *client, CURL *curl)
{
    curl_easy_reset(curl);
    ZD_LOCK(&client->lock);
    ZD_PUSH(client->idle, curl);
}

void zd_http_response_free(zd_http_response *response)
{
    zd_buf_free(&response->body);
    zd_buf_free(&response->headers);
}

const char *zd_http_header(const zd_http_response *response, const char *name)
{
    const zd_buf *headers = &response->headers;
    size_t len = strlen(name);
    for (size_t at = 0; at < headers->len; at += strlen(headers->data + at) + 1) {
        const char *line = headers->data + at;
        if (strncasecmp(line, name, len) == 0 && line[len] == ':')
            return line + len + 1 + strspn(line + len + 1, " \t");
    }
    return NULL;
}

/* Keeps each line with a NUL after it. A status line starts another reply, as after a challenge. */
static size_t receive_header(char *data, size_t size, size_t count, void *context)
{
    zd_buf *headers = &((transfer *)context)->response->headers;
    zd_slice line = zd_trim((zd_slice){data, size * count});
    if (zd_slice_starts(line, zd_slice_of("HTTP/")))
        headers->len = 0;
    zd_put(headers, line);
    zd_put_byte(headers, '\0');
    return headers->len <= ZD_MIB ? size * count : 0;
}

static size_t receive_body(char *data, size_t size, size_t count, void *context)
{
    const transfer *try = context;
    size_t limit = try->request->reply_bytes_max;
    zd_put(&try->response->body, (zd_slice){data, size * count});
    try->response->is_too_long =
        try->response->body.len > (limit ? limit : default_reply_bytes_max);
    return try->response->is_too_long ? 0 : size * count;
}

/* libcurl calls this each time that it is connected and about to send the request. */
/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl sets the signature. */
static int count_send(void *context, char *remote, char *local, int remote_port, int local_port)
{
    (void)remote, (void)local, (void)remote_port, (void)local_port;
    ((transfer *)context)->sends++;
    return CURL_PREREQFUNC_OK;
}

/* libcurl calls this about once a second or more, and gives up if it returns true. */
static int has_stalled(void *context, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent)
{
    (void)to_receive, (void)to_send;
    transfer *try = context;
    if (received + sent != try->moved) {
        try->moved = received + sent;
        try->moved_at = zd_uptime();
    }
    return zd_uptime() - try->moved_at >
           (zd_stop_requested() ? try->stop_timeout : try->stall_timeout);
}

static void set_options(CURL *curl, const zd_http_options *options)
{
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "zipperd/" ZIPPERD_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(256 * ZD_KIB));
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)options->connect_timeout_s);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)options->timeout_s);
    if (options->bypasses_proxy)
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_USERNAME, options->user);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, options->password);
    if (options->negotiate) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_NEGOTIATE);
        curl_easy_setopt(curl, CURLOPT_USERPWD, ":"); /* without a user, libcurl does not try */
    }
    if (options->ca != NULL) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, options->ca);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    curl_easy_setopt(curl, CURLOPT_SSLCERT, options->certificate);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, options->key);
    /* With no password set, OpenSSL would prompt for one on the terminal. */
    curl_easy_setopt(curl, CURLOPT_KEYPASSWD, options->key_password ? options->key_password : "");
}

static void add_header(struct curl_slist **headers, const char *name, const char *value)
{
    ZD_SCOPED(zd_text_free) char *line = zd_format("%s%s", name, value);
    line[strcspn(line, "\r\n")] = '\0'; /* so that a value can't add a header of its own */
    *headers = curl_slist_append(*headers, line);
}

/* The signature covers the body's SHA-256, so the server refuses a body that was damaged. */
static void sign(CURL *curl, const zd_http_request *request, struct curl_slist **headers)
{
    const zd_sigv4 *sigv4 = request->sigv4;
    ZD_SCOPED(zd_text_free) char *scope = zd_format("aws:amz:%s:%s", sigv4->region, sigv4->service);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, scope);
    curl_easy_setopt(curl, CURLOPT_USERNAME, sigv4->key_id);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, sigv4->secret);
    if (sigv4->session_token != NULL)
        add_header(headers, "x-amz-security-token: ", sigv4->session_token);

    struct sha256_ctx hash;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&hash);
    sha256_update(&hash, request->body.len, (const uint8_t *)request->body.data);
    sha256_digest(&hash, sizeof digest, digest);
    ZD_SCOPED(zd_buf_free) zd_buf hex = {0};
    zd_put_hex(&hex, (zd_slice){(char *)digest, sizeof digest});
    add_header(headers, "x-amz-content-sha256: ", zd_buf_text(&hex));
}

static bool has_method(const zd_http_request *request, const char *method)
{
    return strcmp(request->method ? request->method : "GET", method) == 0;
}

/* Returns the headers, which must outlive the transfer. */
static struct curl_slist *set_request(CURL *curl, const zd_http_request *request)
{
    struct curl_slist *headers = NULL;
    for (const char *const *line = request->headers; line != NULL && *line != NULL; line++)
        add_header(&headers, *line, "");
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)has_method(request, "HEAD"));
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)request->at_most_once);
    if (has_method(request, "PUT") || has_method(request, "POST")) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
        if (request->body_file != NULL) {
            curl_easy_setopt(curl, CURLOPT_POST, 1L);
            curl_easy_setopt(curl, CURLOPT_READDATA, request->body_file);
        } else {
            curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body.len ? request->body.data : "");
        }
        add_header(&headers, "Content-Type: ",
                   request->content_type ? request->content_type : "application/octet-stream");
    }
    if (request->sigv4 != NULL)
        sign(curl, request, &headers);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    return headers;
}

static void perform(CURL *curl, transfer *try)
{
    zd_http_response *response = try->response;
    response->body.len = response->headers.len = 0;
    response->is_too_long = false;
    if (try->request->body_file != NULL)
        rewind(try->request->body_file);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, try);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, try);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, count_send);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, try);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, has_stalled);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, try);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    CURLcode code = curl_easy_perform(curl);
    response->curl_code =
        (int)(code == CURLE_ABORTED_BY_CALLBACK ? CURLE_OPERATION_TIMEDOUT : code);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response->status);
}

bool zd_http_is_transient(const zd_http_response *response)
{
    long status = response->status;
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

bool zd_http_may_pass(const zd_http_response *response)
{
    switch (response->curl_code) {
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_WRITE_ERROR:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_CERTPROBLEM:
        return false;
    default:
        return true;
    }
}

static bool is_worth_retrying(const zd_http_request *request, const zd_http_response *response)
{
    if (response->curl_code != CURLE_OK)
        return zd_http_may_pass(response);
    return (request->is_transient ? request->is_transient : zd_http_is_transient)(response);
}

static bool is_write(const zd_http_request *request)
{
    return !has_method(request, "GET") && !has_method(request, "HEAD");
}

/* A gateway answers 502 or 504 when it has given up on a request that it passed on. */
static bool is_unanswered(const transfer *try)
{
    const zd_http_response *response = try->response;
    return try->sends > 1 ||
           (try->sends == 1 && (response->curl_code != CURLE_OK || response->status == 500 ||
                                response->status == 502 || response->status == 504));
}

bool zd_http_send(zd_http_client *client, const zd_http_request *request,
                  zd_http_response *response, zd_error *err)
{
    CURL *curl = take_handle(client);
    if (curl == NULL)
        return zd_fail_as(err, ZD_ERROR_IO, "libcurl can't start");
    set_options(curl, &client->options);
    struct curl_slist *headers = set_request(curl, request);

    bool gave_up_before = client->is_failing, is_failing;
    /* An outage should not cost each of a series of requests the full time. */
    int64_t retry_for = !gave_up_before       ? request->retry_for
                        : zd_stop_requested() ? 0
                                              : ZD_MIN(request->retry_for, outage_retry_for);
    zd_backoff backoff = zd_backoff_start(retry_for);
    bool has_timed_out = false;
    int sends = 0;
    do {
        transfer try = {request, response, client->options.stall_timeout_s * ZD_SECOND,
                        gave_up_before ? short_stop_grace : stop_grace, .moved_at = zd_uptime()};
        perform(curl, &try);
        sends += try.sends;
        if (is_write(request) && is_unanswered(&try))
            client->settles_at = zd_uptime() + longest_delivery;
        is_failing = is_worth_retrying(request, response);
        /* One stalled connection must not use up the time for tries on another. */
        if (response->curl_code == CURLE_OPERATION_TIMEDOUT && !has_timed_out &&
            !zd_stop_requested()) {
            has_timed_out = true;
            backoff.started = zd_uptime();
        }
    } while (is_failing && !(request->at_most_once && sends > 0) && zd_backoff_wait(&backoff));
    client->is_failing = is_failing;
    response->may_be_repeat = sends > 1;
    return_handle(client, curl);
    curl_slist_free_all(headers);
    if (response->curl_code == CURLE_OK)
        return true;

    bool is_harmless = sends == 0 || !is_write(request);
    return zd_fail_as(err, is_harmless ? ZD_ERROR_IO : ZD_ERROR_UNKNOWN_OUTCOME, "%.*s: %s",
                      ZD_SHOW(zd_url_host(request->url)),
                      response->is_too_long ? "The reply is too long"
                                            : curl_easy_strerror((CURLcode)response->curl_code));
}

zd_backoff zd_backoff_start(int64_t retry_for)
{
    return (zd_backoff){zd_uptime(), retry_for, first_pause};
}

bool zd_backoff_wait(zd_backoff *backoff)
{
    int64_t half = backoff->ceiling / 2, pause = half + (int64_t)(zd_random() % (uint64_t)half);
    int64_t limit =
        zd_stop_requested() ? ZD_MIN(backoff->retry_for, stop_grace) : backoff->retry_for;
    if (zd_uptime() + pause - backoff->started > limit)
        return false;
    poll(NULL, 0, (int)(pause / ZD_MILLISECOND));
    backoff->ceiling = ZD_MIN(2 * backoff->ceiling, longest_pause);
    return true;
}
