/* Reads Avro and Parquet files that other programs wrote, whatever their schemas, and gives each
 * row as a JSON object. A date, a time or a decimal is written out, an instant ends with Z, and
 * bytes are in base64. */
#pragma once

#include "zipperd/config/config.h"

typedef struct {
    const char *name;    /* the caller may replace it before the first row */
    zd_source_type type; /* not known if the field is always null, or is nested in Parquet */
    bool is_readable;

    /* The caller sets these before the first row. */
    bool is_wanted;
    bool holds_text; /* its bytes are text, although the file does not say so */
} zd_foreign_field;

typedef ZD_LIST(zd_foreign_field) zd_foreign_fields;

typedef struct zd_foreign_file zd_foreign_file;

/* Whether a file that starts with these bytes is Avro or Parquet. */
bool zd_is_foreign_file(zd_slice start);

/* Borrows the descriptor, which must be a regular file's, and the name. Here and below, a file that
 * needs more than `memory_bytes` at once is refused. */
zd_foreign_file *zd_foreign_open(int fd, const char *name, size_t memory_bytes, zd_error *err);
zd_foreign_fields *zd_foreign_fields_of(zd_foreign_file *file);
/* Replaces the contents of `row` with the wanted fields of the next row, or at the end with
 * nothing. The wanted fields must be readable. */
bool zd_foreign_next_row(zd_foreign_file *file, zd_buf *row, zd_error *err);
/* About how many of the file's bytes the rows so far have taken. */
uint64_t zd_foreign_bytes_done(const zd_foreign_file *file);
/* Accepts NULL. */
void zd_foreign_close(zd_foreign_file *file);
