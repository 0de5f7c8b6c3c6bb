/* Reads the newest manifest of each shard, and merges them into one. */
#pragma once

#include "cluster_metadata.h"

/* Initialize it with only `metadata` set, and use it from one thread at a time. */
typedef struct {
    const zd_cluster_metadata *metadata;
    zd_manifest *parts; /* one for each shard; empty until that shard commits */
    /* The merged manifest. Its number counts the commits of all shards, and each watermark and
     * offset is the lowest of any shard. A refresh keeps the order of its tables. */
    zd_manifest whole;
    /* The tables whose new columns, or new history, only some shards have published so far. Their
     * files do not make up one table. */
    zd_names mixed;
} zd_merged_manifest;

/* Reads only the manifests that changed. Fails with ZD_ERROR_FENCED after a reshard. */
bool zd_merged_manifest_refresh(zd_merged_manifest *merged_manifest, zd_error *err);
void zd_merged_manifest_free(zd_merged_manifest *merged_manifest);
