#include "shuffle_batch.h"

#include "zipperd/base/clock.h"
#include "zipperd/commit_log/complete.h"

static const char magic[] = "zd";

/* The kind byte of an item is its own `kind`. These are the other two kinds of entry. */
enum { marker_kind = 'm', load_kind = 'l' };

enum {
    first_checked_format = 3,
    checksum_start = 3,
    checksum_end = checksum_start + sizeof(uint64_t)
};

void zd_shuffle_batch_start(zd_buf *batch, uint64_t revision, bool more_follows)
{
    zd_buf_set(batch, zd_slice_of(magic));
    zd_put_byte(batch, ZD_SHUFFLE_FORMAT);
    zd_put_u64(batch, 0);
    zd_put_long(batch, (int64_t)revision);
    zd_put_byte(batch, more_follows);
}

void zd_shuffle_batch_seal(zd_buf *batch)
{
    uint64_t checksum = htobe64(zd_hash(zd_slice_from(zd_buf_slice(batch), checksum_end), 0));
    memcpy(batch->data + checksum_start, &checksum, sizeof checksum);
}

static bool has_checksum(zd_slice message)
{
    zd_scan scan = zd_scan_of(message);
    zd_take(&scan, checksum_start);
    uint64_t checksum = zd_take_u64(&scan);
    return !scan.broken && checksum == zd_hash(zd_scan_rest(&scan), 0);
}

void zd_shuffle_batch_put_item(zd_buf *batch, const zd_item *item)
{
    zd_put_byte(batch, item->kind);
    zd_put_sized(batch, item->key);
    zd_put_sized(batch, item->value);
}

static void put_table_and_time(zd_buf *batch, int kind, uint32_t table_id, int64_t logged)
{
    zd_put_byte(batch, kind);
    zd_put_u32(batch, table_id);
    zd_put_long(batch, logged);
}

void zd_shuffle_batch_put_load(zd_buf *batch, uint32_t table_id, int64_t logged)
{
    put_table_and_time(batch, load_kind, table_id, logged);
}

void zd_shuffle_batch_put_marker(zd_buf *batch, const zd_cursor *cursor, int64_t marked_before)
{
    put_table_and_time(batch, marker_kind, cursor->table_id, cursor->logged);
    zd_put_c_string(batch, cursor->topic);
    zd_put_u32(batch, (uint32_t)cursor->partition);
    zd_put_u64(batch, cursor->source);
    zd_put_long(batch, cursor->next);
    zd_put_long(batch, cursor->last);
    zd_put_u64(batch, cursor->last_digest);
    zd_put_long(batch, marked_before);
}

zd_shuffle_batch zd_shuffle_batch_open(zd_slice message)
{
    zd_shuffle_batch batch = {.entries = zd_scan_of(message)};
    if (zd_slice_is(zd_take(&batch.entries, strlen(magic)), magic))
        batch.format = zd_take_byte(&batch.entries);
    /* With a right checksum, it is a batch whose first bytes are damaged. */
    bool is_checked = has_checksum(message);
    if (batch.format <= ZD_SHUFFLE_FORMAT && is_checked != (batch.format >= first_checked_format)) {
        batch.format = ZD_SHUFFLE_FORMAT;
        zd_scan_break(&batch.entries);
    } else if (is_checked) {
        zd_take_u64(&batch.entries);
        batch.revision = (uint64_t)zd_take_long(&batch.entries);
    }
    batch.more_follows = zd_take_byte(&batch.entries);
    return batch;
}

static void take_marker(zd_scan *scan, zd_shuffle_entry *marker)
{
    zd_cursor *cursor = &marker->cursor;
    cursor->topic = zd_take_c_string(scan);
    cursor->partition = (int32_t)zd_take_u32(scan);
    cursor->source = zd_take_u64(scan);
    cursor->next = zd_take_long(scan);
    cursor->last = zd_take_long(scan);
    cursor->last_digest = zd_take_u64(scan);
    marker->marked_before = zd_take_long(scan);
}

