/* Reads and writes Parquet files with a flat schema. Rows go in and come out as cells, end to end.
 * The types are those of Iceberg's specification. */
#pragma once

#include "zipperd/format/data_file.h"
#include "zipperd/format/output.h"

typedef struct zd_parquet_writer zd_parquet_writer;

/* Borrows the fields. A row group ends when its buffers reach `memory_bytes`, but they may always
 * take 2 KiB for each field, and the widest row. */
zd_parquet_writer *zd_parquet_create(zd_storage *storage, const char *path, zd_fields fields,
                                     zd_codec codec, size_t memory_bytes, zd_error *err);
/* Takes one or more whole rows. After a failure, the writer can only be abandoned. */
bool zd_parquet_append(zd_parquet_writer *writer, zd_slice rows, zd_error *err);
/* An estimate of the size that the file would have if it were finished now. */
uint64_t zd_parquet_size(const zd_parquet_writer *writer);
/* Sets the buffers to two cells that no value of this field so far lies outside of. They are the
 * least and the greatest value, except that a long string is replaced by a shorter one. False if
 * the field has only nulls, or has a NaN. */
bool zd_parquet_bounds(const zd_parquet_writer *writer, size_t field, zd_buf *lower, zd_buf *upper);
/* Makes the file durable, and notes its rows, bytes and checksum. Frees the writer in any case. */
bool zd_parquet_finish(zd_parquet_writer *writer, zd_data_file *file, zd_error *err);
/* Discards the file, and frees the writer. Accepts NULL. */
void zd_parquet_abandon(zd_parquet_writer *writer);

/* A reader holds one row group in its compressed form, and for each field the dictionary and one
 * page. That is less than the writer held. */
typedef struct zd_parquet_reader zd_parquet_reader;

/* Borrows the fields, which must be those that the file was written with. Here and below, a missing
 * or damaged file fails with ZD_ERROR_CORRUPT. */
zd_parquet_reader *zd_parquet_open(zd_storage *storage, const char *path, const zd_data_file *file,
                                   zd_fields fields, zd_error *err);
/* Gives about 64 KiB of whole rows, which are valid until the next call, and none at the end. The
 * file's checksum is verified before the first row of the last row group is given. */
bool zd_parquet_next_rows(zd_parquet_reader *reader, zd_slice *rows, zd_error *err);
/* Accepts NULL. */
void zd_parquet_close(zd_parquet_reader *reader);
