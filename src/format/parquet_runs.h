/* Splits rows into their columns. The versions of a key have mostly the same cells, so each row is
 * compared with the one before it, and a chunk gets a run of equal cells in one call. */
#pragma once

#include "parquet_chunk_writer.h"

typedef struct {
    uint64_t first_row;
    size_t cell_bytes;
} zd_parquet_run;

/* The unfinished run of each column. Start with `chunks`, `runs` and `count` set. */
typedef struct {
    zd_parquet_chunk_writer *chunks;
    zd_parquet_run *runs;
    size_t count;
    uint64_t rows;
    zd_buf last_row; /* has the cell of each run */
} zd_parquet_runs;

/* Takes whole rows, until it has at least `bytes` or there are no more. A malformed cell, or a null
 * in a required field, breaks the scan. */
void zd_parquet_runs_take(zd_parquet_runs *runs, zd_scan *rows, size_t bytes);
/* Gives the chunks all the rows so far. */
void zd_parquet_runs_end(zd_parquet_runs *runs);
/* A column's cell in the last row. It is a null if there is no row. */
zd_slice zd_parquet_runs_last_cell(const zd_parquet_runs *runs, size_t column);
