#include "reshard_copy.h"

#include "shuffle_batch.h"

#include "zipperd/base/clock.h"
#include "zipperd/engine/erasure.h"

#include <inttypes.h>
#include <stdlib.h>

enum { load_partition = -1, changes_per_report = 4096 };
static const size_t write_bytes = 256 * ZD_KIB;
static const int64_t silence_max = 30 * ZD_SECOND;

bool zd_reshard_copy_start(zd_reshard_copy *out, const zd_shard_claims *claims, zd_catalog *catalog,
                           zd_reshard_masks *masks, zd_console *console, zd_error *err)
{
    *out = (zd_reshard_copy){.catalog = catalog,
                             .router = {catalog, .shards = (int)claims->count},
                             .masks = masks,
                             .console = console,
                             .progress = zd_progress_start(console, "copying", "changes"),
                             .scratch = zd_writes_new()};
    zd_router_update(&out->router);
    ZD_EACH (claim, *claims) {
        zd_store *store = zd_store_open(&claim->config, ZD_TO_RUN_JOB, err);
        if (store == NULL)
            return false;
        ZD_PUSH(out->destinations, (zd_destination){store, zd_writes_new()});
    }
    return true;
}

void zd_reshard_copy_free(zd_reshard_copy *transfer)
{
    ZD_EACH (destination, transfer->destinations) {
        zd_writes_free(destination->writes);
        zd_store_close(destination->store);
    }
    free(transfer->destinations.items);
    zd_router_free(&transfer->router);
    zd_writes_free(transfer->scratch);
    zd_offset_map_free(&transfer->current);
    zd_offset_map_free(&transfer->lowest);
    *transfer = (zd_reshard_copy){0};
}

static bool send_to(zd_destination *destination, const zd_item *item, zd_error *err)
{
    if (!zd_writes_add_item(destination->writes, item))
        return zd_fail(err, "a change is damaged");
    return zd_writes_size(destination->writes) < write_bytes ||
           zd_store_write(destination->store, destination->writes, true, err);
}

static bool send_item(void *context, const zd_item *item, zd_error *err)
{
    zd_reshard_copy *transfer = context;
    if (item->kind == ZD_ITEM_CHANGE && ++transfer->changes % changes_per_report == 0) {
        zd_progress_show(&transfer->progress, transfer->changes, -1);
        if (transfer->console->interrupted(transfer->console))
            return zd_fail(err, "interrupted");
    }
    zd_shard_range shards = zd_shards_of_item(&transfer->router, item);
    for (int shard = shards.first; shard < shards.end; shard++)
        if (!send_to(&transfer->destinations.items[shard], item, err))
            return false;
    return true;
}

static bool mask_and_send_item(void *context, const zd_item *item, zd_error *err)
{
    zd_reshard_copy *transfer = context;
    return zd_reshard_mask_item(transfer->masks, item, &(zd_item_sink){context, send_item, NULL},
                                err);
}

bool zd_reshard_copy_writes(void *context, zd_writes *writes, zd_error *err)
{
    bool ok = zd_writes_list(writes, &(zd_item_sink){context, mask_and_send_item, NULL}, err);
    zd_writes_clear(writes);
    return ok;
}

static bool send_scratch(zd_reshard_copy *transfer, zd_error *err)
{
    return zd_reshard_copy_writes(transfer, transfer->scratch, err);
}

typedef struct {
    zd_reshard_copy *transfer;
    uint32_t table_id;
} table_copy;

static bool copy_key(void *context, const zd_stored_key *stored, zd_error *err)
{
    const table_copy *work = context;
    const zd_history *history = stored->history;
    ZD_EACH (listed, history->changes) {
        zd_change change = *listed;
        if (change.body.data == NULL &&
            !history->fetch(history->context, listed, &change.body, err))
            return false;
        zd_writes_add_change(work->transfer->scratch, work->table_id, stored->key, &change);
        if (!send_scratch(work->transfer, err))
            return false;
    }
    return true;
}

static bool copy_letter(void *context, const zd_dead_letter *letter, zd_error *err)
{
    zd_reshard_copy *transfer = context;
    zd_writes_dead_letter(transfer->scratch, ZD_DEAD_LETTER_ADD, letter);
    return send_scratch(transfer, err);
}

static void note_load(zd_reshard_copy *transfer, uint32_t table_id, int64_t logged)
{
    zd_offset_map_note(&transfer->current,
                       &(zd_cursor){table_id, load_partition, "", .next = logged});
}

static bool copy_table(zd_reshard_copy *transfer, zd_view *view, uint32_t table_id, zd_error *err)
{
    zd_changes events = {0};
    int64_t loaded = 0;
    zd_walk walk = {table_id, ZD_ALL_KEYS, .context = &(table_copy){transfer, table_id},
                    .take = copy_key};
    bool ok = zd_view_walk(view, &walk, err) && zd_view_load_time(view, table_id, &loaded, err) &&
              zd_view_table_events(view, table_id, &events, err);
    for (size_t i = 0; ok && i < events.count; i++)
        zd_writes_add_table_event(transfer->scratch, table_id, &events.items[i], false);
    free(events.items);
    if (loaded != 0)
        note_load(transfer, table_id, loaded);
    return ok && send_scratch(transfer, err);
}

