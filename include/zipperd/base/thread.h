/* Threads, locks, the core count and random numbers. */
#pragma once

#include "zipperd/base/error.h"

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

/* Returns the number of cores that this process may use. */
size_t zd_core_count(void);
/* Returns a random number that is never 0. */
uint64_t zd_random(void);

/* If the thread cannot be created, the process exits, as it does when memory runs out. */
pthread_t zd_thread_start(const char *name, void *(*run)(void *), void *argument);
/* Runs the function on a new thread, and waits for up to `seconds`. Returns false, and detaches the
 * thread, if it is still running. */
bool zd_thread_run_with_timeout(const char *name, void *(*run)(void *), void *argument,
                                int seconds);
/* Returns when signalled, or after `duration` microseconds. */
void zd_wait_for(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t duration);

/* Wakes one thread that waits for work. A call that comes before the wait is not lost. */
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t raised;
    bool is_raised;
} zd_wakeup;

#define ZD_WAKEUP_INITIALIZER                                      \
    {                                                              \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false \
    }

void zd_wakeup_raise(zd_wakeup *wakeup);
/* Returns false if it was not raised within `duration` microseconds. */
bool zd_wakeup_wait(zd_wakeup *wakeup, int64_t duration);

static inline void zd_unlock(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}

/* Holds the mutex until the end of the enclosing block. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration. */
#define ZD_LOCK(mutex)                                                  \
    __attribute__((cleanup(zd_unlock), unused)) pthread_mutex_t *held = \
        (pthread_mutex_lock(mutex), (mutex))

static inline void zd_unlock_shared(pthread_rwlock_t **lock)
{
    pthread_rwlock_unlock(*lock);
}

/* The same, for reading. */
#define ZD_LOCK_SHARED(rwlock)                                                    \
    __attribute__((cleanup(zd_unlock_shared), unused)) pthread_rwlock_t *shared = \
        (pthread_rwlock_rdlock(rwlock), (rwlock))
/* NOLINTEND(bugprone-macro-parentheses) */

/* For assertions. It can tell that the mutex is held, but not by which thread. */
bool zd_is_locked(pthread_mutex_t *mutex);

/* Calls task for each index below count, on up to `threads` threads. Stops at the first failure. */
bool zd_run_parallel(size_t count, size_t threads,
                     bool (*task)(void *context, size_t index, zd_error *err), void *context,
                     zd_error *err);
