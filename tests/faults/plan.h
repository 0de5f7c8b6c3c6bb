/* Decides which file operations fail, and keeps a journal of those that happened. Only paths below
 * FAULTS_ROOT are touched.
 *
 *   FAULTS_ROOT     the folder, with no symbolic link in its path
 *   FAULTS_JOURNAL  a file that gets a line for each operation: its name, path and details, in tabs
 *   FAULTS_AMONG    the operations that are numbered: an extended glob on "NAME PATH"
 *   FAULTS_AT       the number of the one that fails, from 1
 *   FAULTS_KIND     how: "EIO", "ENOSPC" or "short". A kind that can't happen there becomes EIO
 *                   A link can also be made and still report EIO, as on NFS: "lost-reply". With
 *                   "outage", the next stat fails too. "kill" ends the process before it
 *   FAULTS_FULL     a symbolic link. While it exists, the folder that it names has no space left
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

/* Each can fail in all the ways of the one before. */
typedef enum { needs_nothing, may_need_space, needs_space, writes_bytes } appetite;

typedef struct {
    const char *name;
    char path[PATH_MAX];
    bool watched; /* if so, no other watched operation runs until operation_end */
    bool fails, is_short;
    bool loses_reply, starts_outage; /* it fails, but only after it has taken effect */
} operation;

/* Each sets errno if the operation is to fail. */
operation operation_on_path(const char *name, const char *path, appetite needs);
operation operation_on_fd(const char *name, int fd, appetite needs);

/* Journals the operation if it succeeded. Keeps errno. */
void operation_end(const operation *op, bool succeeded, const char *detail);
void operation_end_write(const operation *op, long long offset, const void *bytes, long long len);

bool is_full(const char *path);

#pragma GCC visibility pop
