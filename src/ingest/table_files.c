#include "table_files.h"

#include "zipperd/base/file.h"
#include "zipperd/base/text.h"
#include "zipperd/format/foreign_file.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { sniffed_bytes = 8 };

/* A directory that is being walked. */
typedef struct directory {
    const struct directory *parent;
    dev_t device;
    ino_t inode;
} directory;

static zd_slice unescape(zd_arena *arena, zd_slice escaped)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    for (size_t i = 0; i < escaped.len; i++)
        if (escaped.data[i] == '%' && i + 2 < escaped.len &&
            zd_put_from_hex(&text, (zd_slice){escaped.data + i + 1, 2}))
            i += 2;
        else
            zd_put_byte(&text, escaped.data[i]);
    return (zd_slice){zd_arena_copy(arena, zd_buf_slice(&text).data, text.len), text.len};
}

/* Takes each directory of the path that is named NAME=VALUE. The innermost comes first. */
static zd_partition_values partition_of(zd_arena *arena, const char *path)
{
    size_t most = 1;
    for (const char *c = path; *c != '\0'; c++)
        most += *c == '=';
    zd_partition_values values = {zd_arena_alloc(arena, most, sizeof *values.items), 0};
    for (const char *end = strrchr(path, '/'); end != NULL;) {
        const char *slash = memrchr(path, '/', (size_t)(end - path));
        const char *start = slash ? slash + 1 : path,
                   *mark = memchr(start, '=', (size_t)(end - start));
        if (mark != NULL) {
            zd_slice value = unescape(arena, (zd_slice){mark + 1, (size_t)(end - mark - 1)});
            values.items[values.count++] = (zd_partition_value){
                unescape(arena, (zd_slice){start, (size_t)(mark - start)}).data,
                zd_slice_is(value, "__HIVE_DEFAULT_PARTITION__") ? (zd_slice){0} : value};
        }
        end = slash;
    }
    return values;
}

/* The name of a format that only Hive and Spark read, or NULL. Text may start with ORC too, but an
 * ORC file has that again just before its last byte. */
static const char *unread_format(zd_slice start, zd_slice end)
{
    zd_slice orc = zd_slice_of("ORC");
    if (zd_slice_starts(start, orc) && end.len == sniffed_bytes &&
        zd_slice_starts(zd_slice_from(end, end.len - orc.len - 1), orc))
        return "an ORC file";
    if (zd_slice_starts(start, zd_slice_of("SEQ\6")))
        return "a SequenceFile";
    return zd_slice_starts(start, zd_slice_of("RCF\1")) ? "an RCFile" : NULL;
}

static bool find_format(int fd, zd_table_file *file, zd_error *err)
{
    char start[sniffed_bytes], end[sniffed_bytes];
    size_t len = ZD_MIN(file->bytes, sniffed_bytes);
    if (!zd_read_at(fd, start, len, 0) || !zd_read_at(fd, end, len, (off_t)(file->bytes - len)))
        return zd_fail_errno(err, "cannot read %s", file->path);
    file->is_text = !zd_is_foreign_file((zd_slice){start, len});
    const char *format = unread_format((zd_slice){start, len}, (zd_slice){end, len});
    return format == NULL ||
           zd_fail(err,
                   "%s is %s, which zipperd does not read. In Hive or Spark, run `CREATE TABLE "
                   "exported STORED AS PARQUET AS SELECT * FROM your_table;`, and import the "
                   "directory of that table",
                   file->path, format);
}

/* Closes the descriptor. Names that start with _ or . are markers, checksums and unfinished work.
 */
static bool list_directory(int fd, const char *path, zd_names *out, zd_error *err)
{
    DIR *entries = fdopendir(fd);
    if (entries == NULL) {
        zd_fail_errno(err, "cannot list %s", path);
        zd_fd_close(&fd);
        return false;
    }
    const char *separator = path[strlen(path) - 1] == '/' ? "" : "/";
    bool ok = true;
    for (const struct dirent *entry; ok && (errno = 0, entry = readdir(entries)) != NULL;) {
        if (entry->d_name[0] == '_' || entry->d_name[0] == '.')
            continue;
        ZD_PUSH(*out, zd_format("%s%s%s", path, separator, entry->d_name));
        /* Opening it would wait for a writer. */
        ok = entry->d_type != DT_FIFO ||
             zd_fail(err, "%s is a pipe; move it away", out->items[out->count - 1]);
    }
    ok = ok && (errno == 0 || zd_fail_errno(err, "cannot list %s", path));
    closedir(entries);
    zd_names_sort(out);
    return ok;
}

static bool add_path(zd_table_files *files, const char *path, const directory *parent,
                     zd_console *console, zd_error *err)
{
    if (console->interrupted(console))
        return zd_fail(err, "interrupted while listing %s", path);
    int fd = console->open(console, path, err);
    if (fd < 0)
        return false;
    struct stat info;
    if (fstat(fd, &info) != 0) {
        zd_fail_errno(err, "cannot read %s", path);
        zd_fd_close(&fd);
        return false;
    }
    if (!S_ISDIR(info.st_mode)) {
        zd_table_file *file = ZD_PUSH(*files, (zd_table_file){zd_arena_text(&files->arena, path),
                                                              partition_of(&files->arena, path),
                                                              (uint64_t)info.st_size, true, fd});
        if (!S_ISREG(info.st_mode))
            return true;
        bool ok = find_format(fd, file, err);
        zd_fd_close(&file->fd);
        return ok;
    }

    ZD_SCOPED(zd_names_free) zd_names paths = {0};
    if (!list_directory(fd, path, &paths, err))
        return false;
    for (const directory *outer = parent; outer != NULL; outer = outer->parent)
        if (outer->device == info.st_dev && outer->inode == info.st_ino)
            return zd_fail(err, "%s links to a directory that it is in; remove the link", path);
    ZD_EACH (inner, paths)
        if (!add_path(files, *inner, &(directory){parent, info.st_dev, info.st_ino}, console, err))
            return false;
    return true;
}

bool zd_table_files_add(zd_table_files *files, const char *path, zd_console *console, zd_error *err)
{
    size_t before = files->count;
    return add_path(files, path, NULL, console, err) &&
           (files->count > before ||
            zd_fail(err, "%s has no data files; those whose names start with _ or . do not count",
                    path));
}

void zd_table_files_free(zd_table_files *files)
{
    ZD_EACH (file, *files)
        zd_fd_close(&file->fd);
    free(files->items);
    zd_arena_free(&files->arena);
}
