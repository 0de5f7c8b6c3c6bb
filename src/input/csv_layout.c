/* Detects the delimiter and the header of a CSV file by looking ahead at its first rows. */
#include "csv_layout.h"

#include "zipperd/base/text.h"

#include <inttypes.h>
#include <stdlib.h>

/* How far down the header, or the first row that fits --columns, may be. */
static const uint64_t search_lines = 100;
/* The most bytes of a field that an error message quotes. */
static const size_t shown_bytes = 64;

typedef struct {
    uint64_t line;
    size_t found, filled;
    const char *missing;
    char *nearest;
} header_candidate;

typedef struct {
    zd_csv_layout *layout;
    zd_text_source *source;
    const char *file_name;
    char delimiters[4];
    zd_csv_row row;

    header_candidate closest; /* for the error message, if no row is a header */
    uint64_t ambiguous_line;
} search;

static void search_free(search *s)
{
    zd_csv_row_free(&s->row);
    free(s->closest.nearest);
}

void zd_csv_layout_free(zd_csv_layout *layout)
{
    free(layout->names.items);
    zd_arena_free(&layout->arena);
}

static bool names(zd_slice field, const char *name)
{
    return zd_equal_ignoring_case(zd_csv_name(field), zd_slice_of(name));
}

static bool has_field(const zd_csv_row *row, const char *name)
{
    ZD_EACH (field, row->fields)
        if (names(*field, name))
            return true;
    return false;
}

static bool has_any_field(const zd_csv_row *row, zd_texts choices)
{
    ZD_EACH (name, choices)
        if (has_field(row, *name))
            return true;
    return false;
}

static size_t count_wanted(const zd_csv_options *options, const zd_csv_row *row)
{
    size_t found = 0;
    for (size_t i = 0; i < options->wanted_count; i++)
        found += has_any_field(row, options->wanted[i]);
    return found;
}

static const char *first_missing(const zd_csv_options *options, const zd_csv_row *row)
{
    for (size_t i = 0; i < options->required_count; i++)
        if (!has_any_field(row, options->wanted[i]))
            return options->wanted[i].items[0];
    return NULL;
}

/* A dump needs only the fields of the key, and a value may well be the name of one. */
static bool repeats_names(const zd_csv_layout *layout, const zd_csv_row *row)
{
    size_t in_place = 0;
    for (size_t i = 0; i < ZD_MIN(row->fields.count, layout->names.count); i++)
        in_place +=
            layout->names.items[i].len > 0 &&
            zd_equal_ignoring_case(zd_csv_name(row->fields.items[i]), layout->names.items[i]);
    return in_place >= ZD_MIN(layout->names.count, 2) ||
           (layout->options->wanted_count > 1 &&
            count_wanted(layout->options, row) == layout->options->wanted_count);
}

bool zd_csv_is_header(const zd_csv_layout *layout, const zd_csv_row *row)
{
    return first_missing(layout->options, row) == NULL && count_wanted(layout->options, row) > 0 &&
           (!layout->is_dump || repeats_names(layout, row));
}

static bool has_field_twice(const zd_csv_row *header, const char *name)
{
    size_t alike = 0, exact = 0;
    ZD_EACH (field, header->fields) {
        alike += names(*field, name);
        exact += zd_slice_is(zd_csv_name(*field), name);
    }
    return alike > 1 && exact != 1;
}

static const char *first_duplicate(const zd_csv_options *options, const zd_csv_row *header)
{
    for (size_t i = 0; i < options->wanted_count; i++)
        ZD_EACH (name, options->wanted[i])
            if (has_field_twice(header, *name))
                return *name;
    return NULL;
}

/* --columns may rename a header's fields, but not move them. */
static const char *first_moved(const zd_csv_options *options, const zd_csv_row *header)
{
    for (size_t i = 0; i < options->column_count; i++) {
        const char *name = options->columns[i];
        bool in_place = i < header->fields.count && names(header->fields.items[i], name);
        if (!in_place && *name != '\0' && has_field(header, name))
            return name;
    }
    return NULL;
}

