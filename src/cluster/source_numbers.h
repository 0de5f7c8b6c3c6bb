/* Allocates source numbers, which all nodes must agree on. Each serial number is a file, which a
 * node claims with a put-if-absent. Use a zd_source_numbers from one thread at a time. */
#pragma once

#include "cluster_metadata.h"

/* Reads the claims that were made since the last refresh. `known` starts as zero. */
bool zd_source_numbers_refresh(const zd_cluster_metadata *metadata, zd_source_numbers *known,
                               zd_error *err);
void zd_source_numbers_free(zd_source_numbers *known);
/* The member "sources" of the cluster metadata. */
json_t *zd_source_numbers_to_json(const zd_source_numbers *known);

/* Returns 0 if the partition had no source number at the last refresh. */
uint64_t zd_source_numbers_find(const zd_source_numbers *known, const char *topic,
                                int32_t partition);
/* Gives the partition a new number, unless another node has done so since the last refresh. */
bool zd_source_numbers_renew(const zd_cluster_metadata *metadata, zd_source_numbers *known,
                             const char *topic, int32_t partition, zd_error *err);
bool zd_source_numbers_add_file(const zd_cluster_metadata *metadata, zd_source_numbers *known,
                                const char *name, uint64_t *source, zd_error *err);
