/* Starts, reloads and stops the service of `run`.
 *
 * A reload replaces the service with a new one, so every setting takes effect just as it does at a
 * start. The process, its ports, its socket and its counts stay. */
#include "command.h"

#include "zipperd/base/clock.h"

static const int64_t command_grace = 200 * ZD_MILLISECOND;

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

static bool differ(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") != 0;
}

static bool check_same_places(const zd_config *old, const zd_config *now, zd_error *err)
{
    const char *setting =
        differ(old->state_dir, now->state_dir)     ? "state_dir"
        : differ(old->output_dir, now->output_dir) ? "output_dir"
        : differ(old->backup.dir, now->backup.dir) ? "backup.dir"
        : differ(old->http.host, now->http.host) || differ(old->http.port, now->http.port)
            ? "http.listen"
        : now->cluster.shards > 0 ? "cluster"
                                  : NULL;
    return setting == NULL ||
           zd_fail_usage(err, "%s: a change of '%s' needs a restart", now->path, setting);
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
    return check_same_places(old, now, err) && try_config(now, err);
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

static bool replace_service(zd_daemon *daemon, const zd_config *config, zd_error *err)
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

bool zd_daemon_reload(zd_daemon *daemon, uint64_t digest, zd_error *err)
{
    ZD_LOCK(&daemon->reloading);
    if (daemon->current.service == NULL)
        return zd_fail(err, "the service is stopping");
    const zd_config *old = daemon->current.service->state.config;
    if (old->cluster.shards > 0)
        return zd_fail(err, "a node of a cluster can't reload its config; restart it");
    /* The preparation includes a flush, which must not be repeated all through a long command. */
    if (!lock_out_commands(daemon, err))
        return false;
    pthread_rwlock_unlock(&daemon->commands);

    zd_config *config = zd_config_read(old->path, err);
    if (config != NULL && check_config(old, config, digest, err) &&
        replace_service(daemon, config, err)) {
        zd_config_free(daemon->reloaded);
        daemon->reloaded = config;
        return true;
    }
    zd_config_free(config);
    if (daemon->current.service != NULL)
        return zd_fail_within(err, "the service goes on with the config that it had");
    zd_fail_within(err, "the reload failed, so the service stops");
    daemon->failure = *err;
    zd_request_stop();
    return false;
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
