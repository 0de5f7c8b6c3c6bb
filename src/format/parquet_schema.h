/* Reads the schema in a Parquet file's footer. */
#pragma once

#include "parquet_footer.h"
#include "parquet_thrift.h"

/* Takes that many SchemaElements, and sets the footer's `fields` and `chunks_per_group`. Whatever
 * is wrong breaks the scan. */
void zd_parquet_take_schema(zd_scan *scan, size_t element_count, zd_parquet_footer *out);
