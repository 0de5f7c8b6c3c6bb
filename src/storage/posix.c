/* The storage driver for local file systems and NFS.
 *
 * An atomic put writes a temporary file, and then renames or links it into place. */
#include "driver.h"

#include "zipperd/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Another process removes a folder when it deletes the last file in it, and may do so just after
 * this process has made the folder. */
enum { folder_tries_max = 16 };

typedef struct {
    int fd;
    char *written; /* the path of the temporary file, or of the file itself */
} open_file;

static bool make_folder(zd_storage *storage, const char *folder, zd_error *err)
{
    (void)storage;
    return zd_folder_make(folder, err);
}

typedef bool naming_step(const char *from, const char *to, void *context, zd_error *err);

/* Makes the folder of `to`, and then runs the step that gives a file that name. */
static bool in_folder(naming_step *step, const char *from, const char *to, void *context,
                      zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_folder_of(to);
    for (int tries = 1; tries <= folder_tries_max; tries++) {
        if (zd_folder_make(folder, err) && step(from, to, context, err))
            return true;
        if (err->kind != ZD_ERROR_NOT_FOUND)
            break;
    }
    return false;
}

static bool create_step(const char *from, const char *to, void *fd, zd_error *err)
{
    (void)from;
    return (*(int *)fd = zd_file_create(to, err)) >= 0;
}

static bool create(zd_upload *upload, zd_error *err)
{
    open_file *file = upload->state = zd_alloc(1, sizeof *file);
    file->written =
        zd_is_atomic(upload) ? zd_temporary_path(upload->path) : zd_format("%s", upload->path);
    if (in_folder(create_step, NULL, file->written, &file->fd, err))
        return true;
    free(file->written);
    free(file);
    return false;
}

static bool write_bytes(zd_upload *upload, zd_slice bytes, zd_error *err)
{
    const open_file *file = upload->state;
    return zd_write_all(file->fd, bytes) || zd_fail_errno(err, "cannot write %s", upload->path);
}

static bool stat_file(zd_storage *storage, const char *path, zd_file_info *out, zd_error *err)
{
    (void)storage;
    struct stat facts;
    if (stat(path, &facts) != 0)
        return zd_fail_errno(err, "cannot look up %s", path);
    *out = (zd_file_info){
        (uint64_t)facts.st_size, facts.st_ctime * ZD_SECOND,
        zd_hash((zd_slice){(char *)&facts.st_ino, sizeof facts.st_ino}, facts.st_dev)};
    return true;
}

/* NFS can report a failure although the link was made, when the reply is lost. So after a failure,
 * this looks at what `to` is. */
static bool link_step(const char *from, const char *to, void *context, zd_error *err)
{
    (void)context;
    if (link(from, to) == 0)
        return true;
    int cause = errno;
    zd_file_info ours, found;
    bool is_taken = stat_file(NULL, from, &ours, err) && stat_file(NULL, to, &found, err);
    if (is_taken && found.link_id == ours.link_id)
        return true;
    errno = cause;
    zd_fail_errno(err, "cannot link %s to %s", from, to);
    if (is_taken)
        err->kind = ZD_ERROR_CONFLICT;
    return false;
}

/* When a rename replaces a file, ext4 first writes the new file to disk. An exchange avoids that
 * wait for a file that need not be durable. */
static bool rename_step(const char *from, const char *to, void *upload, zd_error *err)
{
    bool may_exchange = !(((zd_upload *)upload)->flags & ZD_PUT_SYNC);
    if (may_exchange && renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_EXCHANGE) == 0)
        return zd_file_remove(from, err);
    return rename(from, to) == 0 || zd_fail_errno(err, "cannot replace %s", to);
}

static bool link_if_absent(zd_upload *upload, const char *written, zd_error *err)
{
    if (in_folder(link_step, written, upload->path, NULL, err))
        return true;
    /* The link may have been made although its reply was lost. */
    if (err->kind != ZD_ERROR_CONFLICT)
        err->kind = ZD_ERROR_UNKNOWN_OUTCOME;
    return zd_fail_within(err, "cannot commit %s", upload->path);
}

/* The file has its name by now, so a failure here leaves the outcome open. */
static bool finish_put(const zd_upload *upload, const char *written, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_folder_of(upload->path);
    bool ok = (!(upload->flags & ZD_PUT_IF_ABSENT) || zd_file_remove(written, err)) &&
              (!(upload->flags & ZD_PUT_SYNC_NAME) || zd_folder_sync(folder, err));
    if (!ok)
        err->kind = ZD_ERROR_UNKNOWN_OUTCOME;
    return ok;
}

