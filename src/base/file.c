/* Operations on local files and folders, whose errors name the path. */
#include "zipperd/base/file.h"

#include "zipperd/base/thread.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

void zd_names_free(zd_names *names)
{
    ZD_EACH (name, *names)
        free(*name);
    free(names->items);
    *names = (zd_names){0};
}

void zd_fd_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

bool zd_write_all(int fd, zd_slice bytes)
{
    while (bytes.len > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data, bytes.len));
        if (written < 0)
            return false;
        bytes = zd_slice_from(bytes, (size_t)written);
    }
    return true;
}

bool zd_read_at(int fd, void *out, size_t len, off_t offset)
{
    for (size_t done = 0; done < len;) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(fd, (char *)out + done, len - done, offset + (off_t)done));
        if (got == 0)
            errno = EIO;
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

bool zd_file_exists(const char *path)
{
    return access(path, F_OK) == 0 || errno != ENOENT;
}

bool zd_file_read(const char *path, zd_buf *out, zd_error *err)
{
    ZD_SCOPED(zd_fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return zd_fail_errno(err, "cannot open %s", path);
    for (;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, zd_buf_reserve(out, 64 * ZD_KIB), 64 * ZD_KIB));
        if (got <= 0)
            return got == 0 || zd_fail_errno(err, "cannot read %s", path);
        out->len += (size_t)got;
    }
}

int zd_file_create(const char *path, zd_error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        zd_fail_errno(err, "cannot create %s", path);
    return fd;
}

bool zd_file_close(int fd, const char *path, zd_error *err)
{
    return close(fd) == 0 || zd_fail_errno(err, "cannot close %s", path);
}

bool zd_file_finish(int fd, const char *path, zd_error *err)
{
    bool synced = fsync(fd) == 0 || zd_fail_errno(err, "cannot sync %s", path);
    return close(fd) == 0 ? synced : synced && zd_fail_errno(err, "cannot close %s", path);
}

bool zd_file_write(const char *path, zd_slice contents, zd_error *err)
{
    int fd = zd_file_create(path, err);
    if (fd < 0)
        return false;
    if (zd_write_all(fd, contents))
        return zd_file_finish(fd, path, err);
    zd_fail_errno(err, "cannot write %s", path);
    close(fd);
    return false;
}

bool zd_file_rename(const char *from, const char *to, zd_error *err)
{
    return rename(from, to) == 0 || zd_fail_errno(err, "cannot rename %s to %s", from, to);
}

bool zd_file_remove(const char *path, zd_error *err)
{
    return unlink(path) == 0 || errno == ENOENT || zd_fail_errno(err, "cannot remove %s", path);
}

bool zd_file_lock(const char *path, int *fd, const char *if_locked, zd_error *err)
{
    *fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*fd >= 0 && flock(*fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        zd_fail_as(err, ZD_ERROR_LOCKED, "%s", if_locked);
    else
        zd_fail_errno(err, "cannot lock %s", path);
    zd_fd_close(fd);
    return false;
}

void zd_raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static bool sync_path(const char *path, int flags, zd_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | flags);
    return fd < 0 ? zd_fail_errno(err, "cannot open %s", path) : zd_file_finish(fd, path, err);
}

static bool sync_one(void *paths, size_t index, zd_error *err)
{
    return sync_path(((char **)paths)[index], 0, err);
}

bool zd_sync_all(const zd_names *paths, zd_error *err)
{
    enum { threads_max = 8 };
    return zd_run_parallel(paths->count, threads_max, sync_one, paths->items, err);
}

bool zd_folder_sync(const char *path, zd_error *err)
{
    return sync_path(path, O_DIRECTORY, err);
}

static bool is_nonempty_folder(const char *path)
{
    /* Most file systems count each subfolder as a link, which spares reading a large folder. */
    struct stat facts;
    if (stat(path, &facts) != 0 || !S_ISDIR(facts.st_mode))
        return false;
    if (facts.st_nlink > 2)
        return true;
    DIR *folder = opendir(path);
    if (folder == NULL)
        return false;
    int entries = 0;
    while (entries <= 2 && readdir(folder) != NULL)
        entries++;
    closedir(folder);
    return entries > 2; /* "." and ".." */
}

char *zd_folder_of(const char *path)
{
    return zd_format("%.*s", (int)(strrchr(path, '/') - path), path);
}

bool zd_folder_make(const char *path, zd_error *err)
{
    /* An existing folder may not be durable, since a crash or an error may have come between mkdir
     * and sync. But a non-empty folder is durable, since nothing is put into a folder until both
     * are done. */
    if (is_nonempty_folder(path))
        return true;
    ZD_SCOPED(zd_text_free) char *copy = zd_format("%s", path);
    const char *parent = dirname(copy);
    if (strcmp(parent, path) != 0 && !zd_folder_make(parent, err))
        return false;
    if (mkdir(path, 0777) != 0 && errno != EEXIST)
        return zd_fail_errno(err, "cannot make the folder %s", path);
    /* An unreadable parent cannot be synced, and zipperd did not create it. */
    return access(parent, R_OK) != 0 || zd_folder_sync(parent, err);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void zd_names_sort(zd_names *names)
{
    ZD_SORT(*names, compare_names);
}

bool zd_folder_list(const char *path, zd_names *out, zd_error *err)
{
    char *roots[] = {(char *)path, NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    if (walk == NULL)
        return zd_fail_errno(err, "cannot list %s", path);

    bool ok = true;
    for (const FTSENT *entry; ok && (entry = fts_read(walk)) != NULL;) {
        if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
            errno = entry->fts_errno;
            ok = errno == ENOENT || zd_fail_errno(err, "cannot list %s", entry->fts_path);
        } else if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP && entry->fts_level > 0) {
            ZD_PUSH(*out, zd_format("%s", entry->fts_path + strlen(path) + 1));
        }
    }
    ok = ok && (errno == 0 || zd_fail_errno(err, "cannot list %s", path));
    fts_close(walk);
    zd_names_sort(out);
    return ok;
}

bool zd_folder_entries(const char *path, zd_names *out, zd_error *err)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort);
    if (count < 0)
        return errno == ENOENT || zd_fail_errno(err, "cannot list %s", path);
    for (int i = 0; i < count; i++) {
        if (strcmp(entries[i]->d_name, ".") != 0 && strcmp(entries[i]->d_name, "..") != 0)
            ZD_PUSH(*out, zd_format("%s", entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    (void)status, (void)kind, (void)position;
    return remove(path) != 0 && errno != ENOENT;
}

bool zd_folder_remove(const char *path, zd_error *err)
{
    enum { open_folders_max = 16 };
    return nftw(path, remove_entry, open_folders_max, FTW_DEPTH | FTW_PHYS) == 0 ||
           errno == ENOENT || zd_fail_errno(err, "cannot remove %s", path);
}