bool zd_csv_layout_adopt(zd_csv_layout *layout, const zd_csv_row *header, const char *file_name,
                         zd_error *err)
{
    const zd_csv_options *options = layout->options;
    const char *moved = first_moved(options, header), *duplicate = first_duplicate(options, header);
    if (options->column_count > 0)
        return moved == NULL ||
               zd_fail(err,
                       "%s:%" PRIu64 ": this header has \"%s\" in another place than --columns; "
                       "leave out --columns to go by the header",
                       file_name, header->line, moved);
    if (duplicate != NULL)
        return zd_fail(err, "%s:%" PRIu64 ": the header has \"%s\" twice; rename or remove one",
                       file_name, header->line, duplicate);

    zd_arena_reset(&layout->arena);
    layout->names.count = 0;
    for (size_t i = 0; i < header->filled; i++) {
        zd_slice name = zd_csv_name(header->fields.items[i]);
        name.data = zd_arena_copy(&layout->arena, name.data, name.len);
        ZD_PUSH(layout->names, name);
    }
    layout->width_max = header->fields.count;
    return true;
}

static bool take_columns(zd_csv_layout *layout, zd_error *err)
{
    const zd_csv_options *options = layout->options;
    ZD_SCOPED(zd_csv_row_free) zd_csv_row given = {0};
    for (size_t i = 0; i < options->column_count; i++) {
        ZD_PUSH(given.fields, zd_slice_of(options->columns[i]));
        ZD_PUSH(layout->names, zd_trim(zd_slice_of(options->columns[i])));
    }
    layout->width_max = options->column_count;

    const char *duplicate = first_duplicate(options, &given);
    zd_nearest nearest = {.wanted = first_missing(options, &given)};
    for (size_t i = 0; nearest.wanted && i < options->column_count; i++)
        zd_nearest_offer(&nearest, options->columns[i]);
    if (nearest.wanted != NULL)
        return zd_fail_usage(err,
                             "--columns lacks \"%s\", which the table needs; the nearest is \"%s\"",
                             nearest.wanted, nearest.name);
    return duplicate == NULL || zd_fail_usage(err, "--columns has \"%s\" twice", duplicate);
}

/* Reads the next row into s->row without advancing the source. */
static bool peek(search *s, char delimiter, zd_error *err)
{
    zd_text_position start = s->source->position;
    bool ok = zd_csv_row_read(&s->row, s->source, (zd_csv_dialect){delimiter, .padded = true}, err);
    s->source->position = start;
    return ok;
}

/* Excel takes a first line of sep=; as naming the delimiter. */
static bool read_sep_line(search *s, zd_error *err)
{
    zd_text_position start = s->source->position;
    zd_line line;
    if (!zd_text_next(s->source, &line, err))
        return false;
    zd_slice text = line.text;
    if (text.len > 2 && text.data[0] == '"' && text.data[text.len - 1] == '"')
        text = (zd_slice){text.data + 1, text.len - 2};
    if (text.len == 5 && zd_equal_ignoring_case((zd_slice){text.data, 4}, zd_slice_of("sep="))) {
        s->delimiters[0] = text.data[4];
        s->delimiters[1] = '\0';
    } else {
        s->source->position = start;
    }
    return true;
}

static bool is_wanted(const zd_csv_options *options, zd_slice field)
{
    for (size_t i = 0; i < options->wanted_count; i++)
        ZD_EACH (name, options->wanted[i])
            if (names(field, *name))
                return true;
    return false;
}

static void note_if_closest(search *s)
{
    const zd_csv_options *options = s->layout->options;
    zd_csv_row *row = &s->row;
    size_t found = count_wanted(options, row);
    if (found < s->closest.found || (found == s->closest.found && row->filled <= s->closest.filled))
        return;

    const char *missing = first_missing(options, row);
    zd_nearest nearest = {.wanted = missing ? missing : options->wanted[0].items[0]};
    ZD_EACH (field, row->fields) {
        zd_slice name = zd_clip(zd_csv_name(*field), shown_bytes);
        /* Suggest a field that another column reads only if the row has no other field. */
        if (found >= row->fields.count || !is_wanted(options, name))
            zd_nearest_offer(&nearest, zd_arena_copy(&row->arena, name.data, name.len));
    }
    free(s->closest.nearest);
    s->closest = (header_candidate){row->line, found, row->filled, nearest.wanted,
                                    zd_format("%s", nearest.name ? nearest.name : "")};
}

/* Scores the row as the file's first row, with 0 if it cannot be. A header scores higher than a
 * data row, and higher still for each wanted field that it has. */
static size_t rank(const search *s)
{
    const zd_csv_options *options = s->layout->options;
    if (zd_csv_is_header(s->layout, &s->row))
        return 1 + count_wanted(options, &s->row);
    return s->row.filled > 0 && s->row.filled <= options->column_count &&
           s->row.fields.count >= options->column_count;
}

