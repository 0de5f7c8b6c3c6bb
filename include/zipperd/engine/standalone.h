/* A standalone engine runs the only shard, and has the output directory to itself. Locks keep other
 * writers out or, on a remote storage, the first of two to lose a commit stops. A state that was
 * restored from a backup catches up by reading its inputs again. */
#pragma once

#include "zipperd/engine/engine.h"
#include "zipperd/engine/input_log.h"

typedef struct {
    bool writer;
    bool serving;           /* the writer stays, and flushes again and again */
    const char *rebuilding; /* as in zd_catalog_options */
    bool repairing;         /* the output directory may have been lost */
    bool takes_over_output; /* as in zd_engine_setup */
    bool resumes;           /* likewise */
} zd_open_mode;

typedef struct {
    zd_engine *engine;
    zd_input_log *input_log;

    zd_engine_setup setup;            /* this owns what the engine borrows */
    zd_storage *own_output, *backups; /* either may be NULL */
    zd_iceberg_tables tables;
    zd_lock *output_lock;
    int state_lock;
} zd_standalone;

/* `output` is the storage of output_dir, or NULL to open that. Refuses a state and an output that
 * are not a pair. A writer fails with ZD_ERROR_LOCKED while there is another. */
zd_standalone *zd_standalone_open(const zd_config *config, zd_storage *output, zd_open_mode mode,
                                  zd_error *err);
/* Accepts NULL. */
void zd_standalone_close(zd_standalone *standalone);

/* Fills an empty state_dir from the backup of that number or, with 0, the newest that is intact. */
bool zd_standalone_restore(const zd_config *config, uint32_t number, zd_console *console,
                           zd_error *err);
/* Deletes the backups, if they are of that pair. */
bool zd_standalone_drop_backups(const zd_config *config, uint64_t pair, zd_error *err);
/* Deletes the state, and fails if it is of another pair. The caller holds its lock. */
bool zd_standalone_drop_state(const zd_config *config, uint64_t pair, zd_error *err);

/* Locks state_dir until *fd is closed, or fails with ZD_ERROR_LOCKED. */
bool zd_lock_state(const zd_config *config, int *fd, zd_error *err);
