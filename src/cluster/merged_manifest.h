/* The newest commits of all shards, each by itself and as one. */
#pragma once

#include "cluster_metadata.h"

/* Start with {charter}, and use from one thread at a time. */
typedef struct {
    const zd_cluster_metadata *metadata;
    zd_manifest *parts; /* one for each shard; empty until it commits */
    /* Its number counts the commits of all. Its watermarks are the lowest. It has no intake. */
    zd_manifest whole;
} zd_merged_manifest;

/* Reads only what has changed. Fails with err->busy if the charter is no longer in force. */
bool zd_merged_manifest_refresh(zd_merged_manifest *merged_manifest, zd_error *err);
void zd_merged_manifest_free(zd_merged_manifest *merged_manifest);
