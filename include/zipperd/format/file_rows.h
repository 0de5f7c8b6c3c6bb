/* Writes and reads the rows of a data file, whichever format it has. A row is its cells, end to
 * end. */
#pragma once

#include "zipperd/format/avro_file.h"
#include "zipperd/format/parquet_file.h"

typedef struct {
    zd_file_format format;
    zd_codec codec;
    zd_fields fields;
    char *avro_schema; /* needed only for Avro */
} zd_file_schema;

/* Zero is a writer that has no open file. */
typedef struct {
    zd_avro_writer *avro;
    zd_parquet_writer *parquet;
} zd_file_writer;

static inline bool zd_file_writer_is_open(const zd_file_writer *writer)
{
    return writer->avro != NULL || writer->parquet != NULL;
}

/* Borrows the schema. A Parquet writer buffers up to `memory_bytes`. */
bool zd_file_writer_open(zd_file_writer *writer, zd_storage *storage, const char *path,
                         const zd_file_schema *schema, size_t memory_bytes, zd_error *err);
bool zd_file_writer_append(zd_file_writer *writer, zd_slice row, zd_error *err);
/* Avro takes the block's `stored`, which must have the writer's codec. Parquet takes its `rows`. */
bool zd_file_writer_append_block(zd_file_writer *writer, const zd_avro_block *block, zd_error *err);
/* About the size that the file has so far, or 0 if none is open. */
uint64_t zd_file_writer_size(const zd_file_writer *writer);
/* The bounds of a field's values so far, in the arena. Only Parquet has them, because Avro's blocks
 * are copied without being read. */
zd_column_bounds zd_file_writer_bounds(const zd_file_writer *writer, zd_fields fields, size_t field,
                                       zd_arena *arena);
/* Makes the file durable, and notes its rows, bytes and checksum. Closes the writer in any case. */
bool zd_file_writer_finish(zd_file_writer *writer, zd_data_file *file, zd_error *err);
/* Discards the file, if one is open. */
void zd_file_writer_abandon(zd_file_writer *writer);

/* Zero is a reader that has no open file. */
typedef struct {
    zd_avro_reader *avro;
    zd_parquet_reader *parquet;
    zd_data_file file;
    zd_buf unpacked;
    zd_fields fields;  /* those that the file has */
    size_t missing_at; /* the index at which the others belong */
    zd_buf padded;
} zd_file_reader;

/* Borrows the fields' names. The table's columns are the first `columns` of the fields, and those
 * that the file is missing are read as null. Here and below, a missing or damaged file fails with
 * ZD_ERROR_CORRUPT. Damage may show only at the end of the file. */
bool zd_file_reader_open(zd_file_reader *reader, zd_storage *storage, const char *path,
                         const zd_data_file *file, zd_fields fields, size_t columns, zd_error *err);
/* Gives some whole rows, which are valid until the next call, and none at the end. */
bool zd_file_reader_next(zd_file_reader *reader, zd_slice *rows, zd_error *err);
void zd_file_reader_close(zd_file_reader *reader);
