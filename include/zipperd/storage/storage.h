/* Where the output and the backups are kept. All code above this module reaches those files through
 * a zd_storage, and so works on any driver. A file is written whole, and can be replaced but not
 * edited, as an object in an object store. A path is absolute or, on a remote storage, a whole URL
 * such as s3://bucket/key. Any thread may use a storage.
 *
 * To add a kind of storage, fill in a zd_storage_driver (see src/storage/driver.h), and choose it
 * in zd_storage_open. */
#pragma once

#include "zipperd/base/document.h"
#include "zipperd/base/file.h"
#include "zipperd/config/config.h"

typedef struct zd_storage zd_storage;

/* Returns the storage that holds a location such as output_dir, or NULL if its settings are wrong.
 * It borrows the config, and contacts no server yet. */
zd_storage *zd_storage_open(const zd_config *config, const char *location, zd_error *err);
/* The local and mounted file systems. It need not be freed. */
zd_storage *zd_local_storage(void);
/* Whether each call is a request to a server, and a link is a second copy. */
bool zd_storage_is_remote(const zd_storage *storage);
/* False while a write that timed out, or lost its reply, may yet arrive and undo a later one. */
bool zd_storage_is_settled(zd_storage *storage);
/* Fails unless a remote storage can write and remove a file in the folder, and honors
 * both atomic modes. If it lacks one, the kind is ZD_ERROR_OTHER. A local one is not tried. */
bool zd_storage_probe(zd_storage *storage, const char *folder, zd_error *err);
/* Writes a small temporary file into the folder, and removes it. */
bool zd_storage_check_writable(zd_storage *storage, const char *folder, zd_error *err);

/* Accepts NULL. */
void zd_storage_free(zd_storage *storage);
/* The same, for ZD_SCOPED. */
void zd_storage_close(zd_storage **storage);

/* How many threads to use for tasks that mostly wait for a storage. A few tasks get just one. */
size_t zd_storage_threads(size_t tasks);

/* Writing */

/* Without one of the two atomic modes, a file is written in place. A reader, or a crash, may then
 * see a part of it, so nothing may refer to it until it is finished. */
typedef enum {
    ZD_PUT_REPLACE = 1, /* atomically replaces any file of that name */
    /* Atomic too. It fails with ZD_ERROR_CONFLICT if the name is taken, and with
     * ZD_ERROR_UNKNOWN_OUTCOME if the file may have been made. Any other failure made no file. */
    ZD_PUT_IF_ABSENT = 2,
    ZD_PUT_SYNC = 4,      /* makes the contents durable */
    ZD_PUT_SYNC_NAME = 8, /* syncs the folder, which makes the file's name durable */
    ZD_PUT_DURABLE = ZD_PUT_SYNC | ZD_PUT_SYNC_NAME,
} zd_put_flag;

/* A file that is being written. Use it from one thread at a time. */
typedef struct zd_upload zd_upload;

/* Makes any missing folders. `flags` are of zd_put_flag. Returns NULL on failure. */
zd_upload *zd_storage_create(zd_storage *storage, const char *path, unsigned flags, zd_error *err);
bool zd_upload_write(zd_upload *upload, zd_slice bytes, zd_error *err);
/* Finishes the file if `keep` is set. Otherwise it discards the file, returns false, and leaves err
 * unchanged. It frees the upload in any case, and accepts NULL if `keep` is not set. */
bool zd_upload_end(zd_upload *upload, bool keep, zd_error *err);

bool zd_storage_put(zd_storage *storage, const char *path, zd_slice contents, unsigned flags,
                    zd_error *err);
bool zd_storage_put_json(zd_storage *storage, const char *path, const json_t *document,
                         unsigned flags, zd_error *err);
/* Makes these files, and the names in these folders, durable. */
bool zd_storage_sync(zd_storage *storage, const zd_names *paths, zd_error *err);
bool zd_storage_sync_folder(zd_storage *storage, const char *folder, zd_error *err);
/* Copies a file through this process, a piece at a time. `flags` are of zd_put_flag. */
bool zd_storage_copy(zd_storage *source, const char *from, zd_storage *target, const char *to,
                     unsigned flags, zd_error *err);
/* Makes `to` a hard link to `from` or, without that ability, a copy. It is no error if `to` exists.
 * Fails with ZD_ERROR_NOT_FOUND only if `from` does not exist. */