bool zd_shuffle_batch_next(zd_shuffle_batch *batch, zd_shuffle_entry *out)
{
    zd_scan *scan = &batch->entries;
    if (zd_scan_done(scan))
        return false;
    uint8_t kind = zd_take_byte(scan);
    if (kind < ZD_ITEM_KINDS) {
        out->kind = ZD_SHUFFLE_ITEM;
        out->item.kind = kind;
        out->item.key = zd_take_sized(scan);
        out->item.value = zd_take_sized(scan);
        if (!zd_item_has_valid_key(&out->item))
            zd_scan_break(scan);
        return !scan->broken;
    }
    out->kind = kind == marker_kind ? ZD_SHUFFLE_OFFSET_MARKER : ZD_SHUFFLE_LOAD;
    out->cursor.table_id = zd_take_u32(scan);
    out->cursor.logged = zd_take_long(scan);
    if (kind == marker_kind)
        take_marker(scan, out);
    else if (kind != load_kind)
        zd_scan_break(scan);
    return !scan->broken;
}

/* Returns whether the offset map has the markers that came before this one. */
static bool marker_follows(const zd_shuffle_entry *marker, const zd_offset_map *offset_map)
{
    const zd_cursor *known = zd_offset_map_find(offset_map, &marker->cursor);
    if (known == NULL || known->source < marker->cursor.source)
        return marker->marked_before <= 0;
    return known->source > marker->cursor.source || known->next >= marker->marked_before;
}

static bool is_valid(const zd_shuffle_target *target, const zd_item *item)
{
    zd_shard_range shards = zd_shards_of_item(target->router, item);
    zd_change change;
    if (shards.first == shards.end ||
        (target->shard >= 0 && (target->shard < shards.first || target->shard >= shards.end)))
        return false;
    return item->kind != ZD_ITEM_CHANGE ||
           (zd_item_read_change(item, &change) &&
            change.layout < zd_router_table(target->router, zd_item_table(item))->layouts);
}

/* A process that was outdated may have sent more for a table that a rebuild has replaced. */
static bool is_of_forgotten_table(const zd_router *router, const zd_shuffle_entry *entry)
{
    bool is_item = entry->kind == ZD_SHUFFLE_ITEM;
    if (is_item && entry->item.kind == ZD_ITEM_DEAD_LETTER)
        return false;
    const zd_stored_table *table =
        zd_router_table(router, is_item ? zd_item_table(&entry->item) : entry->cursor.table_id);
    return table != NULL && table->layouts == 0;
}

bool zd_shuffle_batch_take(zd_shuffle_batch *batch, const zd_shuffle_target *target,
                           zd_shuffle_entry *out)
{
    do {
        if (batch->format == 0 || batch->format > ZD_SHUFFLE_FORMAT ||
            !zd_shuffle_batch_next(batch, out))
            return false;
    } while (is_of_forgotten_table(target->router, out));
    if (out->kind == ZD_SHUFFLE_ITEM) {
        if (!is_valid(target, &out->item) || !zd_writes_add_item(target->writes, &out->item))
            zd_scan_break(&batch->entries);
        return !batch->entries.broken;
    }
    /* The sender's clock may be wrong, or its release may have accepted later times. */
    if (zd_is_in_future(out->cursor.logged, zd_now()))
        out->cursor.logged = 0;
    if (out->kind == ZD_SHUFFLE_OFFSET_MARKER && !marker_follows(out, target->markers))
        out->kind = ZD_SHUFFLE_GAP;
    if (out->kind == ZD_SHUFFLE_OFFSET_MARKER)
        out->cursor = *zd_offset_map_note(target->markers, &out->cursor);
    return true;
}

bool zd_shuffle_batch_check(const zd_shuffle_batch *batch, zd_error *err)
{
    if (batch->format > ZD_SHUFFLE_FORMAT)
        return zd_fail(err, "a newer release wrote it; upgrade this node");
    return batch->format == 0 || !batch->entries.broken ||
           zd_fail_as(err, ZD_ERROR_CORRUPT,
                      "it is damaged; stop the nodes and run `zipperd reshard --force`");
}

uint64_t zd_shuffle_batch_digest(zd_slice message, int64_t time)
{
    return zd_hash((zd_slice){message.data, ZD_MIN(message.len, ZD_KIB)},
                   (uint64_t)time + message.len);
}

bool zd_fail_topic_lost(zd_error *err)
{
    return zd_fail(err,
                   "Kafka has lost some messages of the internal topic; stop the nodes and run "
                   "`zipperd reshard --force`");
}
