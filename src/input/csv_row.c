/* Parses CSV rows with libcsv, and recovers from malformed quoting. */
#include "csv_row.h"

#include "zipperd/base/text.h"

#include <stdlib.h>

/* This is the width of a spreadsheet. It bounds the memory that a line of delimiters can take. */
static const size_t fields_max = 16384;
static const char too_long[] = "the row is longer than the limit, a sixteenth of memory_mb";
static const zd_slice null_mark = {"\\N", 2};

static void add_field(void *data, size_t len, void *context)
{
    zd_csv_row *row = context;
    if (row->fields.count == fields_max) {
        row->fault = "the row has more fields than the limit of 16,384";
        return;
    }
    zd_slice field = {zd_arena_copy(&row->arena, data ? data : "", len), len};
    bool is_empty_null = data == NULL && row->options & CSV_EMPTY_IS_NULL;
    bool null = is_empty_null || (row->null_unquoted && zd_slice_equal(field, null_mark));
    row->has_vague_null |= is_empty_null;
    ZD_PUSH(row->fields, null ? (zd_slice){0} : field);
    if (zd_trim(field).len > 0)
        row->filled = row->fields.count;
}

static int is_never_padding(unsigned char c)
{
    (void)c;
    return false;
}

static void *grow(void *memory, size_t size)
{
    return zd_realloc(memory, size, 1);
}

static void reset_parser(zd_csv_row *row, zd_csv_dialect dialect)
{
    struct csv_parser *parser = &row->parser;
    row->options = CSV_STRICT | CSV_STRICT_FINI | (dialect.empty_is_null ? CSV_EMPTY_IS_NULL : 0);
    if (parser->realloc_func == NULL) {
        csv_init(parser, 0);
        csv_set_realloc_func(parser, grow);
        csv_set_blk_size(parser, 64 * ZD_KIB);
    }
    /* Without the strict options, this abandons whatever a broken row left behind. */
    csv_set_opts(parser, 0);
    csv_fini(parser, NULL, NULL, NULL);
    csv_set_opts(parser, row->options);
    csv_set_delim(parser, (unsigned char)dialect.delimiter);
    csv_set_space_func(parser, dialect.padded ? NULL : is_never_padding);
}

/* False at a stray quote in a quoted field. One in an unquoted field is plain text, as in the JSON
 * of a database's dump, so libcsv is made to take it. */
static bool parse(zd_csv_row *row, zd_slice text)
{
    struct csv_parser *parser = &row->parser;
    for (size_t used;
         (used = csv_parse(parser, text.data, text.len, add_field, NULL, row)) < text.len;
         text = zd_slice_from(text, used + 1)) {
        if (parser->quoted)
            return false;
        csv_set_opts(parser, 0);
        csv_parse(parser, text.data + used, 1, add_field, NULL, row);
        csv_set_opts(parser, row->options);
    }
    return true;
}

/* libcsv does not tell its callback whether a field was quoted, so stop after each \N and look. */
static bool parse_line(zd_csv_row *row, zd_slice text)
{
    for (const char *mark; (mark = memmem(text.data, text.len, null_mark.data, null_mark.len));) {
        size_t len = (size_t)(mark - text.data) + null_mark.len;
        if (!parse(row, (zd_slice){text.data, len}))
            return false;
        row->null_unquoted = !row->parser.quoted;
        text = zd_slice_from(text, len);
    }
    return parse(row, text);
}

/* Parses the row that starts with `line`. On return, `line` is the last line that was read. */
static bool parse_lines(zd_csv_row *row, zd_text_source *source, zd_line *line, zd_error *err)
{
    size_t size_max = source->reading->record_bytes_max;
    for (size_t size = line->size; size <= size_max; size += line->size) {
        if (line->text.data == NULL) {
            row->fault = "a quote is opened and never closed";
            return true;
        }
        if (!parse_line(row, line->text)) {
            row->fault = "a quote is not closed, or one within quotes is not doubled";
            return true;
        }
        if (csv_fini(&row->parser, add_field, NULL, row) == 0)
            return true;
        parse(row, line->ending);
        size += line->ending.len;
        if (!zd_text_next(source, line, err))
            return false;
    }
    row->fault = line->number == row->line
                     ? too_long
                     : "a quote is not closed within the limit, a sixteenth of memory_mb";
    return true;
}