static bool end(zd_upload *upload, bool keep, zd_error *err)
{
    open_file *file = upload->state;
    if (!keep)
        close(file->fd);
    bool ok = keep && (upload->flags & ZD_PUT_SYNC ? zd_file_finish
                                                   : zd_file_close)(file->fd, upload->path, err);
    if (ok && upload->flags & ZD_PUT_REPLACE)
        ok = in_folder(rename_step, file->written, upload->path, upload, err);
    if (ok && upload->flags & ZD_PUT_IF_ABSENT)
        ok = link_if_absent(upload, file->written, err);
    if (!ok)
        unlink(file->written); /* nothing refers to it, so a leftover only wastes space */
    ok = ok && finish_put(upload, file->written, err);
    free(file->written);
    free(file);
    return ok;
}

static bool link_file(zd_storage *storage, const char *from, const char *to, zd_error *err)
{
    (void)storage;
    bool ok = in_folder(link_step, from, to, NULL, err) || err->kind == ZD_ERROR_CONFLICT;
    if (!ok && err->kind == ZD_ERROR_NOT_FOUND && zd_file_exists(from))
        err->kind = ZD_ERROR_IO;
    return ok;
}

static bool read_range(zd_storage *storage, const char *path, uint64_t offset, size_t len,
                       zd_buf *out, zd_error *err)
{
    (void)storage;
    ZD_SCOPED(zd_fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return zd_fail_errno(err, "cannot open %s", path);
    for (size_t done = 0; done < len;) {
        size_t wanted = ZD_MIN(len - done, len == SIZE_MAX ? 64 * ZD_KIB : ZD_MIB);
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(fd, zd_buf_reserve(out, wanted), wanted, (off_t)(offset + done)));
        if (got == 0)
            return true;
        if (got < 0) {
            zd_fail_errno(err, "cannot read %s", path);
            /* Other causes, such as a stale NFS handle, may pass. */
            if (errno == EIO || errno == EBADMSG || errno == EUCLEAN || errno == EISDIR)
                err->kind = ZD_ERROR_CORRUPT;
            return false;
        }
        out->len += (size_t)got;
        done += (size_t)got;
    }
    return true;
}

static bool list(zd_storage *storage, const char *folder, bool recursive, zd_names *out,
                 zd_error *err)
{
    (void)storage;
    return (recursive ? zd_folder_list : zd_folder_entries)(folder, out, err);
}

static bool remove_file(zd_storage *storage, const char *path, zd_error *err)
{
    (void)storage;
    return zd_file_remove(path, err);
}

static bool remove_all(zd_storage *storage, const char *folder, zd_error *err)
{
    (void)storage;
    return zd_folder_remove(folder, err);
}

static bool remove_if_empty(zd_storage *storage, const char *folder)
{
    (void)storage;
    return rmdir(folder) == 0 || errno == ENOENT;
}

/* Release 0.1.0 had other names for its temporary files, which this pattern matches too. */
static bool sweep(zd_storage *storage, const char *folder, int64_t before, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_folder_entries(folder, &names, err);
    ZD_EACH (name, names) {
        if (!ok || fnmatch("*[.-]????????????????.tmp", *name, 0) != 0)
            continue;
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, *name);
        zd_file_info info;
        if (stat_file(storage, path, &info, err) && info.changed < before)
            ok = zd_file_remove(path, err);
    }
    return ok;
}

static bool exchange(const char *a, const char *b, bool *done, zd_error *err)
{
    *done = renameat2(AT_FDCWD, a, AT_FDCWD, b, RENAME_EXCHANGE) == 0;
    /* NFS lacks RENAME_EXCHANGE. */
    return *done || errno == EINVAL || zd_fail_errno(err, "cannot swap %s and %s", a, b);
}

static bool lock_file(zd_lock *lock, const char *path, const char *if_locked, zd_error *err)
{
    int fd;
    bool ok = zd_file_lock(path, &fd, if_locked, err);
    lock->handle = fd;
    return ok;
}

static void unlock_file(zd_lock *lock)
{
    close((int)lock->handle);
}

static const zd_storage_driver driver = {
    .create = create,
    .write = write_bytes,
    .end = end,
    .read = read_range,
    .stat = stat_file,
    .list = list,
    .remove = remove_file,
    .remove_all = remove_all,
    .make_folder = make_folder,
    .sync = zd_sync_all,
    .link = link_file,
    .sweep = sweep,
    .remove_if_empty = remove_if_empty,
    .exchange = exchange,
    .lock = lock_file,
    .unlock = unlock_file,
};

zd_storage *zd_local_storage(void)
{
    static zd_storage local = {.driver = &driver};
    return &local;
}
