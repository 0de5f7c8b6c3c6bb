#include "command.h"

#include "zipperd/clock.h"

static bool run(const zd_call *call, zd_error *err)
{
    const zd_config *config = call->config;
    if (config->backup.dir == NULL)
        return zd_fail_usage(err, "%s has no backup.dir to restore from", config->path);
    if (config->cluster.shards > 0)
        return zd_fail_usage(
            err, "a cluster's nodes restore what they need by themselves; use `zipperd run`");
    int64_t made;
    if (!zd_shard_restore(config, &made, err))
        return false;
    zd_tell(call->console, ZD_INFO, "restored the backup of %sZ to %s", zd_wall_text(made).text,
            config->state_dir);

    zd_error next_step;
    zd_shard *shard = zd_shard_open(config, (zd_shard_mode){.rebuilding = ""}, &next_step);
    if (shard == NULL || zd_shard_is_catching_up(shard, &next_step))
        zd_tell(call->console, ZD_WARNING, "%s", next_step.text);
    zd_shard_close(shard);
    return true;
}

const zd_command zd_restore_command = {
    .name = "restore",
    .synopsis = "-c FILE",
    .summary = "Fill an empty state_dir from the newest backup",
    .help =
        "The restored state publishes nothing until it holds all that the files do. It catches up from\n"
        "Kafka, and names any load or backfill to run again.\n\n"
        "Example:\n"
        "  zipperd restore -c orders.conf && zipperd run -c orders.conf\n",
    .needs = ZD_NEEDS_CONFIG,
    .run = run,
};
