/* What a storage driver implements. Each function has the contract of its namesake in storage.h. */
#pragma once

#include "zipperd/storage/storage.h"

typedef struct zd_storage_driver zd_storage_driver;

struct zd_storage {
    const zd_storage_driver *driver;
    void *state; /* the driver's own */
};

struct zd_upload {
    zd_storage *storage;
    char *path;
    unsigned flags;
    void *state; /* the driver's own */
};

struct zd_lock {
    zd_storage *storage;
    intptr_t handle;
};

struct zd_storage_driver {
    bool is_remote;
    bool (*create)(zd_upload *upload, zd_error *err);
    bool (*write)(zd_upload *upload, zd_slice bytes, zd_error *err);
    bool (*end)(zd_upload *upload, bool keep, zd_error *err);
    bool (*read)(zd_storage *storage, const char *path, uint64_t offset, size_t len, zd_buf *out,
                 zd_error *err);
    bool (*stat)(zd_storage *storage, const char *path, zd_file_info *out, zd_error *err);
    bool (*list)(zd_storage *storage, const char *folder, bool recursive, zd_names *out,
                 zd_error *err);
    bool (*remove)(zd_storage *storage, const char *path, zd_error *err);
    bool (*remove_all)(zd_storage *storage, const char *folder, zd_error *err);
    bool (*make_folder)(zd_storage *storage, const char *folder, zd_error *err);

    /* The remaining members are optional abilities, and may be NULL. */
    bool (*entries_after)(zd_storage *storage, const char *folder, const char *name, zd_names *out,
                          zd_error *err);
    void (*queue_removal)(zd_storage *storage, const char *path); /* this needs the next two */
    bool (*finish_removals)(zd_storage *storage, zd_error *err);
    zd_names (*take_removals)(zd_storage *storage);
    /* Tests what ZD_PUT_REPLACE needs of the server, on a file that it may overwrite. */
    bool (*probe_replace)(zd_storage *storage, const char *path, zd_error *err);
    bool (*is_settled)(zd_storage *storage);
    bool (*sync)(const zd_names *paths, zd_error *err);
    bool (*link)(zd_storage *storage, const char *from, const char *to, zd_error *err);
    bool (*sweep)(zd_storage *storage, const char *folder, int64_t before, zd_error *err);
    bool (*remove_if_empty)(zd_storage *storage, const char *folder);
    bool (*exchange)(const char *a, const char *b, bool *done, zd_error *err);
    bool (*lock)(zd_lock *lock, const char *path, const char *if_locked, zd_error *err);
    void (*unlock)(zd_lock *lock);
    void (*free)(void *state);
};

/* The storage owns the state, and passes it to the driver's `free`. */
zd_storage *zd_storage_new(const zd_storage_driver *driver, void *state);
zd_storage *zd_s3_storage_new(const zd_s3_settings *settings, const char *location, zd_error *err);

/* Returns a new name, in the same folder, for a file that is to become `path`. */
char *zd_temporary_path(const char *path);

/* `fault` says what the store at `path` did wrong. */
bool zd_fail_unconditional(const char *path, const char *fault, zd_error *err);

/* Whether `path` is the folder, or is below it. */
static inline bool zd_is_within(const char *path, const char *folder)
{
    size_t len = strlen(folder);
    return strncmp(path, folder, len) == 0 && (path[len] == '/' || path[len] == '\0');
}

static inline bool zd_is_atomic(const zd_upload *upload)
{
    return upload->flags & (ZD_PUT_REPLACE | ZD_PUT_IF_ABSENT);
}
