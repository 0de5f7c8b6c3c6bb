/* Reads the fields of one of zipperd's own data files from the file itself. */
#pragma once

#include "zipperd/format/data_file.h"
#include "zipperd/format/output.h"

/* The caller frees out->items, and the names are in the arena. A datetime is read as a string,
 * which is written in the same way. A missing or damaged file fails with ZD_ERROR_CORRUPT. */
bool zd_read_file_fields(zd_storage *storage, const char *path, const zd_data_file *file,
                         zd_arena *arena, zd_fields *out, zd_error *err);
