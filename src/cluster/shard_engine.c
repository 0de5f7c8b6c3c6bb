#include "shard_engine.h"

#include "journals.h"
#include "shard_purge.h"

#include "zipperd/input/kafka_cluster.h"
#include "zipperd/store/backup.h"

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
    ingested->revision = shard->definitions->revision;

    /* The topic is trimmed only up to the last commit, so even duplicate messages must cause a
     * commit. So must dead letters that a commit of release 0.1.0 did not count. */
    const zd_ingested *published = &newest_commit(shard)->ingested;
    if (ingested->log_offset > published->log_offset ||
        (ingested->dead_letters.count > 0 && published->dead_letters.count == 0))
        zd_commit_force(commit);
    /* A former owner that was paused can still add links. */
    zd_views_schedule_check(zd_engine_views(shard->engine));
    return true;
}

static bool write_journal(void *context, const zd_commit *commit, zd_error *err)
{
    const zd_shard_engine *shard = context;
    ZD_SCOPED(zd_text_free)
    char *path = zd_next_journal_path(shard->claim, zd_commit_token(commit));
    return zd_store_write_journal(shard->setup.store, shard->claim->output, path, err);
}

static bool check_current(void *context, zd_error *err)
{
    return zd_engine_check_current(((zd_shard_engine *)context)->engine, err);
}

/* A backup needs the definitions of its tables. A hidden shard's cluster does not exist yet. */
static bool back_up_definitions(const zd_shard_engine *shard, zd_error *err)
{
    return shard->setup.is_hidden ||
           zd_metadata_log_back_up(shard->definitions->log, shard->definitions->config, err);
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
    const zd_engine_setup *setup = &shard->setup;
    /* More tables may be discovered while the backup runs. */
    if (!zd_engine_sync(shard->engine, &commit, &offset, err) || !back_up_definitions(shard, err) ||
        !zd_store_back_up(setup->store, setup->backups, setup->backup_writer, check_all, err) ||
        !back_up_definitions(shard, err) || !zd_remove_journals(shard->claim, commit, err))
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
           zd_purge_shard_copies(shard->definitions->log, shard->registry,
                                 shard->claim->shard.index, shard->backed_up_commit, console, err);
}

/* Brings the chain index up to the newest commit, whichever owner made that commit. */
static bool adopt_journals(zd_shard_engine *shard, zd_error *err)
{
    const zd_shard_claim *claim = shard->claim;
    const zd_manifest *newest = newest_commit(shard);
    zd_store *store = shard->setup.store;
    zd_pairing *pairing = &shard->setup.pairing;
    ZD_SCOPED(zd_names_free) zd_names journals = {0};
    if (!zd_pairing_read(store, &claim->config, pairing, err) ||
        !zd_store_resolve_staged(store, false, err) ||
        !zd_list_journals(claim, ZD_MAX(pairing->adopted_commit, claim->shard.base), &journals,
                          err))
        return false;
    ZD_EACH (path, journals)
        if (!zd_store_adopt_journal(store, claim->output, *path, err))
            return false;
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
        .publisher = {config, claim->output, claim->shard, claim->log},
        .catalog = shard->definitions->catalog,
        .resharded = shard->resharded,
        .follower = zd_shard_follower_of(shard->follower),
        .recovery = {shard, check_caught_up, describe, write_journal, back_up, NULL, finish_purge},
        .backups = claim->backups,
        .backup_writer = {claim->epoch, shard, check_current, shard->cancels_backup},
        .backup_status = {claim->output, claim->folder},
        .writer = true,
        .has_peers = true,
        .is_hidden = shard->follower == NULL,
        .takes_over_output = shard->follower != NULL,
    };
    return (setup->store = zd_store_open(config, ZD_TO_SERVE, err)) != NULL &&
           adopt_journals(shard, err) && (shard->engine = zd_engine_open(setup, err)) != NULL;
}

void zd_shard_engine_close(zd_shard_engine *shard)
{
    zd_engine_close(shard->engine);
    zd_store_close(shard->setup.store);
}
