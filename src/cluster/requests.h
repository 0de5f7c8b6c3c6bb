/* Requests and replies pass through the control topic, so that no row crosses the HTTP port. A
 * request is for one epoch of a shard, or of the Iceberg committer. Its sender repeats it when
 * another epoch begins, and now and then in case it was lost. So a request may run twice. */
#pragma once

#include "control_topic.h"

#include "zipperd/base/console.h"
#include "zipperd/base/thread.h"

/* These stand in the place of a shard. */
enum { ZD_THE_COMMITTER = -1, ZD_ALL_SHARDS = -2 };

typedef struct zd_request_handler zd_request_handler;

/* The caller sets the first four members. */
typedef struct {
    int shard;
    uint64_t epoch;
    void *context;
    /* Returns the answer, or NULL. After ZD_ERROR_FENCED, the request is left to the next owner. */
    json_t *(*execute)(void *context, const json_t *request, zd_console *console, zd_error *err);

    struct zd_requests *requests; /* NULL unless it is started */
    ZD_LIST(zd_request_handler *) handlers;
    atomic_bool stopping;
} zd_request_server;

typedef struct {
    uint64_t id;
    zd_wakeup *wakeup;
    _Atomic(json_t *) answer; /* NULL until it comes */
} zd_awaited_reply;

/* The requests that one process serves and awaits. Any thread may use it. */
typedef struct zd_requests {
    zd_control_topic *topic;
    pthread_mutex_t lock; /* guards the rest, and the servers' handlers */
    ZD_LIST(zd_request_server *) servers;
    ZD_LIST(zd_awaited_reply *) awaited;
} zd_requests;

void zd_requests_free(zd_requests *requests);
/* Takes a record of the control topic. */
void zd_requests_take(zd_requests *requests, const zd_control_record *record);

/* From now on, it starts a thread for each request. */
void zd_request_server_start(zd_request_server *server, zd_requests *requests);
/* Waits for those threads. It is safe to stop a zeroed server. */
void zd_request_server_stop(zd_request_server *server);

void zd_requests_await(zd_requests *requests, zd_awaited_reply *reply);
/* Frees the answer too. */
void zd_requests_forget(zd_requests *requests, zd_awaited_reply *reply);
/* Fails if the answer tells of a failure. */
bool zd_check_answer(const json_t *answer, zd_error *err);

/* A console for work that no user watches. It is interrupted once *stopping is set. */
typedef struct {
    zd_console console; /* first, so that it can be cast to this struct */
    const atomic_bool *stopping;
} zd_background_console;

zd_background_console zd_background_console_new(const atomic_bool *stopping);
