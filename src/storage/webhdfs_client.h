/* Sends WebHDFS requests to whichever name node is active, and follows their redirects to the data
 * nodes. Any thread may use a client. */
#pragma once

#include "webhdfs_replies.h"

#include "zipperd/config/config.h"
#include "zipperd/http/client.h"

typedef struct zd_webhdfs zd_webhdfs;

/* Borrows the config. Returns NULL on failure. */
zd_webhdfs *zd_webhdfs_new(const zd_config *config, const char *location, zd_error *err);
void zd_webhdfs_free(zd_webhdfs *client);
/* As zd_storage_is_settled. */
bool zd_webhdfs_is_settled(const zd_webhdfs *client);

typedef struct {
    const char *method, *operation; /* such as "PUT" and "CREATE" */
    const char *location;           /* an hdfs:// URL */
    const char *parameters;         /* each as "&name=value", percent-encoded; may be NULL */
    bool moves_data;                /* it is an OPEN or a CREATE, which a data node carries out */
    zd_slice body;                  /* these three are as in zd_http_request */
    FILE *body_file;
    size_t reply_bytes_max;
} zd_webhdfs_request;

/* The tries of one operation. Initialize it to zero. */
typedef struct {
    zd_http_response response; /* of the last try */
    zd_backoff backoff;
    int64_t try_started, longest_try;
    char failed_data_node[256]; /* the next try avoids it */
    bool has_renewed_token;
} zd_webhdfs_call;

void zd_webhdfs_call_free(zd_webhdfs_call *call);

/* Makes one try, in which it may ask every name node. It fails as zd_webhdfs_fail does, and a
 * network failure is ZD_ERROR_RETRY. A try that fails in that way may still have taken effect. */
bool zd_webhdfs_try(zd_webhdfs *client, const zd_webhdfs_request *request, zd_webhdfs_call *call,
                    zd_error *err);
/* Call after a try has failed. If another is worthwhile, it pauses and returns true. Otherwise it
 * turns ZD_ERROR_RETRY into ZD_ERROR_IO. */
bool zd_webhdfs_may_retry(zd_webhdfs *client, zd_webhdfs_call *call, zd_error *err);
/* Tries until there is a clear answer or the time is up, so the request must be safe to repeat. */
bool zd_webhdfs_send(zd_webhdfs *client, const zd_webhdfs_request *request, zd_webhdfs_call *call,
                     zd_error *err);
/* For a reply that has the status of a success, but not its form. Returns false. */
bool zd_webhdfs_fail_malformed(zd_error *err);

/* These are built on zd_webhdfs_send. A location that is already gone is no error to the second. */
bool zd_webhdfs_stat(zd_webhdfs *client, const char *location, zd_hdfs_entry *out, zd_error *err);
bool zd_webhdfs_delete(zd_webhdfs *client, const char *location, bool recursive, zd_error *err);
