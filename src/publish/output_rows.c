/* Reads an output's rows back, as the manifest describes them and with no help from the state. */
#include "delete_file.h"

#include "zipperd/schema/cell.h"

#include <stdlib.h>

static bool read_deletes(zd_storage *storage, const char *folder, const zd_output_listing *listing,
                         const zd_data_file *file, zd_row_set *deleted, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *partition = zd_format("%.*s", (int)(basename(file->path) - file->path), file->path);
    zd_data_files neighbours = zd_files_below(listing, partition);
    ZD_EACH (other, neighbours)
        if (other->deletes_from != NULL && strcmp(other->deletes_from, file->path) == 0 &&
            !zd_delete_file_download(storage, folder, other, deleted, err))
            return false;
    return true;
}

bool zd_read_output_rows(zd_storage *storage, const zd_config *config,
                         const zd_table_listing *table, zd_output output, const zd_data_file *file,
                         zd_take_output_row *take, void *context, zd_error *err)
{
    const zd_output_listing *listing = &table->outputs[output];
    zd_fields fields = listing->columns;
    ZD_SCOPED(zd_text_free)
    char *stored = zd_stored_path(table->name, output, ""),
         *folder = zd_format("%s/%s", config->output_dir, stored),
         *path = zd_format("%s%s", folder, file->path);
    ZD_SCOPED(zd_row_set_free) zd_row_set deleted = zd_row_set_new(file->rows);
    ZD_SCOPED(zd_file_reader_close) zd_file_reader reader = {0};
    if (!read_deletes(storage, folder, listing, file, &deleted, err) ||
        !zd_file_reader_open(&reader, storage, path, file, fields, zd_count_table_columns(fields),
                             err))
        return false;

    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_slice *cells = zd_arena_alloc(&arena, fields.count, sizeof *cells);
    uint64_t position = 0;
    for (zd_slice rows; zd_file_reader_next(&reader, &rows, err);) {
        if (rows.len == 0)
            return position == file->rows || zd_fail_damaged_file(path, err);
        for (zd_scan scan = zd_scan_of(rows); !zd_scan_done(&scan);) {
            for (size_t i = 0; i < fields.count; i++)
                cells[i] = zd_cell_take(&scan, fields.items[i].type.kind);
            if (scan.broken || fields.count == 0)
                return zd_fail_damaged_file(path, err);
            if (!zd_row_set_has(&deleted, position++) && !take(context, cells, err))
                return false;
        }
    }
    return false;
}
