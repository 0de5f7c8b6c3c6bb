/* Reads the struct FileMetaData. Whatever is wrong in it breaks the scan. */
#include "parquet_footer.h"

#include "parquet_schema.h"

#include <stdlib.h>

typedef struct {
    zd_scan scan;
    uint64_t data_end;
    zd_parquet_footer *footer;
} parser;

static void expect(parser *parse, bool condition)
{
    if (!condition)
        zd_scan_break(&parse->scan);
}

static zd_parquet_chunk_extent take_column_metadata(zd_compact_reader metadata)
{
    zd_parquet_chunk_extent extent = {0};
    uint64_t dictionary_start = 0;
    while (zd_compact_next(&metadata))
        if (metadata.id == 4 /* codec */)
            extent.codec = zd_parquet_codec_of(zd_compact_take_number(&metadata));
        else if (metadata.id == 6 /* total_uncompressed_size */)
            extent.uncompressed_bytes = zd_compact_take_number(&metadata);
        else if (metadata.id == 7 /* total_compressed_size */)
            extent.bytes = zd_compact_take_number(&metadata);
        else if (metadata.id == 9 /* data_page_offset */)
            extent.start = zd_compact_take_number(&metadata);
        else if (metadata.id == 11 /* dictionary_page_offset */)
            dictionary_start = zd_compact_take_number(&metadata);
    if (dictionary_start > 0 && (dictionary_start < extent.start || extent.start == 0))
        extent.start = dictionary_start;
    return extent;
}

/* Returns the offset after the chunk. */
static uint64_t take_column_chunk(parser *parse)
{
    zd_parquet_chunk_extent extent = {0};
    for (zd_compact_reader column = {.scan = &parse->scan}; zd_compact_next(&column);)
        if (column.id == 3 /* meta_data */)
            extent = take_column_metadata(zd_compact_take_struct(&column));
    expect(parse, extent.start + extent.bytes <= parse->data_end);
    ZD_PUSH(parse->footer->chunks, extent);
    return extent.start + extent.bytes;
}

static void take_row_group(parser *parse)
{
    zd_parquet_footer *footer = parse->footer;
    zd_parquet_row_group taken = {0};
    for (zd_compact_reader group = {.scan = &parse->scan}; zd_compact_next(&group);)
        if (group.id == 1 /* columns */)
            for (size_t left = zd_compact_take_struct_list(&group); left > 0 && !parse->scan.broken;
                 left--)
                taken.end = take_column_chunk(parse);
        else if (group.id == 3 /* num_rows */)
            taken.rows = zd_compact_take_number(&group);
    ZD_PUSH(footer->groups, taken);
    expect(parse, footer->chunks.count == footer->groups.count * footer->chunks_per_group &&
                      !__builtin_add_overflow(footer->rows, taken.rows, &footer->rows));
}

bool zd_parquet_footer_parse(zd_slice bytes, uint64_t data_end, zd_parquet_footer *out)
{
    *out = (zd_parquet_footer){0};
    parser parse = {.scan = zd_scan_of(bytes), .data_end = data_end, .footer = out};
    bool has_schema = false;
    uint64_t rows = 0;
    for (zd_compact_reader file = {.scan = &parse.scan}; zd_compact_next(&file);) {
        if (file.id == 2 /* schema */) {
            expect(&parse, !has_schema && out->groups.count == 0);
            zd_parquet_take_schema(&parse.scan, zd_compact_take_struct_list(&file), out);
            has_schema = true;
        } else if (file.id == 3 /* num_rows */) {
            rows = zd_compact_take_number(&file);
        } else if (file.id == 4 /* row_groups */) {
            for (size_t left = zd_compact_take_struct_list(&file); left > 0 && !parse.scan.broken;
                 left--)
                take_row_group(&parse);
        }
    }
    return has_schema && rows == out->rows && !parse.scan.broken;
}

zd_source_type zd_parquet_field_type(const zd_parquet_field *field)
{
    static const zd_kind kinds[] = {
        [ZD_PARQUET_BOOLEAN] = ZD_BOOLEAN,  [ZD_PARQUET_INT32] = ZD_INT,
        [ZD_PARQUET_INT64] = ZD_LONG,       [ZD_PARQUET_INT96] = ZD_TIMESTAMP,
        [ZD_PARQUET_FLOAT] = ZD_DOUBLE,     [ZD_PARQUET_DOUBLE] = ZD_DOUBLE,
        [ZD_PARQUET_BYTE_ARRAY] = ZD_BYTES, [ZD_PARQUET_FIXED_LEN_BYTE_ARRAY] = ZD_BYTES};
    return field->is_nested ? (zd_source_type){0}
                            : zd_logical_source_type(field->logical, kinds[field->type.physical]);
}

static bool is_stored_as(const zd_field *field, const zd_parquet_field *stored)
{
    zd_parquet_type type = zd_parquet_type_of(field->type);
    return !stored->is_nested && stored->id == field->id && stored->required == field->required &&
           stored->type.physical == type.physical && stored->type.width == type.width;
}

bool zd_parquet_footer_matches(const zd_parquet_footer *footer, zd_fields fields)
{
    if (footer->fields.count != fields.count)
        return false;
    for (size_t i = 0; i < fields.count; i++)
        if (!is_stored_as(&fields.items[i], &footer->fields.items[i]))
            return false;
    uint64_t next_start = 0;
    ZD_EACH (chunk, footer->chunks) {
        if (chunk->start < next_start || chunk->bytes == 0)
            return false;
        next_start = chunk->start + chunk->bytes;
    }
    return true;
}

void zd_parquet_footer_free(zd_parquet_footer *footer)
{
    free(footer->fields.items);
    free(footer->groups.items);
    free(footer->chunks.items);
}
