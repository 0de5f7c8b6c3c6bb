/* Splits lines into rows of fields, using libcsv. */
#pragma once

#include "text_source.h"

#include <csv.h>

/* Hive's text has this delimiter, and no quoting. */
enum { ZD_HIVE_DELIMITER = '\1' };

typedef struct {
    char delimiter;
    bool padded;        /* blanks around a field are not part of it */
    bool empty_is_null; /* unless it is quoted, as PostgreSQL writes CSV */
    /* As MySQL and PostgreSQL write fields between tabs: no quotes, a backslash before each special
     * character, and \N or NULL for a null. */
    bool escaped;
} zd_csv_dialect;

/* Zero is ready to be read into. */
typedef struct {
    uint64_t line; /* where it starts; 0 after the last row */
    zd_slice text; /* the raw text, valid until the source is next read */
    size_t size;
    const char *fault; /* NULL, or why it has no fields */

    ZD_LIST(zd_slice) fields; /* data is NULL for an unquoted \N */
    size_t filled;            /* the number of fields, without trailing blank ones */

    bool has_vague_null; /* as in zd_notation */

    struct csv_parser parser;
    unsigned char options; /* of the parser */
    zd_buf unescaped;
    zd_arena arena;
    bool null_unquoted;
} zd_csv_row;

bool zd_csv_row_read(zd_csv_row *row, zd_text_source *source, zd_csv_dialect dialect,
                     zd_error *err);
void zd_csv_row_free(zd_csv_row *row);

/* Returns the field as a column name: trimmed, and with a null turned back into \N. */
zd_slice zd_csv_name(zd_slice field);
