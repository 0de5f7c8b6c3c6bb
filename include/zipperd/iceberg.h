/* Each output as an Iceberg table of format version 2, over the same data files.
 *
 * The metadata follows the manifest, as the visible folders do, and holds nothing that zipperd
 * needs. Whatever a crash or anything else has done to it is found and replaced at the next start.
 */
#pragma once

#include "zipperd/file.h"
#include "zipperd/manifest.h"

/* What is remembered of the tables, so that a commit costs only as much as it changed. */
typedef struct zd_iceberg zd_iceberg;

zd_iceberg *zd_iceberg_new(const zd_config *config);
void zd_iceberg_free(zd_iceberg *iceberg);
/* Has the next zd_iceberg_prepare check the metadata on disk, as the first does. */
void zd_iceberg_forget(zd_iceberg *iceberg);

/* These two make the manifest's files the current snapshots, and expire the snapshots that were
 * replaced by `oldest_commit` or earlier. Between them, sync the manifest and the paths that were
 * added to `unsynced`. After any failure, start again with the first. The manifest must list its
 * tables in the same order each time. */
bool zd_iceberg_prepare(zd_iceberg *iceberg, const zd_manifest *manifest, uint64_t oldest_commit,
                        zd_names *unsynced, zd_error *err);
bool zd_iceberg_publish(zd_iceberg *iceberg, zd_error *err);

/* In a cluster, many write each table, and whoever links the next version first has made it. A turn
 * is this, then a fresh look at the manifests, and then the two above. So a version never shows
 * less than the one before. A turn that is lost fails. Snapshots expire by their age. */
bool zd_iceberg_start_commit_attempt(zd_iceberg *iceberg, const zd_manifest *manifest,
                                     zd_error *err);

/* Adds the paths of the output's metadata that are missing, or not what the manifest calls for. */
bool zd_iceberg_verify(const zd_config *config, const zd_manifest *manifest,
                       const zd_table_listing *table, zd_output output, zd_names *faulty,
                       zd_error *err);
