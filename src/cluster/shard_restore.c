/* Chooses the state that a shard's new owner starts from: the local one, a backup, or none. */
#include "journals.h"
#include "shuffle_batch.h"

#include "zipperd/engine/pairing.h"
#include "zipperd/store/backup.h"

bool zd_read_applied_offset(zd_store *store, zd_cursor *out, zd_error *err)
{
    *out = ZD_APPLIED_OFFSET;
    bool ok = zd_store_read_cursor(store, out, err);
    out->next = ZD_MAX(out->next, 0);
    return ok;
}

/* How far a state has come. Zero stands for no state. */
typedef struct {
    zd_pairing pairing;
    zd_cursor applied;
} progress;

static bool read_progress(const zd_config *config, progress *out, zd_error *err)
{
    *out = (progress){0};
    if (!zd_store_exists(config->state_dir))
        return true;
    zd_store *store = zd_store_open(config, ZD_TO_READ, err);
    bool ok = store != NULL && zd_pairing_read(store, config, &out->pairing, err) &&
              zd_read_applied_offset(store, &out->applied, err);
    zd_store_close(store);
    return ok;
}

typedef struct {
    const zd_shard_claim *claim;
    int64_t earliest, end; /* of the shard's partition */
    const atomic_bool *cancelled;
} requirement;

typedef enum { usable, outdated, past_the_end, unreadable } fitness;

/* `config` names the state, or is NULL for an empty one. */
static fitness examine(const requirement *wanted, const zd_config *config, zd_error *why)
{
    const zd_shard_claim *claim = wanted->claim;
    progress found = {0};
    if (config != NULL && !read_progress(config, &found, why))
        return unreadable;
    if (found.applied.next > wanted->end) {
        zd_fail_topic_lost(why);
        return past_the_end;
    }
    ZD_SCOPED(zd_names_free) zd_names journals = {0};
    bool has_journals = zd_list_journals(
        claim, ZD_MAX(found.pairing.adopted_commit, claim->shard.base), &journals, why);
    if (!has_journals && why->kind != ZD_ERROR_NOT_FOUND)
        return unreadable;
    if (has_journals && found.applied.next >= wanted->earliest)
        return usable;
    zd_fail(why,
            "no backup in %s is new enough to go on from; check that all nodes share backup.dir",
            claim->config.backup.dir);
    return outdated;
}

/* A restored copy must pass one of these two before it replaces the local state, which may be the
 * only copy. */
static bool accept_usable(void *context, const zd_config *copy, zd_error *err)
{
    const requirement *wanted = context;
    return examine(wanted, copy, err) == usable &&
           zd_store_remove(wanted->claim->config.state_dir, err);
}

static bool accept_newer(void *context, const zd_config *copy, zd_error *err)
{
    const zd_config *local = &((const requirement *)context)->claim->config;
    progress restored, present;
    if (!read_progress(copy, &restored, err))
        return false;
    if (read_progress(local, &present, &(zd_error){0}) &&
        present.applied.next > restored.applied.next)
        return zd_fail(
            err, "it is older than the state in %s; move away the one that should not be used",
            local->state_dir);
    return zd_store_remove(local->state_dir, err);
}

/* Succeeds and does nothing if there is no backup. */
static bool restore(requirement *wanted, bool (*accept)(void *, const zd_config *, zd_error *),
                    bool *has_backup, zd_error *err)
{
    const zd_shard_claim *claim = wanted->claim;
    ZD_SCOPED(zd_backups_free) zd_backups backups = {0};
    bool ok = zd_backups_read(claim->backups, claim->config.backup.dir, &backups, err);
    *has_backup = backups.count > 0;
    return ok && (!*has_backup || zd_store_restore(&claim->config, claim->backups,
                                                   &(zd_restore_options){0, zd_terminal(), accept,
                                                                         wanted, wanted->cancelled},
                                                   err));
}

bool zd_shard_claim_fetch_state(zd_shard_claim *claim, int64_t earliest, int64_t end,
                                const atomic_bool *cancelled, zd_error *err)
{
    const zd_config *config = &claim->config;
    requirement wanted = {claim, earliest, end, cancelled};
    fitness local = zd_store_exists(config->state_dir) ? examine(&wanted, config, err) : outdated;
    if (local == usable || local == past_the_end)
        return local == usable;
    if (local == unreadable)
        zd_log(ZD_WARNING, "shard %d: %s", claim->shard.index, err->text);
    /* The local state may be the only copy, so delete it only if the topic can rebuild it. */
    bool has_backup;
    return restore(&wanted, accept_usable, &has_backup, err) &&
           (has_backup ||
            (examine(&wanted, NULL, err) == usable && zd_store_remove(config->state_dir, err)));
}

bool zd_shard_claim_salvage_state(zd_shard_claim *claim, zd_error *err)
{
    requirement wanted = {claim, 0, INT64_MAX, NULL};
    bool has_local = zd_store_exists(claim->config.state_dir), has_backup;
    if (has_local && examine(&wanted, &claim->config, err) == usable)
        return true;
    return restore(&wanted, accept_newer, &has_backup, err) &&
           (has_backup || has_local || examine(&wanted, NULL, err) == usable);
}
