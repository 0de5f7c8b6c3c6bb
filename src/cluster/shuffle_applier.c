#include "shuffle_applier.h"

#include "shuffle_batch.h"

#include "zipperd/base/thread.h"

#include <inttypes.h>

static const size_t write_bytes = 1 * ZD_MIB;

static void read_published(void *context, const zd_manifest *manifest)
{
    zd_cursor *applied_offset = context;
    applied_offset->next = manifest->ingested.log_offset;
    applied_offset->last_digest = manifest->ingested.log_digest;
}

bool zd_applier_start(zd_applier *applier, zd_error *err)
{
    const zd_engine_setup *setup = zd_engine_setup_of(applier->engine);
    zd_commit_log_view(setup->publisher.log, read_published, &applier->published);
    applier->router = (zd_router){setup->catalog, .shards = setup->publisher.shard.count};
    applier->writes = zd_writes_new();
    bool ok = zd_store_cursors(setup->store, &applier->markers, err) &&
              zd_read_applied_offset(setup->store, &applier->applied_offset, err);
    applier->applied = applier->applied_offset.next;
    return ok;
}

void zd_applier_free(zd_applier *applier)
{
    zd_router_free(&applier->router);
    zd_writes_free(applier->writes);
    zd_offset_map_free(&applier->markers);
}

bool zd_applier_apply(zd_applier *applier, zd_error *err)
{
    if (applier->applied == applier->applied_offset.next)
        return true;
    zd_writes_set_cursor(applier->writes, &applier->applied_offset);
    if (!zd_engine_apply(applier->engine, applier->writes, applier->more_follows, err))
        return false;
    applier->more_follows = false;
    applier->applied = applier->applied_offset.next;
    return true;
}

static int64_t complete_until(const zd_applier *applier, const zd_table *table)
{
    return zd_watermarks_complete_until(
        zd_engine_watermarks(applier->engine))[table->reader->index];
}

/* A change that was logged at or after the returned time is not late for any table. */
static int64_t end_of_lateness(const zd_applier *applier)
{
    int64_t latest = INT64_MIN;
    ZD_EACH (table, applier->definitions->config->tables)
        latest = ZD_MAX(latest, complete_until(applier, table));
    /* An earlier owner has already counted the late changes that it published. */
    return applier->applied_offset.next < applier->published.next ? INT64_MIN : latest;
}

static void count_if_late(zd_applier *applier, const zd_item *change)
{
    zd_change read;
    if (zd_item_read_change(change, &read) && read.op == ZD_STORED_VERSION)
        return;
    if (applier->recent == NULL || applier->recent->id != zd_item_table(change))
        applier->recent = zd_catalog_schema_with_id(applier->router.catalog, zd_item_table(change));
    if (applier->recent == NULL ||
        zd_item_log_time(change) >= complete_until(applier, applier->recent->table))
        return;
    ZD_LOCK(&applier->late->lock);
    zd_tally_at(&applier->late->tables, applier->recent->table->index)->late++;
}

static bool unpack(zd_applier *applier, int shard, zd_shuffle_batch *batch, zd_error *err)
{
    if (batch->format == ZD_SHUFFLE_FORMAT &&
        !zd_definitions_reach(applier->definitions, batch->revision, err))
        return false;
    zd_router_update(&applier->router);
    zd_shuffle_target target = {&applier->router, shard, applier->writes, &applier->markers};
    int64_t lateness_ends = end_of_lateness(applier);
    for (zd_shuffle_entry entry; zd_shuffle_batch_take(batch, &target, &entry);) {
        switch (entry.kind) {
        case ZD_SHUFFLE_GAP:
            return zd_fail_topic_lost(err);
        case ZD_SHUFFLE_OFFSET_MARKER:
            zd_writes_set_cursor(applier->writes, &entry.cursor);
            break;
        case ZD_SHUFFLE_LOAD:
            if (!zd_applier_apply(applier, err) ||
                !zd_watermarks_note_load(zd_engine_watermarks(applier->engine),
                                         entry.cursor.table_id, entry.cursor.logged, err))
                return false;
            break;
        case ZD_SHUFFLE_ITEM:
            if (entry.item.kind == ZD_ITEM_CHANGE && zd_item_log_time(&entry.item) < lateness_ends)
                count_if_late(applier, &entry.item);
            break;
        }
    }
    return zd_shuffle_batch_check(batch, err);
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
    if (!unpack(applier, delivery->partition, &batch, err))
        return zd_fail_within(err, "cannot apply %s[%d]@%" PRId64, delivery->topic,
                              delivery->partition, delivery->offset);
    applier->applied_offset.next = delivery->offset + 1;
    applier->applied_offset.last_digest = digest;
    applier->time = delivery->time;
    bool full = zd_writes_size(applier->writes) >= write_bytes;
    applier->more_follows |= batch.more_follows || full;
    return !full || zd_applier_apply(applier, err);
}
