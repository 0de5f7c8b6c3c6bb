/* Works out how a CSV file is laid out: its delimiter, its header and where its rows start. */
#pragma once

#include "csv_row.h"

typedef struct {
    const zd_csv_options *options;
    zd_csv_options for_hive; /* `options` points here if Hive's text takes `hive_columns` */
    bool is_dump;
    zd_csv_dialect dialect;
    ZD_LIST(zd_slice) names;  /* empty for a column that has none */
    size_t width_max;         /* the most fields in a row, including trailing blank ones */
    bool shows_decimal_comma; /* a number in the first rows has a decimal comma */
    zd_arena arena;
} zd_csv_layout;

/* Start with {.options = options}. Leaves the source at the first row of data. */
bool zd_csv_layout_find(zd_csv_layout *layout, zd_text_source *source, zd_error *err);
void zd_csv_layout_free(zd_csv_layout *layout);

bool zd_csv_is_header(const zd_csv_layout *layout, const zd_csv_row *row);
/* Uses the header's names for the rows below it. Fails if the names are ambiguous. */
bool zd_csv_layout_adopt(zd_csv_layout *layout, const zd_csv_row *header, const char *file_name,
                         zd_error *err);
