/* The part of the storage interface that is the same for every driver. */
#include "driver.h"

#include "zipperd/base/thread.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

zd_storage *zd_storage_new(const zd_storage_driver *driver, void *state)
{
    zd_storage *storage = zd_alloc(1, sizeof *storage);
    *storage = (zd_storage){driver, state};
    return storage;
}

bool zd_storage_is_remote(const zd_storage *storage)
{
    return storage->driver->is_remote;
}

bool zd_storage_is_settled(zd_storage *storage)
{
    return storage->driver->is_settled == NULL || storage->driver->is_settled(storage);
}

bool zd_fail_unconditional(const char *path, const char *fault, zd_error *err)
{
    return zd_fail(err,
                   "%.*s lacks conditional writes: it %s, so the tables would not be safe; "
                   "upgrade the store, or use another",
                   (int)(zd_location_split(path).path - path), path, fault);
}

static bool check_refuses_second_put(zd_storage *storage, const char *path, zd_error *err)
{
    if (!zd_storage_put(storage, path, zd_slice_of("second"), ZD_PUT_IF_ABSENT, err))
        return err->kind == ZD_ERROR_CONFLICT;
    return zd_fail_unconditional(path, "overwrote an object despite If-None-Match", err);
}

bool zd_storage_probe(zd_storage *storage, const char *folder, zd_error *err)
{
    if (!zd_storage_is_remote(storage))
        return true;
    ZD_SCOPED(zd_text_free)
    char *name = zd_format("%s/probe", folder), *path = zd_temporary_path(name);
    if (!zd_storage_put(storage, path, zd_slice_of("first"), ZD_PUT_IF_ABSENT, err))
        return false;
    bool ok = check_refuses_second_put(storage, path, err) &&
              (storage->driver->probe_replace == NULL ||
               storage->driver->probe_replace(storage, path, err));
    return zd_storage_remove(storage, path, ok ? err : &(zd_error){0}) && ok;
}

bool zd_storage_check_writable(zd_storage *storage, const char *folder, zd_error *err)
{
    /* A file system may keep a smaller file in its inode, which needs no free block. */
    static const char block[4096];
    ZD_SCOPED(zd_text_free)
    char *name = zd_format("%s/probe", folder), *path = zd_temporary_path(name);
    return zd_storage_put(storage, path, (zd_slice){block, sizeof block}, ZD_PUT_SYNC, err) &&
           zd_storage_remove(storage, path, err);
}

void zd_storage_free(zd_storage *storage)
{
    /* One that has no `free` lasts as long as the process. */
    if (storage == NULL || storage->driver->free == NULL)
        return;
    storage->driver->free(storage->state);
    free(storage);
}

void zd_storage_close(zd_storage **storage)
{
    zd_storage_free(*storage);
}

/* The leading dot hides the file from query engines. */
char *zd_temporary_path(const char *path)
{
    const char *name = basename(path);
    return zd_format("%.*s.%s.%016" PRIx64 ".tmp", (int)(name - path), path, name, zd_random());
}

bool zd_is_temporary(const char *path)
{
    return fnmatch(".*.????????????????.tmp", basename(path), 0) == 0;
}

static void upload_free(zd_upload *upload)
{
    free(upload->path);
    free(upload);
}

zd_upload *zd_storage_create(zd_storage *storage, const char *path, unsigned flags, zd_error *err)
{
    zd_upload *upload = zd_alloc(1, sizeof *upload);
    *upload = (zd_upload){storage, zd_format("%s", path), flags, NULL};
    if (storage->driver->create(upload, err))
        return upload;
    upload_free(upload);
    return NULL;
}

bool zd_upload_write(zd_upload *upload, zd_slice bytes, zd_error *err)
{
    return upload->storage->driver->write(upload, bytes, err);
}

bool zd_upload_end(zd_upload *upload, bool keep, zd_error *err)
{
    if (upload == NULL)
        return false;
    bool ok = upload->storage->driver->end(upload, keep, err);
    upload_free(upload);
    return ok;
}

bool zd_storage_put(zd_storage *storage, const char *path, zd_slice contents, unsigned flags,
                    zd_error *err)
{
    zd_upload *upload = zd_storage_create(storage, path, flags, err);
    return upload != NULL && zd_upload_end(upload, zd_upload_write(upload, contents, err), err);
}

bool zd_storage_put_json(zd_storage *storage, const char *path, const json_t *document,
                         unsigned flags, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_document_print(&text, document, JSON_COMPACT);
    return zd_storage_put(storage, path, zd_buf_slice(&text), flags, err);
}

bool zd_storage_sync(zd_storage *storage, const zd_names *paths, zd_error *err)
{
    return storage->driver->sync == NULL || storage->driver->sync(paths, err);
}

size_t zd_storage_threads(size_t tasks)
{
    enum { tasks_per_thread = 8, threads_max = 8 };
    return ZD_MIN(1 + tasks / tasks_per_thread, threads_max);
}

bool zd_storage_sync_folder(zd_storage *storage, const char *folder, zd_error *err)
{
    return zd_storage_sync(storage, &(zd_names){(char **)&folder, 1, 0}, err);
}

bool zd_storage_copy(zd_storage *source, const char *from, zd_storage *target, const char *to,
                     unsigned flags, zd_error *err)
{
    size_t piece_bytes = zd_storage_read_bytes(source);
    ZD_SCOPED(zd_buf_free) zd_buf piece = {0};
    if (!zd_storage_read(source, from, 0, piece_bytes, &piece, err))
        return false;
    zd_upload *upload = zd_storage_create(target, to, flags, err);
    bool ok = upload != NULL && zd_upload_write(upload, zd_buf_slice(&piece), err);
    for (uint64_t offset = piece_bytes; ok && piece.len == piece_bytes; offset += piece_bytes) {
        piece.len = 0;
        ok = zd_storage_read(source, from, offset, piece_bytes, &piece, err) &&
             zd_upload_write(upload, zd_buf_slice(&piece), err);
    }
    return zd_upload_end(upload, ok, err);
}

