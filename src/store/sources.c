/* Stores source numbers, each table's offset in each partition, and the times of its loads. */
#include "rocks.h"

#include <stdlib.h>

/* A file's source number is its serial number. A partition's source number is the sign bit, then
 * the partition, then the serial number. */
uint64_t zd_partition_source(int32_t partition, uint64_t serial)
{
    return ZD_SIGN_BIT | (uint64_t)partition << 32 | serial;
}

static uint64_t next_serial(zd_store *store, rocksdb_writebatch_t *batch, const char *name)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    zd_put_u64(zd_key_in(&key, ZD_SOURCES), store->next_source);
    zd_rocks_put(store, batch, ZD_DEFAULT_FAMILY, zd_buf_slice(&key), zd_slice_of(name));
    return store->next_source++;
}

bool zd_store_new_file_source(zd_store *store, const char *name, uint64_t *source, zd_error *err)
{
    ZD_LOCK(&store->lock);
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    *source = next_serial(store, batch, name);
    return zd_rocks_write(store, batch, err);
}

static void put_partition(zd_buf *key, const char *topic, int32_t partition)
{
    zd_put_u32(key, (uint32_t)partition);
    zd_put(key, zd_slice_of(topic));
}

/* *source is 0 if the partition has none. */
static bool read_source(zd_store *store, zd_slice key, uint64_t *source, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf value = {0};
    bool found;
    if (!zd_rocks_get(store, key, &value, &found, err))
        return false;
    zd_scan scan = zd_scan_of(zd_buf_slice(&value));
    *source = zd_take_u64(&scan);
    return !found || !scan.broken || zd_rocks_damaged(store, "source number", err);
}

static bool drop_cursors(zd_store *store, rocksdb_writebatch_t *batch, zd_slice partition,
                         zd_error *err)
{
    ZD_SCOPED(zd_range_close) zd_range cursors = zd_space_open(store, NULL, ZD_CURSORS);
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    ZD_RANGE_EACH (&cursors) {
        zd_scan scan = zd_scan_of(cursors.key);
        zd_take_u32(&scan); /* the table */
        zd_put(zd_key_in(&key, ZD_CURSORS), cursors.key);
        if (zd_slice_equal(zd_scan_rest(&scan), partition))
            zd_rocks_delete(store, batch, zd_buf_slice(&key));
    }
    return zd_range_check(&cursors, err);
}

bool zd_store_partition_source(zd_store *store, const char *topic, int32_t partition,
                               bool new_incarnation, uint64_t *source, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, value = {0};
    put_partition(zd_key_in(&key, ZD_PARTITIONS), topic, partition);
    /* The first read is done without the lock, which a stalled write may hold. */
    if (!read_source(store, zd_buf_slice(&key), source, err))
        return false;
    if (*source != 0 && !new_incarnation)
        return true;
    ZD_LOCK(&store->lock);
    if (!read_source(store, zd_buf_slice(&key), source, err))
        return false;
    if (*source != 0 && !new_incarnation)
        return true;

    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    if (new_incarnation && !drop_cursors(store, batch, zd_slice_from(zd_buf_slice(&key), 1), err))
        return false;
    ZD_SCOPED(zd_text_free) char *name = zd_format("%s[%d]", topic, partition);
    *source = zd_partition_source(partition, next_serial(store, batch, name));
    zd_put_u64(&value, *source);
    zd_rocks_put(store, batch, ZD_DEFAULT_FAMILY, zd_buf_slice(&key), zd_buf_slice(&value));
    return zd_rocks_write(store, batch, err);
}

bool zd_store_export_sources(zd_store *store, zd_source_numbers *out, zd_error *err)
{
    ZD_SCOPED(zd_range_close) zd_range range = zd_space_open(store, NULL, ZD_PARTITIONS);
    ZD_RANGE_EACH (&range) {
        zd_scan key = zd_scan_of(range.key), value = zd_scan_of(range.value);
        int32_t partition = (int32_t)zd_take_u32(&key);
        ZD_SCOPED(zd_text_free) char *topic = zd_format("%.*s", ZD_SHOW(zd_scan_rest(&key)));
        zd_offset_map_note(
            &out->partitions,
            &(zd_cursor){.partition = partition, .topic = topic, .source = zd_take_u64(&value)});
    }
    ZD_LOCK(&store->lock);
    out->last_serial = store->next_source - 1;
    return zd_range_check(&range, err);
}

