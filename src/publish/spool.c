/* Stores the parts of streams in memory up to a budget, and the rest in a temporary file. */
#include "zipperd/publish/spool.h"

#include "zipperd/base/file.h"
#include "zipperd/base/thread.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Large enough for efficient I/O, and small enough for each stream and reader to hold one. */
static const size_t part_bytes = 64 * ZD_KIB;
static const size_t huge_bytes = ZD_MIB;

zd_spool zd_spool_new(const char *folder, size_t budget)
{
    return (zd_spool){
        .folder = folder, .budget = budget, .lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1};
}

void zd_spool_free(zd_spool *spool)
{
    zd_arena_free(&spool->memory);
    zd_fd_close(&spool->fd);
    spool->file_bytes = 0;
}

static bool spill(zd_spool *spool, zd_slice part, zd_error *err)
{
    /* A file that never has a name can't outlast a kill, but not every file system has those. */
    if (spool->fd < 0)
        spool->fd = open(spool->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (spool->fd < 0) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/spool-XXXXXX", spool->folder);
        spool->fd = mkostemp(path, O_CLOEXEC);
        if (spool->fd < 0 || unlink(path) != 0)
            return zd_fail_errno(err, "cannot make a temporary file in %s", spool->folder);
    }
    spool->file_bytes += part.len;
    return zd_write_all(spool->fd, part) ||
           zd_fail_errno(err, "cannot write a temporary file in %s", spool->folder);
}

static bool store_tail(zd_stream *stream, zd_spool *spool, zd_error *err)
{
    zd_slice part = zd_buf_slice(&stream->tail);
    if (part.len == 0)
        return true;
    stream->tail.len = 0;
    ZD_LOCK(&spool->lock);
    zd_extent *extent = ZD_PUSH(stream->parts, (zd_extent){NULL, spool->file_bytes, part.len});
    if (spool->memory.used + part.len > spool->budget)
        return spill(spool, part, err);
    extent->data = zd_arena_copy(&spool->memory, part.data, part.len);
    return true;
}

/* Writes a huge record straight to the file, to avoid copying it into the stream's tail. */
static bool store_huge(zd_stream *stream, zd_spool *spool, zd_slice record, zd_error *err)
{
    char bytes[ZD_LONG_BYTES_MAX];
    zd_slice length = {bytes, (size_t)(zd_write_long(bytes, (int64_t)record.len) - bytes)};
    ZD_LOCK(&spool->lock);
    ZD_PUSH(stream->parts, (zd_extent){NULL, spool->file_bytes, length.len + record.len});
    return spill(spool, length, err) && spill(spool, record, err);
}

bool zd_stream_append(zd_stream *stream, zd_spool *spool, zd_slice record, zd_error *err)
{
    if (stream->tail.len + record.len > part_bytes && !store_tail(stream, spool, err))
        return false;
    if (record.len > huge_bytes)
        return store_huge(stream, spool, record, err);
    zd_put_sized(&stream->tail, record);
    return true;
}

bool zd_stream_freeze(zd_stream *stream, zd_spool *spool, zd_error *err)
{
    bool ok = store_tail(stream, spool, err);
    zd_buf_free(&stream->tail);
    return ok;
}

void zd_stream_join(zd_stream *stream, const zd_stream *more)
{
    ZD_EACH (part, more->parts)
        ZD_PUSH(stream->parts, *part);
}

void zd_stream_free(zd_stream *stream)
{
    free(stream->parts.items);
    zd_buf_free(&stream->tail);
    *stream = (zd_stream){0};
}

static bool read_part(zd_stream_reader *reader, zd_extent extent, zd_error *err)
{
    if (extent.data == NULL) {
        char *bytes = zd_buf_reserve(&reader->part, extent.len);
        if (!zd_read_at(reader->spool->fd, bytes, extent.len, (off_t)extent.offset))
            return zd_fail_errno(err, "cannot read a temporary file in %s", reader->spool->folder);
        extent.data = bytes;
    }
    reader->scan = zd_scan_of((zd_slice){extent.data, extent.len});
    return true;
}

bool zd_stream_next(zd_stream_reader *reader, zd_slice *record, zd_error *err)
{
    const zd_stream *stream = reader->stream;
    if (zd_scan_done(&reader->scan) && reader->next_part < stream->parts.count) {
        if (!read_part(reader, stream->parts.items[reader->next_part++], err))
            return false;
    } else if (zd_scan_done(&reader->scan) && reader->next_part++ == stream->parts.count) {
        reader->scan = zd_scan_of(zd_buf_slice(&stream->tail));
    }
    *record = zd_scan_done(&reader->scan) ? (zd_slice){0} : zd_take_sized(&reader->scan);
    return true;
}

void zd_stream_reader_free(zd_stream_reader *reader)
{
    zd_buf_free(&reader->part);
}
