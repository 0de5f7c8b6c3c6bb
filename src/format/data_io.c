/* What the writers and the readers of all file formats have in common. */
#include "data_io.h"

#include <stdlib.h>

static const size_t write_bytes = 256 * ZD_KIB;

static bool start_checksum(XXH3_state_t **checksum, const char *path, zd_error *err)
{
    *checksum = XXH3_createState();
    return XXH3_64bits_reset(*checksum) == XXH_OK || zd_fail(err, "out of memory for %s", path);
}

bool zd_data_output_open(zd_data_output *output, zd_storage *storage, const char *path,
                         zd_error *err)
{
    *output = (zd_data_output){.upload = zd_storage_create(storage, path, ZD_PUT_SYNC, err)};
    return output->upload != NULL && start_checksum(&output->checksum, path, err);
}

static bool write_out(zd_data_output *output, zd_error *err)
{
    zd_slice bytes = zd_buf_slice(&output->unwritten);
    XXH3_64bits_update(output->checksum, bytes.data, bytes.len);
    output->written += bytes.len;
    output->unwritten.len = 0;
    return zd_upload_write(output->upload, bytes, err);
}

bool zd_data_output_drain(zd_data_output *output, zd_error *err)
{
    return output->unwritten.len < write_bytes || write_out(output, err);
}

bool zd_data_output_finish(zd_data_output *output, zd_data_file *file, zd_error *err)
{
    bool ok = zd_upload_end(output->upload, write_out(output, err), err);
    output->upload = NULL;
    file->bytes = output->written;
    file->checksum = XXH3_64bits_digest(output->checksum);
    return ok;
}

void zd_data_output_close(zd_data_output *output)
{
    zd_upload_end(output->upload, false, NULL);
    XXH3_freeState(output->checksum);
    zd_buf_free(&output->unwritten);
}

bool zd_data_input_open(zd_data_input *input, zd_storage *storage, const char *path,
                        const zd_data_file *file, zd_error *err)
{
    *input = (zd_data_input){.storage = storage, .path = zd_format("%s", path), .file = *file};
    return start_checksum(&input->checksum, path, err);
}

bool zd_data_input_read(const zd_data_input *input, uint64_t offset, size_t len, zd_buf *out,
                        zd_error *err)
{
    size_t end = out->len + len;
    if (zd_storage_read(input->storage, input->path, offset, len, out, err))
        return out->len == end || zd_data_input_fail_damaged(input, err);
    if (zd_is_lost(err))
        err->kind = ZD_ERROR_CORRUPT;
    return false;
}

void zd_data_input_advance(zd_data_input *input, zd_slice bytes)
{
    XXH3_64bits_update(input->checksum, bytes.data, bytes.len);
    input->offset += bytes.len;
}

bool zd_data_input_verify(const zd_data_input *input, zd_error *err)
{
    return XXH3_64bits_digest(input->checksum) == input->file.checksum ||
           zd_data_input_fail_damaged(input, err);
}

bool zd_data_input_fail_damaged(const zd_data_input *input, zd_error *err)
{
    return zd_fail_damaged_file(input->path, err);
}

void zd_data_input_close(zd_data_input *input)
{
    XXH3_freeState(input->checksum);
    free(input->path);
}
