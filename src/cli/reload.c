/* `reload` has the running service read its config again. */
#include "command.h"

#include "zipperd/base/clock.h"

#include <poll.h>

static const int64_t busy_timeout = 10 * ZD_SECOND;
static const int busy_retry_ms = 20;

static bool reload_service(const zd_call *call, zd_error *err)
{
    zd_daemon *daemon = call->daemon;
    for (int64_t since = zd_uptime(); !zd_daemon_reload(daemon, call->callers_digest, err);
         poll(NULL, 0, busy_retry_ms))
        if (err->kind != ZD_ERROR_RETRY || zd_uptime() - since > busy_timeout ||
            call->console->interrupted(call->console))
            return false;
    zd_console_log(call->console, ZD_INFO,
                   "the service has the new config, and is flushing with it");
    ZD_LOCK_SHARED(&daemon->commands);
    zd_service *service = daemon->current.service;
    if (service != NULL && service->state.config->cluster.shards > 0)
        zd_cluster_await_reload(service, call->console);
    return true;
}

static bool reload_cluster(const zd_call *call, zd_error *err)
{
    zd_service *service = zd_open_beside_service(call->config, &(zd_error){0}, err);
    bool ok = service != NULL && zd_check_settings_fit(service, err) &&
              zd_cluster_commit_config(service, call->config, true, err);
    if (ok) {
        zd_console_log(call->console, ZD_INFO, "the cluster has the tables of this config");
        zd_cluster_await_reload(service, call->console);
    }
    zd_service_close(service);
    return ok;
}

static bool run(const zd_call *call, zd_error *err)
{
    return call->daemon != NULL ? reload_service(call, err) : reload_cluster(call, err);
}

const zd_command zd_reload_command = {
    .name = "reload",
    .synopsis = "-c FILE",
    .summary = "Apply an edited config to the running service",
    .help =
        "It does what SIGHUP does, and reports the result. A bad config is refused, and the\n"
        "service goes on with the one that it had.\n"
        "In a cluster, put the edited config on every node, and run this once, on any machine.\n\n"
        "Example:\n"
        "  zipperd reload -c orders.conf\n",
    .needs = ZD_NEEDS_DAEMON,
    .run = run,
};
