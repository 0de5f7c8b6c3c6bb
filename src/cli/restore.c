/* `restore` lists the backups, or fills an empty state_dir from one. */
#include "command.h"

#include "zipperd/base/clock.h"
#include "zipperd/engine/erasure.h"
#include "zipperd/store/backup.h"

#include <inttypes.h>
#include <stdlib.h>

static bool list_backups(const zd_call *call, zd_error *err)
{
    const char *dir = call->config->backup.dir;
    ZD_SCOPED(zd_backups_free) zd_backups backups = {0};
    ZD_SCOPED(zd_storage_close) zd_storage *storage = zd_storage_open(call->config, dir, err);
    if (storage == NULL || !zd_backups_read(storage, dir, &backups, err))
        return false;
    if (backups.count == 0)
        zd_console_log(call->console, ZD_INFO, "%s holds no backup", dir);
    ZD_EACH (backup, backups) {
        uint64_t bytes;
        bool complete = zd_backup_measure(storage, dir, backup, &bytes);
        if (!(backup->time == 0
                  ? zd_print(call->console, err, "%" PRIu32 "  damaged\n", backup->number)
                  : zd_print(call->console, err, "%" PRIu32 "  %sZ  %s%s\n", backup->number,
                             zd_wall_text(backup->time).text, zd_count_of(bytes, "byte").text,
                             complete ? "" : "  damaged")))
            return false;
    }
    return true;
}

/* *number is 0 if none was chosen. */
static bool read_choice(const zd_call *call, uint32_t *number, zd_error *err)
{
    const char *text = call->options[ZD_OPTION_BACKUP];
    *number = 0;
    if (text == NULL)
        return true;
    if (call->options[ZD_OPTION_LIST] != NULL)
        return zd_fail_usage(err, "give --list or --backup, not both");
    char *end;
    long long given = strtoll(text, &end, 10);
    if (*end != '\0' || given < 1 || given > UINT32_MAX)
        return zd_fail_usage(
            err, "--backup needs a number that `zipperd restore --list` shows, not \"%s\"", text);
    *number = (uint32_t)given;
    return true;
}

/* A writer removes the erased keys when it opens the state. */
static bool apply_erasures(const zd_config *config, zd_error *err)
{
    ZD_SCOPED(zd_storage_close)
    zd_storage *output = zd_storage_open(config, config->output_dir, err);
    bool has_erasures;
    if (output == NULL || !zd_output_has_erasures(output, config, &has_erasures, err))
        return false;
    if (!has_erasures)
        return true;
    zd_standalone *writer =
        zd_standalone_open(config, output, (zd_open_mode){.writer = true, .rebuilding = ""}, err);
    bool ok = writer != NULL;
    zd_standalone_close(writer);
    return ok;
}

static bool run(const zd_call *call, zd_error *err)
{
    const zd_config *config = call->config;
    if (config->backup.dir == NULL)
        return zd_fail_usage(err, "%s has no backup.dir to restore from", config->path);
    if (config->cluster.shards > 0)
        return zd_fail_usage(
            err, "a cluster's nodes restore what they need by themselves; use `zipperd run`");
    uint32_t number;
    if (!read_choice(call, &number, err))
        return false;
    if (call->options[ZD_OPTION_LIST] != NULL)
        return list_backups(call, err);
    if (!zd_standalone_restore(config, number, call->console, err))
        return false;
    if (!apply_erasures(config, err))
        return zd_fail_within(err, "the state is restored, but may have erased keys until the next "
                                   "command that writes");

    zd_error next_step;
    zd_standalone *restored =
        zd_standalone_open(config, NULL, (zd_open_mode){.rebuilding = ""}, &next_step);
    if (restored == NULL || !zd_engine_check_caught_up(restored->engine, &next_step))
        zd_console_log(call->console, ZD_WARNING, "%s", next_step.text);
    zd_standalone_close(restored);
    return true;
}

const zd_command zd_restore_command = {
    .name = "restore",
    .synopsis = "-c FILE [--list | --backup N]",
    .summary = "Fill an empty state_dir from the newest backup",
    .help =
        "The restored state publishes nothing until it holds all that the files do. It catches up from\n"
        "Kafka, and names any load or backfill to run again. If the newest backup is damaged, it says\n"
        "so and takes the one before.\n\n"
        "  --list      Show each backup's number, time and size, oldest first, and restore nothing\n"
        "  --backup N  Restore this backup and no other\n\n"
        "Example:\n"
        "  zipperd restore -c orders.conf && zipperd run -c orders.conf\n",
    .options = ZD_TAKES(LIST) | ZD_TAKES(BACKUP),
    .needs = ZD_NEEDS_CONFIG,
    .run = run,
};
