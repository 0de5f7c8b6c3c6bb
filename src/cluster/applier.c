#include "applier.h"

#include "shuffle_batch.h"

#include "zipperd/clock.h"
#include "zipperd/complete.h"

#include <inttypes.h>
#include <stdlib.h>

static const size_t write_bytes = 1 * ZD_MIB;

static void read_published(void *context, const zd_manifest *manifest)
{
    zd_cursor *applied_offset = context;
    applied_offset->next = zd_member_long(manifest->ingestion, "tail");
    applied_offset->last_digest =
        zd_document_unhex(json_object_get(manifest->ingestion, "tail_digest"));
}

bool zd_applier_start(zd_applier *applier, zd_error *err)
{
    zd_shard *shard = zd_service_shard(applier->service);
    zd_store *store = zd_shard_store(shard);
    zd_publisher_view(zd_shard_publisher(shard), read_published, &applier->published);
    applier->writes = zd_writes_new(store);

    zd_view *view = zd_store_view(store);
    zd_cursors cursors = {0};
    applier->applied_offset = zd_applied_offset_key(0);
    bool ok = zd_view_cursors(view, &cursors, err) &&
              zd_store_read_cursor(store, &applier->applied_offset, err);
    ZD_EACH (cursor, cursors)
        zd_offset_map_note(&applier->markers, cursor);
    free(cursors.items);
    zd_view_free(view);
    applier->applied = applier->applied_offset.next = ZD_MAX(applier->applied_offset.next, 0);
    return ok;
}

void zd_applier_free(zd_applier *applier)
{
    if (applier->writes != NULL)
        zd_writes_free(applier->writes);
    zd_offset_map_free(&applier->markers);
}

bool zd_applier_apply(zd_applier *applier, zd_error *err)
{
    if (applier->applied == applier->applied_offset.next)
        return true;
    zd_writes_set_cursor(applier->writes, &applier->applied_offset);
    if (!zd_service_apply(applier->service, applier->writes, applier->more_follows, err))
        return false;
    applier->more_follows = false;
    applier->applied = applier->applied_offset.next;
    return true;
}

/* A change that was logged at or after the returned time is not late for any table. */
static int64_t end_of_lateness(const zd_applier *applier)
{
    int64_t latest = INT64_MIN;
    ZD_EACH (table, applier->config->tables)
        latest = ZD_MAX(latest, zd_service_complete_until(applier->service, table));
    /* An earlier owner has already counted the late changes that it published. */
    return applier->applied_offset.next < applier->published.next ? INT64_MIN : latest;
}

static void count_if_late(zd_applier *applier, const zd_item *change)
{
    const zd_config *config = applier->config;
    ZD_EACH (table, config->tables)
        if (zd_item_log_time(change) < zd_service_complete_until(applier->service, table) &&
            zd_item_table(change) == zd_shard_schema(zd_service_shard(applier->service), table)->id)
            applier->late[table - config->tables.items]++;
}

static bool unpack(zd_applier *applier, zd_shuffle_batch *batch, zd_error *err)
{
    int64_t lateness_ends = end_of_lateness(applier);
    for (zd_shuffle_entry entry; zd_shuffle_batch_next(batch, &entry);) {
        /* The sender's clock may be wrong, or its release may have accepted later times. */
        if (entry.kind != ZD_SHUFFLE_ITEM && zd_is_in_future(entry.cursor.logged, zd_now()))
            entry.cursor.logged = 0;
        if (entry.kind == ZD_SHUFFLE_OFFSET_MARKER) {
            if (!zd_marker_follows(&entry, &applier->markers))
                return zd_fail_topic_lost(err);
            zd_writes_set_cursor(applier->writes,
                                 zd_offset_map_note(&applier->markers, &entry.cursor));
        } else if (entry.kind == ZD_SHUFFLE_LOAD) {
            if (!zd_applier_apply(applier, err) ||
                !zd_service_note_load(applier->service, entry.cursor.table_id, entry.cursor.logged,
                                      err))
                return false;
        } else if (!zd_writes_add_item(applier->writes, &entry.item)) {
            zd_scan_break(&batch->entries);
        } else if (entry.item.kind == ZD_ITEM_CHANGE &&
                   zd_item_log_time(&entry.item) < lateness_ends) {
            count_if_late(applier, &entry.item);
        }
    }
    return !batch->entries.broken || zd_fail(err, "it is damaged");
}

static bool contradicts(const zd_cursor *applied_offset, int64_t offset, uint64_t digest)
{
    return offset == applied_offset->next - 1 && digest != applied_offset->last_digest;
}

bool zd_applier_take(zd_applier *applier, const zd_delivery *delivery, zd_error *err)
{
    static zd_throttle throttle;
    uint64_t digest = zd_shuffle_batch_digest(delivery->value, delivery->time);
    if (contradicts(&applier->applied_offset, delivery->offset, digest) ||
        contradicts(&applier->published, delivery->offset, digest))
        return zd_fail_topic_lost(err);
    if (delivery->offset < applier->applied_offset.next)
        return true;

    zd_shuffle_batch batch = zd_shuffle_batch_open(delivery->value);
    if (batch.format == 0 && zd_throttle_allows(&throttle, 2))
        zd_log(ZD_WARNING, "skipped %s[%d]@%" PRId64 ", which zipperd did not write",
               delivery->topic, delivery->partition, delivery->offset);
    bool ok =
        batch.format == 0 || (batch.format > ZD_SHUFFLE_FORMAT
                                  ? zd_fail(err, "a newer release wrote it; upgrade this node")
                                  : unpack(applier, &batch, err));
    if (!ok)
        return zd_fail_within(err, "cannot apply %s[%d]@%" PRId64, delivery->topic,
                              delivery->partition, delivery->offset);
    applier->applied_offset.next = delivery->offset + 1;
    applier->applied_offset.last_digest = digest;
    applier->time = delivery->time;
    bool full = zd_writes_size(applier->writes) >= write_bytes;
    applier->more_follows |= batch.more_follows || full;
    return !full || zd_applier_apply(applier, err);
}
