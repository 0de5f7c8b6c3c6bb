/* Checks, copies and sorts the descriptions of data files. */
#include "zipperd/format/data_file.h"

#include <xxhash.h>

static const size_t read_bytes = ZD_MIB;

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

zd_data_file zd_data_file_copy(zd_arena *arena, zd_data_file file)
{
    file.path = zd_arena_text(arena, file.path);
    file.first_key.data = zd_arena_copy(arena, file.first_key.data, file.first_key.len);
    file.last_key.data = zd_arena_copy(arena, file.last_key.data, file.last_key.len);
    file.printed.data = zd_arena_copy(arena, file.printed.data, file.printed.len);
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
