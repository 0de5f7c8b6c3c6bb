/* Admission control for commands. One that needs much memory waits until its share is free, in the
 * order of arrival. Any thread may use the queue. */
#pragma once

#include "zipperd/base/console.h"
#include "zipperd/base/thread.h"

#include <stdatomic.h>

/* What a command needs besides the buffers that ingestion and the flush have anyway. Zero is a
 * light command, which never waits. */
typedef struct {
    int sixteenths; /* of memory_mb */
    /* A lookup is usually brief, but its memory depends on the key. Lookups therefore run one at a
     * time, and do not wait for the other commands. */
    bool is_lookup;
} zd_memory_need;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct zd_queued_command *first; /* the running and the waiting ones, in order of arrival */
    atomic_uint interruptions;
} zd_command_queue;

#define ZD_COMMAND_QUEUE_INITIALIZER                                 \
    {                                                                \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, 0 \
    }

typedef bool zd_queued_work(void *context, zd_console *console, zd_error *err);

/* Waits for the command's turn, and then calls `run`, which must use the console that it is given
 * and must not wait for another command of this queue. Fails if the console is interrupted first.
 */
bool zd_command_queue_run(zd_command_queue *queue, zd_memory_need need, zd_console *console,
                          zd_queued_work *run, void *context, zd_error *err);
/* Interrupts the consoles of the commands that have arrived so far, for a reload. */
void zd_command_queue_interrupt(zd_command_queue *queue);
