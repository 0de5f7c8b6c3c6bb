/* `recover` fills an empty state_dir from the output. The work is in engine/recover.c. */
#include "command.h"

#include "zipperd/engine/recover.h"

static bool run(const zd_call *call, zd_error *err)
{
    const zd_config *config = call->config;
    bool force = call->options[ZD_OPTION_FORCE] != NULL;
    if (!(config->cluster.shards > 0 ? zd_cluster_recover
                                     : zd_standalone_recover)(config, force, call->console, err))
        return false;
    zd_console_log(call->console, ZD_INFO,
                   "recovered the state; `zipperd run` goes on from the last commit's offsets. "
                   "Repeat any load that had not finished");
    zd_console_log(
        call->console, ZD_WARNING,
        "the files can't give back the changes that made no version, log positions, before-images "
        "or the values of removed columns. So a new column, or a new rule such as 'track', 'merge' "
        "or 'deletes', may apply only to later changes, unless you rebuild the table");
    return true;
}

const zd_command zd_recover_command = {
    .name = "recover",
    .synopsis = "-c FILE [--force]",
    .summary = "Fill an empty state_dir from the output",
    .help =
        "It reads the newest commit's files back, and changes no row. Use the config that wrote\n"
        "them. If there is a backup, `zipperd restore` gives back more.\n\n"
        "  --force  Go on although the config differs, or a cluster still has some states\n\n"
        "Example:\n"
        "  zipperd recover -c orders.conf && zipperd run -c orders.conf\n",
    .options = ZD_TAKES(FORCE),
    .needs = ZD_NEEDS_CONFIG,
    .run = run,
};
