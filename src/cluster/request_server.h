/* Commands reach a shard's owner through a folder that only zipperd's user can open, so that no row
 * crosses the HTTP port. The asker posts SHARD-ID.ask. The owner posts SHARD-ID.answer from its
 * desk, and only then removes the request: so a former owner can't answer, and the next one will.
 */
#pragma once

#include "parts.h"

typedef struct zd_request_handler zd_request_handler;

/* Takes the first five members. One that is all zero may be stopped. */
typedef struct {
    zd_cluster *cluster;
    zd_service *service;
    const zd_shard_context *shard_context;
    const _Atomic int64_t *applied; /* the offset that the shard has reached */
    int64_t published;              /* no answer is given from a state that is short of this */

    ZD_LIST(zd_request_handler *) handlers;
    atomic_bool stopping;
} zd_request_server;

/* Starts a thread for each new request. */
void zd_request_server_work(zd_request_server *server);
/* Waits for those that are under way. */
void zd_request_server_stop(zd_request_server *server);
