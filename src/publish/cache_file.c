/* Frames the blocks of a cache file. Each checksum is seeded with the one before it, and the first
 * with the file's name. An empty block ends the file. So no block can be lost or misplaced
 * unnoticed. */
#include "cache_file.h"

#include <stdlib.h>

static const size_t io_bytes = 256 * ZD_KIB;
enum { header_bytes = sizeof(uint32_t) + sizeof(uint64_t) };

/* The name of a stored file has a random part, so no two have the same. */
static char *path_of(const zd_config *config, const char *stored)
{
    return zd_format("%s/cache/%s.index", config->state_dir, basename(stored));
}

static uint64_t seed_of(const char *stored)
{
    return zd_hash(zd_slice_of(basename(stored)), 0);
}

bool zd_cache_create(zd_cache_writer *writer, const zd_config *config, const char *stored,
                     zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = path_of(config, stored);
    *writer = (zd_cache_writer){zd_storage_create(zd_local_storage(), path, 0, err),
                                .seed = seed_of(stored)};
    return writer->upload != NULL;
}

bool zd_cache_append(zd_cache_writer *writer, zd_slice block, zd_error *err)
{
    writer->seed = zd_hash(block, writer->seed);
    zd_put_u32(&writer->unwritten, (uint32_t)block.len);
    zd_put_u64(&writer->unwritten, writer->seed);
    zd_put(&writer->unwritten, block);
    if (writer->unwritten.len < io_bytes && block.len > 0)
        return true;
    zd_slice bytes = zd_buf_slice(&writer->unwritten);
    writer->unwritten.len = 0;
    return zd_upload_write(writer->upload, bytes, err);
}

bool zd_cache_finish(zd_cache_writer *writer, zd_error *err)
{
    bool ok = zd_upload_end(writer->upload, zd_cache_append(writer, zd_slice_of(""), err), err);
    writer->upload = NULL;
    zd_cache_abandon(writer);
    return ok;
}

void zd_cache_abandon(zd_cache_writer *writer)
{
    zd_upload_end(writer->upload, false, NULL);
    zd_buf_free(&writer->unwritten);
    *writer = (zd_cache_writer){0};
}

zd_cache_reader zd_cache_open(const zd_config *config, const char *stored)
{
    return (zd_cache_reader){path_of(config, stored), .seed = seed_of(stored)};
}

bool zd_cache_fail_damaged(const zd_cache_reader *reader, zd_error *err)
{
    return zd_fail_as(err, ZD_ERROR_CORRUPT, "%s is damaged", reader->path);
}

static bool take(zd_cache_reader *reader, size_t len, zd_slice *out, zd_error *err)
{
    zd_buf *window = &reader->window;
    while (window->len - reader->consumed < len) {
        size_t kept = window->len - reader->consumed;
        if (kept > 0)
            memmove(window->data, window->data + reader->consumed, kept);
        window->len = kept;
        reader->consumed = 0;
        if (!zd_storage_read(zd_local_storage(), reader->path, reader->offset, io_bytes, window,
                             err))
            return false;
        if (window->len == kept)
            return zd_cache_fail_damaged(reader, err);
        reader->offset += window->len - kept;
    }
    *out = (zd_slice){zd_buf_slice(window).data + reader->consumed, len};
    reader->consumed += len;
    return true;
}

bool zd_cache_next(zd_cache_reader *reader, zd_slice *block, zd_error *err)
{
    zd_slice header;
    if (!take(reader, header_bytes, &header, err))
        return false;
    zd_scan scan = zd_scan_of(header);
    uint32_t len = zd_take_u32(&scan);
    uint64_t checksum = zd_take_u64(&scan);
    if (!take(reader, len, block, err))
        return false;
    reader->seed = zd_hash(*block, reader->seed);
    return reader->seed == checksum || zd_cache_fail_damaged(reader, err);
}

void zd_cache_close(zd_cache_reader *reader)
{
    free(reader->path);
    zd_buf_free(&reader->window);
}

bool zd_cache_remove(const zd_config *config, const char *stored, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = path_of(config, stored);
    return zd_storage_remove(zd_local_storage(), path, err);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

bool zd_cache_prune(const zd_config *config, const zd_manifest *manifest, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/cache", config->state_dir);
    ZD_SCOPED(zd_names_free) zd_names present = {0}, needed = {0};
    if (!zd_storage_entries(zd_local_storage(), folder, &present, err))
        return false;
    ZD_EACH (table, manifest->tables)
        for (int output = 0; present.count > 0 && output < ZD_OUTPUTS; output++)
            ZD_EACH (file, table->outputs[output].files)
                ZD_PUSH(needed, path_of(config, file->path));
    ZD_SORT(needed, compare_texts);
    ZD_EACH (name, present) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, *name);
        bool is_needed = needed.count > 0 && bsearch(&path, needed.items, needed.count,
                                                     sizeof(char *), compare_texts) != NULL;
        if (!is_needed && !zd_storage_remove(zd_local_storage(), path, err))
            return false;
    }
    return true;
}
