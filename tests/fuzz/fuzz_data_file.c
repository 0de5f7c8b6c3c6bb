/* One of zipperd's Avro files, read back as a flush does, under each codec. */
#include "fuzzing.h"

#include "zipperd/base/file.h"
#include "zipperd/format/avro_file.h"

#include <xxhash.h>

static void read_blocks(const char *path, const zd_data_file *file)
{
    zd_error err;
    zd_avro_reader *reader = zd_avro_open(zd_local_storage(), path, file, &err);
    if (reader == NULL)
        return;
    uint64_t stored = 0;
    ZD_SCOPED(zd_buf_free) zd_buf scratch = {0};
    for (zd_avro_block block; zd_avro_next_block(reader, &block, &err) && block.row_count > 0;) {
        size_t row_bytes;
        zd_hash(zd_avro_peek(block.following, file->codec, file->widest_row, &scratch, &row_bytes),
                0);
        if (!zd_avro_unpack(&block, file->codec, file->widest_row, &scratch))
            break;
        assert(block.rows.len <= ZD_MAX(ZD_BLOCK_BYTES + file->widest_row, file->bytes));
        stored += block.stored.len + ZD_SYNC_BYTES;
        assert(stored <= file->bytes);
        zd_hash(block.rows, zd_hash(block.stored, 0));
    }
    zd_avro_close(reader);
}

void fuzz(zd_slice input)
{
    ZD_SCOPED(zd_fd_close) int fd = file_of(input);
    ZD_SCOPED(zd_text_free) char *path = zd_format("/proc/self/fd/%d", fd);
    zd_data_file file = {
        .bytes = input.len, .checksum = XXH3_64bits(input.data, input.len), .widest_row = 100};
    for (file.codec = 0; zd_codec_names[file.codec] != NULL; file.codec++)
        read_blocks(path, &file);
}
