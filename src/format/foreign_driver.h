/* What the readers of other programs' Avro and Parquet files share. */
#pragma once

#include "zipperd/format/foreign_file.h"

typedef struct {
    const char *format;
    /* Sets `reader`, even if it fails, and adds the fields. */
    bool (*open)(zd_foreign_file *file, zd_error *err);
    /* Appends the members of the next row, with zd_foreign_start_member, or clears *found. */
    bool (*next_row)(zd_foreign_file *file, zd_buf *row, bool *found, zd_error *err);
    void (*close)(void *reader);
} zd_foreign_driver;

extern const zd_foreign_driver zd_foreign_avro, zd_foreign_parquet;

struct zd_foreign_file {
    const zd_foreign_driver *driver;
    void *reader;
    int fd;
    const char *name;
    uint64_t bytes, bytes_done, rows_done;
    size_t memory_bytes;
    zd_foreign_fields fields;
    zd_slice *labels; /* what comes before each field's value in a row */
    zd_arena arena;
};

/* Replaces the contents of `out`. The range must lie in the file. */
bool zd_foreign_read(const zd_foreign_file *file, uint64_t offset, size_t len, zd_buf *out,
                     zd_error *err);
/* `part` says where the damage is, as in "its footer". */
bool zd_foreign_fail_damaged(const zd_foreign_file *file, const char *part, zd_error *err);
bool zd_foreign_fail_too_large(const zd_foreign_file *file, const char *part, zd_error *err);
/* Fails if the name is not text. */
bool zd_foreign_add_field(zd_foreign_file *file, zd_slice name, zd_source_type type,
                          bool is_readable, zd_error *err);

static inline void zd_foreign_start_member(const zd_foreign_file *file, size_t field, zd_buf *row)
{
    zd_put(row, file->labels[field]);
}
