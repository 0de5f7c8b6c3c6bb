/* Divides a manifest into segments, and writes those that have changed.
 *
 * A segment lists consecutive tables. It is split when it grows too large, and new tables join the
 * last one. Small tables share a segment, because a file for each would make the root large, and
 * would cost each reader a request for each table. */
#include "json_text.h"
#include "segments.h"
#include "table_entry.h"

#include "zipperd/base/thread.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

/* Up to this many tables, one file is about as cheap, and more releases can read it. */
enum { unsegmented_tables_max = 32 };
/* A table that is larger than this has a segment to itself. */
static const size_t segment_bytes_max = 16 * ZD_KIB;

typedef struct {
    zd_segment segment;
    zd_buf text;
} new_segment;

typedef struct {
    zd_storage *storage;
    const char *folder;
    const zd_manifest *previous;
    zd_manifest *next;
    ZD_LIST(new_segment) unwritten;
} segment_writer;

/* Returns `old` if it has this text, and otherwise a new segment. Takes the text. */
static zd_segment segment_with(segment_writer *writer, zd_segment old, zd_buf *text, size_t tables)
{
    zd_segment made = {writer->next->number, zd_random(), zd_hash(zd_buf_slice(text), 0), tables};
    if (old.commit != 0 && old.checksum == made.checksum) {
        zd_buf_free(text);
        return old;
    }
    ZD_PUSH(writer->unwritten, (new_segment){made, *text});
    *text = (zd_buf){0};
    return made;
}

static void end_table_segment(segment_writer *writer, zd_segment old, zd_buf *text, size_t tables)
{
    zd_end_list(text, "}\n");
    zd_segment segment = segment_with(writer, old, text, tables);
    ZD_PUSH(writer->next->table_segments, segment);
}

/* Puts the tables from `first` up to `end` into as few segments as will hold them. */
static void pack_tables(segment_writer *writer, zd_segment old, size_t first, size_t end)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    for (size_t i = first; i < end; i++) {
        zd_table_listing *table = &writer->next->tables.items[i];
        zd_buf *entry = &table->memory->printed;
        if (entry->len == 0)
            zd_table_entry_print(entry, table, false);
        if (i > first && text.len + entry->len > segment_bytes_max) {
            end_table_segment(writer, old, &text, i - first);
            first = i;
        }
        if (i == first)
            zd_put_byte(&text, '{');
        zd_put(&text, zd_buf_slice(entry));
        if (entry->len > segment_bytes_max)
            zd_buf_free(entry);
    }
    end_table_segment(writer, old, &text, end - first);
}

static bool are_unedited(const segment_writer *writer, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        if (writer->next->tables.items[i].memory->revision !=
            writer->previous->tables.items[i].memory->revision)
            return false;
    return true;
}

static void divide_tables(segment_writer *writer)
{
    const zd_segments *olds = &writer->previous->table_segments;
    size_t first = 0, count = writer->next->tables.count;
    ZD_EACH (old, *olds) {
        size_t end = old == &olds->items[olds->count - 1] ? count : first + old->tables;
        if (end == first + old->tables && are_unedited(writer, first, end))
            ZD_PUSH(writer->next->table_segments, *old);
        else
            pack_tables(writer, *old, first, end);
        first = end;
    }
    if (first < count)
        pack_tables(writer, (zd_segment){0}, first, count);
}

static bool has_same_partitions(const zd_ingested *a, const zd_ingested *b)
{
    bool same = a->offsets.count == b->offsets.count;
    for (size_t i = 0; same && i < a->offsets.count; i++) {
        const zd_table_offset *one = &a->offsets.items[i], *other = &b->offsets.items[i];
        same = one->cursor.source == other->cursor.source &&
               one->cursor.partition == other->cursor.partition &&
               strcmp(one->cursor.topic, other->cursor.topic) == 0 &&
               strcmp(one->table, other->table) == 0;
    }
    return same;
}

static zd_segment partition_segment(segment_writer *writer)
{
    const zd_ingested *ingested = &writer->next->ingested;
    zd_segment old = writer->previous->partition_segment;
    if (ingested->offsets.count == 0)
        return (zd_segment){0};
    if (old.commit != 0 && has_same_partitions(&writer->previous->ingested, ingested))
        return old;
    ZD_SCOPED(zd_document_free) json_t *list = json_array();
    ZD_EACH (offset, ingested->offsets)
        json_array_append_new(list, json_pack("[ssio]", offset->table, offset->cursor.topic,
                                              offset->cursor.partition,
                                              zd_document_hex(offset->cursor.source)));
    zd_buf text = {0};
    zd_document_print(&text, list, JSON_COMPACT);
    zd_put_byte(&text, '\n');
    return segment_with(writer, old, &text, 0);
}

