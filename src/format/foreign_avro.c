/* Reads another program's Avro container file, one block at a time. */
#include "avro_header.h"
#include "avro_values.h"
#include "compression.h"
#include "foreign_driver.h"

#include "zipperd/format/avro_file.h"
#include "zipperd/json/json.h"

#include <stdlib.h>
#include <zlib.h>

static const char *const codec_names[] = {"null",  "deflate", "snappy", "zstandard",
                                          "bzip2", "xz",      NULL};
static const zd_read_codec codecs[] = {ZD_READ_PLAIN, ZD_READ_DEFLATE, ZD_READ_SNAPPY,
                                       ZD_READ_ZSTD,  ZD_READ_BZIP2,   ZD_READ_XZ};

/* A block as it is stored, the same decompressed, and a row as JSON share the memory. */
static const size_t shares_of_memory = 3;

typedef struct {
    const zd_avro_type *record;
    zd_read_codec codec;
    char sync[ZD_SYNC_BYTES];
    size_t bytes_max, usual_bytes; /* of a decompressed block */
    zd_buf packed, block;
    zd_scan rows;
    uint64_t rows_left;
} avro_reader;

static bool read_header(zd_foreign_file *file, zd_avro_header *out, zd_error *err)
{
    avro_reader *reader = file->reader;
    for (size_t len = ZD_BLOCK_BYTES; len <= reader->bytes_max; len *= 2) {
        if (!zd_foreign_read(file, 0, ZD_MIN(len, file->bytes), &reader->packed, err))
            return false;
        zd_scan scan = zd_scan_of(zd_buf_slice(&reader->packed));
        *out = zd_avro_take_header(&scan);
        file->bytes_done = reader->packed.len - zd_scan_rest(&scan).len;
        if (!scan.broken)
            return true;
        if (len >= file->bytes)
            break;
    }
    return zd_foreign_fail_damaged(file, "its header", err);
}

static bool open_file(zd_foreign_file *file, zd_error *err)
{
    avro_reader *reader = file->reader = zd_alloc(1, sizeof *reader);
    reader->bytes_max = ZD_MIN(file->memory_bytes / shares_of_memory, INT32_MAX);
    reader->usual_bytes = ZD_MIN(4 * (size_t)ZD_BLOCK_BYTES, reader->bytes_max);
    zd_avro_header header = {.sync = zd_slice_of("")};
    if (!read_header(file, &header, err))
        return false;
    memcpy(reader->sync, header.sync.data, sizeof reader->sync);

    const char *name = zd_arena_copy(&file->arena, header.codec.data, header.codec.len);
    int codec = *name == '\0' ? 0 : zd_name_index(codec_names, name);
    if (codec < 0)
        return zd_fail(err,
                       "%s has an unknown codec; export it with deflate, snappy, zstandard, bzip2 "
                       "or xz",
                       file->name);
    reader->codec = codecs[codec];

    /* The default of a bytes field may have a NUL. */
    ZD_SCOPED(zd_document_free)
    json_t *schema = json_loadb(header.schema.data, header.schema.len, JSON_ALLOW_NUL, NULL);
    if ((reader->record = zd_avro_type_parse(schema, ZD_JSON_DEPTH_MAX, &file->arena)) == NULL)
        return zd_foreign_fail_damaged(file, "its schema", err);
    if (reader->record->kind != ZD_AVRO_RECORD)
        return zd_fail(err, "%s holds no rows of a table, since its schema is not a record",
                       file->name);
    ZD_EACH (field, reader->record->parts)
        if (!zd_foreign_add_field(file, field->name, zd_avro_source_type(field->type), true, err))
            return false;
    return true;
}

/* A block does not give its decompressed size, so the room is doubled until it is enough. */
static bool decompress(avro_reader *reader, zd_slice packed)
{
    while (!zd_decompress_any(reader->codec, ZD_DEFLATE_RAW, packed, reader->usual_bytes,
                              &reader->block)) {
        if (reader->usual_bytes == reader->bytes_max)
            return false;
        reader->usual_bytes = ZD_MIN(2 * reader->usual_bytes, reader->bytes_max);
    }
    return true;
}

