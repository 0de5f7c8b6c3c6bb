/* Reads and checks the files of RocksDB's backups. Its BackupEngine hides a backup that has lost a
 * file, and can only check a backup whole, so this reads the lists itself. Each is meta/NUMBER:
 *
 *   the time in seconds
 *   a sequence number
 *   the number of files
 *   PATH crc32 CHECKSUM      for each file
 */
#include "backup_files.h"

#include "crc32c.h"

#include "zipperd/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

char *zd_backup_meta_path(const char *dir, uint32_t number)
{
    return zd_format("%s/meta/%" PRIu32, dir, number);
}

/* Parses a decimal number, and the character that must follow it. */
static bool take_number(const char **text, char ending, uint64_t max, uint64_t *out)
{
    char *end;
    *out = strtoull(*text, &end, 10);
    bool ok = end != *text && *end == ending && *out <= max;
    *text = end + ok;
    return ok;
}

static bool take_file(const char **text, zd_arena *arena, zd_backup_file *out)
{
    static const char label[] = " crc32 ";
    size_t len = strcspn(*text, " \n");
    if (strncmp(*text + len, label, strlen(label)) != 0)
        return false;
    out->path = zd_arena_copy(arena, *text, len);
    *text += len + strlen(label);
    uint64_t checksum;
    bool ok = take_number(text, '\n', UINT32_MAX, &checksum);
    out->crc32c = (uint32_t)checksum;
    return ok && strstr(out->path, "..") == NULL;
}

static void parse_meta(const char *text, zd_arena *arena, zd_backup *backup)
{
    uint64_t seconds, sequence, count = 0;
    bool ok = take_number(&text, '\n', ZD_TIME_MAX / ZD_SECOND, &seconds) &&
              take_number(&text, '\n', UINT64_MAX, &sequence) &&
              take_number(&text, '\n', UINT32_MAX, &count);
    while (ok && backup->files.count < count)
        ok = take_file(&text, arena, ZD_PUSH(backup->files, (zd_backup_file){0}));
    if (ok && *text == '\0')
        backup->time = (int64_t)seconds * ZD_SECOND;
    else
        backup->files.count = 0;
}

static int compare_numbers(const void *a, const void *b)
{
    return ZD_COMPARE(((const zd_backup *)a)->number, ((const zd_backup *)b)->number);
}

bool zd_backups_read(const char *dir, zd_backups *out, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/meta", dir);
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    if (!zd_folder_entries(folder, &names, err))
        return false;
    ZD_EACH (name, names) {
        const char *digits = *name;
        uint64_t number;
        if (!take_number(&digits, '\0', UINT32_MAX, &number) || number == 0)
            continue;
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, *name);
        ZD_SCOPED(zd_buf_free) zd_buf text = {0};
        if (zd_file_read(path, &text, err))
            parse_meta(zd_buf_text(&text), &out->arena,
                       ZD_PUSH(*out, (zd_backup){.number = (uint32_t)number}));
        else if (zd_file_exists(path)) /* Otherwise a running service has just deleted it. */
            return false;
    }
    ZD_SORT(*out, compare_numbers);
    return true;
}

void zd_backups_free(zd_backups *backups)
{
    ZD_EACH (backup, *backups)
        free(backup->files.items);
    free(backups->items);
    zd_arena_free(&backups->arena);
    *backups = (zd_backups){0};
}

/* Reads to the end, and writes the bytes to `copy` too unless that is -1. Sets errno. */
static bool read_checksum(int fd, int copy, uint32_t *out)
{
    zd_crc32c *crc = zd_crc32c_start();
    char bytes[64 * ZD_KIB];
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(fd, bytes, sizeof bytes))) > 0 &&
           (copy < 0 || zd_write_all(copy, (zd_slice){bytes, (size_t)got})))
        zd_crc32c_add(crc, bytes, (size_t)got);
    *out = zd_crc32c_finish(crc);
    return got == 0;
}

bool zd_backup_file_check(const char *dir, const zd_backup_file *file, bool *intact, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", dir, file->path);
    ZD_SCOPED(zd_fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    uint32_t checksum;
    *intact = fd >= 0 && read_checksum(fd, -1, &checksum) && checksum == file->crc32c;
    return fd >= 0 || errno == ENOENT || zd_fail_errno(err, "cannot open %s", path);
}

bool zd_backup_file_replace(const char *dir, const zd_backup_file *file, const char *source,
                            bool *replaced, zd_error *err)
{
    *replaced = false;
    ZD_SCOPED(zd_fd_close) int from = open(source, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return errno == ENOENT || zd_fail_errno(err, "cannot open %s", source);

    /* If a failure leaves the temporary file behind, the next backup deletes it. */
    ZD_SCOPED(zd_text_free)
    char *path = zd_format("%s/%s", dir, file->path), *draft = zd_format("%s.tmp", path),
         *folder = zd_format("%.*s", (int)(basename(path) - path - 1), path);
    int to = zd_folder_make(folder, err) ? zd_file_create(draft, err) : -1;
    if (to < 0)
        return false;
    uint32_t checksum;
    if (!read_checksum(from, to, &checksum)) {
        zd_fail_errno(err, "cannot copy %s to %s", source, draft);
        zd_fd_close(&to);
        return false;
    }
    if (!zd_file_finish(to, draft, err))
        return false;
    *replaced = checksum == file->crc32c;
    return *replaced ? zd_file_rename(draft, path, err) && zd_folder_sync(folder, err)
                     : zd_file_remove(draft, err);
}

bool zd_backup_verify(const char *dir, const zd_backup *backup, zd_console *console,
                      zd_names *faulty, zd_error *err)
{
    if (backup->time == 0)
        ZD_PUSH(*faulty, zd_backup_meta_path(dir, backup->number));
    zd_progress progress = zd_progress_start(console, "verifying the backup", "files");
    for (size_t i = 0; i < backup->files.count; i++) {
        const zd_backup_file *file = &backup->files.items[i];
        bool intact;
        if (!zd_backup_file_check(dir, file, &intact, err))
            return false;
        if (!intact)
            ZD_PUSH(*faulty, zd_format("%s/%s", dir, file->path));
        zd_progress_show(&progress, i + 1, (double)(i + 1) / (double)backup->files.count);
    }
    return true;
}

bool zd_backup_measure(const char *dir, const zd_backup *backup, uint64_t *bytes)
{
    bool complete = backup->time != 0;
    *bytes = 0;
    ZD_EACH (file, backup->files) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", dir, file->path);
        struct stat facts;
        if (stat(path, &facts) == 0)
            *bytes += (uint64_t)facts.st_size;
        else
            complete = false;
    }
    return complete;
}

bool zd_backup_engine_check(const char *doing, const char *dir, char *cause, zd_error *err)
{
    if (cause == NULL)
        return true;
    zd_fail(err, "cannot %s %s: %s", doing, dir, cause);
    rocksdb_free(cause);
    return false;
}

rocksdb_backup_engine_t *zd_backup_engine_open(const char *dir, zd_error *err)
{
    char *cause = NULL;
    rocksdb_options_t *options = rocksdb_options_create();
    rocksdb_backup_engine_t *engine = rocksdb_backup_engine_open(options, dir, &cause);
    rocksdb_options_destroy(options);
    return zd_backup_engine_check("open the backups in", dir, cause, err) ? engine : NULL;
}
