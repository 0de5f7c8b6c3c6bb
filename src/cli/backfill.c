/* The options and help of `backfill`. The work is in ingest/backfill.c. */
#include "command.h"

static bool has_file_option(const zd_call *call)
{
    for (int option = 0; option < ZD_OPTIONS; option++)
        if (ZD_FILE_OPTIONS >> option & 1 && call->options[option] != NULL)
            return true;
    return false;
}

static bool check(const zd_call *call, zd_error *err)
{
    const char *const *given = call->options;
    if (given[ZD_OPTION_REBUILD] == NULL &&
        (call->operands.count > 0 || given[ZD_OPTION_FORCE] || has_file_option(call)))
        return zd_fail_usage(
            err,
            "backfill takes files and --force only with --rebuild; to add files to a table, use `zipperd load`");
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_load_options options;
    return zd_read_load_options(call, &arena, &options, err);
}

static bool run(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_backfill_options options = {
        .from = call->options[ZD_OPTION_FROM],
        .to = call->options[ZD_OPTION_TO],
        .topic = call->options[ZD_OPTION_TOPIC],
        .rebuild = call->options[ZD_OPTION_REBUILD] != NULL,
        .force = call->options[ZD_OPTION_FORCE] != NULL,
    };
    return zd_read_load_options(call, &arena, &options.load, err) &&
           zd_service_backfill(call->service, &options, call->console, err);
}

const zd_command zd_backfill_command = {
    .name = "backfill",
    .synopsis =
        "-c FILE [--from X] [--to X] [--topic T] [--table T] [--rebuild [--force] [FILE...]]",
    .summary = "Replay the topics, flush and exit",
    .help =
        "It never makes the service skip a message or go back, and known changes rewrite no file.\n\n"
        "  --from X, --to X  The range [from, to); the default is all that is there now. X is earliest,\n"
        "                    latest, a message's time, or PARTITION:OFFSET,... for those partitions alone\n"
        "  --topic T         Only this topic\n"
        "  --table T         Only this table\n"
        "  --rebuild         Build the table afresh, from the files and then the topics, and switch over\n"
        "                    at the end. The files take load's --format, --columns, --encoding,\n"
        "                    --date-order, --decimal-comma and --decimal-point\n"
        "  --force           Switch over even if the new table lacks changes or values that the old one has\n\n"
        "Examples:\n"
        "  zipperd backfill -c orders.conf --from \"2024-10-04 00:00:00\"\n"
        "  zipperd backfill -c orders.conf --from 2:15000 --to 2:16000\n"
        "  zipperd backfill -c orders.conf --table orders --rebuild dump.csv\n",
    .options = ZD_TAKES(FROM) | ZD_TAKES(TO) | ZD_TAKES(TOPIC) | ZD_TAKES(TABLE) |
               ZD_TAKES(REBUILD) | ZD_TAKES(FORCE) | ZD_FILE_OPTIONS,
    .operands_max = SIZE_MAX,
    .needs = ZD_NEEDS_TO_WRITE,
    .memory.sixteenths = 2,
    .check = check,
    .run = run,
};
