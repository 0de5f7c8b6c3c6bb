/* Compares the fields of an imported file with what the table needs, before its rows are read. */
#pragma once

#include "table_files.h"

#include "zipperd/format/foreign_file.h"
#include "zipperd/ingest/import.h"
#include "zipperd/input/input.h"

/* One file of an import. */
typedef struct {
    const zd_table *table;
    const zd_import_options *options;
    const zd_table_file *file;
    zd_console *console;
    zd_names *warned; /* the warnings of earlier files, each of which is given only once */
} zd_import_file;

/* What the CSV reader needs to find the header, or to name the fields. It is in the arena. */
zd_csv_options zd_import_csv_options(const zd_import_file *import, zd_arena *arena);
/* Marks the fields of Avro or Parquet that are wanted. Fails if one of those can't be read. */
bool zd_import_choose_fields(const zd_import_file *import, zd_foreign_fields *fields,
                             zd_error *err);
/* `fields` has those of the file itself. Appends, as members of a JSON object, the partition values
 * that the rows need besides. Fails if the key or a bound is missing, and warns of other columns.
 */
bool zd_import_match_fields(const zd_import_file *import, zd_texts fields,
                            zd_buf *partition_members, zd_error *err);
