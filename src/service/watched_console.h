/* A console that passes everything on to another, and can tell whether its command is blocked by
 * the client. */
#pragma once

#include "zipperd/base/console.h"
#include "zipperd/base/thread.h"

#include <poll.h>
#include <stdatomic.h>

typedef struct {
    zd_console console; /* first, so that it can be cast to this type */
    zd_console *client;
    atomic_int calls; /* of the client that have not returned */
    const atomic_uint *interruptions;
    unsigned interruptions_before;

    pthread_mutex_t lock;         /* guards the pipes */
    ZD_LIST(struct pollfd) pipes; /* duplicates of the inputs that are not files or folders */
} zd_watched_console;

/* The console counts as interrupted once the client is, or *interruptions has grown. */
void zd_watched_console_init(zd_watched_console *watched, zd_console *client,
                             const atomic_uint *interruptions);
bool zd_watched_console_has_interruption(const zd_watched_console *watched);
/* Whether a call of the client is under way, or a pipe is open and empty. Any thread may ask. */
bool zd_watched_console_is_blocked(zd_watched_console *watched);
void zd_watched_console_free(zd_watched_console *watched);
