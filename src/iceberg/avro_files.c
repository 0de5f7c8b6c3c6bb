/* Reads and writes the table's Avro metadata files, which have their checksums in their names. They
 * are not compressed: deflate would be most of a small flush's cost, and not every reader has
 * snappy. */
#include "internal.h"

#include "zipperd/format/avro_file.h"

#include <xxhash.h>

bool zd_ice_write_avro(zd_ice_table *table, zd_ice_file *file, json_t *schema, json_t *metadata,
                       zd_slice records, size_t count, uint64_t *bytes, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *schema_text = json_dumps(schema, JSON_COMPACT);
    ZD_SCOPED(zd_buf_free) zd_buf contents = {0};
    zd_avro_encode(&contents, schema_text, metadata, records, count);
    json_decref(schema);
    json_decref(metadata);

    *bytes = contents.len;
    file->checksum = XXH3_64bits(contents.data, contents.len);
    ZD_PUSH(table->files, *file);
    const char *path = *ZD_PUSH(*table->unsynced, zd_ice_path(table, *file));
    return zd_storage_put(table->storage, path, zd_buf_slice(&contents), 0, err);
}

bool zd_ice_read_avro(zd_ice_table *table, zd_ice_file file, zd_buf *records)
{
    ZD_SCOPED(zd_text_free) char *path = zd_ice_path(table, file);
    zd_error fault;
    zd_file_info info;
    if (!zd_storage_stat(table->storage, path, &info, &fault))
        return zd_ice_note_read_failure(table, &fault);
    zd_data_file expected = {
        .bytes = info.bytes, .checksum = file.checksum, .codec = ZD_CODEC_NULL};
    zd_avro_reader *reader = zd_avro_open(table->storage, path, &expected, &fault);
    bool ok = reader != NULL;
    for (zd_avro_block block;
         ok && (ok = zd_avro_next_block(reader, &block, &fault)) && block.row_count > 0;)
        zd_put(records, block.rows);
    zd_avro_close(reader);
    return ok || zd_ice_note_read_failure(table, &fault);
}
