/* Reads and writes the table's Avro metadata files, which have their checksums in their names. They
 * are not compressed: deflate would be most of a small flush's cost, and not every reader has
 * snappy. */
#include "parts.h"

#include "zipperd/avro_file.h"

#include <stdio.h>
#include <sys/stat.h>

static bool write_records(const char *path, const json_t *schema, json_t *metadata,
                          zd_ice_records records, zd_data_file *written, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *schema_text = json_dumps(schema, JSON_COMPACT);
    zd_avro_writer *writer = zd_avro_create(path, schema_text, metadata, ZD_CODEC_NULL, err);
    if (writer == NULL)
        return false;
    ZD_EACH (record, records) {
        if (!zd_avro_append(writer, *record, err)) {
            zd_avro_abandon(writer);
            return false;
        }
    }
    return zd_avro_finish_unsynced(writer, written, err);
}

bool zd_ice_write_avro(zd_ice_table *table, zd_ice_file *file, json_t *schema, json_t *metadata,
                       zd_ice_records records, uint64_t *bytes, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *draft = zd_ice_draft_path(table);
    zd_data_file written;
    bool ok = write_records(draft, schema, metadata, records, &written, err);
    json_decref(schema);
    json_decref(metadata);
    if (!ok)
        return false;

    *bytes = written.bytes;
    file->checksum = written.checksum;
    ZD_PUSH(table->files, *file);
    const char *path = *ZD_PUSH(*table->unsynced, zd_ice_path(table, *file));
    return rename(draft, path) == 0 || zd_fail_errno(err, "cannot rename %s to %s", draft, path);
}

bool zd_ice_read_avro(const zd_ice_table *table, zd_ice_file file, zd_buf *records)
{
    ZD_SCOPED(zd_text_free) char *path = zd_ice_path(table, file);
    struct stat facts;
    if (stat(path, &facts) != 0)
        return false;
    zd_data_file expected = {
        .bytes = (uint64_t)facts.st_size, .checksum = file.checksum, .codec = ZD_CODEC_NULL};
    zd_error fault; /* whatever the error is, the file is written again */
    zd_avro_reader *reader = zd_avro_open(path, &expected, &fault);
    bool ok = reader != NULL;
    for (zd_avro_block block;
         ok && (ok = zd_avro_next_block(reader, &block, &fault)) && block.row_count > 0;)
        zd_put(records, block.rows);
    zd_avro_close(reader);
    return ok;
}
