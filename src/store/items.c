/* Converts writes to items and back. A "touch all" item marks every key of a table as dirty.
 *
 *   kind        key                     value
 *   change      as in its family        as in its family
 *   table event as in its family        as in its family
 *   dead letter the action, identity    the details with their size, then the message
 *   touch all   the table's id          nothing
 */
#include "writes.h"

enum { id_bytes = sizeof(uint32_t) };

static bool list_pair(const zd_item_sink *sink, int kind, zd_pair pair, zd_error *err)
{
    return sink->item(sink->context, &(zd_item){kind, pair.key, pair.value}, err);
}

static bool list_letters(const zd_writes *writes, const zd_item_sink *sink, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, value = {0};
    zd_queued_dead_letter letter = {0};
    for (zd_scan scan = zd_scan_of(zd_buf_slice(&writes->letters.bytes)); !zd_scan_done(&scan);) {
        zd_dead_letter_dequeue(&scan, &letter);
        key.len = value.len = 0;
        zd_put_byte(&key, letter.action);
        zd_put(&key, letter.id);
        zd_put_sized(&value, letter.details);
        zd_put(&value, letter.message);
        if (!list_pair(sink, ZD_ITEM_DEAD_LETTER,
                       (zd_pair){zd_buf_slice(&key), zd_buf_slice(&value)}, err))
            return false;
    }
    return true;
}

static void list_cursors(const zd_writes *writes, const zd_item_sink *sink)
{
    ZD_SCOPED(zd_arena_free) zd_arena topics = {0};
    ZD_PAIR_EACH (at, writes->rest) {
        zd_pair pair = zd_pair_at(at);
        zd_cursor cursor;
        if (*pair.key.data == ZD_CURSORS &&
            zd_cursor_read(zd_slice_from(pair.key, 1), pair.value, &topics, &cursor))
            sink->cursor(sink->context, &cursor);
    }
}

bool zd_writes_list(const zd_writes *writes, const zd_item_sink *sink, zd_error *err)
{
    ZD_PAIR_EACH (at, writes->changes)
        if (!list_pair(sink, ZD_ITEM_CHANGE, zd_pair_at(at), err))
            return false;
    ZD_PAIR_EACH (at, writes->rest)
        if (*zd_pair_at(at).key.data == ZD_TABLE_EVENTS &&
            !list_pair(sink, ZD_ITEM_TABLE_EVENT, zd_pair_at(at), err))
            return false;
    for (zd_scan ids = zd_scan_of(zd_buf_slice(&writes->whole_tables)); !zd_scan_done(&ids);)
        if (!list_pair(sink, ZD_ITEM_ALL_DIRTY, (zd_pair){.key = zd_take(&ids, id_bytes)}, err))
            return false;
    if (!list_letters(writes, sink, err))
        return false;
    if (sink->cursor != NULL)
        list_cursors(writes, sink);
    return true;
}

static bool add_letter(zd_writes *writes, const zd_item *item)
{
    zd_scan key = zd_scan_of(item->key), value = zd_scan_of(item->value);
    zd_queued_dead_letter letter = {.action = zd_take_byte(&key)};
    letter.id = zd_scan_rest(&key);
    letter.details = zd_take_sized(&value);
    letter.message = zd_scan_rest(&value);
    return !value.broken && zd_dead_letter_requeue(&writes->letters, &letter);
}

bool zd_item_has_valid_key(const zd_item *item)
{
    zd_slice key = item->key;
    switch (item->kind) {
    case ZD_ITEM_CHANGE:
        return key.len > id_bytes + ZD_CHANGE_TAG_BYTES;
    case ZD_ITEM_TABLE_EVENT:
        return key.len == 1 + id_bytes + ZD_CHANGE_TAG_BYTES && *key.data == ZD_TABLE_EVENTS;
    case ZD_ITEM_ALL_DIRTY:
        return key.len == id_bytes;
    default:
        return item->kind == ZD_ITEM_DEAD_LETTER && key.len > 1;
    }
}

bool zd_writes_add_item(zd_writes *writes, const zd_item *item)
{
    zd_slice key = item->key;
    if (!zd_item_has_valid_key(item))
        return false;
    if (item->kind == ZD_ITEM_DEAD_LETTER)
        return add_letter(writes, item);
    if (item->kind == ZD_ITEM_CHANGE) {
        zd_put_entry(&writes->changes, key, item->value);
        zd_put_u32(&writes->sizes, (uint32_t)(sizeof(zd_entry_header) + key.len + item->value.len));
    } else if (item->kind == ZD_ITEM_TABLE_EVENT) {
        zd_put_entry(&writes->rest, key, item->value);
    } else {
        zd_put(&writes->whole_tables, key);
    }
    return true;
}

zd_slice zd_item_subject(const zd_item *item)
{
    return item->kind == ZD_ITEM_CHANGE        ? zd_slice_from(zd_chain_key(item->key), id_bytes)
           : item->kind == ZD_ITEM_DEAD_LETTER ? zd_slice_from(item->key, 1)
                                               : (zd_slice){0};
}

bool zd_item_removes_dead_letter(const zd_item *item)
{
    return item->kind == ZD_ITEM_DEAD_LETTER && *item->key.data == ZD_DEAD_LETTER_REMOVE;
}

bool zd_item_read_change(const zd_item *item, zd_change *out)
{
    return zd_change_read(zd_suffix_of(item->key), item->value, out);
}

uint32_t zd_item_table(const zd_item *item)
{
    zd_scan key = zd_scan_of(zd_slice_from(item->key, item->kind == ZD_ITEM_TABLE_EVENT));
    return zd_take_u32(&key);
}

int64_t zd_item_log_time(const zd_item *item)
{
    zd_scan tag = zd_scan_of(zd_suffix_of(item->key));
    return (int64_t)(zd_take_u64(&tag) ^ ZD_SIGN_BIT);
}
