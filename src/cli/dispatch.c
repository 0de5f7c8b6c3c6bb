/* Runs a command in the running service if there is one, or else in this process. Both cases use
 * the same code. */
#include "command.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/file.h"
#include "zipperd/service/control.h"

#include <poll.h>

/* Enough for a service to start, or a short command to end. */
static const int64_t lock_timeout = 3 * ZD_SECOND;
static const int lock_retry_ms = 50, open_tries = 3;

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
    return config->cluster.shards > 0 ? zd_cluster_open(config, mode, NULL, err)
                                      : zd_standalone_service_open(config, mode, err);
}

/* A running service may replace a file of the state just as it is opened here. */
zd_service *zd_open_beside_service(const zd_config *config, zd_error *difference, zd_error *err)
{
    zd_service *service = NULL;
    for (int try = 0; try < open_tries && service == NULL; try++)
        service = config->cluster.shards > 0
                      ? zd_cluster_open(config, (zd_open_mode){.writer = false}, difference, err)
                      : zd_standalone_service_open(config, (zd_open_mode){.writer = false}, err);
    return service;
}

bool zd_check_settings_fit(const zd_service *service, zd_error *err)
{
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(service->state.catalog);
    ZD_EACH (table, tables)
        if (!zd_check_closed_values(*table, err))
            return zd_fail_within(err, "%s:%d", service->state.config->path, (*table)->line);
    return true;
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
        /* The nodes of a cluster keep their config during a rebuild, which may have another. */
        bool is_in_cluster = call->config->cluster.shards > 0;
        if (!(is_in_cluster && call->options[ZD_OPTION_REBUILD] != NULL) &&
            !zd_control_connect(call->config->state_dir, &service, err))
            return false;
        if (service >= 0) {
            ZD_SCOPED(zd_buf_free) zd_buf request = {0};
            zd_call_encode(call, &request);
            return zd_control_call(service, zd_buf_slice(&request), call->console, code, err);
        }
        if (call->command->needs == ZD_NEEDS_DAEMON && is_in_cluster)
            return call->command->run(call, err);
        if (call->command->needs == ZD_NEEDS_DAEMON)
            return zd_fail(
                err,
                "no service is running on %s; start it with `zipperd run`. If you have changed 'state_dir', restart the service instead, since a reload can't apply that",
                call->config->state_dir);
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

/* The service keeps its config until a reload, whatever the caller's file says now. */
static bool check_config(const zd_call *call, zd_error *err)
{
    if (call->callers_digest == call->config->digest)
        return true;
    if (call->options[ZD_OPTION_REBUILD] != NULL)
        return zd_fail(
            err,
            "the running service has another config than %s; stop it, rebuild, and start it again",
            call->options[ZD_OPTION_CONFIG]);
    zd_console_log(
        call->console, ZD_WARNING,
        "the running service has another config than %s, and uses its own; run `zipperd reload` to apply changes",
        call->options[ZD_OPTION_CONFIG]);
    return true;
}

static zd_memory_need memory_need_of(const zd_call *call)
{
    return call->options[ZD_OPTION_LIST] != NULL ? (zd_memory_need){0} : call->command->memory;
}

static bool run_admitted(void *context, zd_console *console, zd_error *err)
{
    zd_call call = *(const zd_call *)context;
    call.console = console;
    return call.command->run(&call, err);
}

static bool run_in_service(zd_call *call, zd_error *err)
{
    ZD_LOCK_SHARED(&call->daemon->commands);
    if ((call->service = call->daemon->current.service) == NULL)
        return zd_fail(err, "the service is stopping; run this again");
    call->config = call->service->state.config;
    return check_config(call, err) && check_usage(call, err) &&
           zd_command_queue_run(&call->daemon->queue, memory_need_of(call), call->console,
                                run_admitted, call, err);
}

zd_exit zd_serve_request(void *context, zd_slice request, zd_console *console)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_call call = {.console = console, .daemon = context};
    zd_error err;
    bool ok = zd_call_decode(request, &arena, &call, &err) &&
              (call.command->needs == ZD_NEEDS_DAEMON ? call.command->run(&call, &err)
                                                      : run_in_service(&call, &err));
    return ok ? ZD_EXIT_DONE : zd_report_failure(console, &err);
}
