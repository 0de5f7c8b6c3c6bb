/* A shard of a cluster passes from owner to owner. A state that is behind the files draws level in
 * two ways: the internal topic brings it the changes, and a journal beside each manifest brings it
 * that commit's updates of the chain index. So a new owner rewrites no file that it need not. */
#include "parts.h"

#include "zipperd/file.h"

#include <inttypes.h>
#include <stdlib.h>

static char *journal_path(const zd_seat *seat, uint64_t commit)
{
    return zd_format("%s/%010" PRIu64 ".journal", seat->folder, commit);
}

bool zd_store_tail(zd_store *store, int64_t *next, zd_error *err)
{
    zd_cursor cursor = zd_tail_cursor(0);
    bool ok = zd_store_read_cursor(store, &cursor, err);
    *next = ZD_MAX(cursor.next, 0);
    return ok;
}

static int64_t published_tail(const zd_shard *shard)
{
    return zd_member_long(zd_publisher_manifest(shard->publisher)->intake, "tail");
}

bool zd_shard_examine(const zd_config *config, bool *follows, int64_t *tail, zd_error *err)
{
    const zd_seat *seat = config->seat;
    zd_shard found = {.config = config};
    *tail = 0;
    bool ok = !zd_store_exists(config->state_dir) ||
              ((found.store = zd_store_open(config, ZD_TO_READ, err)) != NULL &&
               zd_pairing_read(&found, err) && zd_store_tail(found.store, tail, err));
    zd_store_close(found.store);
    uint64_t oldest, newest, settled = ZD_MAX(found.settled_commit, seat->base);
    ok = ok && zd_manifest_range(seat->folder, &oldest, &newest, err);
    /* They are deleted from the oldest on. */
    ZD_SCOPED(zd_text_free) char *next = journal_path(seat, settled + 1);
    *follows =
        ok && (settled == ZD_MAX(newest, seat->base) || (settled < newest && zd_file_exists(next)));
    return ok;
}

bool zd_seat_take(zd_shard *shard, zd_error *err)
{
    const zd_seat *seat = shard->config->seat;
    const zd_manifest *manifest = zd_publisher_manifest(shard->publisher);
    if (!zd_store_settle_staged(shard->store, false, err))
        return false;
    for (uint64_t commit = ZD_MAX(shard->settled_commit, seat->base); commit < manifest->number;) {
        ZD_SCOPED(zd_text_free) char *path = journal_path(seat, ++commit);
        if (!zd_store_adopt_journal(shard->store, path, err))
            return false;
    }
    shard->pair = seat->pair;
    shard->settled_token = shard->staged_token = manifest->token;
    shard->settled_commit = manifest->number;
    return zd_pairing_save(shard, err);
}

bool zd_seat_write_journal(zd_shard *shard, zd_error *err)
{
    const zd_seat *seat = shard->config->seat;
    ZD_SCOPED(zd_text_free) char *draft = zd_format("%s/journal", seat->desk);
    ZD_SCOPED(zd_text_free)
    char *path = journal_path(seat, zd_publisher_manifest(shard->publisher)->number + 1);
    return zd_store_write_journal(shard->store, draft, err) && zd_file_rename(draft, path, err) &&
           zd_folder_sync(seat->folder, err);
}

bool zd_seat_check(zd_shard *shard, bool *owes, zd_error *err)
{
    int64_t tail;
    if (!zd_store_drain(shard->store, err) || !zd_store_tail(shard->store, &tail, err))
        return false;
    *owes = tail < published_tail(shard);
    return !*owes || zd_fail(err, "shard %d is catching up with its files, and has %s to go",
                             shard->config->seat->shard,
                             zd_count_of((uint64_t)(published_tail(shard) - tail), "message").text);
}

/* The topic is trimmed no further than a commit has got, so repeats alone must make one too. */
bool zd_seat_note_progress(zd_shard *shard, zd_view *view, zd_commit *commit, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *intake = zd_ledger_intake(shard, view, err);
    const json_t *published = zd_publisher_manifest(shard->publisher)->intake;
    /* The commits of release 0.1.0 do not count the dead letters. */
    bool uncounted =
        json_object_get(intake, "dead_letters") && !json_object_get(published, "dead_letters");
    if (zd_member_long(intake, "tail") > published_tail(shard) || uncounted)
        zd_commit_insist(commit);
    return intake != NULL;
}

static bool remove_journals(const zd_seat *seat, uint64_t last, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_folder_entries(seat->folder, &names, err);
    ZD_EACH (name, names) {
        char *end;
        uint64_t commit = strtoull(*name, &end, 10);
        ZD_SCOPED(zd_text_free) char *path = journal_path(seat, commit);
        ok = ok && (commit > last || strcmp(end, ".journal") != 0 || zd_file_remove(path, err));
    }
    return ok;
}

/* What a backup that starts now is sure to hold. */
static bool measure_reach(zd_shard *shard, uint64_t *commit, int64_t *tail, zd_error *err)
{
    ZD_LOCK(&shard->publishing);
    bool owes;
    *commit = shard->settled_commit;
    *tail = published_tail(shard);
    return zd_seat_check(shard, &owes, err) && zd_pairing_settle(shard, err) &&
           zd_store_sync(shard->store, err);
}

bool zd_seat_back_up(zd_shard *shard, bool check_all, zd_error *err)
{
    const zd_seat *seat = shard->config->seat;
    uint64_t commit;
    int64_t tail;
    if (!measure_reach(shard, &commit, &tail, err) ||
        !zd_store_back_up(shard->store, check_all, err) || !remove_journals(seat, commit, err))
        return false;
    if (seat->backed_up != NULL)
        seat->backed_up(seat->context, tail);
    return true;
}
