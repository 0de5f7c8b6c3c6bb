#include "shard_claim.h"

#include "journals.h"
#include "migration.h"

#include "zipperd/base/thread.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum { attempts_max = 5 };
static const size_t shard_memory_min = 32 * ZD_MIB;

char *zd_node_name(void)
{
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, sizeof host - 1);
    /* The name goes into a metric's label. */
    host[strspn(host, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.")] = '\0';
    return zd_format("%s:%d", host, (int)getpid());
}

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
    claim.folder = keep(&claim, zd_cluster_metadata_shard_folder(metadata, shard));
    if (config->backup.dir != NULL)
        claim.config.backup.dir =
            keep(&claim, zd_format("%s/%s/%d/db", config->backup.dir, metadata->name, shard));
    claim.config.state_dir = keep(&claim, zd_cluster_metadata_state_dir(metadata, config, shard));
    /* One node may come to own all the shards, so each gets a share of the memory. */
    claim.config.memory_bytes =
        ZD_MAX(config->memory_bytes / (size_t)metadata->shards, shard_memory_min);
    return claim;
}

void zd_shard_claim_free(zd_shard_claim *claim)
{
    zd_commit_log_close(claim->log);
    zd_storage_free(claim->output);
    zd_storage_free(claim->backups);
    zd_arena_free(&claim->arena);
}

static bool try_to_claim(zd_shard_claim *claim, const char *owner, zd_error *err)
{
    zd_commit_log_close(claim->log);
    claim->log = zd_commit_log_open(claim->output, claim->config.output_dir, claim->folder,
                                    claim->shard.base, err);
    if (claim->log == NULL)
        return false;
    uint64_t token = zd_random();
    ZD_SCOPED(zd_text_free) char *journal = zd_next_journal_path(claim, token);
    ZD_SCOPED(zd_names_free) zd_names unsynced = {0};
    return zd_write_empty_journal(claim->output, journal, err) &&
           zd_commit_log_claim(claim->log, claim->metadata->pair, token, owner, err) &&
           zd_commit_log_sync(claim->log, &unsynced, err);
}

bool zd_shard_claim_acquire(zd_shard_claim *claim, const char *owner, zd_error *err)
{
    const zd_config *config = &claim->config;
    if ((claim->output = zd_storage_open(config, config->output_dir, err)) == NULL ||
        (claim->backups = zd_storage_open(config, config->backup.dir, err)) == NULL ||
        !zd_migrate_shard(claim->metadata, claim->shard.index, config->backup.dir, err))
        return false;
    for (int attempt = 1; !try_to_claim(claim, owner, err); attempt++)
        if (err->kind != ZD_ERROR_FENCED || attempt == attempts_max)
            return false;
    claim->epoch = zd_commit_log_newest(claim->log)->epoch;
    return zd_storage_sweep(claim->output, claim->folder, INT64_MAX, err);
}

zd_shard_claims zd_shard_claims_new(const zd_config *config, const zd_cluster_metadata *metadata)
{
    zd_shard_claims claims = {0};
    for (int shard = 0; shard < metadata->shards; shard++)
        ZD_PUSH(claims, zd_shard_claim_new(config, metadata, shard));
    return claims;
}

void zd_shard_claims_free(zd_shard_claims *claims)
{
    ZD_EACH (claim, *claims)
        zd_shard_claim_free(claim);
    free(claims->items);
    *claims = (zd_shard_claims){0};
}
