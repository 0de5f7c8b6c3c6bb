/* Replaces a key's changes before the horizon with those of their versions that have not expired.
 *
 *                                          horizon
 *   before   | insert a   | update b          :      | update c
 *   after                 [---- b, number 2 --:--->  | update c
 *
 * The order of the remaining changes may rest on evidence in the removed ones. So the result is
 * folded too, and is used only if it gives the same chain. */
#include "key_state.h"

#include "zipperd/chain/body.h"

#include <stdlib.h>

void zd_condensed_free(zd_condensed *condensed)
{
    free(condensed->removed.items);
    free(condensed->added.items);
    zd_arena_free(&condensed->bodies);
}

typedef struct {
    uint64_t versions, events;
} chain_digest;

static bool add_version_to_digest(void *context, const zd_version *version, zd_error *err)
{
    (void)err;
    uint64_t *digest = &((chain_digest *)context)->versions;
    int64_t parts[] = {version->start, version->open ? INT64_MAX : version->end, version->number,
                       version->deleted};
    *digest = zd_hash(version->row, zd_hash((zd_slice){(char *)parts, sizeof parts}, *digest));
    return true;
}

static bool add_event_to_digest(void *context, const zd_event *event, zd_error *err)
{
    (void)err;
    ((chain_digest *)context)->events += zd_hash(event->row, (uint64_t)event->log_time);
    return true;
}

static bool digest_chain(zd_fold *fold, const zd_history *history, uint64_t *digest, zd_error *err)
{
    zd_chain chain;
    chain_digest parts = {0};
    zd_fold_sink sink = {&parts, add_version_to_digest,
                         fold->table->outputs[ZD_CHANGES] ? add_event_to_digest : NULL};
    if (!zd_fold_key(fold, history, &sink, &chain, err))
        return false;
    *digest =
        parts.versions + parts.events + (chain.exists ? 2 * (uint64_t)chain.day + chain.closed : 0);
    return true;
}

/* Such a record is no part of a version, and stays until its own time is before the horizon. */
static bool is_stored_event(const zd_change *change)
{
    return change->op == ZD_STORED_VERSION &&
           (change->version.kind == ZD_RECOVERED_EVENT || change->version.kind == ZD_UNREAD_ROW);
}

/* Call it after a fold of the whole history. */
static bool has_expired_part(const zd_fold *fold, const zd_history *history)
{
    ZD_EACH (change, history->changes)
        if (change->log_time < fold->horizon &&
            (change->op != ZD_STORED_VERSION || is_stored_event(change) ||
             change->version.kind == ZD_WITHDRAWN))
            return true;
    return fold->grain.expired > 0;
}

typedef struct {
    zd_fold *fold;
    zd_condensed *out;
    zd_buf body;
} condensing;

static bool add_version(void *context, const zd_version *version, zd_error *err)
{
    (void)err;
    condensing *work = context;
    const zd_schema *schema = work->fold->sent.schema;
    uint32_t layout = (uint32_t)schema->layouts.count - 1;
    work->body.len = 0;
    zd_body_put_row(&work->body, &schema->layouts.items[layout], zd_slice_of(""), version->row);
    ZD_PUSH(work->out->added,
            (zd_change){.op = ZD_STORED_VERSION,
                        .log_time = version->start,
                        .origin.place = (uint64_t)version->number,
                        .layout = layout,
                        .body = {zd_arena_copy(&work->out->bodies, work->body.data, work->body.len),
                                 work->body.len},
                        .version = {version->end, .number = version->number, .open = version->open,
                                    .deleted = version->deleted}});
    return true;
}

/* Imported versions must still give way to a first logged change, and recovered ones must still be
 * compared with the replays that the horizon lets in. */
static zd_version_kind kind_of_result(const zd_fold *fold)
{
    if (fold->parts.numbered.count == 0)
        return fold->taken > 0 ? ZD_RETAINED : ZD_IMPORTED;
    bool is_recovered = zd_record_of(fold->parts.numbered.items)->version.kind == ZD_RECOVERED;
    return is_recovered && fold->boundaries.covers_until >= fold->horizon ? ZD_RECOVERED
                                                                          : ZD_RETAINED;
}

static void complete_versions(const zd_fold *fold, const zd_chain *chain, zd_changes *added)
{
    zd_version_kind kind = kind_of_result(fold);
    if (added->count == 0 && fold->grain.numbered > 0 && fold->taken < fold->logged.count) {
        kind = ZD_EXPIRED;
        ZD_PUSH(*added, (zd_change){.op = ZD_STORED_VERSION,
                                    .body = zd_slice_of(""),
                                    .version.number = fold->grain.numbered + 1});
    }
    ZD_EACH (change, *added) {
        change->source_table = fold->key.last ? fold->key.last->source_table : 0;
        change->version.kind = kind;
        /* A truncate of the same instant as the last change has been applied too. */
        change->version.covers_until =
            chain->newest_log_time + (kind != ZD_RECOVERED && fold->taken > 0);
        change->version.first_day = chain->day;
        change->version.days = 1;
    }
}

static void divide_history(const zd_fold *fold, const zd_history *history, zd_changes *removed,
                           zd_changes *kept)
{
    for (size_t i = 0; i < fold->logged.count; i++) {
        const zd_distinct *change = &fold->logged.items[i];
        zd_changes *list = i < fold->taken ? removed : kept;
        for (uint32_t copy = 0; copy < change->copy_count; copy++)
            ZD_PUSH(*list, *change->copies[copy].change);
    }
    ZD_EACH (change, history->changes) {
        zd_changes *list =
            is_stored_event(change) && change->log_time >= fold->horizon ? kept : removed;
        if (change->op == ZD_STORED_VERSION)
            ZD_PUSH(*list, *change);
    }
}

bool zd_fold_condense(zd_fold *fold, const zd_history *history, zd_condensed *out, zd_error *err)
{
    out->removed.count = out->added.count = 0;
    zd_arena_reset(&out->bodies);
    uint64_t before, after;
    if (!digest_chain(fold, history, &before, err))
        return false;
    out->is_affected = has_expired_part(fold, history);
    /* Overlaps must stay until the import that was interrupted has made dead letters of them. */
    if (!out->is_affected || fold->parts.overlaps.count > 0)
        return true;

    condensing work = {fold, out, {0}};
    zd_history condensed = {.fetch = history->fetch, .context = history->context};
    zd_chain chain;
    bool ok = zd_fold_until(fold, history, fold->horizon, &(zd_fold_sink){&work, add_version, NULL},
                            &chain, err);
    if (ok) {
        complete_versions(fold, &chain, &out->added);
        divide_history(fold, history, &out->removed, &condensed.changes);
        ZD_EACH (version, out->added)
            ZD_PUSH(condensed.changes, *version);
        ok = digest_chain(fold, &condensed, &after, err);
    }
    if (!ok || after != before)
        out->removed.count = out->added.count = 0;
    free(condensed.changes.items);
    zd_buf_free(&work.body);
    return ok;
}
