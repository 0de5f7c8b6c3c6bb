/* Workarounds that RocksDB 7.8 needs to survive a failing disk, and that its C API does not
 * offer. */
#pragma once

#include <rocksdb/c.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Prepares the options for zd_rocks_ingest. Also passes RocksDB's errors to `report`, and drops its
 * other log messages. By default RocksDB keeps a LOG file, and aborts on the next line after a
 * failed write to it, as on a full disk. */
void zd_rocks_safeguard(rocksdb_options_t *options, void (*report)(const char *text));

/* Links an SST file into the database, and deletes nothing. If the MANIFEST can't be synced,
 * RocksDB would delete the link although the MANIFEST may list it, and the database would never
 * open again. The next start deletes a link that the MANIFEST does not list. */
void zd_rocks_ingest(rocksdb_t *db, rocksdb_column_family_handle_t *family, const char *path,
                     char **cause);

#ifdef __cplusplus
}
#endif
