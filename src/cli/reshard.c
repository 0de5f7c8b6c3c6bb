/* The options and help of `reshard`. The work is in cluster/reshard.c. */
#include "command.h"

static bool run(const zd_call *call, zd_error *err)
{
    zd_catch_stop_signals();
    return zd_reshard(call->config, call->options[ZD_OPTION_FORCE] != NULL, call->console, err);
}

const zd_command zd_reshard_command = {
    .name = "reshard",
    .synopsis = "-c FILE [--force]",
    .summary = "Move the stored tables into the config's shards",
    .help =
        "It turns one machine's state into a cluster's, changes a cluster's shards or tables, or, with no\n"
        "`cluster` section, brings a cluster back to one machine. It replays no topic of the tables.\n"
        "Stop the service, or all nodes, first. If it is cut short, nothing is lost; run it again.\n\n"
        "  --force  Go on from the backups, although the cluster's internal topic or its output is lost\n\n"
        "Example:\n"
        "  zipperd reshard -c orders.conf\n",
    .options = ZD_TAKES(FORCE),
    .needs = ZD_NEEDS_CONFIG,
    .run = run,
};
