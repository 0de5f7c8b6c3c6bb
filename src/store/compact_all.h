/* A compaction that reports its result, which the C API's does not. */
#pragma once

#include <rocksdb/c.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rewrites every SST file that the family has now. Sets *cause on failure, as the C API does. */
void zd_rocks_compact_all(rocksdb_t *db, rocksdb_column_family_handle_t *family, char **cause);

#ifdef __cplusplus
}
#endif
