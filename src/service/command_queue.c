/* A running command may depend on one that waits, as when one program feeds the pipes of both. So
 * the next command also starts, whether or not it fits, once all those before it have been blocked
 * by their clients for a while. */
#include "zipperd/service/command_queue.h"

#include "watched_console.h"

#include "zipperd/base/clock.h"

#include <malloc.h>

/* Ingestion and the flush have the other three quarters of memory_mb. */
static const int sixteenths_max = 4;
static const int64_t check_interval = 100 * ZD_MILLISECOND, blocked_max = ZD_SECOND;

typedef struct zd_queued_command {
    zd_memory_need need;
    zd_watched_console watched;
    bool is_running;
    int64_t progress_seen_at; /* when a command before it was last seen not to be blocked */
    struct zd_queued_command *next;
} queued_command;

/* Returns the link that points to the command, or the last link for NULL. */
static queued_command **link_to(zd_command_queue *queue, const queued_command *command)
{
    queued_command **link = &queue->first;
    while (*link != command)
        link = &(*link)->next;
    return link;
}

static void enter(zd_command_queue *queue, queued_command *command)
{
    ZD_LOCK(&queue->lock);
    *link_to(queue, NULL) = command;
}

static void leave(zd_command_queue *queue, const queued_command *command)
{
    ZD_LOCK(&queue->lock);
    *link_to(queue, command) = command->next;
    pthread_cond_broadcast(&queue->changed);
}

/* The caller holds the lock. */
static bool may_start(const zd_command_queue *queue, queued_command *command)
{
    int ahead = 0, sixteenths = command->need.sixteenths;
    bool is_next = true, all_blocked = true;
    for (queued_command *other = queue->first; other != command; other = other->next) {
        if (other->need.is_lookup != command->need.is_lookup)
            continue;
        ahead++;
        sixteenths += other->need.sixteenths;
        is_next = is_next && other->is_running;
        all_blocked = all_blocked && is_next && zd_watched_console_is_blocked(&other->watched);
    }
    if (!all_blocked)
        command->progress_seen_at = zd_uptime();
    bool fits = ahead == 0 || (!command->need.is_lookup && sixteenths <= sixteenths_max);
    return is_next && (fits || zd_uptime() - command->progress_seen_at >= blocked_max);
}

/* Waits briefly if the command can't start now. */
static bool try_to_start(zd_command_queue *queue, queued_command *command)
{
    ZD_LOCK(&queue->lock);
    command->is_running = may_start(queue, command);
    if (command->is_running)
        pthread_cond_broadcast(&queue->changed);
    else
        zd_wait_for(&queue->changed, &queue->lock, check_interval);
    return command->is_running;
}

static bool wait_for_turn(zd_command_queue *queue, queued_command *command, zd_error *err)
{
    zd_console *console = &command->watched.console;
    bool has_told = false;
    for (int64_t since = zd_uptime(); !try_to_start(queue, command);) {
        if (console->interrupted(console))
            return zd_fail(err, "interrupted while waiting for other commands, so nothing was "
                                "done; run this again");
        if (!has_told && zd_uptime() - since >= check_interval) {
            zd_console_log(command->watched.client, ZD_INFO,
                           "waiting for other commands to finish, to stay within memory_mb");
            has_told = true;
        }
    }
    return true;
}

static bool run_in_turn(zd_command_queue *queue, queued_command *command, zd_queued_work *run,
                        void *context, zd_error *err)
{
    enter(queue, command);
    bool ok = wait_for_turn(queue, command, err) && run(context, &command->watched.console, err);
    /* glibc keeps freed memory in each thread's arena, where the next command can't use it. */
    malloc_trim(0);
    leave(queue, command);
    return ok;
}

bool zd_command_queue_run(zd_command_queue *queue, zd_memory_need need, zd_console *console,
                          zd_queued_work *run, void *context, zd_error *err)
{
    queued_command command = {need, .progress_seen_at = zd_uptime()};
    zd_watched_console_init(&command.watched, console, &queue->interruptions);
    bool is_light = need.sixteenths == 0 && !need.is_lookup;
    bool ok = is_light ? run(context, &command.watched.console, err)
                       : run_in_turn(queue, &command, run, context, err);
    if (!ok && zd_watched_console_has_interruption(&command.watched))
        zd_fail_within(err, "the node must reload, so run this again");
    zd_watched_console_free(&command.watched);
    return ok;
}

void zd_command_queue_interrupt(zd_command_queue *queue)
{
    queue->interruptions++;
}
