/* Runs a command in the running service if there is one, or else in this process. Both cases use
 * the same code. */
#include "command.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/file.h"
#include "zipperd/service/control.h"

#include <poll.h>

/* Enough for a service to start, or a short command to end. */
static const int64_t lock_timeout = 3 * ZD_SECOND;
static const int lock_retry_ms = 50;

zd_exit zd_report_failure(zd_console *console, const zd_error *err)
{
    console->log(console, err->kind == ZD_ERROR_REJECTED ? ZD_WARNING : ZD_ERROR, err->text);
    return zd_exit_code(err);
}

bool zd_worth_retrying(const zd_error *err, int64_t since)
{
    if ((err->kind != ZD_ERROR_LOCKED && err->kind != ZD_ERROR_FENCED) ||
        zd_uptime() - since > lock_timeout)
        return false;
    poll(NULL, 0, lock_retry_ms);
    return true;
}

zd_service *zd_open_service(const zd_config *config, zd_open_mode mode, zd_error *err)
{
    return config->cluster.shards > 0 ? zd_cluster_open(config, mode.writer, NULL, err)
                                      : zd_standalone_service_open(config, mode, err);
}

static bool check_usage(const zd_call *call, zd_error *err)
{
    return call->command->check == NULL || call->command->check(call, err);
}

static zd_open_mode mode_of(const zd_call *call)
{
    const char *table = call->options[ZD_OPTION_TABLE];
    bool repairing = call->options[ZD_OPTION_REPAIR] != NULL;
    const zd_command *command = call->command;
    bool writes = command->needs == ZD_NEEDS_TO_WRITE || (command->writes && command->writes(call));
    return (zd_open_mode){.writer = writes || repairing,
                          .rebuilding = call->options[ZD_OPTION_REBUILD] == NULL ? NULL
                                        : table                                  ? table
                                                                                 : "",
                          .repairing = repairing};
}

/* Closes the call's service. */
static bool run_here(zd_call *call, zd_error *err)
{
    if (call->service->ingest != NULL)
        zd_catch_stop_signals();
    bool ok = call->command->run(call, err);
    zd_service_close(call->service);
    return ok;
}

static bool run_with_state(zd_call *call, zd_exit *code, zd_error *err)
{
    for (int64_t since = zd_uptime();;) {
        ZD_SCOPED(zd_fd_close) int service = -1;
        if (!zd_control_connect(call->config->state_dir, &service, err))
            return false;
        if (service >= 0) {
            ZD_SCOPED(zd_buf_free) zd_buf request = {0};
            zd_call_encode(call, &request);
            return zd_control_call(service, zd_buf_slice(&request), call->console, code, err);
        }
        if ((call->service = zd_open_service(call->config, mode_of(call), err)) != NULL)
            return run_here(call, err);
        if (!zd_worth_retrying(err, since))
            return false;
    }
}

zd_exit zd_dispatch(zd_call *call)
{
    zd_error err;
    zd_exit code = ZD_EXIT_DONE;
    bool ok = check_usage(call, &err) &&
              (call->command->needs >= ZD_NEEDS_TO_READ ? run_with_state(call, &code, &err)
                                                        : call->command->run(call, &err));
    return ok ? code : zd_report_failure(call->console, &err);
}

/* The service keeps the config that it started with, whatever the caller's file says now. */
static bool check_config(const zd_call *call, uint64_t digest, zd_error *err)
{
    if (digest == call->config->digest)
        return true;
    if (call->options[ZD_OPTION_REBUILD] != NULL)
        return zd_fail(
            err,
            "the running service has another config than %s; stop it, rebuild, and start it again",
            call->options[ZD_OPTION_CONFIG]);
    zd_console_log(
        call->console, ZD_WARNING,
        "the running service has another config than %s, and uses its own; restart it to apply changes",
        call->options[ZD_OPTION_CONFIG]);
    return true;
}

zd_exit zd_serve_request(void *context, zd_slice request, zd_console *console)
{
    const zd_call *run = context;
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_call call = {.console = console, .config = run->config, .service = run->service};
    uint64_t digest;
    zd_error err;
    bool ok = zd_call_decode(request, &arena, &call, &digest, &err) &&
              check_config(&call, digest, &err) && check_usage(&call, &err) &&
              call.command->run(&call, &err);
    return ok ? ZD_EXIT_DONE : zd_report_failure(console, &err);
}
