/* Collects writes in memory. */
#include "writes.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

zd_writes *zd_writes_new(void)
{
    return zd_alloc(1, sizeof(zd_writes));
}

void zd_writes_release(zd_writes *writes)
{
    zd_buf_free(&writes->changes);
    zd_buf_free(&writes->sizes);
    zd_buf_free(&writes->whole_tables);
    zd_buf_free(&writes->letters.bytes);
    zd_buf_free(&writes->rest);
}

void zd_writes_free(zd_writes *writes)
{
    if (writes != NULL)
        zd_writes_release(writes);
    free(writes);
}

void zd_writes_clear(zd_writes *writes)
{
    writes->changes.len = writes->sizes.len = writes->whole_tables.len = writes->letters.bytes.len =
        writes->rest.len = 0;
}

size_t zd_writes_size(const zd_writes *writes)
{
    return writes->changes.len + writes->letters.bytes.len + writes->rest.len;
}

bool zd_writes_have_changes(const zd_writes *writes)
{
    return writes->changes.len + writes->whole_tables.len > 0;
}

bool zd_writes_have_table_events(const zd_writes *writes)
{
    ZD_PAIR_EACH (at, writes->rest)
        if (*zd_pair_at(at).key.data == ZD_TABLE_EVENTS)
            return true;
    return false;
}

void zd_writes_reserve(zd_writes *writes, size_t bytes)
{
    char *room = zd_buf_reserve(&writes->changes, bytes);
    /* This is only a hint. Huge pages avoid most of the sort's TLB misses. */
    size_t past_page = (uintptr_t)room % (size_t)getpagesize();
    (void)madvise(room - past_page, bytes + past_page, MADV_HUGEPAGE);
}

void zd_writes_append(zd_writes *writes, const zd_writes *more)
{
    zd_put(&writes->changes, zd_buf_slice(&more->changes));
    zd_put(&writes->sizes, zd_buf_slice(&more->sizes));
    zd_put(&writes->whole_tables, zd_buf_slice(&more->whole_tables));
    zd_put(&writes->letters.bytes, zd_buf_slice(&more->letters.bytes));
    zd_put(&writes->rest, zd_buf_slice(&more->rest));
}

static size_t start_entry(zd_buf *out)
{
    zd_buf_reserve(out, sizeof(zd_entry_header));
    return out->len += sizeof(zd_entry_header);
}

static void end_entry(zd_buf *out, size_t key_at, size_t value_at)
{
    zd_entry_header header = {(uint32_t)(value_at - key_at), (uint32_t)(out->len - value_at)};
    memcpy(out->data + key_at - sizeof header, &header, sizeof header);
}

void zd_put_entry(zd_buf *out, zd_slice key, zd_slice value)
{
    size_t key_at = start_entry(out);
    zd_put(out, key);
    zd_put(out, value);
    end_entry(out, key_at, key_at + key.len);
}

static void end_with_change(zd_buf *out, size_t key_at, const zd_change *change)
{
    zd_change_put_tag(out, change);
    size_t value_at = out->len;
    zd_change_put_record(out, change);
    end_entry(out, key_at, value_at);
}

void zd_writes_add_change(zd_writes *writes, uint32_t table_id, zd_slice key,
                          const zd_change *change)
{
    size_t key_at = start_entry(&writes->changes);
    zd_put_u32(&writes->changes, table_id);
    zd_put(&writes->changes, key);
    end_with_change(&writes->changes, key_at, change);
    zd_put_u32(&writes->sizes, (uint32_t)(sizeof(zd_entry_header) + writes->changes.len - key_at));
}

void zd_writes_add_table_event(zd_writes *writes, uint32_t table_id, const zd_change *event,
                               bool marks_all_dirty)
{
    if (marks_all_dirty)
        zd_put_u32(&writes->whole_tables, table_id);
    size_t key_at = start_entry(&writes->rest);
    zd_put_byte(&writes->rest, ZD_TABLE_EVENTS);
    zd_put_u32(&writes->rest, table_id);
    end_with_change(&writes->rest, key_at, event);
}

void zd_writes_filter(zd_writes *writes, zd_change_filter *keeps, void *context)
{
    size_t kept_bytes = 0, count = writes->sizes.len / sizeof(uint32_t);
    const char *at = writes->changes.data;
    for (writes->sizes.len = 0; count > 0; count--) {
        zd_pair pair = zd_pair_at(at);
        size_t size = (size_t)(pair.value.data + pair.value.len - at);
        zd_scan chain = zd_scan_of(zd_chain_key(pair.key));
        uint32_t table_id = zd_take_u32(&chain);
        zd_change change;
        /* A damaged change is kept, so that the flush reports it. */
        if (!zd_change_read(zd_suffix_of(pair.key), pair.value, &change) ||
            keeps(context, table_id, zd_scan_rest(&chain), &change)) {
            memmove(writes->changes.data + kept_bytes, at, size);
            kept_bytes += size;
            zd_put_u32(&writes->sizes, (uint32_t)size);
        }
        at += size;
    }
    writes->changes.len = kept_bytes;
}

void zd_writes_filter_letters(zd_writes *writes, zd_letter_filter *filter, void *context)
{
    zd_dead_letter_queue_filter(&writes->letters, filter, context);
}

void zd_writes_set_cursor(zd_writes *writes, const zd_cursor *cursor)
{
    size_t key_at = start_entry(&writes->rest);
    zd_cursor_put_key(&writes->rest, cursor);
    size_t value_at = writes->rest.len;
    zd_cursor_put_value(&writes->rest, cursor);
    end_entry(&writes->rest, key_at, value_at);
}

void zd_writes_dead_letter(zd_writes *writes, zd_dead_letter_action action,
                           const zd_dead_letter *letter)
{
    zd_dead_letter_enqueue(&writes->letters, action, letter);
}

void zd_mark_dirty(zd_store *store, rocksdb_writebatch_t *batch, zd_slice table_and_key,
                   zd_buf *scratch)
{
    uint64_t digest = zd_hash(table_and_key, store->epoch);
    uint64_t *recent = &store->recent[digest % ZD_RECENT_KEYS];
    if (*recent == digest)
        return;
    *recent = digest;
    scratch->len = 0;
    zd_put_u64(scratch, store->epoch);
    zd_put(scratch, table_and_key);
    zd_rocks_put(store, batch, ZD_DIRTY_FAMILY, zd_buf_slice(scratch), zd_slice_of(""));
}
