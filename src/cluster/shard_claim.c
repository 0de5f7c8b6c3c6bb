#include "shard_claim.h"

#include "shuffle_batch.h"

#include "zipperd/backup.h"
#include "zipperd/shard.h"
#include "zipperd/thread.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static const char owner_prefix[] = "owner-";
static const size_t shard_memory_min = 32 * ZD_MIB;

/* Moves the text into the claim's arena, and frees the original. */
static char *keep(zd_shard_claim *shard_claim, char *text)
{
    char *kept = zd_arena_text(&shard_claim->arena, text);
    free(text);
    return kept;
}

void zd_shard_claim_init(zd_shard_claim *shard_claim, const zd_config *config,
                         const zd_cluster_metadata *metadata, int shard)
{
    *shard_claim =
        (zd_shard_claim){.metadata = metadata,
                         .config = *config,
                         .shard_context = zd_cluster_metadata_shard_context(metadata, shard)};
    shard_claim->owner = keep(shard_claim, zd_format("%s%016" PRIx64, owner_prefix, zd_random()));
    shard_claim->shard_context.folder =
        keep(shard_claim, zd_cluster_metadata_shard_folder(metadata, shard));
    shard_claim->shard_context.fencing_dir = keep(
        shard_claim, zd_format("%s/%s", shard_claim->shard_context.folder, shard_claim->owner));
    shard_claim->backups = keep(shard_claim, zd_format("%s/%s/%d/%s", config->backup.dir,
                                                       metadata->name, shard, shard_claim->owner));
    /* Use a subfolder, because RocksDB would recreate the owner's folder after a takeover. */
    shard_claim->config.backup.dir = keep(shard_claim, zd_format("%s/db", shard_claim->backups));
    shard_claim->config.state_dir =
        keep(shard_claim, zd_cluster_metadata_state_dir(metadata, config, shard));
    /* One node may come to own all the shards, so each gets a share of the memory. */
    shard_claim->config.memory_bytes =
        ZD_MAX(config->memory_bytes / (size_t)metadata->shards, shard_memory_min);
    shard_claim->config.shard_context = &shard_claim->shard_context;
}

void zd_shard_claim_free(zd_shard_claim *shard_claim)
{
    zd_arena_free(&shard_claim->arena);
}

/* Creates this owner's folder, and lists the paths of the other owners' folders beside it. */
static bool make_owner_folder(const char *own, zd_names *others, zd_error *err)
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

static bool clear_fencing_dirs(const zd_shard_claim *shard_claim, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names fencing_dirs = {0};
    bool ok = make_owner_folder(shard_claim->shard_context.fencing_dir, &fencing_dirs, err);
    ZD_EACH (fencing_dir, fencing_dirs)
        ok = ok && zd_folder_remove(*fencing_dir, err);
    return ok;
}

/* Only one folder has backups. The others are empty, and were left by unfinished claims. */
static bool take_backups(const zd_shard_claim *shard_claim, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names folders = {0};
    if (!make_owner_folder(shard_claim->backups, &folders, err))
        return false;
    ZD_EACH (folder, folders)
        if (rmdir(*folder) != 0 && !zd_file_rename(*folder, shard_claim->backups, err))
            return false;
    return true;
}

bool zd_shard_claim_acquire(zd_shard_claim *shard_claim, zd_error *err)
{
    return clear_fencing_dirs(shard_claim, err) && take_backups(shard_claim, err);
}

bool zd_shard_claim_is_held(const zd_shard_claim *shard_claim)
{
    return zd_file_exists(shard_claim->shard_context.fencing_dir) &&
           zd_file_exists(shard_claim->backups);
}

typedef enum { usable, outdated, past_the_end, unreadable } fitness;

static fitness examine(const zd_config *config, int64_t earliest, int64_t end, zd_error *why)
{
    bool follows;
    int64_t applied_offset;
    if (!zd_shard_examine(config, &follows, &applied_offset, why))
        return unreadable;
    if (applied_offset > end) {
        zd_fail_topic_lost(why);
        return past_the_end;
    }
    if (follows && applied_offset >= earliest)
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

/* What a restored copy must satisfy before it replaces the local state, which may be the only
 * copy. */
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
    int64_t applied_offset, local_applied_offset;
    if (!zd_shard_examine(copy, &follows, &applied_offset, err))
        return false;
    if (zd_shard_examine(wanted->local, &follows, &local_applied_offset, &(zd_error){0}) &&
        local_applied_offset > applied_offset)
        return zd_fail(
            err, "it is older than the state in %s; move away the one that should not be used",
            wanted->local->state_dir);
    return zd_store_remove(wanted->local->state_dir, err);
}

bool zd_shard_claim_fetch_state(zd_shard_claim *shard_claim, int64_t earliest, int64_t end,
                                zd_error *err)
{
    const zd_config *config = &shard_claim->config;
    fitness local =
        zd_store_exists(config->state_dir) ? examine(config, earliest, end, err) : outdated;
    if (local == usable || local == past_the_end)
        return local == usable;
    if (local == unreadable)
        zd_log(ZD_WARNING, "shard %d: %s", shard_claim->shard_context.shard, err->text);

    bool has_backup;
    if (!find_backup(config, &has_backup, err))
        return false;
    if (has_backup)
        return zd_store_restore(config,
                                &(zd_restore_options){0, zd_terminal(), accept_usable,
                                                      &(replacement){config, earliest, end}},
                                err);
    /* The local state may be the only copy, so delete it only if the topic can rebuild it. */
    zd_config stateless = *config;
    stateless.state_dir = shard_claim->shard_context.fencing_dir;
    return examine(&stateless, earliest, end, err) == usable &&
           zd_store_remove(config->state_dir, err);
}

bool zd_shard_claim_salvage_state(zd_shard_claim *shard_claim, zd_error *err)
{
    const zd_config *config = &shard_claim->config;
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
