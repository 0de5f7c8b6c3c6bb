/* What a shard does only in a cluster, where it passes from owner to owner. A state that is behind
 * the files catches up in two ways: the internal topic supplies the changes, and a journal beside
 * each manifest supplies that commit's updates of the chain index. So a new owner rewrites no file
 * without need. */
#include "parts.h"

#include "zipperd/file.h"

#include <inttypes.h>
#include <stdlib.h>

static char *journal_path(const zd_shard_context *shard_context, uint64_t commit)
{
    return zd_format("%s/%010" PRIu64 ".journal", shard_context->folder, commit);
}

bool zd_store_applied_offset(zd_store *store, int64_t *next, zd_error *err)
{
    zd_cursor cursor = zd_applied_offset_key(0);
    bool ok = zd_store_read_cursor(store, &cursor, err);
    *next = ZD_MAX(cursor.next, 0);
    return ok;
}

static int64_t published_offset(const zd_shard *shard)
{
    return zd_member_long(zd_publisher_manifest(shard->publisher)->ingestion, "tail");
}

bool zd_shard_examine(const zd_config *config, bool *follows, int64_t *applied_offset,
                      zd_error *err)
{
    const zd_shard_context *shard_context = config->shard_context;
    zd_shard found = {.config = config};
    *applied_offset = 0;
    bool ok =
        !zd_store_exists(config->state_dir) ||
        ((found.store = zd_store_open(config, ZD_TO_READ, err)) != NULL &&
         zd_pairing_read(&found, err) && zd_store_applied_offset(found.store, applied_offset, err));
    zd_store_close(found.store);
    uint64_t oldest, newest, settled = ZD_MAX(found.settled_commit, shard_context->base);
    ok = ok && zd_manifest_range(shard_context->folder, &oldest, &newest, err);
    /* Journals are deleted oldest first, so if the next one exists, all later ones do. */
    ZD_SCOPED(zd_text_free) char *next = journal_path(shard_context, settled + 1);
    *follows = ok && (settled == ZD_MAX(newest, shard_context->base) ||
                      (settled < newest && zd_file_exists(next)));
    return ok;
}

bool zd_shard_context_take(zd_shard *shard, zd_error *err)
{
    const zd_shard_context *shard_context = shard->config->shard_context;
    const zd_manifest *manifest = zd_publisher_manifest(shard->publisher);
    if (!zd_store_settle_staged(shard->store, false, err))
        return false;
    for (uint64_t commit = ZD_MAX(shard->settled_commit, shard_context->base);
         commit < manifest->number;) {
        ZD_SCOPED(zd_text_free) char *path = journal_path(shard_context, ++commit);
        if (!zd_store_adopt_journal(shard->store, path, err))
            return false;
    }
    shard->pair = shard_context->pair;
    shard->settled_token = shard->staged_token = manifest->token;
    shard->settled_commit = manifest->number;
    return zd_pairing_save(shard, err);
}

bool zd_shard_context_write_journal(zd_shard *shard, zd_error *err)
{
    const zd_shard_context *shard_context = shard->config->shard_context;
    ZD_SCOPED(zd_text_free) char *draft = zd_format("%s/journal", shard_context->fencing_dir);
    ZD_SCOPED(zd_text_free)
    char *path = journal_path(shard_context, zd_publisher_manifest(shard->publisher)->number + 1);
    return zd_store_write_journal(shard->store, draft, err) && zd_file_rename(draft, path, err) &&
           zd_folder_sync(shard_context->folder, err);
}

bool zd_shard_context_check(zd_shard *shard, bool *lacks_input, zd_error *err)
{
    int64_t applied_offset;
    if (!zd_store_drain(shard->store, err) ||
        !zd_store_applied_offset(shard->store, &applied_offset, err))
        return false;
    *lacks_input = applied_offset < published_offset(shard);
    return !*lacks_input ||
           zd_fail(
               err, "shard %d is catching up with its files, and has %s to go",
               shard->config->shard_context->shard,
               zd_count_of((uint64_t)(published_offset(shard) - applied_offset), "message").text);
}

/* The topic is trimmed only up to the last commit, so even duplicate messages must cause a
 * commit. */
bool zd_shard_context_note_progress(zd_shard *shard, zd_view *view, zd_commit *commit,
                                    zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *ingestion = zd_input_log_ingestion(shard, view, err);
    const json_t *published = zd_publisher_manifest(shard->publisher)->ingestion;
    /* The commits of release 0.1.0 do not count the dead letters. */
    bool uncounted =
        json_object_get(ingestion, "dead_letters") && !json_object_get(published, "dead_letters");
    if (zd_member_long(ingestion, "tail") > published_offset(shard) || uncounted)
        zd_commit_force(commit);
    return ingestion != NULL;
}

static bool remove_journals(const zd_shard_context *shard_context, uint64_t last, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_folder_entries(shard_context->folder, &names, err);
    ZD_EACH (name, names) {
        char *end;
        uint64_t commit = strtoull(*name, &end, 10);
        ZD_SCOPED(zd_text_free) char *path = journal_path(shard_context, commit);
        ok = ok && (commit > last || strcmp(end, ".journal") != 0 || zd_file_remove(path, err));
    }
    return ok;
}

/* Finds the commit and the offset that a backup is sure to hold if it starts now. */
static bool find_backup_position(zd_shard *shard, uint64_t *commit, int64_t *applied_offset,
                                 zd_error *err)
{
    ZD_LOCK(&shard->publishing);
    bool lacks_input;
    *commit = shard->settled_commit;
    *applied_offset = published_offset(shard);
    return zd_shard_context_check(shard, &lacks_input, err) && zd_pairing_settle(shard, err) &&
           zd_store_sync(shard->store, err);
}

bool zd_shard_context_back_up(zd_shard *shard, bool check_all, zd_error *err)
{
    const zd_shard_context *shard_context = shard->config->shard_context;
    uint64_t commit;
    int64_t applied_offset;
    if (!find_backup_position(shard, &commit, &applied_offset, err) ||
        !zd_store_back_up(shard->store, check_all, err) ||
        !remove_journals(shard_context, commit, err))
        return false;
    if (shard_context->backed_up != NULL)
        shard_context->backed_up(shard_context->context, applied_offset);
    return true;
}
