/* Writes and adopts journals. A journal holds the staged parts, each preceded by its length and its
 * XXH3 hash. An empty part marks the end. */
#include "rocks.h"

enum { header_bytes = sizeof(uint32_t) + sizeof(uint64_t) };
static const size_t part_bytes_max = 256 * ZD_MIB;

static bool write_part(zd_upload *upload, zd_slice part, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf header = {0};
    zd_put_u32(&header, (uint32_t)part.len);
    zd_put_u64(&header, zd_hash(part, 0));
    return zd_upload_write(upload, zd_buf_slice(&header), err) &&
           zd_upload_write(upload, part, err);
}

bool zd_store_write_journal(zd_store *store, zd_storage *storage, const char *path, zd_error *err)
{
    zd_upload *upload = zd_storage_create(storage, path, ZD_PUT_REPLACE | ZD_PUT_DURABLE, err);
    bool ok = upload != NULL;
    ZD_SCOPED(zd_range_close) zd_range parts = zd_space_open(store, NULL, ZD_STAGED);
    ZD_RANGE_EACH (&parts)
        ok = ok && write_part(upload, parts.value, err);
    return zd_upload_end(
        upload, ok && zd_range_check(&parts, err) && write_part(upload, zd_slice_of(""), err), err);
}

bool zd_write_empty_journal(zd_storage *storage, const char *path, zd_error *err)
{
    zd_upload *upload = zd_storage_create(storage, path, ZD_PUT_REPLACE | ZD_PUT_DURABLE, err);
    return zd_upload_end(upload, upload != NULL && write_part(upload, zd_slice_of(""), err), err);
}

/* It reads ahead, since most journals are small and each read may be a request. */
typedef struct {
    zd_storage *storage;
    const char *path;
    uint64_t offset; /* of the end of the window */
    zd_buf window;
    size_t taken;
} journal_reader;

/* The result is short if the file is, and holds until the next call. */
static bool take_bytes(journal_reader *reader, size_t len, zd_slice *out, zd_error *err)
{
    zd_buf *window = &reader->window;
    size_t left = window->len - reader->taken;
    if (left < len) {
        if (left > 0)
            memmove(window->data, window->data + reader->taken, left);
        window->len = left;
        reader->taken = 0;
        if (!zd_storage_read(reader->storage, reader->path, reader->offset,
                             ZD_MAX(len - left, ZD_MIB), window, err))
            return false;
        reader->offset += window->len - left;
    }
    *out = zd_slice_from(zd_buf_slice(window), reader->taken);
    out->len = ZD_MIN(out->len, len);
    reader->taken += out->len;
    return true;
}

static bool read_part(journal_reader *reader, zd_slice *part, zd_error *err)
{
    if (!take_bytes(reader, header_bytes, part, err))
        return false;
    zd_scan header = zd_scan_of(*part);
    size_t len = zd_take_u32(&header);
    uint64_t checksum = zd_take_u64(&header);
    return take_bytes(reader, ZD_MIN(len, part_bytes_max), part, err) &&
           ((!header.broken && zd_hash(*part, 0) == checksum) ||
            zd_fail(err, "%s is damaged", reader->path));
}

static bool adopt_part(zd_store *store, zd_slice part, zd_error *err)
{
    ZD_LOCK(&store->lock);
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    ZD_SCOPED(zd_buf_free) zd_buf scratch = {0};
    for (zd_scan scan = zd_scan_of(part); !zd_scan_done(&scan);) {
        zd_pair update = zd_take_update(&scan);
        zd_mark_dirty(store, batch, update.key, &scratch);
        zd_rocks_place(store, batch, update);
    }
    return zd_rocks_write(store, batch, err);
}

bool zd_store_adopt_journal(zd_store *store, zd_storage *storage, const char *path, zd_error *err)
{
    journal_reader reader = {storage, .path = path};
    zd_slice part;
    bool ok = read_part(&reader, &part, err);
    while (ok && part.len > 0)
        ok = adopt_part(store, part, err) && read_part(&reader, &part, err);
    zd_buf_free(&reader.window);
    return ok;
}