bool zd_storage_link(zd_storage *storage, const char *from, const char *to, zd_error *err)
{
    if (storage->driver->link != NULL)
        return storage->driver->link(storage, from, to, err);
    return zd_storage_copy(storage, from, storage, to, ZD_PUT_REPLACE, err);
}

bool zd_storage_read(zd_storage *storage, const char *path, uint64_t offset, size_t len,
                     zd_buf *out, zd_error *err)
{
    return storage->driver->read(storage, path, offset, len, out, err);
}

size_t zd_storage_read_bytes(const zd_storage *storage)
{
    return zd_storage_is_remote(storage) ? 8 * ZD_MIB : ZD_MIB;
}

bool zd_storage_get(zd_storage *storage, const char *path, zd_buf *out, zd_error *err)
{
    return zd_storage_read(storage, path, 0, SIZE_MAX, out, err);
}

json_t *zd_storage_get_json(zd_storage *storage, const char *path, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    return zd_storage_get(storage, path, &text, err)
               ? zd_document_parse(zd_buf_slice(&text), path, err)
               : NULL;
}

bool zd_storage_stat(zd_storage *storage, const char *path, zd_file_info *out, zd_error *err)
{
    return storage->driver->stat(storage, path, out, err);
}

bool zd_storage_exists(zd_storage *storage, const char *path)
{
    zd_error err;
    return zd_storage_stat(storage, path, &(zd_file_info){0}, &err) ||
           err.kind != ZD_ERROR_NOT_FOUND;
}

bool zd_storage_list(zd_storage *storage, const char *folder, zd_names *out, zd_error *err)
{
    return storage->driver->list(storage, folder, true, out, err);
}

bool zd_storage_entries(zd_storage *storage, const char *folder, zd_names *out, zd_error *err)
{
    return storage->driver->list(storage, folder, false, out, err);
}

bool zd_storage_entries_after(zd_storage *storage, const char *folder, const char *name,
                              zd_names *out, zd_error *err)
{
    if (storage->driver->entries_after != NULL)
        return storage->driver->entries_after(storage, folder, name, out, err);
    ZD_SCOPED(zd_names_free) zd_names all = {0};
    bool ok = zd_storage_entries(storage, folder, &all, err);
    ZD_EACH (entry, all)
        if (strcmp(*entry, name) > 0)
            ZD_PUSH(*out, zd_format("%s", *entry));
    return ok;
}

bool zd_storage_remove(zd_storage *storage, const char *path, zd_error *err)
{
    return storage->driver->remove(storage, path, err);
}

bool zd_storage_remove_below(zd_storage *storage, const char *root, const char *path, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *full = zd_format("%s/%s", root, path);
    if (!zd_storage_remove(storage, full, err))
        return false;
    for (char *slash; (slash = strrchr(full, '/')) > full + strlen(root);) {
        *slash = '\0';
        if (!zd_storage_remove_if_empty(storage, full))
            break;
    }
    return true;
}

bool zd_storage_queue_removal(zd_storage *storage, const char *path, const char *root,
                              zd_error *err)
{
    if (storage->driver->queue_removal == NULL)
        return root ? zd_storage_remove_below(storage, root, path + strlen(root) + 1, err)
                    : zd_storage_remove(storage, path, err);
    storage->driver->queue_removal(storage, path);
    return true;
}

bool zd_storage_finish_removals(zd_storage *storage, zd_error *err)
{
    return storage->driver->finish_removals == NULL ||
           storage->driver->finish_removals(storage, err);
}

zd_names zd_storage_take_removals(zd_storage *storage)
{
    return storage->driver->take_removals ? storage->driver->take_removals(storage) : (zd_names){0};
}

bool zd_storage_remove_all(zd_storage *storage, const char *folder, zd_error *err)
{
    return storage->driver->remove_all(storage, folder, err);
}

bool zd_storage_sweep(zd_storage *storage, const char *folder, int64_t before, zd_error *err)
{
    return storage->driver->sweep == NULL || storage->driver->sweep(storage, folder, before, err);
}

bool zd_storage_make_folder(zd_storage *storage, const char *folder, zd_error *err)
{
    return storage->driver->make_folder(storage, folder, err);
}

bool zd_storage_remove_if_empty(zd_storage *storage, const char *folder)
{
    return storage->driver->remove_if_empty != NULL &&
           storage->driver->remove_if_empty(storage, folder);
}

bool zd_storage_exchange(zd_storage *storage, const char *a, const char *b, bool *done,
                         zd_error *err)
{
    *done = false;
    return storage->driver->exchange == NULL || storage->driver->exchange(a, b, done, err);
}

zd_lock *zd_storage_lock(zd_storage *storage, const char *path, const char *if_locked,
                         zd_error *err)
{
    zd_lock *lock = zd_alloc(1, sizeof *lock);
    lock->storage = storage;
    if (storage->driver->lock == NULL || storage->driver->lock(lock, path, if_locked, err))
        return lock;
    free(lock);
    return NULL;
}

void zd_lock_release(zd_lock **lock)
{
    if (*lock != NULL && (*lock)->storage->driver->unlock != NULL)
        (*lock)->storage->driver->unlock(*lock);
    free(*lock);
    *lock = NULL;
}
