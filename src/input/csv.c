/* Converts CSV rows to JSON objects. */
#include "csv_layout.h"

#include "zipperd/json/json.h"

static void print_object(zd_buf *out, const zd_csv_layout *layout, const zd_csv_row *row)
{
    zd_put_byte(out, '{');
    for (size_t i = 0; i < layout->names.count; i++) {
        zd_slice name = layout->names.items[i], field = row->fields.items[i];
        if (name.len == 0)
            continue;
        if (out->len > 1)
            zd_put_byte(out, ',');
        zd_json_print_string(out, name);
        zd_put_byte(out, ':');
        if (field.data == NULL)
            zd_put(out, zd_slice_of("null"));
        else
            zd_json_print_string(out, field);
    }
    zd_put_byte(out, '}');
}

static bool fits(const zd_csv_layout *layout, const zd_csv_row *row)
{
    return row->filled <= layout->names.count && row->fields.count >= layout->names.count &&
           row->fields.count <= layout->width_max;
}

/* The record borrows from the row and from scratch. */
static zd_record record_of(const zd_csv_layout *layout, const zd_csv_row *row, zd_buf *scratch)
{
    scratch->len = 0;
    if (row->fault != NULL)
        return (zd_record){row->text, row->size, row->line, .fault = row->fault};
    if (fits(layout, row)) {
        print_object(scratch, layout, row);
        return (zd_record){zd_buf_slice(scratch), scratch->len, row->line, NULL,
                           .notation = {.semicolons = layout->dialect.delimiter == ';',
                                        .shows_comma = layout->shows_decimal_comma,
                                        .has_vague_null = row->has_vague_null}};
    }
    size_t count = row->fields.count;
    zd_buf_printf(
        scratch, "the row has %zu field%s, but %s names %zu", count, count == 1 ? "" : "s",
        layout->options->column_count > 0 ? "--columns" : "the header", layout->names.count);
    return (zd_record){row->text, row->size, row->line, .fault = zd_buf_text(scratch)};
}

static bool read_rows(zd_text_source *source, zd_csv_layout *layout, zd_error *err)
{
    ZD_SCOPED(zd_csv_row_free) zd_csv_row row = {0};
    ZD_SCOPED(zd_buf_free) zd_buf scratch = {0};
    for (; zd_csv_row_read(&row, source, layout->dialect, err); zd_text_release(source)) {
        if (row.line == 0)
            return true;
        if (row.filled == 0 && row.fault == NULL)
            continue;
        /* A header appears again where files were concatenated. */
        bool ok = zd_csv_is_header(layout, &row)
                      ? zd_csv_layout_adopt(layout, &row, source->reading->name, err)
                      : zd_text_deliver(source, record_of(layout, &row, &scratch), err);
        if (!ok)
            return false;
    }
    return false;
}

bool zd_read_csv(const zd_reading *reading, const zd_csv_options *options, zd_error *err)
{
    ZD_SCOPED(zd_csv_layout_free)
    zd_csv_layout layout = {.options = options, .is_dump = reading->is_dump};
    ZD_SCOPED(zd_text_close) zd_text_source source;
    /* Converting from UTF-8 checks it, so a file in another encoding fails once, not row by row. */
    if (!zd_text_open(&source, reading, reading->encoding ? reading->encoding : "UTF-8", err))
        return false;
    source.cr_ends_line = true;
    return zd_csv_layout_find(&layout, &source, err) && read_rows(&source, &layout, err);
}
