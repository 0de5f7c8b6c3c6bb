/* Presents each output as an Iceberg table of format version 2, over the same data files.
 *
 * The metadata is derived from the manifest, as the visible folders are, and holds nothing that
 * zipperd needs. Any damage to it, from a crash or another cause, is found and repaired at the next
 * start. */
#pragma once

#include "zipperd/base/file.h"
#include "zipperd/commit_log/manifest.h"
#include "zipperd/commit_log/table_faults.h"

/* A cache of the tables' metadata, so that the cost of a commit depends only on what it changed. */
typedef struct zd_iceberg zd_iceberg;

/* `shared` says that the tables pass between writers, and a former one may still be at work. */
zd_iceberg *zd_iceberg_new(const zd_config *config, zd_storage *storage, bool shared);
/* Accepts NULL. */
void zd_iceberg_free(zd_iceberg *iceberg);
zd_storage *zd_iceberg_storage(const zd_iceberg *iceberg);
/* Drops the cache, so that the next zd_iceberg_prepare checks the metadata on disk again. */
void zd_iceberg_forget(zd_iceberg *iceberg);

/* Until zd_iceberg_publish next succeeds, each table keeps only its current snapshot. If that one's
 * manifests list deleted files, whose bounds are row data, a new snapshot replaces it. */
void zd_iceberg_start_purge(zd_iceberg *iceberg);

/* These two functions make the manifest's files the current snapshots, and expire the snapshots
 * that were replaced by `oldest_commit` or earlier. Between the calls, sync the manifest and the
 * paths that were added to `unsynced`. After any failure, start again with zd_iceberg_prepare. The
 * manifest must list its tables in the same order each time. */
bool zd_iceberg_prepare(zd_iceberg *iceberg, const zd_manifest *manifest, uint64_t oldest_commit,
                        zd_names *unsynced, zd_error *err);
bool zd_iceberg_publish(zd_iceberg *iceberg, zd_error *err);

/* From now on, those two add a table that fails to `faults`, and go on with the others. They leave
 * the tables that are listed there behind, until a call finds them no longer listed. */
void zd_iceberg_isolate_faults(zd_iceberg *iceberg, zd_table_faults *faults);
bool zd_iceberg_has_fault(const zd_iceberg *iceberg, const char *table);

/* Returns the oldest version of an output's table that a catalog may still name, or ZD_NO_PIN. That
 * version and the later ones keep their files, even after they have expired. */
typedef uint64_t zd_pinned_version(void *context, const char *table, zd_output output);
#define ZD_NO_PIN UINT64_MAX
void zd_iceberg_keep_pinned(zd_iceberg *iceberg, zd_pinned_version *pinned, void *context);

/* Of the writers of a shared table, the first to put the next version wins. A commit attempt calls
 * this function, which reads the tables that are not cached. If it sets *has_read, the attempt
 * reads the manifests again before zd_iceberg_prepare. So a version never shows older data than the
 * one before it. An attempt that loses the race fails. Its snapshots expire by their age. */
bool zd_iceberg_start_commit_attempt(zd_iceberg *iceberg, const zd_manifest *manifest,
                                     bool *has_read, zd_error *err);

/* A copy of a table's newest version. */
typedef struct {
    uint64_t number;
    char *path, *uri; /* of its metadata file */
    char *location;   /* of the table */
    zd_buf text;      /* its contents */
    /* Its snapshots name no metadata file that only earlier versions use, and no file that these
     * commits or earlier ones replaced. */
    uint64_t oldest_version;
    zd_shard_commits oldest_commits;
} zd_iceberg_version;

/* For the next three functions, `table` is an index into the tables of the manifest that was last
 * published. The number is 0 if the output has no Iceberg table. */
uint64_t zd_iceberg_version_number(const zd_iceberg *iceberg, size_t table, zd_output output);
zd_iceberg_version zd_iceberg_copy_version(const zd_iceberg *iceberg, const zd_manifest *manifest,
                                           size_t table, zd_output output);
/* The `oldest_commits` of that copy. The caller frees the items. */
zd_shard_commits zd_iceberg_oldest_commits(const zd_iceberg *iceberg, const zd_manifest *manifest,
                                           size_t index, zd_output output);
void zd_iceberg_version_free(zd_iceberg_version *version);
/* The path of another version of the same table. The caller frees it. */
char *zd_iceberg_sibling_path(const zd_iceberg_version *version, uint64_t number);

/* The UUID of an output's table. It stays the same when the metadata is recreated, because readers
 * refuse a table whose UUID changes. The caller frees it. */
char *zd_iceberg_uuid(uint64_t pair, const char *table, zd_output output);

/* The folder below a table's root in which a REST catalog keeps its own metadata files. */
#define ZD_CATALOG_FOLDER "catalog"

/* Adds to `faulty` the output's metadata files that are missing, or do not match the manifest. */
bool zd_iceberg_verify(const zd_iceberg *iceberg, const zd_manifest *manifest,
                       const zd_table_listing *table, zd_output output, zd_names *faulty,
                       zd_error *err);
/* Fails unless a reader that follows the version hints sees this commit of the table, or a later
 * one. */
bool zd_iceberg_check_shown(const zd_iceberg *iceberg, const zd_manifest *manifest,
                            const zd_table_listing *table, zd_error *err);
