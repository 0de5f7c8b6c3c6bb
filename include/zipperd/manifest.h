/* A manifest lists every current file of every table. A commit takes effect when the next manifest
 * appears. */
#pragma once

#include "zipperd/config.h"
#include "zipperd/document.h"

/* A manifest with cluster metadata has format 2. Other manifests keep format 1, which more releases
 * can read. */
enum { ZD_MANIFEST_FORMAT = 1, ZD_CLUSTER_METADATA_FORMAT = 2 };

#define ZD_NO_WATERMARK INT64_MIN

/* A data file. Its rows are in key order. */
typedef struct {
    const char *path; /* below its output's folder */
    uint64_t rows, bytes, checksum, widest_row;
    zd_codec codec;
    zd_slice first_key, last_key;
    /* The range of commits that added the file's rows. Together with the range of keys, it tells
     * whether the file may hold a chain. */
    uint64_t oldest, newest;
    zd_slice printed; /* this entry as JSON, cached when a manifest is first written with it */
} zd_data_file;

typedef ZD_LIST(zd_data_file) zd_data_files;

typedef struct {
    uint64_t layout; /* a digest of the schema and partitioning, or 0 for an output not in use */
    uint64_t since;  /* the commit that gave it this layout */
    /* [{"id", "name", "type", "doc"?, "partition"?}] in the order of the files, or NULL. */
    json_t *columns;
    int key_id;           /* of the first key column */
    uint64_t keyed_since; /* files older than this commit are in the order of another key */
    zd_data_files files;  /* by path */
} zd_output_listing;

typedef struct {
    const char *name;
    uint32_t id;
    uint64_t rules; /* a digest of the settings behind the rows; 0 if the rows are stale */
    int64_t active_chains, history_chains;
    /* The sum of key_conflicts and the maximum of resnapshot_time over all chains. See zd_chain. */
    int64_t key_conflicts, resnapshot_time;
    int64_t watermark; /* an instant in whole milliseconds, or ZD_NO_WATERMARK */
    bool held_back;    /* damage in the state kept some of its changes out of the files */
    zd_output_listing outputs[ZD_OUTPUTS];
} zd_table_listing;

typedef struct {
    uint64_t number; /* from 1; 0 stands for no manifest at all */
    uint64_t pair;   /* shared with the one state that belongs to this output */
    uint64_t token;  /* random, to tell this commit from any other of its number */
    int64_t time;
    /* What the commit includes: offsets, loads and backfills. Its JSON member is "intake". */
    json_t *ingestion;
    /* The cluster metadata, whose JSON member is "charter". NULL unless the output belongs to a
     * cluster, in which case the shards' manifests list the files. */
    json_t *metadata;
    ZD_LIST(zd_table_listing) tables;
    ZD_LIST(const char *) replaced; /* by this commit: paths below the output directory */
    zd_arena arena;
} zd_manifest;

/* The folder of a single machine's manifests, or of a cluster's metadata. The caller frees the
 * path. */
char *zd_manifest_folder(const char *output_dir);
/* Sets both numbers to 0 if there is no manifest. */
bool zd_manifest_range(const char *folder, uint64_t *oldest, uint64_t *newest, zd_error *err);
/* On failure too, the caller frees *out. */
bool zd_manifest_read_newest(const char *folder, zd_manifest *out, zd_error *err);
/* Publishes the manifest atomically, by linking a temporary file in `fencing_dir`. If the link
 * fails, as when the number is taken, err->busy is set. The folder is not synced. */
bool zd_manifest_link(const char *folder, const char *fencing_dir, zd_manifest *manifest,
                      zd_error *err);
/* Deletes the manifests whose number is less than `number`. */
bool zd_manifest_prune(const char *folder, uint64_t number, zd_error *err);
/* Copies only the tables and their files. */
zd_manifest zd_manifest_copy(const zd_manifest *manifest);
/* Adds the tables and files of one shard's manifest to `whole`. The caller sets the watermarks, and
 * sorts the files after the last part. */
void zd_manifest_absorb(zd_manifest *whole, const zd_manifest *part);
void zd_manifest_sort(zd_manifest *manifest);
void zd_manifest_free(zd_manifest *manifest);
/* Resets the statistics that are computed over the table's chains. */
void zd_listing_reset_counts(zd_table_listing *table);
/* NULL if there is none. */
zd_table_listing *zd_manifest_table(const zd_manifest *manifest, const char *name);

/* The path of a stored data file, relative to the output directory. The caller frees it. */
char *zd_stored_path(const char *table, zd_output output, const char *path);
