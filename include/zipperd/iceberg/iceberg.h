/* Presents each output as an Iceberg table of format version 2, over the same data files.
 *
 * The metadata is derived from the manifest, as the visible folders are, and holds nothing that
 * zipperd needs. Any damage to it, from a crash or another cause, is found and repaired at the next
 * start. */
#pragma once

#include "zipperd/base/file.h"
#include "zipperd/commit_log/manifest.h"

/* A cache of the tables' metadata, so that the cost of a commit depends only on what it changed. */
typedef struct zd_iceberg zd_iceberg;

/* `shared` says that other writers commit to the same tables. */
zd_iceberg *zd_iceberg_new(const zd_config *config, zd_storage *storage, bool shared);
/* Accepts NULL. */
void zd_iceberg_free(zd_iceberg *iceberg);
zd_storage *zd_iceberg_storage(const zd_iceberg *iceberg);
/* Drops the cache, so that the next zd_iceberg_prepare checks the metadata on disk again. */
void zd_iceberg_forget(zd_iceberg *iceberg);

/* These two functions make the manifest's files the current snapshots, and expire the snapshots
 * that were replaced by `oldest_commit` or earlier. Between the calls, sync the manifest and the
 * paths that were added to `unsynced`. After any failure, start again with zd_iceberg_prepare. The
 * manifest must list its tables in the same order each time. */
bool zd_iceberg_prepare(zd_iceberg *iceberg, const zd_manifest *manifest, uint64_t oldest_commit,
                        zd_names *unsynced, zd_error *err);
bool zd_iceberg_publish(zd_iceberg *iceberg, zd_error *err);

/* Of the writers of a shared table, the first to put the next version wins. A commit
 * attempt calls this function, reads the manifests again, and then calls zd_iceberg_prepare and
 * zd_iceberg_publish. So a version never shows older data than the one before it. An attempt that
 * loses the race fails. Its snapshots expire by their age. */
bool zd_iceberg_start_commit_attempt(zd_iceberg *iceberg, const zd_manifest *manifest,
                                     zd_error *err);

/* Adds to `faulty` the output's metadata files that are missing, or do not match the manifest. */
bool zd_iceberg_verify(const zd_iceberg *iceberg, const zd_manifest *manifest,
                       const zd_table_listing *table, zd_output output, zd_names *faulty,
                       zd_error *err);
