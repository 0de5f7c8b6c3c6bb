/* Reads the struct FileMetaData. Whatever is wrong in it breaks the scan. */
#include "parquet_footer.h"

#include "parquet_thrift.h"
#include "parquet_types.h"

#include <stdlib.h>

typedef struct {
    zd_scan scan;
    zd_fields fields;
    uint64_t next_start, data_end; /* the range in which the next chunk must lie */
    zd_parquet_footer *footer;
} parser;

static void expect(parser *parse, bool condition)
{
    if (!condition)
        zd_scan_break(&parse->scan);
}

/* The root of the schema has no field. */
static void take_schema_element(parser *parse, const zd_field *field)
{
    uint64_t physical = 0, width = 0, id = 0;
    bool is_optional = false;
    for (zd_compact_reader element = {.scan = &parse->scan}; zd_compact_next(&element);)
        if (element.id == 1 /* type */)
            physical = zd_compact_take_number(&element);
        else if (element.id == 2 /* type_length */)
            width = zd_compact_take_number(&element);
        else if (element.id == 3 /* repetition_type */)
            is_optional = zd_compact_take_number(&element) != 0;
        else if (element.id == 9 /* field_id */)
            id = zd_compact_take_number(&element);
    if (field == NULL)
        return;
    zd_parquet_type type = zd_parquet_type_of(field->type);
    expect(parse, id == (uint64_t)field->id && is_optional != field->required &&
                      physical == type.physical &&
                      (physical != ZD_PARQUET_FIXED_LEN_BYTE_ARRAY || width == type.width));
}

static void take_schema(parser *parse, size_t element_count)
{
    expect(parse, element_count == 1 + parse->fields.count);
    take_schema_element(parse, NULL);
    ZD_EACH (field, parse->fields)
        take_schema_element(parse, field);
}

static zd_parquet_chunk_extent take_column_metadata(parser *parse, zd_compact_reader metadata)
{
    zd_parquet_chunk_extent extent = {0};
    uint64_t dictionary_start = 0;
    while (zd_compact_next(&metadata))
        if (metadata.id == 4 /* codec */)
            expect(parse, zd_parquet_codec_of(zd_compact_take_number(&metadata), &extent.codec));
        else if (metadata.id == 6 /* total_uncompressed_size */)
            extent.uncompressed_bytes = zd_compact_take_number(&metadata);
        else if (metadata.id == 7 /* total_compressed_size */)
            extent.bytes = zd_compact_take_number(&metadata);
        else if (metadata.id == 9 /* data_page_offset */)
            extent.start = zd_compact_take_number(&metadata);
        else if (metadata.id == 11 /* dictionary_page_offset */)
            dictionary_start = zd_compact_take_number(&metadata);
    if (dictionary_start > 0)
        extent.start = dictionary_start;
    return extent;
}

static void take_column_chunk(parser *parse)
{
    zd_parquet_chunk_extent extent = {0};
    for (zd_compact_reader column = {.scan = &parse->scan}; zd_compact_next(&column);)
        if (column.id == 3 /* meta_data */)
            extent = take_column_metadata(parse, zd_compact_take_struct(&column));
    expect(parse, extent.start >= parse->next_start && extent.bytes > 0 &&
                      extent.start + extent.bytes <= parse->data_end);
    parse->next_start = extent.start + extent.bytes;
    ZD_PUSH(parse->footer->chunks, extent);
}

static void take_row_group(parser *parse)
{
    zd_parquet_footer *footer = parse->footer;
    uint64_t rows = 0;
    for (zd_compact_reader group = {.scan = &parse->scan}; zd_compact_next(&group);)
        if (group.id == 1 /* columns */)
            for (size_t left = zd_compact_take_struct_list(&group); left > 0; left--)
                take_column_chunk(parse);
        else if (group.id == 3 /* num_rows */)
            rows = zd_compact_take_number(&group);
    ZD_PUSH(footer->groups, (zd_parquet_row_group){.rows = rows, .end = parse->next_start});
    expect(parse, footer->chunks.count == footer->groups.count * parse->fields.count &&
                      !__builtin_add_overflow(footer->rows, rows, &footer->rows));
}

bool zd_parquet_footer_parse(zd_slice bytes, zd_fields fields, uint64_t data_end,
                             zd_parquet_footer *out)
{
    *out = (zd_parquet_footer){0};
    parser parse = {
        .scan = zd_scan_of(bytes), .fields = fields, .data_end = data_end, .footer = out};
    bool has_schema = false;
    for (zd_compact_reader file = {.scan = &parse.scan}; zd_compact_next(&file);) {
        if (file.id == 2 /* schema */) {
            take_schema(&parse, zd_compact_take_struct_list(&file));
            has_schema = true;
        } else if (file.id == 4 /* row_groups */) {
            for (size_t left = zd_compact_take_struct_list(&file); left > 0; left--)
                take_row_group(&parse);
        }
    }
    return has_schema && !parse.scan.broken;
}

void zd_parquet_footer_free(zd_parquet_footer *footer)
{
    free(footer->groups.items);
    free(footer->chunks.items);
}
