#include "zipperd/input/key_list.h"

#include "csv_row.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static const char delimiters[] = ",\t;|";
/* No text has this, so a line stays one field. */
static const char no_delimiter = '\x1f';

typedef struct {
    const zd_table *table;
    zd_text_source source;
    zd_csv_dialect dialect;
    zd_csv_row row;
    size_t *places; /* of the key's columns among the fields */
    bool has_header;
} key_list;

static const zd_column *key_column(const key_list *list, size_t index)
{
    return &list->table->columns.items[list->table->key.items[index]];
}

static bool names_column(zd_slice text, const zd_column *column)
{
    return zd_is_word(text, column->name) || zd_column_reads(column, text);
}

/* Returns the number of fields if none names it. */
static size_t place_in_header(const zd_csv_row *row, const zd_column *column)
{
    size_t place = 0;
    while (place < row->fields.count &&
           !names_column(zd_csv_name(row->fields.items[place]), column))
        place++;
    return place;
}

static bool is_header(const key_list *list)
{
    for (size_t i = 0; i < list->table->key.count; i++)
        if (place_in_header(&list->row, key_column(list, i)) == list->row.fields.count)
            return false;
    return true;
}

/* Skips blank lines, and the line in which Excel names the delimiter. */
static bool next_row(key_list *list, zd_error *err)
{
    const zd_csv_row *row = &list->row;
    while (zd_csv_row_read(&list->row, &list->source, list->dialect, err)) {
        bool names_delimiter = row->line == 1 && row->text.len == strlen("sep=,") &&
                               zd_slice_starts(row->text, zd_slice_of("sep="));
        if (row->line == 0 || row->fault != NULL || (row->filled > 0 && !names_delimiter))
            return true;
    }
    return false;
}

/* Without a header, a key of one column is its whole line, whatever that has. */
static bool choose_delimiter(key_list *list, zd_error *err)
{
    size_t columns = list->table->key.count;
    char chosen = '\0';
    for (const char *each = delimiters; *each != '\0' && !list->has_header; each++) {
        list->dialect.delimiter = *each;
        if (!next_row(list, err))
            return false;
        list->source.position = (zd_text_position){0};
        list->has_header = is_header(list);
        if (list->has_header ? list->row.fields.count > 1
                             : chosen == '\0' && columns > 1 && list->row.filled == columns)
            chosen = *each;
    }
    list->dialect.delimiter = (char)(chosen ? chosen : columns > 1 ? ',' : no_delimiter);
    return true;
}

/* A spreadsheet shows a long number as 1.23457E+11, and saves it like that. */
static bool is_rounded(const zd_column *column, const char *text)
{
    zd_kind kind = column->type.kind;
    return (kind == ZD_INT || kind == ZD_LONG || kind == ZD_DECIMAL) && strpbrk(text, "eE") &&
           zd_is_digit(*text);
}

static bool read_texts(const key_list *list, const char **texts, zd_error *err)
{
    const zd_csv_row *row = &list->row;
    size_t columns = list->table->key.count;
    if (row->fault != NULL)
        return zd_fail(err, "%s", row->fault);
    if (!list->has_header && row->filled > columns)
        return zd_fail(err,
                       "it has more fields than the key has columns; add a header that names them");
    for (size_t i = 0; i < columns; i++) {
        const zd_column *column = key_column(list, i);
        zd_slice field = list->places[i] < row->fields.count ? row->fields.items[list->places[i]]
                                                             : (zd_slice){0};
        if (field.data == NULL || strlen(field.data) != field.len)
            return zd_fail(err, "it has no value for the key column \"%s\"", column->name);
        if (is_rounded(column, texts[i] = field.data))
            return zd_fail(err, "%s may have lost digits; save the column \"%s\" as text",
                           field.data, column->name);
    }
    return true;
}

static bool read_keys(key_list *list, zd_take_key *take, zd_error *err)
{
    const zd_reading *reading = list->source.reading;
    size_t columns = list->table->key.count;
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    const char **texts = zd_arena_alloc(&arena, columns, sizeof *texts);
    size_t *places = list->places = zd_arena_alloc(&arena, columns, sizeof *places);
    for (size_t i = 0; i < columns; i++)
        places[i] = i;
    for (; next_row(list, err); zd_text_release(&list->source)) {
        if (list->row.line == 0)
            return true;
        /* A header appears again where files were concatenated. */
        if (list->has_header && is_header(list)) {
            for (size_t i = 0; i < columns; i++)
                places[i] = place_in_header(&list->row, key_column(list, i));
        } else if (!read_texts(list, texts, err) || !take(reading->context, texts, err)) {
            return zd_fail_usage(err, "%s:%" PRIu64 ": %s", reading->name, list->row.line,
                                 err->text);
        }
    }
    return false;
}

static bool ignore_progress(void *context, uint64_t bytes, bool drained, zd_error *err)
{
    (void)context, (void)bytes, (void)drained, (void)err;
    return true;
}

/* PowerShell and Excel write that. A pipe can't be looked at, and needs its encoding named. */
static bool has_utf16_mark(int fd)
{
    char start[2];
    return pread(fd, start, sizeof start, 0) == sizeof start &&
           (memcmp(start, "\xff\xfe", sizeof start) == 0 ||
            memcmp(start, "\xfe\xff", sizeof start) == 0);
}

bool zd_read_key_list(zd_reading reading, const zd_table *table, zd_take_key *take, zd_error *err)
{
    reading.progress = ignore_progress;
    if (reading.encoding == NULL && has_utf16_mark(reading.fd))
        reading.encoding = "UTF-16";
    key_list list = {table, .dialect.padded = true};
    bool ok =
        zd_text_open(&list.source, &reading, reading.encoding ? reading.encoding : "UTF-8", err);
    list.source.cr_ends_line = true;
    ok = ok && choose_delimiter(&list, err) && read_keys(&list, take, err);
    zd_csv_row_free(&list.row);
    zd_text_close(&list.source);
    return ok;
}
