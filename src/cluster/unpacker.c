#include "unpacker.h"

#include "parcel.h"

#include "zipperd/clock.h"
#include "zipperd/complete.h"

#include <inttypes.h>
#include <stdlib.h>

static const size_t write_bytes = 1 * ZD_MIB;

static void read_published(void *context, const zd_manifest *manifest)
{
    zd_cursor *tail = context;
    tail->next = zd_member_long(manifest->intake, "tail");
    tail->last_digest = zd_document_unhex(json_object_get(manifest->intake, "tail_digest"));
}

bool zd_unpacker_start(zd_unpacker *unpacker, zd_error *err)
{
    zd_shard *shard = zd_service_shard(unpacker->service);
    zd_store *store = zd_shard_store(shard);
    zd_publisher_view(zd_shard_publisher(shard), read_published, &unpacker->published);
    unpacker->writes = zd_writes_new(store);

    zd_view *view = zd_store_view(store);
    zd_cursors cursors = {0};
    unpacker->tail = zd_tail_cursor(0);
    bool ok =
        zd_view_cursors(view, &cursors, err) && zd_store_read_cursor(store, &unpacker->tail, err);
    ZD_EACH (cursor, cursors)
        zd_book_note(&unpacker->marks, cursor);
    free(cursors.items);
    zd_view_free(view);
    unpacker->applied = unpacker->tail.next = ZD_MAX(unpacker->tail.next, 0);
    return ok;
}

void zd_unpacker_free(zd_unpacker *unpacker)
{
    if (unpacker->writes != NULL)
        zd_writes_free(unpacker->writes);
    zd_book_free(&unpacker->marks);
}

bool zd_unpacker_apply(zd_unpacker *unpacker, zd_error *err)
{
    if (unpacker->applied == unpacker->tail.next)
        return true;
    zd_writes_set_cursor(unpacker->writes, &unpacker->tail);
    if (!zd_service_apply(unpacker->service, unpacker->writes, unpacker->more_follows, err))
        return false;
    unpacker->more_follows = false;
    unpacker->applied = unpacker->tail.next;
    return true;
}

/* No change that was logged at this instant or after is late. */
static int64_t end_of_lateness(const zd_unpacker *unpacker)
{
    int64_t latest = INT64_MIN;
    ZD_EACH (table, unpacker->config->tables)
        latest = ZD_MAX(latest, zd_service_complete_until(unpacker->service, table));
    /* An earlier owner has counted those that it published. */
    return unpacker->tail.next < unpacker->published.next ? INT64_MIN : latest;
}

static void count_if_late(zd_unpacker *unpacker, const zd_item *change)
{
    const zd_config *config = unpacker->config;
    ZD_EACH (table, config->tables)
        if (zd_item_log_time(change) < zd_service_complete_until(unpacker->service, table) &&
            zd_item_table(change) ==
                zd_shard_schema(zd_service_shard(unpacker->service), table)->id)
            unpacker->late[table - config->tables.items]++;
}

static bool unpack(zd_unpacker *unpacker, zd_parcel *parcel, zd_error *err)
{
    int64_t lateness_ends = end_of_lateness(unpacker);
    for (zd_parcel_entry entry; zd_parcel_next(parcel, &entry);) {
        /* The sender's clock may be wrong, or its release may have allowed more. */
        if (entry.kind != ZD_PARCEL_ITEM && zd_is_in_future(entry.cursor.logged, zd_now()))
            entry.cursor.logged = 0;
        if (entry.kind == ZD_PARCEL_MARK) {
            if (!zd_mark_follows(&entry, &unpacker->marks))
                return zd_fail_topic_lost(err);
            zd_writes_set_cursor(unpacker->writes, zd_book_note(&unpacker->marks, &entry.cursor));
        } else if (entry.kind == ZD_PARCEL_LOAD) {
            if (!zd_unpacker_apply(unpacker, err) ||
                !zd_service_note_load(unpacker->service, entry.cursor.table_id, entry.cursor.logged,
                                      err))
                return false;
        } else if (!zd_writes_add_item(unpacker->writes, &entry.item)) {
            zd_scan_break(&parcel->entries);
        } else if (entry.item.kind == ZD_ITEM_CHANGE &&
                   zd_item_log_time(&entry.item) < lateness_ends) {
            count_if_late(unpacker, &entry.item);
        }
    }
    return !parcel->entries.broken || zd_fail(err, "it is damaged");
}

static bool contradicts(const zd_cursor *tail, int64_t offset, uint64_t digest)
{
    return offset == tail->next - 1 && digest != tail->last_digest;
}

bool zd_unpacker_take(zd_unpacker *unpacker, const zd_delivery *delivery, zd_error *err)
{
    static zd_throttle throttle;
    uint64_t digest = zd_parcel_digest(delivery->value, delivery->time);
    if (contradicts(&unpacker->tail, delivery->offset, digest) ||
        contradicts(&unpacker->published, delivery->offset, digest))
        return zd_fail_topic_lost(err);
    if (delivery->offset < unpacker->tail.next)
        return true;

    zd_parcel parcel = zd_parcel_open(delivery->value);
    if (parcel.format == 0 && zd_throttle_allows(&throttle, 2))
        zd_log(ZD_WARNING, "passed over %s[%d]@%" PRId64 ", which zipperd did not write",
               delivery->topic, delivery->partition, delivery->offset);
    bool ok =
        parcel.format == 0 || (parcel.format > ZD_PARCEL_FORMAT
                                   ? zd_fail(err, "a newer release wrote it; upgrade this node")
                                   : unpack(unpacker, &parcel, err));
    if (!ok)
        return zd_fail_within(err, "cannot apply %s[%d]@%" PRId64, delivery->topic,
                              delivery->partition, delivery->offset);
    unpacker->tail.next = delivery->offset + 1;
    unpacker->tail.last_digest = digest;
    unpacker->time = delivery->time;
    bool full = zd_writes_size(unpacker->writes) >= write_bytes;
    unpacker->more_follows |= parcel.more_follows || full;
    return !full || zd_unpacker_apply(unpacker, err);
}