bool zd_storage_link(zd_storage *storage, const char *from, const char *to, zd_error *err);

/* Reading. Each of these fails with ZD_ERROR_NOT_FOUND if there is no such file. */

/* Whether a failure to read means that the file's contents are lost, and not just out of reach. */
static inline bool zd_is_lost(const zd_error *err)
{
    return err->kind == ZD_ERROR_NOT_FOUND || err->kind == ZD_ERROR_CORRUPT;
}

/* Appends `len` bytes from `offset` on, or as many as the file has. A file that opens but can't be
 * read fails with ZD_ERROR_CORRUPT. */
bool zd_storage_read(zd_storage *storage, const char *path, uint64_t offset, size_t len,
                     zd_buf *out, zd_error *err);
/* How much to read at a time when going through a whole file. */
size_t zd_storage_read_bytes(const zd_storage *storage);
bool zd_storage_get(zd_storage *storage, const char *path, zd_buf *out, zd_error *err);
json_t *zd_storage_get_json(zd_storage *storage, const char *path, zd_error *err);

typedef struct {
    uint64_t bytes;
    int64_t changed;  /* an instant */
    uint64_t link_id; /* the same for the hard links of one file, or 0 if there are no such links */
} zd_file_info;

bool zd_storage_stat(zd_storage *storage, const char *path, zd_file_info *out, zd_error *err);
/* Whether there is such a file or folder. If the storage fails to tell, the answer is yes. */
bool zd_storage_exists(zd_storage *storage, const char *path);

/* These two give sorted, relative paths. A missing folder has none. The first lists every file
 * below the folder, and the second the files and folders directly inside it. */
bool zd_storage_list(zd_storage *storage, const char *folder, zd_names *out, zd_error *err);
bool zd_storage_entries(zd_storage *storage, const char *folder, zd_names *out, zd_error *err);
/* Gives the entries that sort after `name`. */
bool zd_storage_entries_after(zd_storage *storage, const char *folder, const char *name,
                              zd_names *out, zd_error *err);

/* Removing. What is already gone is no error. */

bool zd_storage_remove(zd_storage *storage, const char *path, zd_error *err);
/* Removes root/path, and the folders below root that this leaves empty. */
bool zd_storage_remove_below(zd_storage *storage, const char *root, const char *path,
                             zd_error *err);
/* Removes a file now or, if the storage can remove many with one request, at the next
 * zd_storage_finish_removals. Its name must not be written until then. Unless `root` is NULL, the
 * folders below that which this leaves empty go too. */
bool zd_storage_queue_removal(zd_storage *storage, const char *path, const char *root,
                              zd_error *err);
/* After a failure, the files stay queued. */
bool zd_storage_finish_removals(zd_storage *storage, zd_error *err);
/* Empties the queue without removing its files, and returns their paths. */
zd_names zd_storage_take_removals(zd_storage *storage);
/* Removes the folder and its contents. */
bool zd_storage_remove_all(zd_storage *storage, const char *folder, zd_error *err);
/* Whether this is the name that a driver gives a file until it is complete. */
bool zd_is_temporary(const char *path);
/* Removes what crashed writers left of their atomic puts directly in this folder, if it was last
 * changed before that instant. On S3, those are the unfinished uploads anywhere below it. */
bool zd_storage_sweep(zd_storage *storage, const char *folder, int64_t before, zd_error *err);

/* Folders and locks */

/* Makes the folder and its missing parents, durably. */
bool zd_storage_make_folder(zd_storage *storage, const char *folder, zd_error *err);
/* Returns false if the folder is not empty, or was not removed for another reason. */
bool zd_storage_remove_if_empty(zd_storage *storage, const char *folder);
/* Atomically exchanges two folders. Sets *done to false if the storage lacks that ability. */
bool zd_storage_exchange(zd_storage *storage, const char *a, const char *b, bool *done,
                         zd_error *err);

typedef struct zd_lock zd_lock;

/* Takes an exclusive lock, which ends with the process at the latest. If another holder
 * keeps it out, it returns NULL with ZD_ERROR_LOCKED and the text `if_locked`. */
zd_lock *zd_storage_lock(zd_storage *storage, const char *path, const char *if_locked,
                         zd_error *err);
/* Releases *lock, which may be NULL. */
void zd_lock_release(zd_lock **lock);
