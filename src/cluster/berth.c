#include "berth.h"

#include "parcel.h"

#include "zipperd/backup.h"
#include "zipperd/shard.h"
#include "zipperd/thread.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static const char owner_prefix[] = "owner-";
static const size_t shard_memory_min = 32 * ZD_MIB;

/* Takes the text. */
static char *keep(zd_berth *berth, char *text)
{
    char *kept = zd_arena_text(&berth->arena, text);
    free(text);
    return kept;
}

void zd_berth_init(zd_berth *berth, const zd_config *config, const zd_charter *charter, int shard)
{
    *berth =
        (zd_berth){.charter = charter, .config = *config, .seat = zd_charter_seat(charter, shard)};
    berth->owner = keep(berth, zd_format("%s%016" PRIx64, owner_prefix, zd_random()));
    berth->seat.folder = keep(berth, zd_charter_shard_folder(charter, shard));
    berth->seat.desk = keep(berth, zd_format("%s/%s", berth->seat.folder, berth->owner));
    berth->backups = keep(
        berth, zd_format("%s/%s/%d/%s", config->backup.dir, charter->name, shard, berth->owner));
    /* One level down, because RocksDB would make the folder again if it were that. */
    berth->config.backup.dir = keep(berth, zd_format("%s/db", berth->backups));
    berth->config.state_dir = keep(berth, zd_charter_state_dir(charter, config, shard));
    /* One node may come to own them all. */
    berth->config.memory_bytes =
        ZD_MAX(config->memory_bytes / (size_t)charter->shards, shard_memory_min);
    berth->config.seat = &berth->seat;
}

void zd_berth_free(zd_berth *berth)
{
    zd_arena_free(&berth->arena);
}

/* Makes the folder, and lists the paths of other owners' beside it. */
static bool move_in(const char *own, zd_names *others, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *parent = zd_format("%.*s", (int)(basename(own) - own - 1), own);
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    if (!zd_folder_make(own, err) || !zd_folder_entries(parent, &names, err))
        return false;
    ZD_EACH (name, names)
        if (zd_slice_starts(zd_slice_of(*name), zd_slice_of(owner_prefix)) &&
            strcmp(*name, basename(own)) != 0)
            ZD_PUSH(*others, zd_format("%s/%s", parent, *name));
    return true;
}

static bool clear_desks(const zd_berth *berth, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names desks = {0};
    bool ok = move_in(berth->seat.desk, &desks, err);
    ZD_EACH (desk, desks)
        ok = ok && zd_folder_remove(*desk, err);
    return ok;
}

/* Only one folder has backups. The others are of claims that got no further. */
static bool take_backups(const zd_berth *berth, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names folders = {0};
    if (!move_in(berth->backups, &folders, err))
        return false;
    ZD_EACH (folder, folders)
        if (rmdir(*folder) != 0 && !zd_file_rename(*folder, berth->backups, err))
            return false;
    return true;
}

bool zd_berth_claim(zd_berth *berth, zd_error *err)
{
    return clear_desks(berth, err) && take_backups(berth, err);
}

bool zd_berth_is_held(const zd_berth *berth)
{
    return zd_file_exists(berth->seat.desk) && zd_file_exists(berth->backups);
}

typedef enum { usable, outdated, past_the_end, unreadable } fitness;

static fitness examine(const zd_config *config, int64_t earliest, int64_t end, zd_error *why)
{
    bool follows;
    int64_t tail;
    if (!zd_shard_examine(config, &follows, &tail, why))
        return unreadable;
    if (tail > end) {
        zd_fail_topic_lost(why);
        return past_the_end;
    }
    if (follows && tail >= earliest)
        return usable;
    zd_fail(why,
            "no backup in %s is new enough to go on from; check that all nodes share backup.dir",
            config->backup.dir);
    return outdated;
}

static bool find_backup(const zd_config *config, bool *found, zd_error *err)
{
    ZD_SCOPED(zd_backups_free) zd_backups backups = {0};
    bool ok = zd_backups_read(config->backup.dir, &backups, err);
    *found = backups.count > 0;
    return ok;
}

/* What a restored copy must satisfy before it replaces the local state, which may be the last. */
typedef struct {
    const zd_config *local;
    int64_t earliest, end; /* of the partition */
} replacement;

static bool accept_usable(void *context, const zd_config *copy, zd_error *err)
{
    const replacement *wanted = context;
    return examine(copy, wanted->earliest, wanted->end, err) == usable &&
           zd_store_remove(wanted->local->state_dir, err);
}

static bool accept_newer(void *context, const zd_config *copy, zd_error *err)
{
    const replacement *wanted = context;
    bool follows;
    int64_t tail, local_tail;
    if (!zd_shard_examine(copy, &follows, &tail, err))
        return false;
    if (zd_shard_examine(wanted->local, &follows, &local_tail, &(zd_error){0}) && local_tail > tail)
        return zd_fail(
            err, "it is older than the state in %s; move away the one that should not be used",
            wanted->local->state_dir);
    return zd_store_remove(wanted->local->state_dir, err);
}

bool zd_berth_fetch_state(zd_berth *berth, int64_t earliest, int64_t end, zd_error *err)
{
    const zd_config *config = &berth->config;
    fitness local =
        zd_store_exists(config->state_dir) ? examine(config, earliest, end, err) : outdated;
    if (local == usable || local == past_the_end)
        return local == usable;
    if (local == unreadable)
        zd_log(ZD_WARNING, "shard %d: %s", berth->seat.shard, err->text);

    bool has_backup;
    if (!find_backup(config, &has_backup, err))
        return false;
    if (has_backup)
        return zd_store_restore(config,
                                &(zd_restore_options){0, zd_terminal(), accept_usable,
                                                      &(replacement){config, earliest, end}},
                                err);
    /* The local state may be the last there is, so it goes only if the topic still has all. */
    zd_config stateless = *config;
    stateless.state_dir = berth->seat.desk;
    return examine(&stateless, earliest, end, err) == usable &&
           zd_store_remove(config->state_dir, err);
}

bool zd_berth_salvage_state(zd_berth *berth, zd_error *err)
{
    const zd_config *config = &berth->config;
    bool has_local = zd_store_exists(config->state_dir), has_backup;
    if (has_local && examine(config, 0, INT64_MAX, err) == usable)
        return true;
    if (!find_backup(config, &has_backup, err))
        return false;
    return has_backup ? zd_store_restore(config,
                                         &(zd_restore_options){0, zd_terminal(), accept_newer,
                                                               &(replacement){.local = config}},
                                         err)
                      : has_local || examine(config, 0, INT64_MAX, err) == usable;
}
