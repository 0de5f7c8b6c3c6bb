#include "state_transfer.h"

#include "shuffle_batch.h"

#include "zipperd/clock.h"
#include "zipperd/relay.h"

#include <inttypes.h>
#include <stdlib.h>

enum { load_partition = -1, changes_per_report = 4096 };
static const size_t write_bytes = 256 * ZD_KIB;
static const int64_t silence_max = 30 * ZD_SECOND;

bool zd_transfer_start(zd_transfer *out, zd_shard_claim *shard_claims, size_t count,
                       const json_t *catalog, zd_console *console, zd_error *err)
{
    *out = (zd_transfer){.catalog = catalog,
                         .console = console,
                         .progress = zd_progress_start(console, "copying", "changes"),
                         .scratch = zd_writes_new(NULL)};
    for (size_t i = 0; i < count; i++) {
        zd_store *store = zd_store_open(&shard_claims[i].config, ZD_TO_RUN_JOB, err);
        if (store == NULL)
            return false;
        ZD_PUSH(out->destinations, (zd_destination){store, zd_writes_new(store)});
    }
    return true;
}

void zd_transfer_free(zd_transfer *transfer)
{
    ZD_EACH (destination, transfer->destinations) {
        zd_writes_free(destination->writes);
        zd_store_close(destination->store);
    }
    free(transfer->destinations.items);
    if (transfer->scratch != NULL)
        zd_writes_free(transfer->scratch);
    zd_offset_map_free(&transfer->current);
    zd_offset_map_free(&transfer->lowest);
    *transfer = (zd_transfer){0};
}

static bool send_to(zd_destination *destination, const zd_item *item, zd_error *err)
{
    if (!zd_writes_add_item(destination->writes, item))
        return zd_fail(err, "a change is damaged");
    return zd_writes_size(destination->writes) < write_bytes ||
           zd_writes_apply(destination->writes, true, err);
}

static bool send_item(void *context, const zd_item *item, zd_error *err)
{
    zd_transfer *transfer = context;
    if (item->kind == ZD_ITEM_CHANGE && ++transfer->changes % changes_per_report == 0) {
        zd_progress_show(&transfer->progress, transfer->changes, -1);
        if (transfer->console->interrupted(transfer->console))
            return zd_fail(err, "interrupted");
    }
    zd_slice subject = zd_item_subject(item);
    int shards = (int)transfer->destinations.count;
    if (subject.data != NULL)
        return send_to(&transfer->destinations.items[zd_shard_of(subject, shards)], item, err);
    ZD_EACH (destination, transfer->destinations)
        if (!send_to(destination, item, err))
            return false;
    return true;
}

static bool send_scratch(zd_transfer *transfer, zd_error *err)
{
    bool ok = zd_writes_list(transfer->scratch, &(zd_item_sink){transfer, send_item, NULL}, err);
    zd_writes_clear(transfer->scratch);
    return ok;
}

typedef struct {
    zd_transfer *transfer;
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
    zd_transfer *transfer = context;
    zd_writes_dead_letter(transfer->scratch, ZD_DEAD_LETTER_ADD, letter);
    return send_scratch(transfer, err);
}

static void note_load(zd_transfer *transfer, uint32_t table_id, int64_t logged)
{
    zd_offset_map_note(&transfer->current,
                       &(zd_cursor){table_id, load_partition, "", .next = logged});
}

static bool copy_table(zd_transfer *transfer, zd_view *view, uint32_t table_id, zd_error *err)
{
    zd_changes truncates = {0};
    ZD_SCOPED(zd_text_free) char *name = zd_load_document(table_id);
    ZD_SCOPED(zd_document_free) json_t *loaded = NULL;
    zd_walk walk = {table_id, ZD_ALL_KEYS, .context = &(table_copy){transfer, table_id},
                    .take = copy_key};
    bool ok = zd_view_walk(view, &walk, err) && zd_view_get(view, name, &loaded, err) &&
              zd_view_truncates(view, table_id, &truncates, err);
    for (size_t i = 0; ok && i < truncates.count; i++)
        zd_writes_add_truncate(transfer->scratch, table_id, &truncates.items[i], false);
    free(truncates.items);
    if (loaded != NULL)
        note_load(transfer, table_id, zd_member_long(loaded, "logged"));
    return ok && send_scratch(transfer, err);
}

bool zd_transfer_store(zd_transfer *transfer, zd_store *store, zd_error *err)
{
    zd_view *view = zd_store_view(store);
    zd_cursors cursors = {0};
    bool ok = zd_view_cursors(view, &cursors, err) &&
              zd_view_dead_letters(view, ZD_ALL_BUNDLES, copy_letter, transfer, err);
    const char *name;
    const json_t *entry;
    json_object_foreach (json_object_get(transfer->catalog, "tables"), name, entry) {
        uint32_t table_id = (uint32_t)zd_member_long(entry, "id");
        ok = ok && copy_table(transfer, view, table_id, err);
        ZD_EACH (cursor, cursors)
            if (cursor->table_id == table_id)
                zd_offset_map_note(&transfer->current, cursor);
    }
    free(cursors.items);
    zd_view_free(view);
    return ok;
}

static bool copy_shuffle_batch(zd_transfer *transfer, zd_slice message, zd_error *err)
{
    zd_shuffle_batch batch = zd_shuffle_batch_open(message);
    if (batch.format > ZD_SHUFFLE_FORMAT)
        return zd_fail(err, "a newer release wrote it");
    for (zd_shuffle_entry entry; batch.format != 0 && zd_shuffle_batch_next(&batch, &entry);) {
        if (entry.kind == ZD_SHUFFLE_OFFSET_MARKER &&
            !zd_marker_follows(&entry, &transfer->current))
            transfer->has_gap = true;
        else if (entry.kind == ZD_SHUFFLE_OFFSET_MARKER)
            zd_offset_map_note(&transfer->current, &entry.cursor);
        else if (entry.kind == ZD_SHUFFLE_LOAD)
            note_load(transfer, entry.cursor.table_id, entry.cursor.logged);
        else if (!zd_writes_add_item(transfer->scratch, &entry.item))
            zd_scan_break(&batch.entries);
    }
    return batch.format != 0 && batch.entries.broken ? zd_fail(err, "it is damaged")
                                                     : send_scratch(transfer, err);
}

bool zd_transfer_unapplied(zd_transfer *transfer, zd_kafka *kafka, zd_partition_offset from,
                           int64_t end, zd_error *err)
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
            return zd_fail_within(err, "cannot copy %s[%d]@%" PRId64, from.topic, from.partition,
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

void zd_transfer_end_state(zd_transfer *transfer)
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
    if (cursor->partition != load_partition) {
        zd_writes_set_cursor(destination->writes, cursor);
        return true;
    }
    ZD_SCOPED(zd_text_free) char *name = zd_load_document(cursor->table_id);
    ZD_SCOPED(zd_document_free)
    json_t *loaded = json_pack("{sI}", "logged", (json_int_t)cursor->next);
    return zd_store_put(destination->store, name, loaded, err);
}

bool zd_transfer_finish(zd_transfer *transfer, zd_error *err)
{
    ZD_EACH (destination, transfer->destinations) {
        ZD_EACH (cursor, transfer->lowest.cursors)
            if (!store_position(destination, cursor, err))
                return false;
        if (!zd_writes_apply(destination->writes, false, err) ||
            !zd_store_drain(destination->store, err) || !zd_store_sync(destination->store, err))
            return false;
    }
    return true;
}