static void split_hive_line(zd_csv_row *row, const zd_line *line, size_t size_max)
{
    row->null_unquoted = true;
    if (line->size > size_max)
        row->fault = too_long;
    for (zd_slice rest = line->text; row->fault == NULL;) {
        const char *end = memchr(rest.data, ZD_HIVE_DELIMITER, rest.len);
        size_t len = end ? (size_t)(end - rest.data) : rest.len;
        add_field((void *)rest.data, len, row);
        if (end == NULL)
            break;
        rest = zd_slice_from(rest, len + 1);
    }
}

static char unescape(char c)
{
    static const char letters[] = "0bfnrtvZ", meanings[] = "\0\b\f\n\r\t\v\032";
    const char *letter = memchr(letters, c, sizeof letters - 1);
    if (letter == NULL)
        return c;
    return meanings[letter - letters];
}

/* `raw` is the part of the field that is on the last line. */
static void end_escaped_field(zd_csv_row *row, zd_slice raw, bool is_continued)
{
    bool is_vague = !is_continued && zd_slice_is(raw, "NULL");
    row->null_unquoted = is_vague || (!is_continued && zd_slice_equal(raw, null_mark));
    row->has_vague_null |= is_vague;
    zd_slice value = row->null_unquoted ? null_mark : zd_buf_slice(&row->unescaped);
    add_field((void *)value.data, value.len, row);
    row->unescaped.len = 0;
}

/* Returns false at a last backslash, which is how SELECT INTO OUTFILE writes a newline. */
static bool parse_escaped_line(zd_csv_row *row, zd_slice text, char delimiter)
{
    bool is_continued = row->unescaped.len > 0;
    zd_buf_reserve(&row->unescaped, text.len);
    for (size_t start = 0, i = 0; i <= text.len; i++) {
        if (i == text.len || text.data[i] == delimiter) {
            end_escaped_field(row, (zd_slice){text.data + start, i - start}, is_continued);
            is_continued = false;
            start = i + 1;
        } else if (text.data[i] != '\\') {
            row->unescaped.data[row->unescaped.len++] = text.data[i];
        } else if (++i < text.len) {
            row->unescaped.data[row->unescaped.len++] = unescape(text.data[i]);
        } else {
            return false;
        }
    }
    return true;
}

static bool parse_escaped_lines(zd_csv_row *row, zd_text_source *source, zd_line *line,
                                char delimiter, zd_error *err)
{
    row->unescaped.len = 0;
    for (size_t size = line->size; size <= source->reading->record_bytes_max; size += line->size) {
        if (line->text.data == NULL) {
            row->fault = "the file ends with a backslash; if that is no escape, add --format csv";
            return true;
        }
        if (parse_escaped_line(row, line->text, delimiter))
            return true;
        zd_put(&row->unescaped, line->ending);
        size += line->ending.len;
        if (!zd_text_next(source, line, err))
            return false;
    }
    row->fault = too_long;
    return true;
}

bool zd_csv_row_read(zd_csv_row *row, zd_text_source *source, zd_csv_dialect dialect, zd_error *err)
{
    zd_arena_reset(&row->arena);
    reset_parser(row, dialect);
    row->has_vague_null = false;
    row->fault = NULL;
    row->fields.count = row->filled = 0;

    zd_text_position start = source->position;
    zd_line line;
    if (!zd_text_next(source, &line, err))
        return false;
    row->line = line.number;
    if (row->line > 0 && dialect.delimiter == ZD_HIVE_DELIMITER)
        split_hive_line(row, &line, source->reading->record_bytes_max);
    else if (row->line > 0 &&
             !(dialect.escaped ? parse_escaped_lines(row, source, &line, dialect.delimiter, err)
                               : parse_lines(row, source, &line, err)))
        return false;

    if (row->fault != NULL) {
        /* Only the first line is rejected, so that one stray quote cannot consume the valid rows
         * after it. */
        row->fields.count = row->filled = 0;
        source->position = start;
        if (!zd_text_next(source, &line, err))
            return false;
    }
    row->text = zd_text_since(source, start);
    row->text.len -= line.ending.len;
    row->size = row->text.len + (line.size - line.text.len);
    return true;
}

void zd_csv_row_free(zd_csv_row *row)
{
    csv_free(&row->parser);
    zd_buf_free(&row->unescaped);
    zd_arena_free(&row->arena);
    free(row->fields.items);
}

zd_slice zd_csv_name(zd_slice field)
{
    return field.data ? zd_trim(field) : null_mark;
}
