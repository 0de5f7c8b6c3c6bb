/* `run` runs the service until a signal or a fatal error stops it. */
#include "command.h"

#include "zipperd/service/control.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <systemd/sd-daemon.h>

static const int stop_check_ms = 100;

/* Does nothing unless systemd started the process. */
static void tell_systemd(const char *state)
{
    int result = sd_notify(0, state);
    if (result < 0)
        zd_log(ZD_WARNING, "cannot send %s to NOTIFY_SOCKET: %s", state, strerror(-result));
}

static atomic_bool reload_wanted;

static void on_hangup(int signal)
{
    (void)signal;
    reload_wanted = true;
}

/* A reload that has to wait for a command is tried again at the next call. */
static void reload_if_wanted(zd_daemon *daemon)
{
    zd_error err;
    if (!atomic_exchange(&reload_wanted, false) || zd_daemon_reload(daemon, 0, &err))
        return;
    if (err.kind == ZD_ERROR_RETRY)
        reload_wanted = true;
    else if (!zd_stop_requested())
        zd_log(ZD_ERROR, "%s", err.text);
}

static bool serve(zd_daemon *daemon, const zd_config *config, zd_error *err)
{
    zd_http_server *http = zd_http_server_start(&daemon->current, err);
    zd_control *control =
        http ? zd_control_start(config->state_dir, zd_serve_request, daemon, err) : NULL;
    bool ok = control != NULL;
    if (ok) {
        zd_log(ZD_INFO, "zipperd " ZIPPERD_VERSION " is writing to %s; its status is at http://%s/",
               config->output_dir, zd_http_server_address(http));
        if (!zd_config_has_topics(config))
            zd_log(ZD_WARNING, "no table of %s has `topics`, so nothing is read from Kafka",
                   config->path);
        /* The service now accepts commands. Kafka may still be down, which must not fail the
         * start. */
        tell_systemd("READY=1");
        for (; !zd_stop_requested(); poll(NULL, 0, stop_check_ms)) {
            reload_if_wanted(daemon);
            zd_daemon_follow_cluster(daemon);
        }
        zd_log(ZD_INFO, "stopping");
        tell_systemd("STOPPING=1");
    }
    zd_request_stop();
    zd_control_stop(control);
    zd_http_server_stop(http);
    return ok;
}

static bool run(const zd_call *call, zd_error *err)
{
    zd_log_with_times();
    zd_catch_stop_signals();
    sigaction(SIGHUP, &(struct sigaction){.sa_handler = on_hangup, .sa_flags = SA_RESTART}, NULL);
    zd_daemon daemon;
    if (!zd_daemon_start(&daemon, call->config, err))
        return false;
    bool ok = serve(&daemon, call->config, err);
    zd_error later_failure;
    if (zd_daemon_stop(&daemon, call->console, &later_failure))
        return ok;
    if (!ok)
        zd_log(ZD_ERROR, "%s", err->text);
    *err = later_failure;
    return false;
}

const zd_command zd_run_command = {
    .name = "run",
    .synopsis = "-c FILE",
    .summary = "Follow the topics and keep the tables current",
    .help =
        "It goes on where it left off. A table that is new to a partition starts at the earliest offset.\n"
        "SIGTERM or SIGINT flushes and exits, and SIGHUP reloads the config.\n"
        "While it runs, it carries out the other commands.\n"
        "With a `cluster` section, it is one node: run it on each machine.\n\n"
        "Example:\n"
        "  zipperd run -c orders.conf\n",
    .needs = ZD_NEEDS_CONFIG,
    .run = run,
};
