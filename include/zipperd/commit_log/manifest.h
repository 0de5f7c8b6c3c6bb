/* A manifest lists every current file of every table. A commit takes effect when the next manifest
 * appears. */
#pragma once

#include "zipperd/commit_log/ingested.h"
#include "zipperd/format/data_file.h"
#include "zipperd/format/output.h"

#include <stdatomic.h>

/* A manifest has the lowest format that can describe it, so that as many releases as possible can
 * read it. Parquet, zstd, merge-on-read, segments, appended columns and epochs need format 3.
 * Format 2 was that of a cluster's metadata, before there were epochs. */
enum { ZD_PLAIN_MANIFEST_FORMAT = 1, ZD_MANIFEST_FORMAT = 3 };

#define ZD_NO_WATERMARK INT64_MIN
/* No schema has this id, so a table that is listed with it is rebuilt by its next update. */
#define ZD_NO_TABLE_ID UINT32_MAX

typedef struct {
    uint64_t layout;   /* a digest of the schema and partitioning, or 0 for an output not in use */
    uint64_t since;    /* the commit that gave it this layout */
    zd_fields columns; /* in the order of the files; empty for an output not in use */
    int key_id;        /* of the first key column */
    uint64_t keyed_since; /* files older than this commit are in the order of another key */
    /* Position deletes name their data files by URI, so they hold only while the output is not
     * moved. This is the zd_location_digest of a merge-on-read output, and 0 for any other. */
    uint64_t location;
    /* How many of the table's last columns were appended after commit `since`. */
    size_t appended_columns;
    zd_data_files files; /* the data files and the delete files, by path */
} zd_output_listing;

/* The memory of a table's listing. Copies of a manifest share it until one of them edits the table,
 * so that a commit does not copy the tables that it leaves alone. */
typedef struct {
    atomic_size_t references;
    /* Listings with the same revision differ at most in their watermarks. It is never 0. */
    uint64_t revision;
    zd_arena arena; /* of the listing's texts, columns and keys */
    /* Only the writing thread uses the rest, and an edit clears it. */
    const zd_schema *matches; /* the schema that the listing is known to match, or NULL */
    zd_buf printed;           /* its entry in a segment that it shares, once that was written */
} zd_listing_memory;

/* Call zd_listing_edit before changing any member but the watermark. */
typedef struct {
    zd_listing_memory *memory;
    const char *name;
    uint32_t id;
    uint64_t rules; /* a digest of the settings behind the rows; 0 if the rows are stale */
    int64_t active_chains, history_chains;
    /* The sum of key_conflicts and the maximum of resnapshot_time over all chains. See zd_chain. */
    int64_t key_conflicts, resnapshot_time;
    int64_t newest_log_time; /* the maximum over all chains, rounded up to milliseconds */
    int64_t horizon;         /* an instant in whole milliseconds, or ZD_NO_HORIZON */
    int64_t expired_changes; /* that arrived from before the horizon */
    /* The JSON of zd_schema_to_json, which lets a state be recovered from the files. It is NULL in
     * the commits of release 0.1.0. */
    const char *definition;
    int64_t watermark;   /* an instant in whole milliseconds, or ZD_NO_WATERMARK */
    bool held_back;      /* damage or a fault kept some of its changes out of the files */
    bool has_no_folders; /* its files are only in _store */
    zd_output_listing outputs[ZD_OUTPUTS];
} zd_table_listing;

typedef struct {
    size_t table; /* its index in the manifest */
    zd_output output;
    const char *path; /* below the output's folder, with a slash at the end; empty for all of it */
} zd_changed_folder;

/* An immutable file with a part of a manifest. Later manifests use it until that part changes. */
typedef struct {
    uint64_t commit, nonce; /* these make its name; the commit is 0 if there is no segment */
    uint64_t checksum;
    size_t tables; /* how many consecutive tables it lists */
} zd_segment;

typedef ZD_LIST(zd_segment) zd_segments;

/* A commit number for each shard. */
typedef ZD_LIST(uint64_t) zd_shard_commits;

