/* The table of the commands that each shard runs, by which a shard's owner finds one. */
#include "overlaps.h"

#include "zipperd/service/erase.h"
#include "zipperd/service/service.h"

static json_t *expire_history(const zd_shard_call *call, zd_error *err)
{
    return zd_engine_expire_history(call->engine, call->console, err) ? json_object() : NULL;
}

const zd_shard_command zd_expire_history = {"expire_history", .run = expire_history};

static const zd_shard_command *const commands[] = {
    &zd_expire_history, &zd_find_erased_keys, &zd_find_erased_letters,       &zd_erase_shard,
    &zd_purge_shard,    &zd_follow_erasures,  &zd_withdraw_overlaps_command, &zd_compare_ranges,
};

const zd_shard_command *zd_find_shard_command(const char *name)
{
    for (size_t i = 0; i < ZD_COUNT(commands); i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}
