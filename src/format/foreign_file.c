/* Chooses the reader of a file by its first bytes, and does what is the same for both formats. */
#include "foreign_driver.h"
#include "parquet_types.h"

#include "zipperd/json/json.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { magic_bytes = 5 };

/* A header of CSV may start with PAR1 too, but goes on with text, and not with Thrift. */
static const zd_foreign_driver *driver_for(zd_slice start)
{
    if (zd_slice_starts(start, zd_slice_of("Obj\1")))
        return &zd_foreign_avro;
    bool is_parquet = start.len >= magic_bytes &&
                      zd_slice_starts(start, zd_slice_of(ZD_PARQUET_MAGIC)) &&
                      start.data[magic_bytes - 1] == 0x15;
    return is_parquet ? &zd_foreign_parquet : NULL;
}

bool zd_is_foreign_file(zd_slice start)
{
    return driver_for(start) != NULL;
}

static bool open_reader(zd_foreign_file *file, zd_error *err)
{
    struct stat info;
    if (fstat(file->fd, &info) != 0)
        return zd_fail_errno(err, "cannot read %s", file->name);
    file->bytes = (uint64_t)info.st_size;
    ZD_SCOPED(zd_buf_free) zd_buf start = {0};
    if (!zd_foreign_read(file, 0, ZD_MIN(file->bytes, magic_bytes), &start, err))
        return false;
    file->driver = driver_for(zd_buf_slice(&start));
    return file->driver != NULL ? file->driver->open(file, err)
                                : zd_fail(err, "%s is neither Avro nor Parquet", file->name);
}

zd_foreign_file *zd_foreign_open(int fd, const char *name, size_t memory_bytes, zd_error *err)
{
    zd_foreign_file *file = zd_alloc(1, sizeof *file);
    *file = (zd_foreign_file){.fd = fd, .name = name, .memory_bytes = memory_bytes};
    if (open_reader(file, err))
        return file;
    zd_foreign_close(file);
    return NULL;
}

zd_foreign_fields *zd_foreign_fields_of(zd_foreign_file *file)
{
    return &file->fields;
}

/* Returns false if no field is wanted. */
static bool make_labels(zd_foreign_file *file)
{
    file->labels = zd_arena_alloc(&file->arena, file->fields.count + 1, sizeof *file->labels);
    ZD_SCOPED(zd_buf_free) zd_buf label = {0};
    for (size_t i = 0; i < file->fields.count; i++) {
        if (!file->fields.items[i].is_wanted)
            continue;
        zd_buf_set(&label, zd_slice_of(label.len == 0 ? "{" : ","));
        zd_json_print_string(&label, zd_slice_of(file->fields.items[i].name));
        zd_put_byte(&label, ':');
        file->labels[i] = (zd_slice){zd_arena_copy(&file->arena, label.data, label.len), label.len};
    }
    return label.len > 0;
}

bool zd_foreign_next_row(zd_foreign_file *file, zd_buf *row, zd_error *err)
{
    if (file->labels == NULL && !make_labels(file))
        return zd_fail(err, "%s has no field that the table takes", file->name);
    bool found = true;
    row->len = 0;
    if (!file->driver->next_row(file, row, &found, err))
        return false;
    if (found)
        zd_put_byte(row, '}');
    file->rows_done += found;
    return true;
}

uint64_t zd_foreign_bytes_done(const zd_foreign_file *file)
{
    return file->bytes_done;
}

void zd_foreign_close(zd_foreign_file *file)
{
    if (file == NULL)
        return;
    if (file->reader != NULL)
        file->driver->close(file->reader);
    free(file->fields.items);
    zd_arena_free(&file->arena);
    free(file);
}
