/* Numbers as spreadsheets write them, such as 1,234.50 or 1.234,50, rewritten as plain numerals. */
#include "convert.h"

#include "zipperd/base/text.h"

/* The point or the comma, whichever is not the decimal mark, also separates groups. */
static const char *const group_separators[] = {" ", "'", "\u00a0", "\u2009", "\u202f", "\u2019"};

/* A spreadsheet shows a number in exponent form from this power of ten on. */
enum { exponent_form_min = 11 };

static size_t copy_digits(zd_scan *scan, zd_buf *out)
{
    size_t count = 0;
    for (; !zd_scan_done(scan) && zd_is_digit(*scan->at); count++)
        zd_put_byte(out, zd_take_byte(scan));
    return count;
}

static const char *next_separator(const zd_scan *scan, const char *decimal_mark)
{
    for (size_t i = 0; i < ZD_COUNT(group_separators); i++)
        if (zd_slice_starts(zd_scan_rest(scan), zd_slice_of(group_separators[i])))
            return group_separators[i];
    return *decimal_mark == '.' ? "," : ".";
}

/* Groups have three digits. In India, those between the first and the last have two. */
static bool copy_whole_part(zd_scan *scan, const char *decimal_mark, zd_buf *out)
{
    bool zero_first = zd_slice_starts(zd_scan_rest(scan), zd_slice_of("0"));
    size_t first = copy_digits(scan, out), last = 0, inner = 0;
    for (const char *separator = next_separator(scan, decimal_mark);
         zd_take_text(scan, separator);) {
        if (inner != 0 && last != inner)
            return false;
        inner = last;
        last = copy_digits(scan, out);
        if (last != 2 && last != 3)
            return false;
    }
    return last == 0 || (last == 3 && !zero_first && first >= 1 && first <= (inner == 2 ? 2U : 3U));
}

/* Replaces `out` with the numeral that the text is under this decimal mark, if it is one. */
static bool read_with(zd_slice text, const char *decimal_mark, zd_buf *out)
{
    out->len = 0;
    bool in_brackets = text.data[0] == '(' && text.data[text.len - 1] == ')';
    zd_scan scan = zd_scan_of(in_brackets ? (zd_slice){text.data + 1, text.len - 2} : text);
    if (in_brackets || zd_take_text(&scan, "-") || zd_take_text(&scan, "\u2212"))
        zd_put_byte(out, '-');
    else
        zd_take_text(&scan, "+");
    if (!copy_whole_part(&scan, decimal_mark, out))
        return false;
    if (zd_take_text(&scan, decimal_mark)) {
        zd_put_byte(out, '.');
        copy_digits(&scan, out);
    }
    if (!zd_scan_done(&scan) && *scan.at != 'e' && *scan.at != 'E')
        return false;
    zd_put(out, zd_scan_rest(&scan));
    return out->len > 0 && zd_is_numeral(zd_buf_slice(out));
}

/* The digits after the point that the column keeps. */
static int scale_of(zd_type type)
{
    return type.kind == ZD_DOUBLE    ? ZD_DECIMAL_DIGITS_MAX
           : type.kind == ZD_DECIMAL ? type.scale
                                     : 0;
}

/* Chooses the decimal mark of an ambiguous number such as 1,234 or 1.234. Files with a decimal
 * comma mostly have semicolons between their fields. */
static bool choose_mark(zd_converter *converter, const zd_column *column, zd_slice text,
                        bool *comma, zd_error *err)
{
    const zd_notation *notation = converter->notation;
    converter->notes.notations |= ZD_SAW_AMBIGUOUS_NUMBER;
    *comma = notation->decimal_mark == ZD_DECIMAL_COMMA;
    if (notation->decimal_mark != ZD_DECIMAL_MARK_UNKNOWN) {
        converter->notes.notations |= ZD_SAW_SETTLED_VALUE;
        return true;
    }

    int scale = scale_of(column->type);
    bool has_point = memchr(text.data, '.', text.len) != NULL;
    if (!notation->shows_comma &&
        (has_point ? scale >= 3 || !notation->semicolons : scale == 0 && !notation->semicolons))
        return true;
    return zd_refuse_ambiguous(converter,
                               "it could have a decimal mark or a thousands separator; add "
                               "--decimal-comma if the file writes 1.234,5, or --decimal-point if "
                               "it writes 1,234.5",
                               err);
}

/* A spreadsheet saves the id 123456789012 as 1.23457E+11. */
static bool has_lost_digits(zd_slice numeral)
{
    const char *mark = memmem(numeral.data, numeral.len, "E+", 2);
    int64_t exponent;
    zd_decimal number;
    return mark != NULL &&
           zd_parse_long(zd_slice_from(numeral, (size_t)(mark - numeral.data) + 2), &exponent) &&
           exponent >= exponent_form_min && zd_decimal_parse(numeral, &number) && number.scale < 0;
}

bool zd_normalize_csv_number(zd_converter *converter, const zd_column *column, zd_slice *text,
                             zd_error *err)
{
    zd_buf *with_point = &converter->text, *with_comma = &converter->other_text;
    bool point = read_with(*text, ".", with_point), comma = read_with(*text, ",", with_comma);
    if (!point && !comma)
        return true;
    if (point != comma)
        converter->notes.notations |= comma ? ZD_SAW_DECIMAL_COMMA : ZD_SAW_DECIMAL_POINT;
    else if (!zd_slice_equal(zd_buf_slice(with_point), zd_buf_slice(with_comma)) &&
             !choose_mark(converter, column, *text, &comma, err))
        return false;

    *text = zd_buf_slice(comma ? with_comma : with_point);
    return scale_of(column->type) > 0 || !has_lost_digits(*text) ||
           zd_refuse_ambiguous(converter,
                               "a spreadsheet has dropped its last digits; export the file again, "
                               "with that column formatted as text",
                               err);
}
