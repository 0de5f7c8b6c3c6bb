/* Reads, writes and checks the lists of the backups' files. Each is meta/NUMBER:
 *
 *   the time in seconds
 *   a sequence number
 *   the number of files
 *   PATH crc32 CHECKSUM      for each file
 */
#include "backup_files.h"

#include "crc32c.h"

#include "zipperd/base/clock.h"

#include <inttypes.h>
#include <stdlib.h>

char *zd_backup_meta_path(const char *dir, uint32_t number)
{
    return zd_format("%s/meta/%" PRIu32, dir, number);
}

bool zd_backup_write_meta(zd_storage *storage, const char *dir, const zd_backup *backup,
                          uint64_t sequence, zd_put_flag mode, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_buf_printf(&text, "%" PRId64 "\n%" PRIu64 "\n%zu\n", backup->time / ZD_SECOND, sequence,
                  backup->files.count);
    ZD_EACH (file, backup->files)
        zd_buf_printf(&text, "%s crc32 %" PRIu32 "\n", file->path, file->crc32c);
    ZD_SCOPED(zd_text_free) char *path = zd_backup_meta_path(dir, backup->number);
    return zd_storage_put(storage, path, zd_buf_slice(&text), mode | ZD_PUT_DURABLE, err);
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

bool zd_backups_read(zd_storage *storage, const char *dir, zd_backups *out, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/meta", dir);
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    if (!zd_storage_entries(storage, folder, &names, err))
        return false;
    ZD_EACH (name, names) {
        const char *digits = *name;
        uint64_t number;
        if (!take_number(&digits, '\0', UINT32_MAX, &number) || number == 0)
            continue;
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, *name);
        ZD_SCOPED(zd_buf_free) zd_buf text = {0};
        if (zd_storage_get(storage, path, &text, err))
            parse_meta(zd_buf_text(&text), &out->arena,
                       ZD_PUSH(*out, (zd_backup){.number = (uint32_t)number}));
        else if (err->kind !=
                 ZD_ERROR_NOT_FOUND) /* Otherwise a running service has just deleted it. */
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

bool zd_backup_scan(zd_storage *storage, const char *path, uint64_t bytes, zd_scan_options options,
                    uint32_t *crc32c, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf part = {0};
    size_t part_bytes = zd_storage_read_bytes(storage);
    zd_crc32c *crc = zd_crc32c_start();
    bool ok = true;
    for (uint64_t offset = 0; ok && offset < bytes; offset += part.len) {
        part.len = 0;
        ok = (options.cancelled == NULL || !*options.cancelled ||
              zd_fail(err, "interrupted while reading %s", path)) &&
             zd_storage_read(storage, path, offset, ZD_MIN(bytes - offset, part_bytes), &part,
                             err) &&
             (part.len > 0 || zd_fail_as(err, ZD_ERROR_CORRUPT, "%s is cut short", path));
        if (!ok && zd_is_lost(err))
            err->kind = ZD_ERROR_CORRUPT;
        zd_crc32c_add(crc, part.data, part.len);
        ok =
            ok && (options.copy == NULL || zd_upload_write(options.copy, zd_buf_slice(&part), err));
    }
    *crc32c = zd_crc32c_finish(crc);
    return ok;
}

bool zd_backup_file_read(zd_storage *storage, const char *dir, const zd_backup_file *file,
                         zd_scan_options options, uint32_t *crc32c, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", dir, file->path);
    zd_file_info info;
    *crc32c = 0;
    if (!zd_storage_stat(storage, path, &info, err))
        return err->kind == ZD_ERROR_NOT_FOUND &&
               zd_fail_as(err, ZD_ERROR_CORRUPT, "%s is missing", path);
    return zd_backup_scan(storage, path, info.bytes, options, crc32c, err) &&
           (*crc32c == file->crc32c || zd_fail_as(err, ZD_ERROR_CORRUPT, "%s is damaged", path));
}

bool zd_backup_verify(zd_storage *storage, const char *dir, const zd_backup *backup,
                      zd_console *console, zd_names *faulty, zd_error *err)
{
    if (backup->time == 0)
        ZD_PUSH(*faulty, zd_backup_meta_path(dir, backup->number));
    zd_progress progress = zd_progress_start(console, "verifying the backup", "files");
    for (size_t i = 0; i < backup->files.count; i++) {
        const zd_backup_file *file = &backup->files.items[i];
        bool intact =
            zd_backup_file_read(storage, dir, file, (zd_scan_options){0}, &(uint32_t){0}, err);
        if (!intact && err->kind != ZD_ERROR_CORRUPT)
            return false;
        if (!intact)
            ZD_PUSH(*faulty, zd_format("%s/%s", dir, file->path));
        zd_progress_show(&progress, i + 1, (double)(i + 1) / (double)backup->files.count);
    }
    return true;
}

bool zd_backup_measure(zd_storage *storage, const char *dir, const zd_backup *backup,
                       uint64_t *bytes)
{
    bool complete = backup->time != 0;
    *bytes = 0;
    ZD_EACH (file, backup->files) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", dir, file->path);
        zd_file_info info;
        zd_error err;
        if (zd_storage_stat(storage, path, &info, &err))
            *bytes += info.bytes;
        else if (err.kind == ZD_ERROR_NOT_FOUND)
            complete = false;
    }
    return complete;
}

bool zd_move_local_backups(const char *from, const char *to, zd_error *err)
{
    return zd_file_rename(from, to, err) || err->kind == ZD_ERROR_NOT_FOUND;
}
