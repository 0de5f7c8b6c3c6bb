/* Reads and writes Avro container files, block by block. */
#pragma once

#include "zipperd/format/data_file.h"

/* ZD_BLOCK_BYTES is the target size of a block's rows before compression. */
enum { ZD_BLOCK_BYTES = 64 * 1024, ZD_SYNC_BYTES = 16 };

typedef struct {
    uint64_t row_count; /* 0 at the end of the file */
    zd_slice rows;
    zd_slice stored;    /* the block as it is in the file, without the sync marker */
    zd_slice following; /* from a reader: the start of the next block, or empty */
} zd_avro_block;

/* Whether the rows are too small to be worth a block of their own. */
static inline bool zd_avro_is_small_block(size_t row_bytes)
{
    return row_bytes < ZD_BLOCK_BYTES / 2;
}

typedef struct zd_avro_packer zd_avro_packer;

zd_avro_packer *zd_avro_packer_new(zd_codec codec);
/* Fills in block->stored, which is valid until the next call. */
bool zd_avro_pack(zd_avro_packer *packer, zd_avro_block *block, zd_error *err);
/* Accepts NULL. */
void zd_avro_packer_free(zd_avro_packer *packer);
/* Fills in block->rows, which may use the scratch. False if the block is damaged. */
bool zd_avro_unpack(zd_avro_block *block, zd_codec codec, size_t row_bytes_max, zd_buf *scratch);

/* Cheaply decodes the first bytes of the rows from the start of a stored block. Returns an empty
 * slice if the codec does not allow that. Sets *row_bytes to the size of all rows of the block. */
zd_slice zd_avro_peek(zd_slice stored, zd_codec codec, size_t row_bytes_max, zd_buf *scratch,
                      size_t *row_bytes);

typedef struct zd_avro_writer zd_avro_writer;

zd_avro_writer *zd_avro_create(zd_storage *storage, const char *path, const char *schema,
                               zd_codec codec, zd_error *err);
bool zd_avro_append(zd_avro_writer *writer, zd_slice row, zd_error *err);
/* The block must have the writer's codec and schema. */
bool zd_avro_append_block(zd_avro_writer *writer, const zd_avro_block *block, zd_error *err);
/* The size of the file so far, without the block that is being filled. */
uint64_t zd_avro_size(const zd_avro_writer *writer);
/* Makes the file durable, and notes its rows, bytes and checksum. Frees the writer in any case. */
bool zd_avro_finish(zd_avro_writer *writer, zd_data_file *file, zd_error *err);

/* Discards the file, and frees the writer. Accepts NULL. */
void zd_avro_abandon(zd_avro_writer *writer);

/* Appends a whole file of one block. `metadata` is a JSON object of strings for the file's header.
 */
bool zd_avro_encode(zd_buf *out, const char *schema, json_t *metadata, bool deflates, zd_slice rows,
                    size_t row_count, zd_error *err);
/* Replaces the contents of `rows` with those of such a file. Returns false if it is damaged. */
bool zd_avro_extract_rows(zd_slice file, zd_buf *rows);

typedef struct zd_avro_reader zd_avro_reader;

/* Here and below, a missing or unreadable file fails with ZD_ERROR_CORRUPT. */
zd_avro_reader *zd_avro_open(zd_storage *storage, const char *path, const zd_data_file *file,
                             zd_error *err);
/* The block is valid until the next call. Its `rows` are set only if the file is not compressed. At
 * the end of the file, the checksum is verified. */
bool zd_avro_next_block(zd_avro_reader *reader, zd_avro_block *block, zd_error *err);
bool zd_avro_fail_damaged(const zd_avro_reader *reader, zd_error *err);
/* Accepts NULL. */
void zd_avro_close(zd_avro_reader *reader);
