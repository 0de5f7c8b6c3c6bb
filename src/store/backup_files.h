/* Functions that both making and restoring a backup need. */
#pragma once

#include "zipperd/store/backup.h"

/* The file that lists a backup's files. Without it there is no backup. The caller frees the path.
 */
char *zd_backup_meta_path(const char *dir, uint32_t number);
bool zd_backup_write_meta(zd_storage *storage, const char *dir, const zd_backup *backup,
                          uint64_t sequence, zd_put_flag mode, zd_error *err);

/* What is done with the bytes of a file as they are read. Either member may be NULL. */
typedef struct {
    zd_upload *copy;
    const atomic_bool *cancelled;
} zd_scan_options;

/* Computes the checksum of the first `bytes` of a file. A file that is missing, too short or
 * unreadable fails with ZD_ERROR_CORRUPT. */
bool zd_backup_scan(zd_storage *storage, const char *path, uint64_t bytes, zd_scan_options options,
                    uint32_t *crc32c, zd_error *err);
/* Does the same for the whole of a backup's file, and fails in the same way if the checksum is not
 * the listed one. */
bool zd_backup_file_read(zd_storage *storage, const char *dir, const zd_backup_file *file,
                         zd_scan_options options, uint32_t *crc32c, zd_error *err);
