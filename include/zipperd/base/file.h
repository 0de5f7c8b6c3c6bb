/* Operations on local files, whose errors name the path. The output and the backups are reached
 * only through a zd_storage. */
#pragma once

#include "zipperd/base/bytes.h"

#include <sys/types.h>

typedef ZD_LIST(char *) zd_names;

void zd_names_sort(zd_names *names);
void zd_names_free(zd_names *names);

/* Closes a descriptor that was only read, unless it is -1. */
void zd_fd_close(int *fd);

/* Retries short writes. Sets errno. */
bool zd_write_all(int fd, zd_slice bytes);
/* Sets errno, to EIO if the file is too short. */
bool zd_read_at(int fd, void *out, size_t len, off_t offset);

bool zd_file_exists(const char *path);
bool zd_file_read(const char *path, zd_buf *out, zd_error *err);
/* Creates or empties the file. Returns -1 on failure. */
int zd_file_create(const char *path, zd_error *err);
/* Closes a descriptor that was written to, and checks the result. */
bool zd_file_close(int fd, const char *path, zd_error *err);
/* Syncs and closes. The descriptor is closed whatever the result. */
bool zd_file_finish(int fd, const char *path, zd_error *err);
/* Syncs the files or folders in parallel. */
bool zd_sync_all(const zd_names *paths, zd_error *err);
/* Creates, writes, syncs and closes. */
bool zd_file_write(const char *path, zd_slice contents, zd_error *err);

bool zd_file_rename(const char *from, const char *to, zd_error *err);
/* A file that is already gone is no error. */
bool zd_file_remove(const char *path, zd_error *err);
/* Holds a lock on the file until *fd is closed. If another holder keeps it out, fails with
 * ZD_ERROR_LOCKED and the text `if_locked`. */
bool zd_file_lock(const char *path, int *fd, const char *if_locked, zd_error *err);
/* Raises the soft limit on open files to the hard limit. A failure is ignored, since code that
 * later runs out of descriptors reports its own error. */
void zd_raise_file_limit(void);

/* Returns what comes before the last slash of a path or URI, which must have one. */
char *zd_folder_of(const char *path);
/* Makes the folder and its missing parents, durably. */
bool zd_folder_make(const char *path, zd_error *err);
bool zd_folder_sync(const char *path, zd_error *err);
/* Every file below the folder, as sorted relative paths. A missing folder has none. */
bool zd_folder_list(const char *path, zd_names *out, zd_error *err);
/* Lists the files and folders directly inside the folder, sorted. A missing folder has none. */
bool zd_folder_entries(const char *path, zd_names *out, zd_error *err);
/* Removes the folder and its contents. Succeeds if the folder does not exist. */
bool zd_folder_remove(const char *path, zd_error *err);
