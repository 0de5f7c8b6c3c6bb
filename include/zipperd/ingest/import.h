/* `import` reads an existing zipper table, and stores each row as a version. */
#pragma once

#include "zipperd/decode/imported_row.h"
#include "zipperd/ingest/ingest.h"

typedef struct {
    zd_load_options load; /* it must name a table; a file may be a directory */
    zd_import_bounds bounds;
} zd_import_options;

/* Sets *source to the source number of the rows. Call zd_withdraw_overlaps on each shard next. */
bool zd_import(zd_ingest *ingest, const zd_import_options *options, zd_console *console,
               uint64_t *source, zd_job_result *out, zd_error *err);

typedef struct {
    uint64_t rows, keys; /* that had overlaps */
    zd_names examples;   /* the reasons of the first keys' dead letters; the caller frees them */
    /* Of the chains in which the given source has several versions, `gapped_chains` have the gaps
     * that inclusive ends leave, and no version that ends where the next starts. */
    uint64_t long_chains, gapped_chains;
} zd_overlap_report;

/* Replaces the engine's imported versions that overlap with dead letters, by way of the sink, and
 * adds to the report. That can uncover versions which those had corrected, so repeat it until it
 * finds none. */
bool zd_withdraw_overlaps(zd_ingest *ingest, zd_engine *engine, const zd_table *table,
                          uint64_t source, zd_console *console, zd_overlap_report *report,
                          zd_error *err);
