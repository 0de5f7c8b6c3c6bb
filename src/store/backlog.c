/* Buffers writes while ingestion is behind. While ingestion keeps up, each write goes straight to
 * the write-ahead log. Otherwise writes collect in memory, and a thread stores one run of them
 * while the next run fills. Offsets are buffered with the writes, so a crash loses only what will
 * be read again. */
#include "writes.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

static const int64_t idle_max = 200 * ZD_MILLISECOND, held_max = 5 * ZD_SECOND;

struct zd_backlog {
    zd_store *store;
    size_t run_bytes;
    pthread_t thread;

    zd_writes taken; /* guarded by the store's `storing` */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t wakes_thread, has_room;
    zd_writes filling;
    int64_t held_since, behind_until;
    bool closing;
    atomic_bool failed;
};

static void take_filling(zd_backlog *backlog)
{
    ZD_LOCK(&backlog->lock);
    zd_writes emptied = backlog->taken;
    backlog->taken = backlog->filling;
    backlog->filling = emptied;
    pthread_cond_broadcast(&backlog->has_room);
}

bool zd_backlog_drain(zd_backlog *backlog, zd_error *err)
{
    take_filling(backlog);
    bool ok = !backlog->failed && zd_writes_store(backlog->store, &backlog->taken, err);
    zd_writes_clear(&backlog->taken);
    if (ok)
        return true;
    /* All later writes must fail, because their offsets would skip the lost changes. */
    zd_rocks_fail_permanently(backlog->store, err);
    backlog->failed = true;
    return false;
}

static void release_memory(zd_backlog *backlog)
{
    zd_writes_release(&backlog->taken);
    ZD_LOCK(&backlog->lock);
    if (zd_writes_size(&backlog->filling) == 0)
        zd_writes_release(&backlog->filling);
}

bool zd_store_drain(zd_store *store, zd_error *err)
{
    if (!store->writer)
        return true;
    ZD_LOCK(&store->storing);
    bool ok = zd_backlog_drain(store->backlog, err);
    release_memory(store->backlog);
    return ok;
}

typedef enum { stopped, full, overdue } reason;

static reason wait_for_work(zd_backlog *backlog)
{
    ZD_LOCK(&backlog->lock);

    while (!backlog->closing) {
        size_t size = zd_writes_size(&backlog->filling);
        int64_t left = ZD_MIN(backlog->behind_until, backlog->held_since + held_max) - zd_uptime();
        if (size >= backlog->run_bytes)
            return full;
        if (size > 0 && left <= 0)
            return overdue;
        if (size > 0)
            zd_wait_for(&backlog->wakes_thread, &backlog->lock, left);
        else
            pthread_cond_wait(&backlog->wakes_thread, &backlog->lock);
    }
    return stopped;
}

/* A failure here is permanent, so the next write or flush reports it. */
static void *store_runs(void *argument)
{
    zd_backlog *backlog = argument;
    zd_error err;
    for (reason why; (why = wait_for_work(backlog)) != stopped;) {
        ZD_LOCK(&backlog->store->storing);
        if (zd_backlog_drain(backlog, &err) && why == overdue)
            release_memory(backlog);
    }
    return NULL;
}

/* Buffers the writes. Returns false if the caller should store them now. */
static bool hold(zd_backlog *backlog, const zd_writes *writes, bool more_follows)
{
    ZD_LOCK(&backlog->lock);
    while (zd_writes_size(&backlog->filling) >= backlog->run_bytes)
        pthread_cond_wait(&backlog->has_room, &backlog->lock);
    int64_t now = zd_uptime();
    bool first = zd_writes_size(&backlog->filling) == 0;
    if (first)
        backlog->held_since = now;
    if (more_follows) {
        backlog->behind_until = now + idle_max;
        if (first) /* growing it would copy it, which needs twice the memory */
            zd_writes_reserve(&backlog->filling, backlog->run_bytes + 2 * ZD_MIB);
    }
    zd_writes_append(&backlog->filling, writes);

    bool held_back = now < backlog->behind_until && !backlog->failed;
    if (held_back && (first || zd_writes_size(&backlog->filling) >= backlog->run_bytes))
        pthread_cond_signal(&backlog->wakes_thread);
    return held_back;
}

bool zd_store_write(zd_store *store, zd_writes *writes, bool more_follows, zd_error *err)
{
    bool ok = hold(store->backlog, writes, more_follows) || zd_store_drain(store, err);
    zd_writes_clear(writes);
    return ok;
}

zd_backlog *zd_backlog_start(zd_store *store)
{
    zd_backlog *backlog = zd_alloc(1, sizeof *backlog);
    *backlog = (zd_backlog){
        .store = store,
        .run_bytes = store->config->memory_bytes / 8,

        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wakes_thread = PTHREAD_COND_INITIALIZER,
        .has_room = PTHREAD_COND_INITIALIZER,

    };
    backlog->thread = zd_thread_start("store", store_runs, backlog);
    return backlog;
}

static void tell_thread_to_stop(zd_backlog *backlog)
{
    ZD_LOCK(&backlog->lock);
    backlog->closing = true;
    pthread_cond_signal(&backlog->wakes_thread);
}

void zd_backlog_stop(zd_backlog *backlog)
{
    if (backlog == NULL)
        return;
    tell_thread_to_stop(backlog);
    pthread_join(backlog->thread, NULL);
    zd_writes_release(&backlog->taken);
    zd_writes_release(&backlog->filling);
    free(backlog);
}
