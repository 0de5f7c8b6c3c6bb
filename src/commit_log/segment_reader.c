/* Reads the segments that a root names, and joins them with its offsets and watermarks. */
#include "json_text.h"
#include "segments.h"
#include "table_entry.h"

#include "zipperd/base/thread.h"

#include <stdlib.h>

typedef struct {
    zd_segment_reader *reader;
    zd_segments segments;
    pthread_mutex_t lock; /* guards the reader's documents */
} fetching;

static json_t *document_of(const zd_segment_reader *reader, zd_segment segment)
{
    ZD_SCOPED(zd_text_free) char *path = zd_segment_path("", segment);
    return json_object_get(reader->documents, basename(path));
}

static bool fetch_segment(void *context, size_t index, zd_error *err)
{
    fetching *work = context;
    zd_segment_reader *reader = work->reader;
    zd_segment segment = work->segments.items[index];
    ZD_SCOPED(zd_text_free) char *path = zd_segment_path(reader->folder, segment);
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    json_t *document = zd_segment_get(reader->storage, reader->folder, segment, &text, err)
                           ? zd_document_parse(zd_buf_slice(&text), path, err)
                           : NULL;
    if (document == NULL)
        return false;
    ZD_LOCK(&work->lock);
    json_object_set_new(reader->documents, basename(path), document);
    return true;
}

static bool fetch_missing(zd_segment_reader *reader, const zd_manifest *manifest, zd_error *err)
{
    if (reader->documents == NULL)
        reader->documents = json_object();
    fetching work = {reader, zd_segments_of(manifest), PTHREAD_MUTEX_INITIALIZER};
    size_t missing = 0;
    ZD_EACH (segment, work.segments)
        if (document_of(reader, *segment) == NULL)
            work.segments.items[missing++] = *segment;
    bool ok = zd_run_parallel(missing, zd_storage_threads(missing), fetch_segment, &work, err);
    free(work.segments.items);
    return ok;
}

static bool read_reference(const json_t *reference, zd_segment *out)
{
    bool ok = zd_segment_named(zd_member_text(reference, "name"), out);
    out->checksum = zd_member_hex(reference, "xxh3");
    return ok;
}

static bool read_references(const json_t *root, zd_manifest *out)
{
    size_t index;
    const json_t *reference;
    json_array_foreach (json_object_get(root, "segments"), index, reference)
        if (!read_reference(reference, ZD_PUSH(out->table_segments, (zd_segment){0})))
            return false;
    reference = json_object_get(root, "partitions");
    return zd_has_segments(out) &&
           (reference == NULL || read_reference(reference, &out->partition_segment));
}

static bool read_tables(const zd_segment_reader *reader, zd_manifest *out)
{
    ZD_EACH (segment, out->table_segments) {
        json_t *entries = document_of(reader, *segment);
        segment->tables = json_object_size(entries);
        if (segment->tables == 0 || !zd_table_entries_read(entries, out))
            return false;
    }
    return true;
}

static bool read_watermarks(const json_t *runs, zd_manifest *out)
{
    size_t index, done = 0;
    json_t *run, *time;
    json_array_foreach (runs, index, run) {
        json_int_t count;
        int64_t watermark = ZD_NO_WATERMARK;
        if (json_unpack(run, "[Io]", &count, &time) != 0 ||
            (size_t)count > out->tables.count - done ||
            !(json_is_null(time) ||
              (json_is_integer(time) && zd_instant_from_json(time, &watermark))))
            return false;
        while (count-- > 0)
            out->tables.items[done++].watermark = watermark;
    }
    return done == out->tables.count;
}

static bool read_offset(json_t *partition, json_t *offset, zd_ingested *out)
{
    const char *table;
    zd_cursor cursor = {0};
    json_t *source, *digest = NULL;
    json_int_t next, last = 0;
    if (json_unpack(partition, "[ssio]", &table, &cursor.topic, &cursor.partition, &source) != 0 ||
        (out->has_log ? json_unpack(offset, "[IIo]", &next, &last, &digest)
                      : json_unpack(offset, "I", &next)) != 0)
        return false;
    cursor.source = zd_document_unhex(source);
    cursor.next = next;
    cursor.last = last;
    cursor.last_digest = zd_document_unhex(digest);
    zd_ingested_add(out, table, &cursor);
    return true;
}

static bool read_offsets(const zd_segment_reader *reader, const json_t *offsets, zd_manifest *out)
{
    const json_t *partitions = document_of(reader, out->partition_segment);
    size_t index;
    json_t *partition;
    json_array_foreach (partitions, index, partition)
        if (!read_offset(partition, json_array_get(offsets, index), &out->ingested))
            return false;
    zd_ingested_sort(&out->ingested);
    return json_array_size(partitions) == json_array_size(offsets);
}

bool zd_segments_read(zd_segment_reader *reader, const char *path, const json_t *root,
                      zd_manifest *out, zd_error *err)
{
    if (!read_references(root, out))
        return zd_fail(err, "%s is damaged", path);
    if (!fetch_missing(reader, out, err))
        return zd_fail_within(err, "cannot read a segment of the manifest %s", path);
    return (read_tables(reader, out) &&
            read_watermarks(json_object_get(root, "watermarks_ms"), out) &&
            read_offsets(reader, json_object_get(root, "offsets"), out)) ||
           zd_fail(err, "%s is damaged", path);
}

void zd_segment_reader_free(zd_segment_reader *reader)
{
    zd_document_free(&reader->documents);
}
