/* Writes an Avro container file: a header with the schema exactly as given, then the blocks. */
#include "zipperd/format/avro_file.h"

#include "compression.h"
#include "data_io.h"

#include <stdlib.h>

struct zd_avro_writer {
    zd_data_output output;
    uint64_t rows;
    char sync[ZD_SYNC_BYTES];

    zd_avro_packer *packer;
    zd_buf block;
    uint64_t block_rows;
};

/* Also chooses the file's sync marker. */
static void put_header(zd_buf *header, const char *schema, json_t *metadata, zd_codec codec,
                       char sync[static ZD_SYNC_BYTES])
{
    arc4random_buf(sync, ZD_SYNC_BYTES);
    zd_put(header, zd_slice_of("Obj\1"));
    zd_put_long(header, 2 + (int64_t)json_object_size(metadata));
    const char *name;
    const json_t *value;
    json_object_foreach (metadata, name, value) {
        zd_put_sized(header, zd_slice_of(name));
        zd_put_sized(header, zd_slice_of(json_string_value(value)));
    }
    zd_put_sized(header, zd_slice_of("avro.codec"));
    zd_put_sized(header, zd_slice_of(codec == ZD_CODEC_ZSTD ? "zstandard" : zd_codec_names[codec]));
    zd_put_sized(header, zd_slice_of("avro.schema"));
    zd_put_sized(header, zd_slice_of(schema));
    zd_put_long(header, 0);
    zd_put(header, (zd_slice){sync, ZD_SYNC_BYTES});
}

bool zd_avro_encode(zd_buf *out, const char *schema, json_t *metadata, bool deflates, zd_slice rows,
                    size_t row_count, zd_error *err)
{
    char sync[ZD_SYNC_BYTES];
    put_header(out, schema, metadata, deflates ? ZD_CODEC_DEFLATE : ZD_CODEC_NULL, sync);
    if (row_count == 0)
        return true;
    ZD_SCOPED(zd_buf_free) zd_buf packed = {0};
    if (deflates && !zd_compress(ZD_CODEC_DEFLATE, ZD_DEFLATE_RAW, rows, &packed, err))
        return false;
    zd_put_long(out, (int64_t)row_count);
    zd_put_sized(out, deflates ? zd_buf_slice(&packed) : rows);
    zd_put(out, (zd_slice){sync, ZD_SYNC_BYTES});
    return true;
}

zd_avro_writer *zd_avro_create(zd_storage *storage, const char *path, const char *schema,
                               zd_codec codec, zd_error *err)
{
    zd_avro_writer *writer = zd_alloc(1, sizeof *writer);
    writer->packer = zd_avro_packer_new(codec);
    if (!zd_data_output_open(&writer->output, storage, path, err)) {
        zd_avro_abandon(writer);
        return NULL;
    }
    put_header(&writer->output.unwritten, schema, NULL, codec, writer->sync);
    return writer;
}

static bool put_block(zd_avro_writer *writer, const zd_avro_block *block, zd_error *err)
{
    writer->rows += block->row_count;
    zd_put(&writer->output.unwritten, block->stored);
    zd_put(&writer->output.unwritten, (zd_slice){writer->sync, ZD_SYNC_BYTES});
    return zd_data_output_drain(&writer->output, err);
}

static bool end_block(zd_avro_writer *writer, zd_error *err)
{
    zd_avro_block block = {.row_count = writer->block_rows, .rows = zd_buf_slice(&writer->block)};
    writer->block.len = writer->block_rows = 0;
    return block.row_count == 0 ||
           (zd_avro_pack(writer->packer, &block, err) && put_block(writer, &block, err));
}

bool zd_avro_append(zd_avro_writer *writer, zd_slice row, zd_error *err)
{
    writer->block_rows++;
    zd_put(&writer->block, row);
    return writer->block.len < ZD_BLOCK_BYTES || end_block(writer, err);
}

bool zd_avro_append_block(zd_avro_writer *writer, const zd_avro_block *block, zd_error *err)
{
    return end_block(writer, err) && put_block(writer, block, err);
}

uint64_t zd_avro_size(const zd_avro_writer *writer)
{
    return zd_data_output_size(&writer->output);
}

bool zd_avro_finish(zd_avro_writer *writer, zd_data_file *file, zd_error *err)
{
    bool ok = end_block(writer, err) && zd_data_output_finish(&writer->output, file, err);
    file->rows = writer->rows;
    zd_avro_abandon(writer);
    return ok;
}

void zd_avro_abandon(zd_avro_writer *writer)
{
    if (writer == NULL)
        return;
    zd_data_output_close(&writer->output);
    zd_avro_packer_free(writer->packer);
    zd_buf_free(&writer->block);

    free(writer);
}
