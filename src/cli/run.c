/* `run` runs the service until a signal or a fatal error stops it. */
#include "command.h"

#include "zipperd/base/clock.h"
#include "zipperd/service/control.h"

#include <poll.h>
#include <systemd/sd-daemon.h>

static const int stop_check_ms = 100;

/* Does nothing unless systemd started the process. */
static void tell_systemd(const char *state)
{
    int result = sd_notify(0, state);
    if (result < 0)
        zd_log(ZD_WARNING, "cannot send %s to NOTIFY_SOCKET: %s", state, strerror(-result));
}

static bool serve(zd_call *call, zd_error *err)
{
    const zd_config *config = call->config;
    zd_control *control = zd_control_start(config->state_dir, zd_serve_request, call, err);
    zd_http_server *http = control ? zd_http_server_start(call->service, err) : NULL;
    bool ok = http != NULL;
    if (ok) {
        zd_log(ZD_INFO, "zipperd " ZIPPERD_VERSION " is writing to %s; its status is at http://%s/",
               config->output_dir, zd_http_server_address(http));
        if (!zd_config_has_topics(config))
            zd_log(ZD_WARNING, "no table of %s has `topics`, so nothing is read from Kafka",
                   config->path);
        /* The service now accepts commands. Kafka may still be down, which must not fail the
         * start. */
        tell_systemd("READY=1");
        while (!zd_stop_requested())
            poll(NULL, 0, stop_check_ms);
        zd_log(ZD_INFO, "stopping");
        tell_systemd("STOPPING=1");
    }
    zd_request_stop();
    zd_control_stop(control);
    zd_http_server_stop(http);
    return ok;
}

static bool start(zd_call *call, zd_error *err)
{
    call->service =
        zd_open_service(call->config, (zd_open_mode){.writer = true, .serving = true}, err);
    if (call->service != NULL && call->service->ops->start(call->service, err))
        return true;
    zd_service_close(call->service);
    return false;
}

static bool run(const zd_call *given, zd_error *err)
{
    zd_log_with_times();
    zd_catch_stop_signals();
    zd_call call = *given;
    for (int64_t since = zd_uptime(); !start(&call, err);)
        if (!zd_worth_retrying(err, since))
            return false;

    bool ok = serve(&call, err);
    ok = call.service->ops->stop_reading(call.service, err) && ok;
    zd_error later_failure;
    if (!call.service->ops->shut_down(call.service, call.console, &later_failure)) {
        if (!ok)
            zd_log(ZD_ERROR, "%s", err->text);
        *err = later_failure;
        ok = false;
    }
    zd_service_close(call.service);
    return ok;
}

const zd_command zd_run_command = {
    .name = "run",
    .synopsis = "-c FILE",
    .summary = "Follow the topics and keep the tables current",
    .help =
        "It goes on where it left off. A table that is new to a partition starts at the earliest offset.\n"
        "SIGTERM or SIGINT flushes and exits. While it runs, it carries out the other commands.\n"
        "With a `cluster` section, it is one node: run it on each machine.\n\n"
        "Example:\n"
        "  zipperd run -c orders.conf\n",
    .needs = ZD_NEEDS_CONFIG,
    .run = run,
};
