/* The output directory, and the manifests in it.
 *
 *   _manifests/0/0000000012.json                  commit 12. A cluster's shards have other folders.
 *   TABLE/_store/OUTPUT/FOLDER/s0-12-RANDOM.avro  every file that a retained commit names
 *   TABLE/OUTPUT/FOLDER/s0-12-RANDOM.avro         hard links to the current ones
 */
#pragma once

#include "zipperd/file.h"
#include "zipperd/manifest.h"
#include "zipperd/shard_context.h"

/* The caller frees each path. */
char *zd_manifest_path(const char *folder, uint64_t number);
char *zd_new_file_path(const zd_shard_context *shard_context, const char *folder, uint64_t commit);
/* The commit that wrote a data file, or 0 if the name is not one of ours. */
uint64_t zd_commit_of_file(const char *path);
/* Whether this shard is responsible for a file. Shard 0 also handles the files that belong to no
 * shard. A single machine, whose shard context is NULL, handles all files. */
bool zd_shard_context_owns_file(const zd_shard_context *shard_context, const char *path);

/* Reads only the manifest's number, time and list of replaced files. The caller frees *out, also on
 * failure. */
bool zd_manifest_read_head(const char *folder, uint64_t number, zd_manifest *out, zd_error *err);

zd_data_file zd_data_file_copy(zd_arena *arena, zd_data_file file);
void zd_data_files_sort(zd_data_files *files);
/* The files below a folder. The result borrows from the listing. */
zd_data_files zd_files_below(const zd_output_listing *listing, const char *folder);
bool zd_is_listed(const zd_output_listing *listing, const char *path);
/* Whether the path stays below the folder that it is joined to, and needs no escaping. */
bool zd_is_our_path(const char *path);

/* Removes root/path, and the folders below root that this leaves empty. */
bool zd_remove_below(const char *root, const char *path, zd_error *err);
/* Makes one folder of an output hold the files that the table's listing has in that commit. An
 * empty `folder` means the whole output. */
bool zd_folder_align(const zd_config *config, uint64_t commit, const zd_table_listing *table,
                     zd_output output, const char *folder, zd_error *err);
