/* `reload` has the running service read its config again. */
#include "command.h"

#include "zipperd/base/clock.h"

#include <poll.h>

static const int64_t busy_timeout = 10 * ZD_SECOND;
static const int busy_retry_ms = 20;

static bool run(const zd_call *call, zd_error *err)
{
    for (int64_t since = zd_uptime(); !zd_daemon_reload(call->daemon, call->callers_digest, err);
         poll(NULL, 0, busy_retry_ms))
        if (err->kind != ZD_ERROR_RETRY || zd_uptime() - since > busy_timeout ||
            call->console->interrupted(call->console))
            return false;
    zd_console_log(call->console, ZD_INFO,
                   "the service has the new config, and is flushing with it");
    return true;
}

const zd_command zd_reload_command = {
    .name = "reload",
    .synopsis = "-c FILE",
    .summary = "Apply an edited config to the running service",
    .help = "It does what SIGHUP does, and reports the result. A bad config is refused, and the\n"
            "service goes on with the one that it had.\n\n"
            "Example:\n"
            "  zipperd reload -c orders.conf\n",
    .needs = ZD_NEEDS_DAEMON,
    .run = run,
};
