/* The least and the greatest value of a column, by which engines skip row groups and files. */
#pragma once

#include "parquet_thrift.h"
#include "parquet_types.h"

typedef struct {
    zd_parquet_type type;
    size_t bound_bytes_max; /* a longer byte array is replaced by a shorter bound */
    uint64_t nulls, nans;
    bool has_values; /* besides nulls and NaNs */
    zd_buf least, greatest;
} zd_parquet_statistics;

zd_parquet_statistics zd_parquet_statistics_for(const zd_field *field);
/* Adds `count` rows that have this value. */
void zd_parquet_statistics_add(zd_parquet_statistics *statistics, zd_slice value, uint64_t count);
void zd_parquet_statistics_merge(zd_parquet_statistics *into, const zd_parquet_statistics *from);
/* Sets the buffers to two values. False if there are no bounds that every reader can rely on. */
bool zd_parquet_statistics_bounds(const zd_parquet_statistics *statistics, zd_buf *lower,
                                  zd_buf *upper);
/* Writes the fields of a Statistics struct. */
void zd_parquet_statistics_put(zd_compact_writer *writer, const zd_parquet_statistics *statistics);
void zd_parquet_statistics_free(zd_parquet_statistics *statistics);
