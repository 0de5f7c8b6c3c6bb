/* The names in an output directory.
 *
 *   _manifests/0/0000000012.json                  commit 12
 *   _manifests/0/segments/0000000012-RANDOM.json  a part of it, if there are many tables
 *   TABLE/_store/OUTPUT/FOLDER/s0-12-RANDOM.avro  every file that a retained commit names
 *   TABLE/OUTPUT/FOLDER/s0-12-RANDOM.avro         links to the current ones
 *
 * A Parquet file ends in .parquet, and a position delete file in -deletes.parquet.
 *
 * The caller frees each path that these functions return. */
#pragma once

#include "zipperd/config/config.h"

/* One of the parts into which the keys are divided. Each shard has its own state and commit log,
 * and all shards share the tables' folders. */
typedef struct {
    int index, count;
    /* The shard's commit numbers continue from this one. Files up to it predate the shard. */
    uint64_t base;
} zd_shard;

#define ZD_ONLY_SHARD ((zd_shard){.count = 1})

/* Returns the shard of a row key, or of a dead letter's identity. Stored states depend on this
 * function, so it must never change. */
static inline int zd_shard_of(zd_slice subject, int shards)
{
    return (int)(zd_hash(subject, 0) % (uint64_t)shards);
}

/* The same for a key of a table that has only `spread` of the shards, or all of them if that is 0.
 * The tables' ids take turns, so that small tables lie evenly over the shards. */
static inline int zd_shard_of_key(zd_slice key, uint32_t table_id, int spread, int shards)
{
    if (spread == 0 || spread >= shards)
        return zd_shard_of(key, shards);
    return (int)((table_id + (uint32_t)zd_shard_of(key, spread)) % (uint32_t)shards);
}

/* The folder of the root manifests, which every reader of an output directory starts from. */
char *zd_manifest_folder(const char *output_dir);
char *zd_manifest_path(const char *folder, uint64_t number);
/* Returns 0 if the name is not that of a manifest. */
uint64_t zd_manifest_number(const char *name);
/* The path of a stored data file, relative to the output directory. */
char *zd_stored_path(const char *table, zd_output output, const char *path);
/* The folder that users read. */
char *zd_visible_folder(const char *output_dir, const char *table, zd_output output);
/* The URI by which Iceberg names a path below the output directory. */
char *zd_output_uri(const char *output_dir, const char *path);
char *zd_new_file_path(zd_shard shard, const char *folder, uint64_t commit, zd_file_format format);
char *zd_new_delete_file_path(zd_shard shard, const char *folder, uint64_t commit);

/* The commit that wrote a data file, or 0 if the name is not one of ours. */
uint64_t zd_commit_of_file(const char *path);
/* Whether the shard is responsible for a file. Shard 0 also handles the files that belong to no
 * shard. */
bool zd_shard_owns_file(zd_shard shard, const char *path);
/* Whether the path stays below the folder that it is joined to, and needs no escaping. */
bool zd_is_our_path(const char *path);