/* Sets the layout's delimiter if the next line determines it. */
static bool try_delimiters(search *s, zd_error *err)
{
    size_t best = 0;
    char choice = '\0';
    for (const char *delimiter = s->delimiters; *delimiter; delimiter++) {
        if (!peek(s, *delimiter, err))
            return false;
        note_if_closest(s);
        size_t ranked = rank(s);
        if (ranked > best) {
            best = ranked;
            choice = *delimiter;
        } else if (ranked == best && best == 1 && s->row.fields.count > 1) {
            s->ambiguous_line = s->ambiguous_line ? s->ambiguous_line : s->row.line;
            choice = '\0';
        }
    }
    s->layout->dialect.delimiter = choice;
    return true;
}

static bool fail_search(const search *s, zd_error *err)
{
    size_t columns = s->layout->options->column_count;
    if (s->ambiguous_line > 0)
        return zd_fail(err,
                       "%s:%" PRIu64 ": more than one delimiter gives the %zu fields of --columns; "
                       "name it in a first line such as sep=;",
                       s->file_name, s->ambiguous_line, columns);
    if (columns > 0)
        return zd_fail(err,
                       "%s:%" PRIu64 ": --columns names %zu fields, but this row has %zu, "
                       "and no row near it has %zu between %s",
                       s->file_name, s->closest.line, columns, s->closest.filled, columns,
                       s->delimiters[0] == ZD_HIVE_DELIMITER
                           ? "Hive's delimiters; leave partition columns out"
                           : "commas, semicolons or tabs");
    return zd_fail(err,
                   "%s:%" PRIu64 ": found no header with the field \"%s\"; the nearest is \"%s\". "
                   "If the file has no header, name its fields with --columns",
                   s->file_name, s->closest.line, s->closest.missing, s->closest.nearest);
}

/* Whether a space follows every delimiter, as in "1, 70, paid". In other files, a space at the edge
 * of a field is data. */
static bool is_padded(zd_slice text, char delimiter)
{
    size_t delimiters = 0, padded = 0;
    for (size_t i = 0; i + 1 < text.len; i++) {
        delimiters += text.data[i] == delimiter;
        padded += text.data[i] == delimiter && text.data[i + 1] == ' ';
    }
    return delimiters > 0 && padded == delimiters;
}

/* Some programs end every row with a delimiter. One such row alone proves nothing: a stray
 * delimiter may have shifted its fields. */
static bool allow_trailing_delimiters(search *s, zd_error *err)
{
    zd_csv_layout *layout = s->layout;
    zd_text_position start = s->source->position;
    size_t width = 0, rows = 0;
    while (rows < search_lines && s->source->position.offset < ZD_MIB) {
        if (!zd_csv_row_read(&s->row, s->source, layout->dialect, err))
            return false;
        if (s->row.line == 0)
            break;
        if (s->row.filled == 0)
            continue;
        width = rows++ == 0 ? s->row.fields.count : ZD_MIN(width, s->row.fields.count);
        if (width <= layout->width_max)
            break;
    }
    if (rows > 1)
        layout->width_max = ZD_MAX(layout->width_max, width);
    s->source->position = start;
    return true;
}

/* Whether the comma can only be a decimal mark, as in 12,5 and 1.234,567. A thousands separator has
 * three digits after it and no point before it. */
static bool has_decimal_comma(zd_slice number)
{
    const char *comma = number.len > 0 ? memrchr(number.data, ',', number.len) : NULL;
    if (comma == NULL)
        return false;
    size_t before = (size_t)(comma - number.data), digits = 0;
    while (before + 1 + digits < number.len && zd_is_digit(comma[1 + digits]))
        digits++;
    return digits > 0 && (digits != 3 || memchr(number.data, '.', before) != NULL);
}

static bool shows_decimal_comma(const zd_csv_layout *layout, const zd_csv_row *row)
{
    for (size_t i = 0; i < ZD_MIN(row->fields.count, layout->names.count); i++)
        if (has_decimal_comma(row->fields.items[i]))
            ZD_EACH (name, layout->options->numbers)
                if (names(layout->names.items[i], *name))
                    return true;
    return false;
}

/* One number with a decimal comma makes 1.234 ambiguous, even in an earlier row. Only buffered
 * input is examined, to avoid waiting for a pipe. */
