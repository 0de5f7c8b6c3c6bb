/* Allocates source numbers, which all nodes must agree on, in the metadata log. */
#pragma once

#include "metadata_log.h"

/* Adds the numbers that the log had at its last refresh. `known` starts as zero. */
void zd_source_numbers_read(zd_metadata_log *log, zd_source_numbers *known);
void zd_source_numbers_free(zd_source_numbers *known);
/* The member "sources" of the cluster metadata. */
json_t *zd_source_numbers_to_json(const zd_source_numbers *known);
/* Returns 0 if the partition has no source number. */
uint64_t zd_source_numbers_find(const zd_source_numbers *known, const char *topic,
                                int32_t partition);

/* Gives the partition another number than *source, unless another node has done so. */
bool zd_renew_partition_source(zd_metadata_log *log, const char *topic, int32_t partition,
                               uint64_t *source, zd_error *err);
/* Fails during a rebuild other than the one with this id, since that would lack the file. */
bool zd_new_file_source(zd_metadata_log *log, uint64_t rebuild, uint64_t *source, zd_error *err);
