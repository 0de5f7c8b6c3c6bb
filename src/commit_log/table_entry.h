/* A manifest's entry for one table, as a member of a JSON object. */
#pragma once

#include "zipperd/commit_log/manifest.h"

/* Prints the table's name, its entry and a comma. */
void zd_table_entry_print(zd_buf *out, zd_table_listing *table, bool with_watermark);
/* Adds the tables of an object to the manifest. Returns false if it is damaged. */
bool zd_table_entries_read(json_t *entries, zd_manifest *out);
