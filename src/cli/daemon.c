/* Starts, reloads and stops the service of `run`.
 *
 * A reload replaces the service with a new one, so every setting takes effect just as it does at a
 * start. The process, its ports, its socket and its counts stay. */
#include "command.h"

#include "zipperd/base/clock.h"

static const int64_t command_grace = 200 * ZD_MILLISECOND, follow_interval = ZD_SECOND;

static bool try_to_start(zd_daemon *daemon, const zd_config *config, zd_error *err)
{
    zd_service *service =
        zd_open_service(config, (zd_open_mode){.writer = true, .serving = true}, err);
    if (service != NULL && service->ops->start(service, err))
        daemon->current.service = service;
    else
        zd_service_close(service);
    return daemon->current.service != NULL;
}

bool zd_daemon_start(zd_daemon *daemon, const zd_config *config, zd_error *err)
{
    *daemon = (zd_daemon){.current.lock = PTHREAD_RWLOCK_INITIALIZER,
                          .commands = PTHREAD_RWLOCK_INITIALIZER,
                          .queue = ZD_COMMAND_QUEUE_INITIALIZER,
                          .reloading = PTHREAD_MUTEX_INITIALIZER};
    for (int64_t since = zd_uptime(); !try_to_start(daemon, config, err);)
        if (!zd_worth_retrying(err, since))
            return false;
    return true;
}

/* Opening the state as a writer changes it for good, so all that can be tried before is. */
static bool try_config(const zd_config *config, zd_error *err)
{
    zd_service *reader = zd_open_beside_service(config, &(zd_error){0}, err);
    bool ok = reader != NULL && zd_check_settings_fit(reader, err);
    zd_service_close(reader);
    return ok;
}

static bool check_config(const zd_config *old, const zd_config *now, uint64_t digest, zd_error *err)
{
    if (digest != 0 && digest != now->digest)
        return zd_fail_usage(err, "the service reads %s, which is not the file that you named",
                             now->path);
    return zd_config_check_reloadable(old, now, err) && try_config(now, err);
}

/* Waits only for commands that are about to end. The deadline is on the wall clock, because
 * ThreadSanitizer does not see the lock that pthread_rwlock_clockwrlock takes. */
static bool lock_out_commands(zd_daemon *daemon, zd_error *err)
{
    int64_t until = zd_now() + command_grace;
    struct timespec deadline = {until / ZD_SECOND, until % ZD_SECOND * 1000};
    return pthread_rwlock_timedwrlock(&daemon->commands, &deadline) == 0 ||
           zd_fail_as(err, ZD_ERROR_RETRY,
                      "the service is busy with another command; run this again when that is done");
}

static bool replace_machine(zd_daemon *daemon, const zd_config *config, zd_error *err)
{
    zd_handover *handover = zd_handover_prepare(daemon->current.service, config, err);
    if (handover == NULL)
        return false;
    if (!lock_out_commands(daemon, err)) {
        zd_handover_cancel(handover);
        return false;
    }
    bool ok = zd_handover_complete(handover, &daemon->current, err);
    pthread_rwlock_unlock(&daemon->commands);
    return ok;
}

typedef enum { by_command, by_signal, by_cluster } reload_cause;

static bool replace_node(zd_daemon *daemon, const zd_config *config, reload_cause cause,
                         zd_error *err)
{
    if (!lock_out_commands(daemon, err)) {
        /* An outdated node reads nothing, and its commands can no longer reach the shards. */
        if (cause == by_cluster)
            zd_command_queue_interrupt(&daemon->queue);
        return false;
    }
    bool ok = (cause == by_cluster || zd_cluster_commit_config(daemon->current.service, config,
                                                               cause == by_command, err)) &&
              zd_cluster_replace_service(&daemon->current, config, err);
    pthread_rwlock_unlock(&daemon->commands);
    return ok;
}

/* Takes the config, which is NULL if it could not be read. The caller holds `reloading`. */
static bool reload(zd_daemon *daemon, zd_config *config, uint64_t digest, reload_cause cause,
                   zd_error *err)
{
    zd_service *service = daemon->current.service;
    const zd_config *old = service->state.config;
    if (config != NULL && (cause != by_cluster || zd_cluster_check_config(service, config, err)) &&
        check_config(old, config, digest, err) &&
        (old->cluster.shards > 0 ? replace_node(daemon, config, cause, err)
                                 : replace_machine(daemon, config, err))) {
        zd_config_free(daemon->reloaded);
        daemon->reloaded = config;
        return true;
    }
    zd_config_free(config);
    if (daemon->current.service != NULL)
        return false;
    zd_fail_within(err, "the reload failed, so the service stops");
    daemon->failure = *err;
    zd_request_stop();
    return false;
}

bool zd_daemon_reload(zd_daemon *daemon, uint64_t digest, zd_error *err)
{
    ZD_LOCK(&daemon->reloading);
    if (daemon->current.service == NULL)
        return zd_fail(err, "the service is stopping");
    /* The preparation includes a flush, which must not be repeated all through a long command. */
    if (!lock_out_commands(daemon, err))
        return false;
    pthread_rwlock_unlock(&daemon->commands);
    zd_config *config = zd_config_read(daemon->current.service->state.config->path, err);
    return reload(daemon, config, digest, digest != 0 ? by_command : by_signal, err) ||
           (daemon->current.service != NULL &&
            zd_fail_within(err, "the service goes on with the config that it had"));
}

/* After a rebuild that has failed, the file may have an edit that the cluster has not taken. The
 * config that the node is running with then still fits. */
static bool reopen_node(zd_daemon *daemon, zd_error *err)
{
    const zd_config *old = daemon->current.service->state.config;
    if (reload(daemon, zd_config_read(old->path, err), 0, by_cluster, err))
        return true;
    if (daemon->current.service == NULL || err->kind == ZD_ERROR_RETRY)
        return false;
    zd_error second;
    if (reload(daemon, zd_config_parse(old->path, old->text, &second), 0, by_cluster, &second)) {
        zd_log(ZD_WARNING, "the node goes on with the config that it had: %s", err->text);
        return true;
    }
    if (second.kind == ZD_ERROR_RETRY)
        *err = second;
    return false;
}

void zd_daemon_follow_cluster(zd_daemon *daemon)
{
    ZD_LOCK(&daemon->reloading);
    zd_service *service = daemon->current.service;
    if (service == NULL || service->state.config->cluster.shards == 0 ||
        !zd_cluster_is_outdated(service) || zd_uptime() < daemon->next_try)
        return;
    zd_error err;
    if (reopen_node(daemon, &err) || daemon->current.service == NULL)
        return;
    daemon->next_try = zd_uptime() + follow_interval;
    if (err.kind != ZD_ERROR_RETRY)
        zd_cluster_note_refusal(service, &err);
}

static bool shut_down(zd_service *service, zd_console *console, zd_error *err)
{
    bool has_read_all = service->ops->stop_reading(service, err);
    zd_error later_failure;
    if (service->ops->shut_down(service, console, &later_failure))
        return has_read_all;
    if (!has_read_all)
        zd_log(ZD_ERROR, "%s", err->text);
    *err = later_failure;
    return false;
}

bool zd_daemon_stop(zd_daemon *daemon, zd_console *console, zd_error *err)
{
    zd_service *service = daemon->current.service;
    *err = daemon->failure;
    bool ok = service != NULL && shut_down(service, console, err);
    zd_service_close(service);
    zd_config_free(daemon->reloaded);
    return ok;
}
