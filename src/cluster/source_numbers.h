/* Source numbers, which all nodes must agree on. Each serial is a file, claimed by link(2). */
#pragma once

#include "cluster_metadata.h"

#include "zipperd/kafka.h"

/* Start with {charter}, and use from one thread at a time. */
typedef struct {
    const zd_cluster_metadata *metadata;
    json_t *known; /* as zd_store_export_sources gives them, or NULL before the first look */
} zd_sources;

/* Reads the claims that were made since the last look. */
bool zd_sources_refresh(zd_sources *sources, zd_error *err);
void zd_sources_free(zd_sources *sources);

/* 0 if the partition had none at the last look. */
uint64_t zd_sources_of(const zd_sources *sources, const char *topic, int32_t partition);
/* Every partition that has a number. */
zd_partition_offsets zd_sources_partitions(const zd_sources *sources);
/* Gives it a new one, unless another node has done so since the last look. */
bool zd_sources_renew(zd_sources *sources, const char *topic, int32_t partition, zd_error *err);
bool zd_sources_add_file(zd_sources *sources, const char *name, uint64_t *source, zd_error *err);
