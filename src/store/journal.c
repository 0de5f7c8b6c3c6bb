/* Writes and adopts journals. A journal holds the staged parts, each preceded by its length and its
 * XXH3 hash. An empty part marks the end. */
#include "rocks.h"

#include "zipperd/file.h"

#include <fcntl.h>

enum { header_bytes = sizeof(uint32_t) + sizeof(uint64_t) };
static const size_t part_bytes_max = 256 * ZD_MIB;

static bool write_part(int fd, zd_slice part)
{
    ZD_SCOPED(zd_buf_free) zd_buf header = {0};
    zd_put_u32(&header, (uint32_t)part.len);
    zd_put_u64(&header, zd_hash(part, 0));
    return zd_write_all(fd, zd_buf_slice(&header)) && zd_write_all(fd, part);
}

bool zd_store_write_journal(zd_store *store, const char *path, zd_error *err)
{
    int fd = zd_file_create(path, err);
    if (fd < 0)
        return false;
    ZD_SCOPED(zd_range_close) zd_range parts = zd_space_open(store, NULL, ZD_STAGED);
    bool written = true;
    ZD_RANGE_EACH (&parts)
        written = written && write_part(fd, parts.value);
    if (written && write_part(fd, zd_slice_of("")))
        return zd_file_finish(fd, path, err) && zd_range_check(&parts, err);
    zd_fail_errno(err, "cannot write %s", path);
    zd_fd_close(&fd);
    return false;
}

static bool read_part(int fd, const char *path, off_t *offset, zd_buf *part, zd_error *err)
{
    char header[header_bytes];
    if (!zd_read_at(fd, header, sizeof header, *offset))
        return zd_fail_errno(err, "cannot read %s", path);
    zd_scan scan = zd_scan_of((zd_slice){header, sizeof header});
    size_t len = zd_take_u32(&scan);
    len = ZD_MIN(len, part_bytes_max);
    part->len = 0;
    if (!zd_read_at(fd, zd_buf_reserve(part, len), len, *offset + header_bytes))
        return zd_fail_errno(err, "cannot read %s", path);
    part->len = len;
    *offset += (off_t)(header_bytes + len);
    return zd_hash(zd_buf_slice(part), 0) == zd_take_u64(&scan) ||
           zd_fail(err, "%s is damaged", path);
}

static bool adopt_part(zd_store *store, zd_slice part, zd_error *err)
{
    ZD_LOCK(&store->lock);
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    ZD_SCOPED(zd_buf_free) zd_buf scratch = {0};
    for (zd_scan scan = zd_scan_of(part); !zd_scan_done(&scan);) {
        zd_pair update = zd_take_update(&scan);
        zd_mark_dirty(store, batch, update.key, &scratch);
        zd_rocks_put(store, batch, ZD_CHAINS_FAMILY, update.key, update.value);
    }
    return zd_rocks_write(store, batch, err);
}

bool zd_store_adopt_journal(zd_store *store, const char *path, zd_error *err)
{
    ZD_SCOPED(zd_fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return zd_fail_errno(err, "cannot open %s", path);
    ZD_SCOPED(zd_buf_free) zd_buf part = {0};
    for (off_t offset = 0; read_part(fd, path, &offset, &part, err);) {
        if (part.len == 0)
            return true;
        if (!adopt_part(store, zd_buf_slice(&part), err))
            return false;
    }
    return false;
}
