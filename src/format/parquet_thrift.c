/* Writes and reads Thrift's compact protocol. */
#include "parquet_thrift.h"

#include <assert.h>

/* A field's header and a list's header are one byte. Its low half is a type. Its high half is the
 * step from the previous field's id, or the length of the list, if that fits. */
enum { half_bits = 4, half_max = 15 };

/* Parquet's deepest structs are at about half this depth. */
enum { depth_max = 16 };

void zd_put_varint(zd_buf *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        zd_put_byte(out, (int)(value & 0x7f) | 0x80);
    zd_put_byte(out, (int)value);
}

uint64_t zd_take_varint(zd_scan *scan)
{
    int64_t zigzag = zd_take_long(scan);
    return ((uint64_t)zigzag << 1) ^ (uint64_t)(zigzag >> 63);
}

static void put_field(zd_compact_writer *writer, int id, zd_compact_type type)
{
    int step = id - writer->last_id;
    assert(step > 0 && step <= half_max);
    zd_put_byte(writer->out, step << half_bits | (int)type);
    writer->last_id = id;
}

void zd_compact_put_bool(zd_compact_writer *writer, int id, bool value)
{
    put_field(writer, id, value ? ZD_COMPACT_TRUE : ZD_COMPACT_FALSE);
}

void zd_compact_put_i32(zd_compact_writer *writer, int id, int32_t value)
{
    put_field(writer, id, ZD_COMPACT_I32);
    zd_put_long(writer->out, value);
}

void zd_compact_put_i64(zd_compact_writer *writer, int id, uint64_t value)
{
    put_field(writer, id, ZD_COMPACT_I64);
    zd_put_long(writer->out, (int64_t)value);
}

void zd_compact_put_binary_item(zd_buf *out, zd_slice value)
{
    zd_put_varint(out, value.len);
    zd_put(out, value);
}

void zd_compact_put_binary(zd_compact_writer *writer, int id, zd_slice value)
{
    put_field(writer, id, ZD_COMPACT_BINARY);
    zd_compact_put_binary_item(writer->out, value);
}

zd_compact_writer zd_compact_put_struct(zd_compact_writer *writer, int id)
{
    put_field(writer, id, ZD_COMPACT_STRUCT);
    return (zd_compact_writer){.out = writer->out};
}

void zd_compact_put_empty_struct(zd_compact_writer *writer, int id)
{
    zd_compact_writer empty = zd_compact_put_struct(writer, id);
    zd_compact_end(&empty);
}

void zd_compact_put_list(zd_compact_writer *writer, int id, zd_compact_type item_type, size_t count)
{
    put_field(writer, id, ZD_COMPACT_LIST);
    zd_put_byte(writer->out, (int)ZD_MIN(count, half_max) << half_bits | (int)item_type);
    if (count >= half_max)
        zd_put_varint(writer->out, count);
}

void zd_compact_end(zd_compact_writer *writer)
{
    zd_put_byte(writer->out, 0);
}

/* Every item takes at least a byte, which bounds the work that a damaged length can cause. */
static size_t checked_count(zd_scan *scan, uint64_t count)
{
    if (count > zd_scan_rest(scan).len)
        zd_scan_break(scan);
    return scan->broken ? 0 : count;
}

static size_t take_list_header(zd_scan *scan, zd_compact_type *item_type)
{
    uint8_t header = zd_take_byte(scan);
    *item_type = header & half_max;
    size_t count = header >> half_bits;
    return checked_count(scan, count == half_max ? zd_take_varint(scan) : count);
}

static bool take_field_header(zd_compact_reader *reader)
{
    uint8_t header = zd_take_byte(reader->scan);
    if (header == 0)
        return false;
    int step = header >> half_bits;
    reader->id = (int16_t)(step ? reader->id + step : zd_take_long(reader->scan));
    reader->type = header & half_max;
    /* A boolean field has its value in its header. */
    reader->is_unread = reader->type != ZD_COMPACT_TRUE && reader->type != ZD_COMPACT_FALSE;
    return true;
}

static void skip(zd_scan *scan, zd_compact_type type, int depth)
{
    if (depth > depth_max) {
        zd_scan_break(scan);
        return;
    }
    zd_compact_type item_type;
    switch (type) {
    case ZD_COMPACT_TRUE:
    case ZD_COMPACT_FALSE:
    case ZD_COMPACT_I8:
        zd_take_byte(scan);
        break;
    case ZD_COMPACT_I16:
    case ZD_COMPACT_I32:
    case ZD_COMPACT_I64:
        zd_take_long(scan);
        break;
    case ZD_COMPACT_DOUBLE:
        zd_take(scan, sizeof(double));
        break;
    case ZD_COMPACT_BINARY:
        zd_take(scan, zd_take_varint(scan));
        break;
    case ZD_COMPACT_LIST:
    case ZD_COMPACT_SET:
        for (size_t left = take_list_header(scan, &item_type); left > 0 && !scan->broken; left--)
            skip(scan, item_type, depth + 1);
        break;
    case ZD_COMPACT_STRUCT:
        for (zd_compact_reader inner = {.scan = scan}; take_field_header(&inner);)
            if (inner.is_unread)
                skip(scan, inner.type, depth + 1);
        break;
    default: /* Parquet uses no maps. */
        zd_scan_break(scan);
    }
}

bool zd_compact_next(zd_compact_reader *reader)
{
    if (reader->is_unread)
        skip(reader->scan, reader->type, 0);
    return take_field_header(reader);
}

static void start_reading(zd_compact_reader *reader, bool has_expected_type)
{
    reader->is_unread = false;
    if (!has_expected_type)
        zd_scan_break(reader->scan);
}

uint64_t zd_compact_take_number(zd_compact_reader *reader)
{
    start_reading(reader, reader->type == ZD_COMPACT_I32 || reader->type == ZD_COMPACT_I64);
    int64_t number = zd_take_long(reader->scan);
    if (number < 0)
        zd_scan_break(reader->scan);
    return (uint64_t)ZD_MAX(number, 0);
}

int32_t zd_compact_take_i32(zd_compact_reader *reader)
{
    start_reading(reader, reader->type == ZD_COMPACT_I32);
    return (int32_t)zd_take_long(reader->scan);
}

zd_slice zd_compact_take_binary(zd_compact_reader *reader)
{
    start_reading(reader, reader->type == ZD_COMPACT_BINARY);
    return zd_take(reader->scan, zd_take_varint(reader->scan));
}

zd_compact_reader zd_compact_take_struct(zd_compact_reader *reader)
{
    start_reading(reader, reader->type == ZD_COMPACT_STRUCT);
    return (zd_compact_reader){.scan = reader->scan};
}

size_t zd_compact_take_struct_list(zd_compact_reader *reader)
{
    start_reading(reader, reader->type == ZD_COMPACT_LIST);
    zd_compact_type item_type;
    size_t count = take_list_header(reader->scan, &item_type);
    if (count > 0 && item_type != ZD_COMPACT_STRUCT)
        zd_scan_break(reader->scan);
    return reader->scan->broken ? 0 : count;
}