/* Takes a block's data and the sync marker after it. Snappy's data ends with a checksum. */
static bool unpack_block(avro_reader *reader, zd_slice stored)
{
    size_t checksum_bytes = reader->codec == ZD_READ_SNAPPY ? sizeof(uint32_t) : 0;
    zd_scan scan = zd_scan_of(stored);
    zd_slice packed = zd_take(&scan, stored.len - ZD_SYNC_BYTES - checksum_bytes);
    uint32_t checksum = checksum_bytes > 0 ? zd_take_u32(&scan) : 0;
    if (!zd_slice_equal(zd_scan_rest(&scan), (zd_slice){reader->sync, sizeof reader->sync}) ||
        (reader->codec != ZD_READ_PLAIN && !decompress(reader, packed)))
        return false;
    zd_slice rows = reader->codec == ZD_READ_PLAIN ? packed : zd_buf_slice(&reader->block);
    reader->rows = zd_scan_of(rows);
    return reader->rows_left <= rows.len &&
           (checksum_bytes == 0 || crc32_z(0, (const Bytef *)rows.data, rows.len) == checksum);
}

static bool read_block(zd_foreign_file *file, zd_error *err)
{
    avro_reader *reader = file->reader;
    uint64_t rest = file->bytes - file->bytes_done;
    if (!zd_foreign_read(file, file->bytes_done, ZD_MIN(rest, 2 * (size_t)ZD_LONG_BYTES_MAX),
                         &reader->packed, err))
        return false;
    zd_scan counts = zd_scan_of(zd_buf_slice(&reader->packed));
    reader->rows_left = (uint64_t)zd_take_long(&counts);
    uint64_t len = (uint64_t)zd_take_long(&counts);
    size_t counts_len = reader->packed.len - zd_scan_rest(&counts).len;
    if (counts.broken || len > rest || counts_len + len + ZD_SYNC_BYTES > rest)
        return zd_foreign_fail_damaged(file, "a block", err);
    if (len > reader->bytes_max)
        return zd_foreign_fail_too_large(file, "one block", err);
    if (!zd_foreign_read(file, file->bytes_done + counts_len, len + ZD_SYNC_BYTES, &reader->packed,
                         err))
        return false;
    file->bytes_done += counts_len + reader->packed.len;
    if (unpack_block(reader, zd_buf_slice(&reader->packed)))
        return true;
    return zd_foreign_fail_damaged(file,
                                   reader->usual_bytes == reader->bytes_max
                                       ? "a block (or that is too large for memory_mb)"
                                       : "a block",
                                   err);
}

static bool next_row(zd_foreign_file *file, zd_buf *row, bool *found, zd_error *err)
{
    avro_reader *reader = file->reader;
    while (reader->rows_left == 0) {
        if (!zd_scan_done(&reader->rows))
            return zd_foreign_fail_damaged(file, "a block", err);
        *found = file->bytes_done < file->bytes;
        if (!*found)
            return true;
        if (!read_block(file, err))
            return false;
    }
    reader->rows_left--;
    zd_avro_printer printer = {reader->rows, row, .bytes_max = reader->bytes_max};
    for (size_t i = 0; i < file->fields.count && !printer.data.broken; i++) {
        size_t start = row->len;
        printer.bytes_are_text = file->fields.items[i].holds_text;
        zd_foreign_start_member(file, i, row);
        zd_avro_print(&printer, reader->record->parts.items[i].type);
        if (!file->fields.items[i].is_wanted && !printer.data.broken)
            row->len = start;
    }
    reader->rows = printer.data;
    return !printer.data.broken ||
           (row->len > printer.bytes_max ? zd_foreign_fail_too_large
                                         : zd_foreign_fail_damaged)(file, "a row", err);
}

static void close_reader(void *context)
{
    avro_reader *reader = context;
    zd_buf_free(&reader->packed);
    zd_buf_free(&reader->block);
    free(reader);
}

const zd_foreign_driver zd_foreign_avro = {"Avro", open_file, next_row, close_reader};
