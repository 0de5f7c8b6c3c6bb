/* Writes and reads the bytes of a data file from start to end, and computes their checksum. */
#pragma once

#include "zipperd/format/data_file.h"

#include <xxhash.h>

typedef struct {
    zd_upload *upload;
    XXH3_state_t *checksum;
    uint64_t written;
    zd_buf unwritten; /* the caller appends to this */
} zd_data_output;

/* The caller closes the output even if this fails. */
bool zd_data_output_open(zd_data_output *output, zd_storage *storage, const char *path,
                         zd_error *err);
/* Writes the unwritten bytes if there are enough of them. */
bool zd_data_output_drain(zd_data_output *output, zd_error *err);
/* Makes the file durable, and notes its bytes and checksum. */
bool zd_data_output_finish(zd_data_output *output, zd_data_file *file, zd_error *err);
/* Discards the file, unless it is finished. */
void zd_data_output_close(zd_data_output *output);

static inline uint64_t zd_data_output_size(const zd_data_output *output)
{
    return output->written + output->unwritten.len;
}

typedef struct {
    zd_storage *storage;
    char *path;
    zd_data_file file;
    XXH3_state_t *checksum;
    uint64_t offset; /* the checksum covers the bytes before it */
} zd_data_input;

/* The caller closes the input even if this fails. */
bool zd_data_input_open(zd_data_input *input, zd_storage *storage, const char *path,
                        const zd_data_file *file, zd_error *err);
/* Appends any part of the file. Fails with ZD_ERROR_CORRUPT if the file lacks it, or is lost. */
bool zd_data_input_read(const zd_data_input *input, uint64_t offset, size_t len, zd_buf *out,
                        zd_error *err);
/* Adds the bytes that were read at input->offset to the checksum, and moves past them. */
void zd_data_input_advance(zd_data_input *input, zd_slice bytes);
/* Call it after advancing to the end of the file. */
bool zd_data_input_verify(const zd_data_input *input, zd_error *err);
bool zd_data_input_fail_damaged(const zd_data_input *input, zd_error *err);
void zd_data_input_close(zd_data_input *input);
