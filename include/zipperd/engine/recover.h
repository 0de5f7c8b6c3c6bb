/* Makes a new state from what an output directory has published. */
#pragma once

#include "zipperd/base/console.h"
#include "zipperd/commit_log/manifest.h"
#include "zipperd/schema/catalog.h"

/* The tables as the commit describes them, updated for the config. Without `force`, it refuses a
 * config that lacks one of them, or that would change their rows. */
zd_catalog *zd_recover_catalog(const zd_config *config, const zd_manifest *manifest, bool force,
                               zd_error *err);

typedef struct {
    const zd_config *config;
    zd_storage *output;
    const zd_manifest *manifest; /* of all shards */
    zd_catalog *catalog;         /* from zd_recover_catalog */
    zd_console *console;
} zd_recovery_source;

/* Leaves the writes empty. One thread at a time calls it. */
typedef bool zd_store_writes(void *context, zd_writes *writes, zd_error *err);

/* Reads the versions, the rows of `changes`, the horizons and the dead letters. */
bool zd_recover_history(const zd_recovery_source *source, zd_store_writes *store, void *context,
                        zd_error *err);
/* Adds the offsets of one shard's commit. */
void zd_recover_offsets(const zd_recovery_source *source, const zd_manifest *commit,
                        zd_offset_map *out);

/* A mark in state_dir says that a recovery has begun and not ended, so that a second run may go on
 * with it. It holds the token of the commit that it began from; *token is 0 if there is none. */
bool zd_recovery_mark_read(const zd_config *config, uint64_t *token, zd_error *err);
bool zd_recovery_mark_write(const zd_config *config, uint64_t token, zd_error *err);
bool zd_recovery_mark_remove(const zd_config *config, zd_error *err);

/* Fills an empty state_dir from the newest commit of one machine, and flushes. */
bool zd_standalone_recover(const zd_config *config, bool force, zd_console *console, zd_error *err);