static bool look_for_decimal_comma(search *s, zd_error *err)
{
    zd_csv_layout *layout = s->layout;
    zd_text_position start = s->source->position;
    for (size_t rows = 0; rows < search_lines && zd_text_has_buffered_input(s->source) &&
                          s->source->position.offset < ZD_MIB;
         rows++) {
        if (!zd_csv_row_read(&s->row, s->source, layout->dialect, err))
            return false;
        layout->shows_decimal_comma |= shows_decimal_comma(layout, &s->row);
    }
    s->source->position = start;
    return true;
}

/* The next line is a header, or a row that fits --columns. Lines above a header are skipped as a
 * title. Lines above a data row are read as rows, even if they are malformed. */
static bool finish_layout(search *s, zd_text_position top, uint64_t lines_with_text, zd_error *err)
{
    zd_csv_layout *layout = s->layout;
    char delimiter = layout->dialect.delimiter;
    if (!zd_csv_row_read(&s->row, s->source, (zd_csv_dialect){delimiter, .padded = true}, err))
        return false;
    layout->dialect.padded = is_padded(s->row.text, delimiter);

    bool is_header = zd_csv_is_header(layout, &s->row),
         has_quoted_names = is_header && memchr(s->row.text.data, '"', s->row.text.len) != NULL;
    layout->dialect.escaped =
        s->source->reading->may_have_escapes && delimiter == '\t' && !has_quoted_names;
    layout->dialect.empty_is_null = layout->is_dump && !layout->dialect.escaped;
    /* MySQL does not escape a carriage return. */
    s->source->cr_ends_line = !layout->dialect.escaped;

    if (!is_header)
        s->source->position = top;
    else if (!zd_csv_layout_adopt(layout, &s->row, s->file_name, err))
        return false;
    else if (lines_with_text > 0)
        zd_console_log(s->source->reading->console, ZD_INFO,
                       "%s:%" PRIu64 ": this is the header, so the text above it is skipped",
                       s->file_name, s->row.line);
    return allow_trailing_delimiters(s, err) && look_for_decimal_comma(s, err);
}

/* Hive's text has no header, so without --columns its fields are taken to be `hive_columns`. */
static bool detect_hive_text(search *s, zd_error *err)
{
    zd_csv_layout *layout = s->layout;
    if (!peek(s, ZD_HIVE_DELIMITER, err))
        return false;
    if (s->row.fields.count < 2)
        return true;
    s->delimiters[0] = ZD_HIVE_DELIMITER;
    s->delimiters[1] = '\0';
    if (layout->options->column_count > 0 || zd_csv_is_header(layout, &s->row))
        return true;

    zd_texts columns = layout->options->hive_columns;
    if (s->row.fields.count != columns.count)
        return zd_fail(err,
                       "%s:1: Hive's text has no header, and this row has %zu fields, but the "
                       "table's columns with the start and the end are %zu; name the file's "
                       "fields in order with --columns, without its partition columns",
                       s->file_name, s->row.fields.count, columns.count);
    layout->for_hive = *layout->options;
    layout->for_hive.columns = columns.items;
    layout->for_hive.column_count = columns.count;
    layout->options = &layout->for_hive;
    return take_columns(layout, err);
}

bool zd_csv_layout_find(zd_csv_layout *layout, zd_text_source *source, zd_error *err)
{
    ZD_SCOPED(search_free)
    search s = {layout, source, source->reading->name, .delimiters = ",;\t"};
    if (layout->options->column_count > 0 && !take_columns(layout, err))
        return false;
    if (!read_sep_line(&s, err) ||
        (source->reading->is_from_warehouse && !detect_hive_text(&s, err)))
        return false;

    zd_text_position top = source->position;
    uint64_t lines_with_text = 0;
    while (lines_with_text < search_lines &&
           source->position.offset <= source->reading->record_bytes_max) {
        if (!try_delimiters(&s, err))
            return false;
        if (layout->dialect.delimiter != '\0')
            return finish_layout(&s, top, lines_with_text, err);

        zd_line line;
        if (!zd_text_next(source, &line, err))
            return false;
        if (line.text.data == NULL)
            break;
        lines_with_text += zd_trim(line.text).len > 0;
    }
    if (s.closest.line > 0)
        return fail_search(&s, err);
    /* No row had a field. Rewind, so that malformed rows are still reported. */
    layout->dialect.delimiter = s.delimiters[0];
    source->position = top;
    return true;
}
