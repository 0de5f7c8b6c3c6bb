/* Functions that both making and restoring a backup need. */
#pragma once

#include "zipperd/backup.h"

#include <rocksdb/c.h>

/* The file that lists a backup's files. Without it there is no backup. The caller frees the path.
 */
char *zd_backup_meta_path(const char *dir, uint32_t number);
/* A file that is missing, or fails to be read, is not intact. */
bool zd_backup_file_check(const char *dir, const zd_backup_file *file, bool *intact, zd_error *err);
/* Replaces the file with a copy of `source`, if that exists and has the right checksum. */
bool zd_backup_file_replace(const char *dir, const zd_backup_file *file, const char *source,
                            bool *replaced, zd_error *err);

/* NULL on failure. */
rocksdb_backup_engine_t *zd_backup_engine_open(const char *dir, zd_error *err);
/* Takes the error text of a call to the engine, which is NULL for success, and frees it. */
bool zd_backup_engine_check(const char *doing, const char *dir, char *cause, zd_error *err);
