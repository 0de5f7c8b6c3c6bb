/* Works out how a CSV file is laid out: its delimiter, its header and where its rows start. */
#pragma once

#include "csv_row.h"

typedef struct {
    const zd_csv_options *options;
    zd_csv_dialect dialect;
    ZD_LIST(zd_slice) names;  /* empty for a column that has none */
    size_t width_max;         /* of a row, with the blank fields that may trail it */
    bool shows_decimal_comma; /* in its first rows */
    zd_arena arena;
} zd_csv_layout;

/* Start with {.options = options}. Leaves the source at the first row of data. */
bool zd_csv_layout_find(zd_csv_layout *layout, zd_text_source *source, zd_error *err);
void zd_csv_layout_free(zd_csv_layout *layout);

bool zd_csv_is_header(const zd_csv_layout *layout, const zd_csv_row *row);
/* Takes a header as naming the rows below it. Fails where that would be ambiguous. */
bool zd_csv_layout_adopt(zd_csv_layout *layout, const zd_csv_row *header, const char *file_name,
                         zd_error *err);
