/* An HTTP client on libcurl. Any thread may use a client, and its connections are reused.
 *
 * Once the process is asked to stop, a request goes on only while it makes progress. The last flush
 * can therefore finish, but a server that is down delays the end by a few seconds at most. */
#pragma once

#include "zipperd/base/bytes.h"

#include <stdio.h>

typedef struct zd_http_client zd_http_client;

/* Zero is the default of each member. */
typedef struct {
    int connect_timeout_s; /* 10 by default */
    int stall_timeout_s;   /* how long a try may go without moving a byte; 30 by default */
    int timeout_s;         /* of a whole try; none by default */
    bool bypasses_proxy;   /* ignores the proxy that the environment names */
    bool negotiate;        /* answers a challenge with the process's Kerberos ticket (SPNEGO) */
    const char *user, *password;        /* for Basic authentication */
    const char *ca, *certificate, *key; /* paths of PEM files */
    const char *key_password;
} zd_http_options;

/* Borrows the texts of the options. */
zd_http_client *zd_http_client_new(zd_http_options options);
/* Accepts NULL. */
void zd_http_client_free(zd_http_client *client);
/* False for 15 minutes after a write was sent and had no clear answer, since it may yet arrive.
 * That is how long AWS accepts a signature. */
bool zd_http_client_is_settled(const zd_http_client *client);

/* What AWS Signature Version 4 needs. libcurl signs the URL as it is written, so encode it with
 * zd_put_url_path and zd_put_url_part, sort its parameters, and give each of them a `=`. */
typedef struct {
    const char *service, *region;
    const char *key_id, *secret;
    const char *session_token; /* or NULL */
} zd_sigv4;

/* Initialize it to zero. It can be used for one request after another. */
typedef struct {
    long status; /* 0 if there was no reply */
    zd_buf body;
    zd_buf headers; /* read them with zd_http_header */
    /* An earlier try may have taken effect, so this reply may be the answer to a repeat. */
    bool may_be_repeat;
    bool is_too_long; /* the body passed reply_bytes_max, which failed the request */
    int curl_code;    /* the CURLcode of the last try */
} zd_http_response;

void zd_http_response_free(zd_http_response *response);
/* Returns the value of a header, or NULL. The name's case does not matter. */
const char *zd_http_header(const zd_http_response *response, const char *name);

#define ZD_HEADERS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct {
    const char *method; /* NULL for GET */
    const char *url;    /* http or https; redirects are not followed */
    /* Each is "Name: value", and the list ends with NULL. It may be NULL itself. */
    const char *const *headers;
    zd_slice body;            /* of a PUT or a POST */
    FILE *body_file;          /* if set, the body is this whole file, and body.len is its size */
    const char *content_type; /* of the body; application/octet-stream by default */
    const zd_sigv4 *sigv4;    /* or NULL */
    size_t reply_bytes_max;   /* 64 MiB by default */

    /* For how many microseconds to try again, with exponential backoff and jitter, after a network
     * failure or a transient reply. With 0 there is one try. The time is cut short if the request
     * before this one failed. */
    int64_t retry_for;
    /* Never sends the request again once it may have taken effect. Such a request gets a new
     * connection, because libcurl silently repeats a request on a reused one that has died. */
    bool at_most_once;
    /* Whether a reply calls for another try. The default is zd_http_is_transient. */
    bool (*is_transient)(const zd_http_response *response);
} zd_http_request;

/* True for the statuses 408, 429, 500, 502, 503 and 504. */
bool zd_http_is_transient(const zd_http_response *response);
/* After a request has failed with no reply: whether the cause may pass, as a network failure may,
 * and a certificate that is not trusted will not. */
bool zd_http_may_pass(const zd_http_response *response);

/* Returns true if the last try had a whole reply, whatever its status. Otherwise it fails with
 * ZD_ERROR_IO if the request has had no effect (it was never sent, or is a GET or a HEAD), and with
 * ZD_ERROR_UNKNOWN_OUTCOME if it may have had one. The message names only the host and the port. */
bool zd_http_send(zd_http_client *client, const zd_http_request *request,
                  zd_http_response *response, zd_error *err);

/* The pauses between tries, for a caller with a loop of its own, such as one over several hosts. */
typedef struct {
    int64_t started, retry_for, ceiling;
} zd_backoff;

zd_backoff zd_backoff_start(int64_t retry_for);
/* Sleeps, and returns true if there is time left for another try. */
bool zd_backoff_wait(zd_backoff *backoff);
