#include "parcel.h"

static const char magic[] = "zd";

/* An item's kind is its own. */
enum { mark_kind = 'm', load_kind = 'l' };

void zd_parcel_start(zd_buf *parcel, bool more_follows)
{
    zd_buf_set(parcel, zd_slice_of(magic));
    zd_put_byte(parcel, ZD_PARCEL_FORMAT);
    zd_put_byte(parcel, more_follows);
}

void zd_parcel_put_item(zd_buf *parcel, const zd_item *item)
{
    zd_put_byte(parcel, item->kind);
    zd_put_sized(parcel, item->key);
    zd_put_sized(parcel, item->value);
}

static void put_table_and_time(zd_buf *parcel, int kind, uint32_t table_id, int64_t logged)
{
    zd_put_byte(parcel, kind);
    zd_put_u32(parcel, table_id);
    zd_put_long(parcel, logged);
}

void zd_parcel_put_load(zd_buf *parcel, uint32_t table_id, int64_t logged)
{
    put_table_and_time(parcel, load_kind, table_id, logged);
}

void zd_parcel_put_mark(zd_buf *parcel, const zd_cursor *cursor, int64_t marked_before)
{
    put_table_and_time(parcel, mark_kind, cursor->table_id, cursor->logged);
    /* With its NUL, so that a reader can point at it. */
    zd_put_sized(parcel, (zd_slice){cursor->topic, strlen(cursor->topic) + 1});
    zd_put_u32(parcel, (uint32_t)cursor->partition);
    zd_put_u64(parcel, cursor->source);
    zd_put_long(parcel, cursor->next);
    zd_put_long(parcel, cursor->last);
    zd_put_u64(parcel, cursor->last_digest);
    zd_put_long(parcel, marked_before);
}

zd_parcel zd_parcel_open(zd_slice message)
{
    zd_parcel parcel = {.entries = zd_scan_of(message)};
    if (zd_slice_is(zd_take(&parcel.entries, strlen(magic)), magic)) {
        parcel.format = zd_take_byte(&parcel.entries);
        parcel.more_follows = zd_take_byte(&parcel.entries);
    }
    return parcel;
}

static void take_mark(zd_scan *scan, zd_parcel_entry *mark)
{
    zd_cursor *cursor = &mark->cursor;
    zd_slice topic = zd_take_sized(scan);
    if (topic.len == 0 || topic.data[topic.len - 1] != '\0')
        zd_scan_break(scan);
    cursor->topic = topic.data;
    cursor->partition = (int32_t)zd_take_u32(scan);
    cursor->source = zd_take_u64(scan);
    cursor->next = zd_take_long(scan);
    cursor->last = zd_take_long(scan);
    cursor->last_digest = zd_take_u64(scan);
    mark->marked_before = zd_take_long(scan);
}

bool zd_parcel_next(zd_parcel *parcel, zd_parcel_entry *out)
{
    zd_scan *scan = &parcel->entries;
    if (zd_scan_done(scan))
        return false;
    uint8_t kind = zd_take_byte(scan);
    if (kind < ZD_ITEM_KINDS) {
        out->kind = ZD_PARCEL_ITEM;
        out->item.kind = kind;
        out->item.key = zd_take_sized(scan);
        out->item.value = zd_take_sized(scan);
        return !scan->broken;
    }
    out->kind = kind == mark_kind ? ZD_PARCEL_MARK : ZD_PARCEL_LOAD;
    out->cursor.table_id = zd_take_u32(scan);
    out->cursor.logged = zd_take_long(scan);
    if (kind == mark_kind)
        take_mark(scan, out);
    else if (kind != load_kind)
        zd_scan_break(scan);
    return !scan->broken;
}

bool zd_mark_follows(const zd_parcel_entry *mark, const zd_book *book)
{
    const zd_cursor *known = zd_book_find(book, &mark->cursor);
    if (known == NULL || known->source < mark->cursor.source)
        return mark->marked_before <= 0;
    return known->source > mark->cursor.source || known->next >= mark->marked_before;
}

uint64_t zd_parcel_digest(zd_slice message, int64_t time)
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
