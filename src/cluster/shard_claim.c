#include "shard_claim.h"

#include "zipperd/base/thread.h"

#include <inttypes.h>
#include <stdlib.h>

static const char owner_prefix[] = "owner-";
static const size_t shard_memory_min = 32 * ZD_MIB;

/* Moves the text into the claim's arena, and frees the original. */
static char *keep(zd_shard_claim *claim, char *text)
{
    char *kept = zd_arena_text(&claim->arena, text);
    free(text);
    return kept;
}

zd_shard_claim zd_shard_claim_new(const zd_config *config, const zd_cluster_metadata *metadata,
                                  int shard)
{
    zd_shard_claim claim = {metadata, zd_cluster_shard(metadata, shard), .config = *config};
    claim.owner = keep(&claim, zd_format("%s%016" PRIx64, owner_prefix, zd_random()));
    claim.folder = keep(&claim, zd_cluster_metadata_shard_folder(metadata, shard));
    claim.fencing_dir = keep(&claim, zd_format("%s/%s", claim.folder, claim.owner));
    claim.backup_folder = keep(
        &claim, zd_format("%s/%s/%d/%s", config->backup.dir, metadata->name, shard, claim.owner));
    claim.output = zd_storage_fenced(metadata->storage, claim.fencing_dir);
    claim.backups = zd_storage_fenced(zd_local_storage(), claim.backup_folder);
    claim.config.backup.dir = keep(&claim, zd_format("%s/db", claim.backup_folder));
    claim.config.state_dir = keep(&claim, zd_cluster_metadata_state_dir(metadata, config, shard));
    /* One node may come to own all the shards, so each gets a share of the memory. */
    claim.config.memory_bytes =
        ZD_MAX(config->memory_bytes / (size_t)metadata->shards, shard_memory_min);
    return claim;
}

void zd_shard_claim_free(zd_shard_claim *claim)
{
    zd_storage_free(claim->output);
    zd_storage_free(claim->backups);
    zd_arena_free(&claim->arena);
}

/* Creates this owner's folder, and lists the paths of the other owners' folders beside it. */
static bool make_owner_folder(const char *own, zd_names *others, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *parent = zd_format("%.*s", (int)(basename(own) - own - 1), own);
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    zd_storage *storage = zd_local_storage();
    if (!zd_storage_make_folder(storage, own, false, err) ||
        !zd_storage_entries(storage, parent, &names, err))
        return false;
    ZD_EACH (name, names)
        if (zd_slice_starts(zd_slice_of(*name), zd_slice_of(owner_prefix)) &&
            strcmp(*name, basename(own)) != 0)
            ZD_PUSH(*others, zd_format("%s/%s", parent, *name));
    return true;
}

static bool clear_fencing_dirs(const zd_shard_claim *claim, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names fencing_dirs = {0};
    bool ok = make_owner_folder(claim->fencing_dir, &fencing_dirs, err);
    ZD_EACH (fencing_dir, fencing_dirs)
        ok = ok && zd_storage_remove_all(claim->output, *fencing_dir, err);
    return ok;
}

/* Only one folder has backups. The others are empty, and were left by unfinished claims. */
static bool take_backups(const zd_shard_claim *claim, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names folders = {0};
    if (!make_owner_folder(claim->backup_folder, &folders, err))
        return false;
    ZD_EACH (folder, folders)
        if (!zd_storage_remove_if_empty(claim->backups, *folder) &&
            !zd_storage_move_folder(claim->backups, *folder, claim->backup_folder, err))
            return false;
    return true;
}

bool zd_shard_claim_acquire(zd_shard_claim *claim, zd_error *err)
{
    return clear_fencing_dirs(claim, err) && take_backups(claim, err) &&
           zd_storage_sweep(claim->backups, claim->backup_folder, INT64_MAX, err);
}

bool zd_shard_claim_is_held(const zd_shard_claim *claim)
{
    return zd_storage_exists(claim->output, claim->fencing_dir) &&
           zd_storage_exists(claim->backups, claim->backup_folder);
}

bool zd_shard_claims_acquire(const zd_config *config, const zd_cluster_metadata *metadata,
                             zd_shard_claims *out, zd_error *err)
{
    for (int shard = 0; shard < metadata->shards; shard++)
        if (!zd_shard_claim_acquire(ZD_PUSH(*out, zd_shard_claim_new(config, metadata, shard)),
                                    err))
            return false;
    return true;
}

void zd_shard_claims_free(zd_shard_claims *claims)
{
    ZD_EACH (claim, *claims)
        zd_shard_claim_free(claim);
    free(claims->items);
    *claims = (zd_shard_claims){0};
}

char *zd_shard_claim_journal(const zd_shard_claim *claim, uint64_t commit)
{
    return zd_format("%s/%010" PRIu64 ".journal", claim->folder, commit);
}
