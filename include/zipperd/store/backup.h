/* The backups in backup.dir: making one, what they hold, whether they are intact, and restoring
 * one. They have the layout of RocksDB's BackupEngine. */
#pragma once

#include "zipperd/base/console.h"
#include "zipperd/store/store.h"

#include <stdatomic.h>

typedef struct {
    const char *path; /* below backup.dir */
    uint32_t crc32c;
} zd_backup_file;

typedef struct {
    uint32_t number;
    int64_t time; /* when it began; 0 if its list of files is damaged */
    ZD_LIST(zd_backup_file) files;
} zd_backup;

/* Oldest first. Zero is an empty list. */
typedef struct {
    zd_backup *items;
    size_t count, capacity;
    zd_arena arena;
} zd_backups;

/* Changes nothing. A missing folder has none. */
bool zd_backups_read(zd_storage *storage, const char *dir, zd_backups *out, zd_error *err);
void zd_backups_free(zd_backups *backups);
/* Reads all the backup's files, and adds the paths of those that are missing or damaged. The
 * console, for progress, may be NULL. */
bool zd_backup_verify(zd_storage *storage, const char *dir, const zd_backup *backup,
                      zd_console *console, zd_names *faulty, zd_error *err);
/* Adds up the sizes of its files without reading them. False if any is missing. */
bool zd_backup_measure(zd_storage *storage, const char *dir, const zd_backup *backup,
                       uint64_t *bytes);

/* Set for a backup.dir that passes between writers, of which a former one may still be at work. */
typedef struct {
    uint64_t epoch; /* higher than that of every former writer; 0 if there is only one */
    void *context;
    bool (*check_current)(void *context, zd_error *err); /* fails once there is a later writer */
    const atomic_bool *cancelled;
} zd_backup_writer;

/* Adds a backup to backup.dir, and deletes all but the newest backup.keep. Only one backup may run
 * at a time. It checks and repairs the files that it shares with older backups. Without
 * `check_all`, only a part of a large state is checked. */
bool zd_store_back_up(zd_store *store, zd_storage *storage, zd_backup_writer writer, bool check_all,
                      zd_error *err);
/* Deletes the other backups, and every file that the newest does not have. */
bool zd_backups_keep_only_newest(zd_storage *storage, const char *dir, zd_backup_writer writer,
                                 zd_error *err);

typedef struct {
    uint32_t number; /* 0 for the newest that is not damaged */
    zd_console *console;
    /* Checks the restored copy, which is the state of the config that it is given, and prepares its
     * move into state_dir. If it fails with ZD_ERROR_CORRUPT, the backup counts as damaged. */
    bool (*accept)(void *context, const zd_config *copy, zd_error *err);
    void *context;
    const atomic_bool *cancelled; /* or NULL */
} zd_restore_options;

/* Restores a backup into a temporary folder, and moves it into state_dir once it is accepted. It
 * fetches only the files that the state in state_dir lacks. A failure leaves no copy behind. The
 * caller holds the state's lock. */
bool zd_store_restore(const zd_config *config, zd_storage *storage,
                      const zd_restore_options *options, zd_error *err);

/* Renames a folder of backups, if it exists. The caller syncs its parent. */
bool zd_move_local_backups(const char *from, const char *to, zd_error *err);
