/* Serves the requests for one shard. They pass through a folder that only zipperd's user can open,
 * so that no row crosses the HTTP port. The client writes SHARD-ID.ask. The owner puts
 * SHARD-ID.answer through its fenced storage, and only then removes the request. So a former
 * owner can't answer, and the next owner will. */
#pragma once

#include "internal.h"
#include "shard_claim.h"

typedef struct zd_request_handler zd_request_handler;

/* The caller sets the first six members. It is safe to stop a zeroed server. */
typedef struct {
    zd_cluster *cluster;
    zd_engine *engine;
    const zd_shard_claim *claim;
    const _Atomic int64_t *applied; /* the offset that the shard has reached */
    int64_t published;              /* requests wait until the state reaches this offset */
    /* The node's queue would not do, since a command that holds its turn there waits for these. */
    zd_command_queue queue;

    ZD_LIST(zd_request_handler *) handlers;
    atomic_bool stopping;
} zd_request_server;

/* Starts a thread for each new request. */
void zd_request_server_work(zd_request_server *server);
/* Waits for the running handlers. */
void zd_request_server_stop(zd_request_server *server);
