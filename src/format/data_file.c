/* Checks, copies and sorts the descriptions of data files. */
#include "zipperd/format/data_file.h"

#include <xxhash.h>

bool zd_data_file_examine(zd_storage *storage, const char *path, const zd_data_file *file,
                          zd_file_condition *out, zd_error *err)
{
    zd_file_info info;
    *out = ZD_MISSING;
    if (!zd_storage_stat(storage, path, &info, err))
        return err->kind == ZD_ERROR_NOT_FOUND;

    XXH3_state_t *checksum = XXH3_createState();
    XXH3_64bits_reset(checksum);
    ZD_SCOPED(zd_buf_free) zd_buf bytes = {0};
    size_t read_bytes = zd_storage_read_bytes(storage);
    bool is_read = true;
    for (uint64_t offset = 0; is_read && offset < info.bytes; offset += read_bytes) {
        bytes.len = 0;
        is_read = zd_storage_read(storage, path, offset, ZD_MIN(read_bytes, info.bytes - offset),
                                  &bytes, err);
        XXH3_64bits_update(checksum, bytes.data, bytes.len);
    }
    *out = is_read && XXH3_64bits_digest(checksum) == file->checksum ? ZD_INTACT : ZD_DAMAGED;
    XXH3_freeState(checksum);
    return is_read || zd_is_lost(err);
}

bool zd_fail_damaged_file(const char *path, zd_error *err)
{
    return zd_fail_as(err, ZD_ERROR_CORRUPT,
                      "%s is damaged; `zipperd verify --repair` writes it again", path);
}
zd_file_format zd_data_file_format(const zd_data_file *file)
{
    const char *dot = strrchr(file->path, '.');
    return dot != NULL && strcmp(dot + 1, zd_file_format_names[ZD_FORMAT_PARQUET]) == 0
               ? ZD_FORMAT_PARQUET
               : ZD_FORMAT_AVRO;
}

zd_data_file zd_data_file_copy(zd_arena *arena, zd_data_file file)
{
    file.path = zd_arena_text(arena, file.path);
    if (file.deletes_from != NULL)
        file.deletes_from = zd_arena_text(arena, file.deletes_from);
    zd_slice *slices[] = {&file.first_key,      &file.last_key,       &file.printed,
                          &file.times[0].lower, &file.times[0].upper, &file.times[1].lower,
                          &file.times[1].upper};
    for (size_t i = 0; i < ZD_COUNT(slices); i++)
        if (slices[i]->len > 0)
            slices[i]->data = zd_arena_copy(arena, slices[i]->data, slices[i]->len);
        else
            slices[i]->data = "";
    return file;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const zd_data_file *)a)->path, ((const zd_data_file *)b)->path);
}

void zd_data_files_sort(zd_data_files *files)
{
    ZD_SORT(*files, compare_paths);
}
