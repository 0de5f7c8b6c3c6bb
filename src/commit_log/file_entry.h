/* The entry of one data file or delete file in a manifest. */
#pragma once

#include "zipperd/format/data_file.h"

/* Appends the entry as JSON, and caches that text in the arena for later manifests. */
void zd_file_entry_print(zd_buf *out, zd_data_file *file, zd_arena *arena);
/* Returns false if the entry is damaged. */
bool zd_file_entry_read(zd_arena *arena, json_t *json, zd_data_file *file);
