#include "shard_engine.h"

#include "shard_purge.h"

#include "zipperd/input/kafka_cluster.h"
#include "zipperd/store/backup.h"

#include <stdlib.h>

static const zd_manifest *newest_commit(const zd_shard_engine *shard)
{
    return zd_commit_log_newest(shard->setup.publisher.log);
}

static bool check_caught_up(void *context, zd_error *err)
{
    const zd_shard_engine *shard = context;
    zd_cursor applied;
    if (!zd_store_drain(shard->setup.store, err) ||
        !zd_read_applied_offset(shard->setup.store, &applied, err))
        return false;
    int64_t behind = newest_commit(shard)->ingested.log_offset - applied.next;
    return behind <= 0 ||
           zd_fail_as(err, ZD_ERROR_RETRY,
                      "shard %d is catching up with its files, and has %s to go",
                      shard->claim->shard.index, zd_count_of((uint64_t)behind, "message").text);
}

/* A cluster's status reads the counts of dead letters from the commits, since it can't open the
 * states. */
static bool describe(void *context, zd_view *view, zd_commit *commit, zd_ingested *ingested,
                     zd_error *err)
{
    const zd_shard_engine *shard = context;
    ZD_SCOPED(zd_offset_map_free) zd_offset_map cursors = {0};
    if (!zd_view_cursors(view, &cursors, err) ||
        !zd_view_count_dead_letters(view, &ingested->dead_letters, err))
        return false;
    zd_cursor applied = ZD_APPLIED_OFFSET;
    zd_offset_map_resume(&cursors, &applied);
    ingested->has_log = true;
    ingested->log_offset = ZD_MAX(applied.next, 0);
    ingested->log_digest = applied.last_digest;

    /* The topic is trimmed only up to the last commit, so even duplicate messages must cause a
     * commit. So must dead letters that a commit of release 0.1.0 did not count. */
    const zd_ingested *published = &newest_commit(shard)->ingested;
    if (ingested->log_offset > published->log_offset ||
        (ingested->dead_letters.count > 0 && published->dead_letters.count == 0))
        zd_commit_force(commit);
    /* A former owner that was paused can still remove links. */
    zd_views_schedule_check(zd_engine_views(shard->engine));
    return true;
}

static bool write_journal(void *context, zd_error *err)
{
    const zd_shard_engine *shard = context;
    ZD_SCOPED(zd_text_free)
    char *path = zd_shard_claim_journal(shard->claim, newest_commit(shard)->number + 1);
    return zd_store_write_journal(shard->setup.store, shard->claim->output, path, err);
}

static bool remove_journals(const zd_shard_claim *claim, uint64_t last, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_storage_entries(claim->output, claim->folder, &names, err);
    ZD_EACH (name, names) {
        char *end;
        uint64_t commit = strtoull(*name, &end, 10);
        ZD_SCOPED(zd_text_free) char *path = zd_shard_claim_journal(claim, commit);
        ok = ok && (commit > last || strcmp(end, ".journal") != 0 ||
                    zd_storage_remove(claim->output, path, err));
    }
    return ok;
}

static bool trim(const zd_shard_engine *shard, int64_t before, zd_error *err)
{
    zd_partition_offset first_kept = {(char *)shard->claim->metadata->topic,
                                      shard->claim->shard.index, before};
    return shard->trimmer == NULL || before <= 0 || zd_kafka_trim(shard->trimmer, first_kept, err);
}

static bool back_up(void *context, bool check_all, zd_error *err)
{
    zd_shard_engine *shard = context;
    uint64_t commit;
    int64_t offset;
    if (!zd_engine_sync(shard->engine, &commit, &offset, err) ||
        !zd_store_back_up(shard->setup.store, shard->claim->backups, check_all, err) ||
        !remove_journals(shard->claim, commit, err))
        return false;
    shard->backed_up_commit = commit;
    shard->backed_up_offset = offset;
    /* Keep the last batch, so that the next owner can check its digest. */
    if (!trim(shard, offset - 1, err))
        zd_log(ZD_WARNING, "%s. The next backup will try again", err->text);
    return true;
}

static bool finish_purge(void *context, zd_console *console, zd_error *err)
{
    const zd_shard_engine *shard = context;
    return trim(shard, shard->backed_up_offset, err) &&
           zd_purge_shard_copies(shard->claim, shard->backed_up_commit, console, err);
}

/* Brings the chain index up to the newest commit, whichever owner made that commit. */
static bool adopt_journals(zd_shard_engine *shard, zd_error *err)
{
    const zd_shard_claim *claim = shard->claim;
    const zd_manifest *newest = newest_commit(shard);
    zd_store *store = shard->setup.store;
    zd_pairing *pairing = &shard->setup.pairing;
    if (!zd_pairing_read(store, &claim->config, pairing, err) ||
        !zd_store_resolve_staged(store, false, err))
        return false;
    for (uint64_t commit = ZD_MAX(pairing->adopted_commit, claim->shard.base);
         commit < newest->number;) {
        ZD_SCOPED(zd_text_free) char *path = zd_shard_claim_journal(claim, ++commit);
        if (!zd_store_adopt_journal(store, claim->output, path, err))
            return false;
    }
    *pairing = (zd_pairing){ZD_STATE_FORMAT, claim->metadata->pair, newest->token,
                            newest->token,   newest->number,        false};
    return zd_pairing_save(store, pairing, err);
}

bool zd_shard_engine_open(zd_shard_engine *shard, zd_error *err)
{
    const zd_shard_claim *claim = shard->claim;
    const zd_config *config = &claim->config;
    zd_engine_setup *setup = &shard->setup;
    *setup = (zd_engine_setup){
        .publisher = {config, claim->output, claim->shard,
                      zd_commit_log_open(claim->output, config->output_dir, claim->folder,
                                         claim->shard.base, err)},
        .catalog = json_object_get(claim->metadata->shared_config, "catalog"),
        .resharded = shard->resharded,
        .follower = zd_iceberg_committer_follower(shard->committer),
        .recovery = {shard, check_caught_up, describe, write_journal, back_up, NULL, finish_purge},
        .backups = claim->backups,
        .backup_status = {claim->output, claim->folder},
        .writer = true,
        .is_hidden = shard->committer == NULL,
        .takes_over_output = shard->committer != NULL,
    };
    return setup->publisher.log != NULL &&
           (setup->store = zd_store_open(config, ZD_TO_SERVE, err)) != NULL &&
           adopt_journals(shard, err) && (shard->engine = zd_engine_open(setup, err)) != NULL;
}

void zd_shard_engine_close(zd_shard_engine *shard)
{
    zd_engine_close(shard->engine);
    zd_store_close(shard->setup.store);
    zd_commit_log_close(shard->setup.publisher.log);
}
