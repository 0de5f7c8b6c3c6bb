/* `wait` blocks until a day is complete. It reads only the output directory, so it works wherever
 * that is mounted, with or without a running service. */
#include "command.h"

#include "zipperd/base/clock.h"

#include <poll.h>
#include <stdlib.h>

static const int64_t shortest_pause = 200 * ZD_MILLISECOND, longest_pause = 60 * ZD_SECOND;
/* A large table's manifest takes a while to read, so each pause grows by this many times the
 * duration of the last check. */
static const int64_t pause_factor = 20;

static bool read_deadline(const char *seconds, int64_t *deadline, zd_error *err)
{
    *deadline = INT64_MAX;
    if (seconds == NULL)
        return true;
    char *end;
    double timeout = strtod(seconds, &end);
    if (end == seconds || *end != '\0' || !(timeout >= 0 && timeout <= INT32_MAX))
        return zd_fail_usage(err, "--timeout takes a number of seconds, such as 3600, not \"%s\"",
                             seconds);
    *deadline = zd_uptime() + (int64_t)(timeout * ZD_SECOND);
    return true;
}

static bool run(const zd_call *call, zd_error *err)
{
    const zd_table *table;
    int32_t day;
    int64_t deadline;
    if (!zd_call_table_and_day(call, &table, &day, err) ||
        !read_deadline(call->options[ZD_OPTION_TIMEOUT], &deadline, err))
        return false;
    ZD_SCOPED(zd_storage_close)
    zd_storage *output = zd_storage_open(call->config, call->config->output_dir, err);
    if (output == NULL)
        return false;

    for (bool first = true;; first = false) {
        int64_t started = zd_uptime();
        bool shown = false;
        if (!zd_check_day_published(call->config, output, table, day, &shown, err) || shown)
            return shown;
        int64_t now = zd_uptime();
        if (now >= deadline)
            return zd_fail_within(err, "timed out");
        if (first)
            zd_console_log(call->console, ZD_INFO, "waiting: %s", err->text);
        int64_t pause = ZD_MIN(shortest_pause + pause_factor * (now - started), longest_pause);
        poll(NULL, 0, (int)(ZD_MIN(pause, deadline - now) / ZD_MILLISECOND) + 1);
    }
}

const zd_command zd_wait_command = {
    .name = "wait",
    .synopsis = "-c FILE TABLE DAY [--timeout S]",
    .summary = "Wait until a day is complete in the files",
    .help =
        "A day is complete once the table's watermark is complete_after_s past its end.\n"
        "It reads only output_dir, so it needs neither the service nor Kafka.\n\n"
        "  --timeout S  Exit 1 after this many seconds; 0 looks once. The default is no limit\n\n"
        "Example:\n"
        "  zipperd wait -c orders.conf orders 2024-10-04 --timeout 7200\n",
    .options = ZD_TAKES(TIMEOUT),
    .operands_min = 2,
    .operands_max = 2,
    .needs = ZD_NEEDS_CONFIG,
    .run = run,
};