bool zd_reshard_copy_store(zd_reshard_copy *transfer, zd_store *store, zd_error *err)
{
    zd_view *view = zd_store_view(store);
    ZD_SCOPED(zd_offset_map_free) zd_offset_map saved = {0};
    bool needs_purge;
    bool ok = zd_store_needs_purge(store, &needs_purge, err) &&
              zd_view_cursors(view, &saved, err) &&
              zd_view_dead_letters(view, ZD_ALL_BUNDLES, copy_letter, transfer, err);
    transfer->masks->needs_purge |= needs_purge;
    for (uint32_t table_id = 1; ok && table_id <= zd_catalog_last_id(transfer->catalog); table_id++)
        ok = zd_catalog_table_name(transfer->catalog, table_id) == NULL ||
             copy_table(transfer, view, table_id, err);
    ZD_EACH (destination, transfer->destinations)
        ok = ok && zd_erasures_copy(store, destination->store, err);
    ZD_EACH (cursor, saved.cursors)
        if (zd_catalog_table_name(transfer->catalog, cursor->table_id) != NULL)
            zd_offset_map_note(&transfer->current, cursor);
    zd_view_free(view);
    return ok;
}

static bool copy_shuffle_batch(zd_reshard_copy *transfer, zd_slice message, zd_error *err)
{
    zd_shuffle_batch batch = zd_shuffle_batch_open(message);
    zd_shuffle_target target = {&transfer->router, -1, transfer->scratch, &transfer->current};
    for (zd_shuffle_entry entry; zd_shuffle_batch_take(&batch, &target, &entry);) {
        transfer->has_gap |= entry.kind == ZD_SHUFFLE_GAP;
        if (entry.kind == ZD_SHUFFLE_LOAD)
            note_load(transfer, entry.cursor.table_id, entry.cursor.logged);
    }
    return zd_shuffle_batch_check(&batch, err) && send_scratch(transfer, err);
}

bool zd_reshard_copy_unapplied(zd_reshard_copy *transfer, zd_kafka *kafka, zd_partition_offset from,
                               int64_t end, bool stops_at_damage, zd_error *err)
{
    if (from.offset < end && !zd_kafka_assign(kafka, &(zd_partition_offsets){&from, 1, 1}, err))
        return false;
    for (int64_t heard = zd_uptime(); from.offset < end;) {
        zd_delivery delivery;
        if (!zd_kafka_poll(kafka, ZD_SECOND, &delivery, err))
            return false;
        if (delivery.kind == ZD_OUT_OF_RANGE || zd_uptime() - heard > silence_max)
            return zd_fail(err, "Kafka does not send %s[%d]@%" PRId64, from.topic, from.partition,
                           from.offset);
        if (delivery.kind != ZD_MESSAGE || delivery.partition != from.partition)
            continue;
        if (!copy_shuffle_batch(transfer, delivery.value, err))
            return (stops_at_damage && err->kind == ZD_ERROR_CORRUPT) ||
                   zd_fail_within(err, "cannot copy %s[%d]@%" PRId64, from.topic, from.partition,
                                  delivery.offset);
        from.offset = delivery.offset + 1;
        heard = zd_uptime();
    }
    return true;
}

static bool is_behind(const zd_cursor *a, const zd_cursor *b)
{
    return a->source != b->source ? a->source < b->source : a->next < b->next;
}

void zd_reshard_copy_end_state(zd_reshard_copy *transfer)
{
    zd_offset_map lowest = {0};
    ZD_EACH (cursor, transfer->current.cursors) {
        const zd_cursor *other =
            transfer->states ? zd_offset_map_find(&transfer->lowest, cursor) : cursor;
        if (other != NULL)
            zd_offset_map_note(&lowest, is_behind(cursor, other) ? cursor : other);
    }
    zd_offset_map_free(&transfer->current);
    zd_offset_map_free(&transfer->lowest);
    transfer->lowest = lowest;
    transfer->states++;
}

static bool store_position(const zd_destination *destination, const zd_cursor *cursor,
                           zd_error *err)
{
    if (cursor->partition == load_partition)
        return zd_store_set_load_time(destination->store, cursor->table_id, cursor->next, err);
    zd_writes_set_cursor(destination->writes, cursor);
    return true;
}

bool zd_reshard_copy_finish(zd_reshard_copy *transfer, zd_error *err)
{
    ZD_EACH (cursor, transfer->lowest.cursors)
        if (transfer->masks->needs_purge)
            zd_drop_clear_fingerprint(transfer->masks->config, cursor);
    ZD_EACH (destination, transfer->destinations) {
        ZD_EACH (cursor, transfer->lowest.cursors)
            if (!store_position(destination, cursor, err))
                return false;
        if (!zd_store_note_masks(destination->store, transfer->masks->config,
                                 transfer->masks->needs_purge, err) ||
            !zd_store_write(destination->store, destination->writes, false, err) ||
            !zd_store_drain(destination->store, err) || !zd_store_sync(destination->store, err))
            return false;
    }
    return true;
}
