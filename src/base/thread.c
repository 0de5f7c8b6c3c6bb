/* Thread creation, timed waits and parallel loops. */
#include "zipperd/base/thread.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/log.h"

#include <sched.h>
#include <stdlib.h>

size_t zd_core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
}

uint64_t zd_random(void)
{
    uint64_t bits;
    arc4random_buf(&bits, sizeof bits);
    return bits | 1;
}

pthread_t zd_thread_start(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    int cause = pthread_create(&thread, NULL, run, argument);
    if (cause != 0) {
        zd_log(ZD_ERROR, "cannot start the %s thread: %s; raise the limit on tasks", name,
               strerror(cause));
        _Exit(ZD_EXIT_FAILED);
    }
    pthread_setname_np(thread, name);
    return thread;
}

bool zd_thread_run_with_timeout(const char *name, void *(*run)(void *), void *argument, int seconds)
{
    pthread_t thread = zd_thread_start(name, run, argument);
    struct timespec deadline;
    (void)timespec_get(&deadline, TIME_UTC);
    deadline.tv_sec += seconds;
    if (pthread_timedjoin_np(thread, NULL, &deadline) == 0)
        return true;
    pthread_detach(thread);
    return false;
}

void zd_wait_for(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t duration)
{
    int64_t until = zd_uptime() + duration;
    struct timespec deadline = {until / ZD_SECOND, until % ZD_SECOND * 1000};
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline);
}

typedef struct {
    size_t count;
    bool (*task)(void *context, size_t index, zd_error *err);
    void *context;
    atomic_size_t next;
    atomic_bool failed;
    zd_error *err;
} task_queue;

static void *run_tasks(void *argument)
{
    task_queue *queue = argument;
    zd_error err;
    for (size_t index; !queue->failed && (index = queue->next++) < queue->count;)
        if (!queue->task(queue->context, index, &err) && !atomic_exchange(&queue->failed, true))
            *queue->err = err;
    return NULL;
}

bool zd_run_parallel(size_t count, size_t threads,
                     bool (*task)(void *context, size_t index, zd_error *err), void *context,
                     zd_error *err)
{
    task_queue queue = {.count = count, .task = task, .context = context, .err = err};
    if (ZD_MIN(threads, count) <= 1) {
        run_tasks(&queue);
        return !queue.failed;
    }
    /* The caller only waits, so that the CPU time of its thread shows what is not parallel. */
    ZD_LIST(pthread_t) started = {0};
    while (started.count < ZD_MIN(threads, count))
        ZD_PUSH(started, zd_thread_start("task", run_tasks, &queue));
    ZD_EACH (thread, started)
        pthread_join(*thread, NULL);
    free(started.items);
    return !queue.failed;
}

bool zd_is_locked(pthread_mutex_t *mutex)
{
    bool was_free = pthread_mutex_trylock(mutex) == 0;
    if (was_free)
        pthread_mutex_unlock(mutex);
    return !was_free;
}

void zd_wakeup_raise(zd_wakeup *wakeup)
{
    ZD_LOCK(&wakeup->lock);
    wakeup->is_raised = true;
    pthread_cond_signal(&wakeup->raised);
}

bool zd_wakeup_wait(zd_wakeup *wakeup, int64_t duration)
{
    ZD_LOCK(&wakeup->lock);
    if (!wakeup->is_raised && duration > 0)
        zd_wait_for(&wakeup->raised, &wakeup->lock, duration);
    bool was_raised = wakeup->is_raised;
    wakeup->is_raised = false;
    return was_raised;
}
