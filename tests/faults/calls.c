/* For LD_PRELOAD: the file functions of libc that zipperd and RocksDB call. See plan.h.
 * One that changes a file and is missing here shows up when disk_model.py compares notes. */
#include "plan.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static int finish(const operation *op, int result, const char *detail)
{
    operation_end(op, result >= 0, detail);
    return result;
}

int open(const char *file, int oflag, ...)
{
    va_list rest;
    va_start(rest, oflag);
    bool has_mode = (oflag & O_CREAT) || (oflag & O_TMPFILE) == O_TMPFILE;
    mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    operation op = oflag & O_CREAT ? operation_on_path("create", file, needs_space)
                                   : operation_on_path("open", file, needs_nothing);
    return finish(&op, op.fails ? -1 : REAL(open)(file, oflag, mode),
                  oflag & O_TRUNC ? "emptied" : "");
}

int close(int fd)
{
    /* Only a file that was written has anything to report.
     * Linux frees the descriptor regardless. */
    if ((fcntl(fd, F_GETFL) & O_ACCMODE) != O_WRONLY)
        return REAL(close)(fd);
    operation op = operation_on_fd("close", fd, may_need_space);
    int result = REAL(close)(fd);
    return finish(&op, op.fails ? -1 : result, "");
}

ssize_t read(int fd, void *buf, size_t nbytes)
{
    operation op = operation_on_fd("read", fd, needs_nothing);
    ssize_t got = op.fails ? -1 : REAL(read)(fd, buf, nbytes);
    operation_end(&op, got >= 0, "");
    return got;
}

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
    operation op = operation_on_fd("read", fd, needs_nothing);
    ssize_t got = op.fails ? -1 : REAL(pread)(fd, buf, nbytes, offset);
    operation_end(&op, got >= 0, "");
    return got;
}

/* RocksDB reads its log and its manifest this way. The brackets keep glibc's macro out. */
size_t(fread_unlocked)(void *ptr, size_t size, size_t n, FILE *stream)
{
    operation op = operation_on_fd("read", fileno(stream), needs_nothing);
    if (op.fails)
        stream->_flags |= _IO_ERR_SEEN;
    size_t got = op.fails ? 0 : REAL(fread_unlocked)(ptr, size, n, stream);
    operation_end(&op, !op.fails, "");
    return got;
}

ssize_t write(int fd, const void *buf, size_t n)
{
    operation op = operation_on_fd("write", fd, writes_bytes);
    ssize_t put = op.fails ? -1 : REAL(write)(fd, buf, op.is_short ? (n + 1) / 2 : n);
    operation_end_write(&op, op.watched && put >= 0 ? lseek(fd, 0, SEEK_CUR) - put : 0, buf, put);
    return put;
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    operation op = operation_on_fd("write", fd, writes_bytes);
    ssize_t put = op.fails ? -1 : REAL(pwrite)(fd, buf, op.is_short ? (n + 1) / 2 : n, offset);
    operation_end_write(&op, offset, buf, put);
    return put;
}

int ftruncate(int fd, off_t length)
{
    char detail[32];
    snprintf(detail, sizeof detail, "%lld", (long long)length);
    operation op = operation_on_fd("resize", fd, needs_nothing);
    return finish(&op, op.fails ? -1 : REAL(ftruncate)(fd, length), detail);
}

int fallocate(int fd, int mode, off_t offset, off_t len)
{
    operation op = operation_on_fd("reserve", fd, needs_space);
    bool is_hint = op.watched && (mode & FALLOC_FL_KEEP_SIZE);
    return finish(&op, op.fails ? -1 : is_hint ? 0 : REAL(fallocate)(fd, mode, offset, len), "");
}

/* The journal decides what survives a power cut, so the tests need not wait for the real disk. */
int fsync(int fd)
{
    operation op = operation_on_fd("sync", fd, may_need_space);
    return finish(&op, op.fails ? -1 : op.watched ? 0 : REAL(fsync)(fd), "");
}

int fdatasync(int fildes)
{
    return fsync(fildes);
}

int mkdir(const char *path, mode_t mode)
{
    /* A full disk, too, says EEXIST of a folder that is there. */
    operation op =
        operation_on_path("mkdir", path, access(path, F_OK) ? needs_space : needs_nothing);
    return finish(&op, op.fails ? -1 : REAL(mkdir)(path, mode), "");
}

int rmdir(const char *path)
{
    operation op = operation_on_path("remove", path, needs_nothing);
    return finish(&op, op.fails ? -1 : REAL(rmdir)(path), "");
}

int unlink(const char *name)
{
    operation op = operation_on_path("remove", name, needs_nothing);
    return finish(&op, op.fails ? -1 : REAL(unlink)(name), "");
}

static _Thread_local bool next_stat_fails;

int link(const char *from, const char *to)
{
    operation op = operation_on_path("link", to, needs_space);
    int result = finish(&op, op.fails && !op.loses_reply ? -1 : REAL(link)(from, to), from);
    if (!op.loses_reply)
        return result;
    next_stat_fails = op.starts_outage;
    errno = EIO;
    return -1;
}

int stat(const char *file, struct stat *buf)
{
    if (!next_stat_fails)
        return REAL(stat)(file, buf);
    next_stat_fails = false;
    errno = EIO;
    return -1;
}

int rename(const char *old, const char *new)
{
    operation op = operation_on_path("rename", new, may_need_space);
    return finish(&op, op.fails ? -1 : REAL(rename)(old, new), old);
}

int renameat2(int oldfd, const char *old, int newfd, const char *new, unsigned flags)
{
    operation op =
        operation_on_path(flags & RENAME_EXCHANGE ? "exchange" : "rename", new, may_need_space);
    return finish(&op, op.fails ? -1 : REAL(renameat2)(oldfd, old, newfd, new, flags), old);
}

DIR *opendir(const char *name)
{
    operation op = operation_on_path("list", name, needs_nothing);
    DIR *folder = op.fails ? NULL : REAL(opendir)(name);
    operation_end(&op, folder != NULL, "");
    return folder;
}

FTS *fts_open(char *const *roots, int options, int (*compare)(const FTSENT **, const FTSENT **))
{
    operation op = operation_on_path("list", roots[0], needs_nothing);
    FTS *walk = op.fails ? NULL : REAL(fts_open)(roots, options, compare);
    operation_end(&op, walk != NULL, "");
    return walk;
}

/* RocksDB asks this before it tries to go on after ENOSPC. */
int statvfs(const char *file, struct statvfs *buf)
{
    int result = REAL(statvfs)(file, buf);
    if (result == 0 && is_full(file))
        buf->f_bavail = buf->f_bfree = 0;
    return result;
}
