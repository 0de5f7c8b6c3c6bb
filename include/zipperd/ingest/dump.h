/* A full dump of a source table, decoded and sorted by key, and the corrections that follow from
 * it.
 */
#pragma once

#include "zipperd/chain/comparison.h"
#include "zipperd/ingest/ingest.h"
#include "zipperd/publish/spool.h"

typedef struct {
    const char *name;
    uint64_t bytes, rows;
    char sha256[65];
} zd_dump_file;

typedef struct {
    ZD_LIST(zd_dump_file) files;
    uint64_t rows, unreadable, replaced_values;
    uint64_t digest; /* of the rows, in any order */
    zd_error first_unreadable;
} zd_dump_summary;

typedef struct zd_dump zd_dump;

/* Reads the files for the options' table, and changes nothing. What does not fit in memory goes to
 * a temporary file in state_dir. `has_no_escapes` is as in zd_dump_options. The caller frees
 * summary->files.items whatever the result, which is NULL on failure. */
zd_dump *zd_dump_read(const zd_ingest_state *state, const zd_load_options *options,
                      int64_t began_at, bool has_no_escapes, zd_console *console,
                      zd_dump_summary *summary, zd_error *err);
/* Gives each key once, in order. The row holds until the next call. After the last, its key's data
 * is NULL. */
bool zd_dump_next(zd_dump *dump, zd_dump_row *out, zd_error *err);
/* Accepts NULL. */
void zd_dump_free(zd_dump *dump);

/* Corrections, as records of a stream. */
typedef struct {
    const zd_schema *schema;
    int64_t at;
    zd_spool spool;
    zd_stream stream;
    uint64_t count;
} zd_corrections;

void zd_correction_put(zd_buf *record, zd_slice key, const zd_change *correction);
/* Writes them to the sink, as one input of the input log. `at` is as the user wrote it. */
bool zd_store_corrections(zd_ingest *ingest, const zd_corrections *corrections, const char *at,
                          const zd_dump_summary *dump, zd_console *console, zd_error *err);
