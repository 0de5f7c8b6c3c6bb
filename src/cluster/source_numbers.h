/* Allocates source numbers, which all nodes must agree on. Each serial number is a file, which a
 * node claims with link(2). */
#pragma once

#include "cluster_metadata.h"

#include "zipperd/kafka.h"

/* Initialize it with only `metadata` set, and use it from one thread at a time. */
typedef struct {
    const zd_cluster_metadata *metadata;
    json_t *known; /* in the format of zd_store_export_sources; NULL until the first refresh */
} zd_sources;

/* Reads the claims that were made since the last refresh. */
bool zd_sources_refresh(zd_sources *sources, zd_error *err);
void zd_sources_free(zd_sources *sources);

/* Returns 0 if the partition had no source number at the last refresh. */
uint64_t zd_sources_of(const zd_sources *sources, const char *topic, int32_t partition);
/* Every partition that has a number. */
zd_partition_offsets zd_sources_partitions(const zd_sources *sources);
/* Gives the partition a new number, unless another node has done so since the last refresh. */
bool zd_sources_renew(zd_sources *sources, const char *topic, int32_t partition, zd_error *err);
bool zd_sources_add_file(zd_sources *sources, const char *name, uint64_t *source, zd_error *err);