typedef struct {
    uint64_t number; /* from 1; 0 stands for no manifest at all */
    uint64_t pair;   /* shared with the one state that belongs to this output */
    uint64_t token;  /* random, to tell this commit from any other of its number */
    int64_t time;
    /* In a log that passes between writers, the number of the commit by which this one's writer
     * claimed it, and that writer's name. Otherwise 0 and NULL. */
    uint64_t epoch;
    const char *owner;
    zd_ingested ingested; /* its JSON member is "intake" */
    /* The JSON member "charter", which only the cluster module reads. It is NULL unless the output
     * belongs to a cluster, in which case the shards' manifests list the files. */
    json_t *metadata;
    ZD_LIST(zd_table_listing) tables; /* added only by zd_manifest_add_table, and never removed */
    struct {
        uint32_t *slots; /* a hash table of each table's index plus 1 */
        size_t size;     /* a power of two, or 0 */
    } by_name;
    /* A manifest of many tables keeps them, and the names of the Kafka partitions, in segments. */
    zd_segments table_segments;
    zd_segment partition_segment;
    ZD_LIST(const char *) replaced; /* by this commit: paths below the output directory */
    /* The folders that this commit changed, by table and output. They are not stored, so only its
     * writer knows them. */
    ZD_LIST(zd_changed_folder) changed;
    zd_shard_commits shard_commits; /* empty unless this merges the manifests of a cluster */
    zd_arena arena;
} zd_manifest;

/* Sets both numbers to 0 if the folder has no manifest. */
bool zd_manifest_range(zd_storage *storage, const char *folder, uint64_t *oldest, uint64_t *newest,
                       zd_error *err);
/* For these two, the caller frees *out also after a failure. The first reads only the manifest's
 * number, token, time and list of replaced files. */
bool zd_manifest_read_head(zd_storage *storage, const char *folder, uint64_t number,
                           zd_manifest *out, zd_error *err);
bool zd_manifest_read_newest(zd_storage *storage, const char *folder, zd_manifest *out,
                             zd_error *err);
/* Puts the manifest into the folder if its number is free. Its segments must be durable already.
 * `sync` is ZD_PUT_SYNC or ZD_PUT_DURABLE. */
bool zd_manifest_put(zd_storage *storage, const char *folder, zd_manifest *manifest, unsigned sync,
                     zd_error *err);
/* Deletes the manifests whose number is less than `number`, and the segments of those commits,
 * which no later manifest may use. */
bool zd_manifest_prune(zd_storage *storage, const char *folder, uint64_t number, zd_error *err);

/* Copies only the tables and their files. The copy may go to another thread. */
zd_manifest zd_manifest_copy(const zd_manifest *manifest);
/* Adds the tables and files of one shard's manifest to `whole`. The caller sets the watermarks, and
 * sorts the files after the last part. */
void zd_manifest_absorb(zd_manifest *whole, const zd_manifest *part);
void zd_manifest_sort(zd_manifest *manifest);
void zd_manifest_free(zd_manifest *manifest);
/* Adds an empty listing, which is ready to be edited. The result is valid until the next call. */
zd_table_listing *zd_manifest_add_table(zd_manifest *manifest, const char *name);
/* Returns a copy that outlives the manifest. The caller releases it. */
zd_table_listing zd_listing_share(const zd_table_listing *table);
void zd_listing_release(zd_table_listing *table);
/* Gives the listing memory of its own, and a new revision. */
void zd_listing_edit(zd_table_listing *table);
/* Resets the statistics that are computed over the table's chains. */
void zd_listing_reset_counts(zd_table_listing *table);
/* NULL if there is none. */
zd_table_listing *zd_manifest_table(const zd_manifest *manifest, const char *name);

/* The files below a folder. The result borrows from the listing. */
zd_data_files zd_files_below(const zd_output_listing *listing, const char *folder);
/* The files that the output's Hive-style folder shows. The result borrows from the table. */
zd_data_files zd_visible_files(const zd_table_listing *table, zd_output output);
bool zd_is_listed(const zd_output_listing *listing, const char *path);
/* The path is below the table's _store. */
bool zd_table_lists(const zd_table_listing *table, const char *path);
uint64_t zd_location_digest(const char *output_dir);
/* Whether the output has been moved since its position deletes were written. Readers would then
 * see the deleted rows again, so the listing must not be shown. */
bool zd_listing_is_moved(const zd_output_listing *listing, const char *output_dir);
