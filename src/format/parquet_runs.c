/* This is the inner loop of the writer. A cell that has not changed is neither parsed nor copied:
 * no cell is a prefix of another, so it is enough to know how many bytes two rows share. */
#include "parquet_runs.h"

static inline size_t shared_prefix(zd_slice a, zd_slice b)
{
    size_t len = ZD_MIN(a.len, b.len), shared = 0;
    for (uint64_t one, other; shared + sizeof one <= len; shared += sizeof one) {
        memcpy(&one, a.data + shared, sizeof one);
        memcpy(&other, b.data + shared, sizeof other);
        if (one != other)
            return shared + (size_t)__builtin_ctzll(le64toh(one ^ other)) / 8;
    }
    while (shared < len && a.data[shared] == b.data[shared])
        shared++;
    return shared;
}

static inline void end_run(zd_parquet_runs *runs, size_t column, const char *cell)
{
    zd_parquet_run *run = &runs->runs[column];
    if (run->first_row < runs->rows)
        zd_parquet_chunk_add(&runs->chunks[column], (zd_slice){cell, run->cell_bytes},
                             (uint32_t)(runs->rows - run->first_row));
    run->first_row = runs->rows;
}

static void take_row(zd_parquet_runs *runs, zd_slice last_row, zd_scan *row)
{
    /* The first row shares nothing, because its runs have no cells yet. */
    size_t shared = shared_prefix(last_row, zd_scan_rest(row));
    for (size_t column = 0; column < runs->count; column++) {
        size_t len = runs->runs[column].cell_bytes;
        const char *last_cell = last_row.data;
        last_row = zd_slice_from(last_row, len);
        if (len > 0 && len <= shared) {
            row->at += len;
            shared -= len;
            continue;
        }
        end_run(runs, column, last_cell);
        const zd_field *field = runs->chunks[column].field;
        zd_slice cell = zd_cell_take(row, field->type.kind);
        if (field->required && !zd_cell_has_value(cell))
            zd_scan_break(row);
        if (row->broken)
            return;
        runs->runs[column].cell_bytes = cell.len;
        shared = shared_prefix(last_row, zd_scan_rest(row));
    }
    runs->rows++;
}

void zd_parquet_runs_take(zd_parquet_runs *runs, zd_scan *rows, size_t bytes)
{
    zd_slice last_row = zd_buf_slice(&runs->last_row);
    const char *first = rows->at;
    do {
        const char *start = rows->at;
        take_row(runs, last_row, rows);
        last_row = (zd_slice){start, (size_t)(rows->at - start)};
    } while (!zd_scan_done(rows) && (size_t)(rows->at - first) < bytes);
    zd_buf_set(&runs->last_row, last_row);
}

void zd_parquet_runs_end(zd_parquet_runs *runs)
{
    const char *cell = zd_buf_slice(&runs->last_row).data;
    for (size_t column = 0; column < runs->count; cell += runs->runs[column++].cell_bytes)
        end_run(runs, column, cell);
}

zd_slice zd_parquet_runs_last_cell(const zd_parquet_runs *runs, size_t column)
{
    if (runs->rows == 0)
        return (zd_slice){"", 1};
    const char *cell = runs->last_row.data;
    for (size_t before = 0; before < column; before++)
        cell += runs->runs[before].cell_bytes;
    return (zd_slice){cell, runs->runs[column].cell_bytes};
}
