/* Reads and writes the table's Avro metadata files, which have their checksums in their names. */
#include "internal.h"

#include "zipperd/format/avro_file.h"

#include <xxhash.h>

/* Deflate would be most of a small flush's cost, and not every reader has snappy. */
static const size_t deflates_from_bytes = 16 * ZD_KIB;

bool zd_ice_write_avro(zd_ice_table *table, zd_ice_file *file, json_t *schema, json_t *metadata,
                       zd_slice records, size_t count, uint64_t *bytes, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *schema_text = json_dumps(schema, JSON_COMPACT);
    ZD_SCOPED(zd_buf_free) zd_buf contents = {0};
    bool ok = zd_avro_encode(&contents, schema_text, metadata, records.len >= deflates_from_bytes,
                             records, count, err);
    json_decref(schema);
    json_decref(metadata);
    if (!ok)
        return false;

    *bytes = contents.len;
    file->checksum = XXH3_64bits(contents.data, contents.len);
    ZD_PUSH(table->files, *file);
    const char *path = *ZD_PUSH(table->unsynced, zd_ice_path(table, *file));
    return zd_storage_put(table->storage, path, zd_buf_slice(&contents), 0, err);
}

bool zd_ice_read_avro(zd_ice_table *table, zd_ice_file file, zd_buf *records)
{
    ZD_SCOPED(zd_text_free) char *path = zd_ice_path(table, file);
    ZD_SCOPED(zd_buf_free) zd_buf contents = {0};
    zd_error fault;
    if (!zd_storage_get(table->storage, path, &contents, &fault))
        return zd_ice_note_read_failure(table, &fault);
    return XXH3_64bits(contents.data, contents.len) == file.checksum &&
           zd_avro_extract_rows(zd_buf_slice(&contents), records);
}
