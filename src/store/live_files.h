/* Lists the files that make up a consistent copy of the database. The C API does not offer that. */
#pragma once

#include <rocksdb/c.h>
#include <stdint.h>

typedef struct {
    const char *name;     /* in the database's folder */
    uint64_t bytes;       /* the file may have grown past these since */
    const char *contents; /* if this is not empty, it stands for the file's present contents */
    const char *session;  /* of an SST file: the id that tells it from others of its number */
} zd_live_file;

#ifdef __cplusplus
extern "C" {
#endif

/* Flushes the memtables, and then visits each file. The caller must have disabled the deletion of
 * files. Sets *cause on failure, as the C API does. */
void zd_rocks_list_live_files(rocksdb_t *db, void (*visit)(void *context, const zd_live_file *file),
                              void *context, char **cause);

#ifdef __cplusplus
}
#endif
