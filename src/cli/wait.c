/* `wait` blocks until a day is complete. It reads only the output directory and any catalog, so it
 * works wherever those can be reached, with or without a running service. */
#include "command.h"

#include "zipperd/base/clock.h"
#include "zipperd/views/catalog_follower.h"

#include <poll.h>
#include <stdlib.h>

static const int64_t shortest_pause = 200 * ZD_MILLISECOND, longest_pause = 60 * ZD_SECOND;
static const int64_t shortest_remote_pause = ZD_SECOND; /* there, each request has a price */
/* A large table's manifest takes a while to read, so each pause grows by this many times the
 * duration of a check. The shorter of the last two counts, since one slow reply says little. */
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

typedef struct {
    const zd_config *config;
    zd_storage *output;
    zd_table table;
    int32_t day;
    /* The commit that the catalog must show. It is read once the files have the day, and then
     * stays, so that later commits can't keep the wait from ending. */
    zd_manifest commit;
    zd_metastore *catalog;
} waiting;

static void waiting_free(waiting *work)
{
    zd_metastore_close(&work->catalog);
    zd_manifest_free(&work->commit);
    zd_storage_free(work->output);
}

/* Sets *shown, or else says in err what is still missing. Returns false if waiting can't help. */
static bool look(waiting *work, bool *shown, zd_error *err)
{
    const zd_config *config = work->config;
    if (work->catalog == NULL) {
        if (!zd_check_day_published(config, work->output, &work->table, work->day, shown, err))
            return false;
        if (!*shown || config->catalog.uri == NULL)
            return true;
        if (!zd_read_published(config, &work->commit, err))
            return false;
        work->catalog = zd_metastore_open(config, NULL);
    }
    return zd_check_catalog_shows(config, work->catalog, &work->commit, work->table.name, shown,
                                  err);
}

static bool run(const zd_call *call, zd_error *err)
{
    const zd_config *config = call->config;
    ZD_SCOPED(waiting_free) waiting work = {.config = config};
    int64_t deadline;
    if (!zd_parse_day(call->operands.items[1], &work.day, err) ||
        !zd_config_settings(config, call->operands.items[0], &work.table, err) ||
        !read_deadline(call->options[ZD_OPTION_TIMEOUT], &deadline, err) ||
        (work.output = zd_storage_open(config, config->output_dir, err)) == NULL)
        return false;

    int64_t last_duration = 0;
    for (bool first = true;; first = false) {
        int64_t started = zd_uptime();
        bool shown = false;
        bool has_looked = look(&work, &shown, err);
        /* A storage that has answered once has the right settings, and may come back. */
        bool is_outage =
            !has_looked && !first && err->kind == ZD_ERROR_IO && zd_storage_is_remote(work.output);
        if (shown || (!has_looked && !is_outage))
            return shown;
        if (is_outage)
            zd_console_log(call->console, ZD_WARNING, "%s", err->text);
        int64_t now = zd_uptime();
        if (now >= deadline)
            return zd_fail_within(err, "timed out");
        if (first)
            zd_console_log(call->console, ZD_INFO, "waiting: %s", err->text);
        int64_t shortest =
            zd_storage_is_remote(work.output) ? shortest_remote_pause : shortest_pause;
        int64_t pause =
            ZD_MIN(shortest + pause_factor * ZD_MIN(now - started, last_duration), longest_pause);
        last_duration = now - started;
        poll(NULL, 0, (int)(ZD_MIN(pause, deadline - now) / ZD_MILLISECOND) + 1);
    }
}

const zd_command zd_wait_command = {
    .name = "wait",
    .synopsis = "-c FILE TABLE DAY [--timeout S]",
    .summary = "Wait until a day is complete in the files",
    .help =
        "A day is complete once the table's watermark is complete_after_s past its end.\n"
        "It reads only output_dir and any catalog, so it needs neither the service nor Kafka.\n\n"
        "  --timeout S  Exit 1 after this many seconds; 0 looks once. The default is no limit\n\n"
        "Example:\n"
        "  zipperd wait -c orders.conf orders 2024-10-04 --timeout 7200\n",
    .options = ZD_TAKES(TIMEOUT),
    .operands_min = 2,
    .operands_max = 2,
    .needs = ZD_NEEDS_CONFIG,
    .run = run,
};