static bool put_segment(void *context, size_t index, zd_error *err)
{
    const segment_writer *writer = context;
    const new_segment *made = &writer->unwritten.items[index];
    ZD_SCOPED(zd_text_free) char *path = zd_segment_path(writer->folder, made->segment);
    return zd_storage_put(writer->storage, path, zd_buf_slice(&made->text), 0, err);
}

static bool sync_new_segments(const segment_writer *writer, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names paths = {0};
    ZD_EACH (made, writer->unwritten)
        ZD_PUSH(paths, zd_segment_path(writer->folder, made->segment));
    if (paths.count == 0)
        return true;
    const char *path = paths.items[0];
    ZD_PUSH(paths, zd_folder_of(path));
    return zd_storage_sync(writer->storage, &paths, err);
}

bool zd_segments_write(zd_storage *storage, const char *folder, const zd_manifest *previous,
                       zd_manifest *next, zd_error *err)
{
    next->table_segments.count = 0;
    next->partition_segment = (zd_segment){0};
    if (next->tables.count <= unsegmented_tables_max)
        return true;
    assert(next->tables.count >= previous->tables.count);
    segment_writer writer = {storage, folder, previous, .next = next};
    divide_tables(&writer);
    next->partition_segment = partition_segment(&writer);
    bool ok = zd_run_parallel(writer.unwritten.count, zd_storage_threads(writer.unwritten.count),
                              put_segment, &writer, err) &&
              sync_new_segments(&writer, err);
    ZD_EACH (made, writer.unwritten)
        zd_buf_free(&made->text);
    free(writer.unwritten.items);
    if (!ok)
        zd_segments_discard(storage, folder, next);
    return ok;
}

void zd_segments_discard(zd_storage *storage, const char *folder, const zd_manifest *manifest)
{
    zd_error ignored; /* no manifest uses them, so a leftover only wastes space */
    zd_segments used = zd_segments_of(manifest);
    ZD_EACH (segment, used) {
        ZD_SCOPED(zd_text_free) char *path = zd_segment_path(folder, *segment);
        if (segment->commit == manifest->number)
            zd_storage_queue_removal(storage, path, NULL, &ignored);
    }
    free(used.items);
}

static void print_reference(zd_buf *out, zd_segment segment)
{
    ZD_SCOPED(zd_text_free) char *path = zd_segment_path("", segment);
    zd_buf_printf(out, "{\"name\":\"%s\",\"xxh3\":\"%016" PRIx64 "\"}", basename(path),
                  segment.checksum);
}

/* Tables that share a watermark are mostly next to each other, so each run is printed once. */
static void print_watermarks(zd_buf *out, const zd_manifest *manifest)
{
    zd_put(out, zd_slice_of(",\"watermarks_ms\":["));
    for (size_t first = 0, end = 0; first < manifest->tables.count; first = end) {
        int64_t watermark = manifest->tables.items[first].watermark;
        while (end < manifest->tables.count && manifest->tables.items[end].watermark == watermark)
            end++;
        if (watermark == ZD_NO_WATERMARK)
            zd_buf_printf(out, "[%zu,null],", end - first);
        else
            zd_buf_printf(out, "[%zu,%" PRId64 "],", end - first, watermark / ZD_MILLISECOND);
    }
    zd_end_list(out, "]");
}

/* With a thousand offsets, printf would take most of the time that printing a root takes. */
static void print_offset(zd_buf *out, int64_t offset)
{
    char text[sizeof "-9223372036854775808,"], *end = text + sizeof text, *at = end;
    uint64_t rest = offset < 0 ? -(uint64_t)offset : (uint64_t)offset;
    *--at = ',';
    do
        *--at = (char)('0' + rest % 10);
    while ((rest /= 10) > 0);
    if (offset < 0)
        *--at = '-';
    zd_put(out, (zd_slice){at, (size_t)(end - at)});
}

static void print_offsets(zd_buf *out, const zd_ingested *ingested)
{
    zd_put(out, zd_slice_of(",\"offsets\":["));
    ZD_EACH (offset, ingested->offsets) {
        const zd_cursor *cursor = &offset->cursor;
        if (ingested->has_log)
            zd_buf_printf(out, "[%" PRId64 ",%" PRId64 ",\"%016" PRIx64 "\"],", cursor->next,
                          cursor->last, cursor->last_digest);
        else
            print_offset(out, cursor->next);
    }
    zd_end_list(out, "]");
}

void zd_segments_print(zd_buf *out, const zd_manifest *manifest)
{
    zd_put(out, zd_slice_of(",\"segments\":["));
    ZD_EACH (segment, manifest->table_segments) {
        print_reference(out, *segment);
        zd_put_byte(out, ',');
    }
    zd_end_list(out, "]");
    print_watermarks(out, manifest);
    if (manifest->partition_segment.commit == 0)
        return;
    zd_put(out, zd_slice_of(",\"partitions\":"));
    print_reference(out, manifest->partition_segment);
    print_offsets(out, &manifest->ingested);
}