bool zd_store_import_sources(zd_store *store, const zd_source_numbers *sources, zd_error *err)
{
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, value = {0};
    ZD_EACH (known, sources->partitions.cursors) {
        put_partition(zd_key_in(&key, ZD_PARTITIONS), known->topic, known->partition);
        value.len = 0;
        zd_put_u64(&value, known->source);
        zd_rocks_put(store, batch, ZD_DEFAULT_FAMILY, zd_buf_slice(&key), zd_buf_slice(&value));
    }
    ZD_LOCK(&store->lock);
    store->next_source = sources->last_serial;
    next_serial(store, batch, "the last that was imported");
    return zd_rocks_write(store, batch, err);
}

void zd_cursor_put_key(zd_buf *out, const zd_cursor *cursor)
{
    zd_put_byte(out, ZD_CURSORS);
    zd_put_u32(out, cursor->table_id);
    put_partition(out, cursor->topic, cursor->partition);
}

void zd_cursor_put_value(zd_buf *out, const zd_cursor *cursor)
{
    zd_put_u64(out, cursor->source);
    zd_put_long(out, cursor->next);
    zd_put_long(out, cursor->last);
    zd_put_u64(out, cursor->last_digest);
    zd_put_long(out, cursor->logged);
}

static bool read_cursor_value(zd_slice value, zd_cursor *cursor)
{
    zd_scan scan = zd_scan_of(value);
    cursor->source = zd_take_u64(&scan);
    cursor->next = zd_take_long(&scan);
    cursor->last = zd_take_long(&scan);
    cursor->last_digest = zd_take_u64(&scan);
    cursor->logged = zd_take_long(&scan);
    return !scan.broken;
}

bool zd_cursor_read(zd_slice key, zd_slice value, zd_arena *topics, zd_cursor *out)
{
    zd_scan scan = zd_scan_of(key);
    *out = (zd_cursor){.table_id = zd_take_u32(&scan)};
    out->partition = (int32_t)zd_take_u32(&scan);
    out->topic = zd_arena_copy(topics, scan.at, zd_scan_rest(&scan).len);
    return read_cursor_value(value, out);
}

bool zd_store_read_cursor(zd_store *store, zd_cursor *cursor, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, value = {0};
    zd_cursor_put_key(&key, cursor);
    bool found;
    zd_cursor stored = *cursor;
    if (!zd_rocks_get(store, zd_buf_slice(&key), &value, &found, err))
        return false;
    if (found && !read_cursor_value(zd_buf_slice(&value), &stored))
        return zd_rocks_damaged(store, "offset", err);
    cursor->next = cursor->last = -1;
    cursor->logged = 0;
    if (found && stored.source == cursor->source)
        *cursor = stored;
    return true;
}

bool zd_view_cursors(zd_view *view, zd_offset_map *out, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena topics = {0};
    ZD_SCOPED(zd_range_close)
    zd_range range = zd_space_open(view->store, view->snapshot, ZD_CURSORS);
    ZD_RANGE_EACH (&range) {
        zd_cursor cursor;
        if (!zd_cursor_read(range.key, range.value, &topics, &cursor))
            return zd_rocks_damaged(view->store, "offset", err);
        zd_offset_map_note(out, &cursor);
    }
    return zd_range_check(&range, err);
}

bool zd_store_cursors(zd_store *store, zd_offset_map *out, zd_error *err)
{
    return zd_view_cursors(&(zd_view){.store = store}, out, err);
}

static char *load_document(uint32_t table_id)
{
    return zd_format("loaded/%u", table_id);
}

bool zd_view_load_time(zd_view *view, uint32_t table_id, int64_t *logged, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = load_document(table_id);
    ZD_SCOPED(zd_document_free) json_t *loaded = NULL;
    bool ok = zd_view_get(view, name, &loaded, err);
    *logged = zd_member_long(loaded, "logged");
    return ok;
}

bool zd_store_load_time(zd_store *store, uint32_t table_id, int64_t *logged, zd_error *err)
{
    return zd_view_load_time(&(zd_view){.store = store}, table_id, logged, err);
}

bool zd_store_set_load_time(zd_store *store, uint32_t table_id, int64_t logged, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = load_document(table_id);
    ZD_SCOPED(zd_document_free) json_t *loaded = json_pack("{sI}", "logged", (json_int_t)logged);
    return zd_store_put(store, name, loaded, err);
}
