/* Takes over what a cluster of release 0.1.0 has stored, which is always on a file system. */
#pragma once

#include "cluster_metadata.h"

/* Adds the numbers that the folder `sources` has to the first document of the metadata log. */
bool zd_migrate_source_numbers(const zd_cluster_metadata *metadata, json_t *document,
                               zd_error *err);
/* Fences the shard's owner of that release, and moves its backups to `backup_dir`. Call it before
 * a claim. It does nothing to a shard that has been claimed since. */
bool zd_migrate_shard(const zd_cluster_metadata *metadata, int shard, const char *backup_dir,
                      zd_error *err);
/* That release named a journal by its commit's number alone. The caller frees the name. */
char *zd_released_journal_name(uint64_t commit);
