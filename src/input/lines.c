/* Splits a JSON file into messages, which may be one per line, indented over many lines, or in an
 * array. This only finds where each message ends, and leaves validation to the parser. If a message
 * is unterminated, its first line and the lines indented under it are rejected, but the valid
 * messages that follow are still read. */
#include "text_source.h"

#include "zipperd/base/text.h"
#include "zipperd/json/json.h"

#include <inttypes.h>

typedef struct {
    zd_text_source source;
    zd_line line;
    zd_slice rest;       /* the part of `line` that is not yet consumed */
    uint64_t array_line; /* where the array that is open began, or 0 */
    zd_buf message;
} reader;

static void reader_close(reader *r)
{
    zd_text_close(&r->source);
    zd_buf_free(&r->message);
}

/* How far the search for the end of an object has got. */
typedef struct {
    int depth;
    bool after_value; /* a value just ended, so an object cannot start here */
} nesting;

typedef enum { incomplete, ended, broken } scan_result;

/* Starts after the opening quote. False if the line ends first. */
static bool skip_string(zd_scan *scan)
{
    while (!zd_scan_done(scan)) {
        char c = *scan->at++;
        if (c == '"')
            return true;
        if (c == '\\' && !zd_scan_done(scan))
            scan->at++;
    }
    return false;
}

/* Stops after the object's last brace, or at the end of the line. */
static scan_result scan_line(nesting *state, zd_scan *scan)
{
    while (!zd_scan_done(scan)) {
        char c = *scan->at++;
        if (c == '"' && !skip_string(scan))
            return broken;
        if ((c == '{' || c == '[') && (state->after_value || ++state->depth > ZD_JSON_DEPTH_MAX))
            return broken;
        if ((c == '}' || c == ']') && --state->depth == 0)
            return ended;
        if (!zd_is_blank(c))
            state->after_value = c != '{' && c != '[' && c != ',' && c != ':';
    }
    return incomplete;
}

static size_t indent_of(zd_slice line)
{
    size_t len = 0;
    while (len < line.len && zd_is_blank(line.data[len]))
        len++;
    return len;
}

static bool ends_with(zd_slice text, char c)
{
    return text.len > 0 && text.data[text.len - 1] == c;
}

static bool next_line(reader *r, zd_error *err)
{
    if (!zd_text_next(&r->source, &r->line, err))
        return false;
    r->rest = r->line.text.data ? r->line.text : zd_slice_of("");
    return true;
}

/* Moves `len` bytes from r->rest to the message, unless the message is over the size limit.
 * record->size counts the bytes either way. */
static void take(reader *r, size_t len, zd_record *record)
{
    if (r->message.len <= r->source.reading->record_bytes_max)
        zd_put(&r->message, (zd_slice){r->rest.data, len});
    record->size += len + (len == r->rest.len ? r->line.size - r->line.text.len : 0);
    r->rest = zd_slice_from(r->rest, len);
}

static void take_newline(reader *r, zd_record *record)
{
    if (r->message.len <= r->source.reading->record_bytes_max)
        zd_put_byte(&r->message, '\n');
    record->size++;
}

/* Takes what is left of a broken message: the lines that are indented further than its first, and
 * a closing brace. Leaves the next line unread. */
static bool take_indented(reader *r, size_t indent, zd_record *record, zd_error *err)
{
    for (;;) {
        zd_text_release(&r->source);
        zd_text_position start = r->source.position;
        if (!next_line(r, err))
            return false;
        size_t own = indent_of(r->rest);
        bool closes = own <= indent && own < r->rest.len && r->rest.data[own] == '}';
        if (r->line.text.data == NULL || (own <= indent && own < r->rest.len && !closes)) {
            r->source.position = start;
            r->rest = zd_slice_of("");
            return true;
        }
        take_newline(r, record);
        take(r, closes ? own + 1 : r->rest.len, record);
        if (closes)
            return true;
    }
}

/* Takes the lines of an object whose first line has been taken, if it ends within the limit. */
static bool take_further_lines(reader *r, nesting state, zd_record *record, scan_result *result,
                               zd_error *err)
{
    while (*result == incomplete) {
        if (!next_line(r, err))
            return false;
        zd_scan scan = zd_scan_of(r->rest);
        *result = r->line.text.data ? scan_line(&state, &scan) : broken;
        take_newline(r, record);
        take(r, r->rest.len - zd_scan_rest(&scan).len, record);
        if (record->size > r->source.reading->record_bytes_max)
            *result = broken;
    }
    return true;
}

static bool take_object(reader *r, zd_record *record, zd_error *err)
{
    nesting state = {0};
    zd_scan scan = zd_scan_of(r->rest);
    scan_result result = scan_line(&state, &scan);
    zd_slice after = zd_trim(zd_scan_rest(&scan));
    /* Outside an array, other text after a message shows that the line is damaged. */
    if (result == ended && (r->array_line > 0 || zd_slice_is(after, ","))) {
        take(r, r->rest.len - zd_scan_rest(&scan).len, record);
        return true;
    }
    size_t indent = indent_of(r->line.text);
    bool is_indented = zd_slice_is(zd_trim(r->rest), "{");
    take(r, r->rest.len, record);
    if (result != incomplete)
        return true;

    zd_text_position second_line = r->source.position;
    size_t first_len = r->message.len, first_size = record->size;
    if (!take_further_lines(r, state, record, &result, err))
        return false;
    if (result == ended)
        return true;
    r->source.position = second_line;
    r->rest = zd_slice_of("");
    r->message.len = first_len;
    record->size = first_size;
    return !is_indented || take_indented(r, indent, record, err);
}

/* An array of anything but objects is one unusable message. */
static bool opens_array(const reader *r)
{
    zd_slice inside = zd_trim(zd_slice_from(r->rest, 1));
    return r->array_line == 0 && r->rest.data[0] == '[' &&
           (inside.len == 0 || inside.data[0] == '{' || zd_slice_is(inside, "]"));
}

static bool take_message(reader *r, zd_error *err)
{
    zd_record record = {.line = r->line.number};
    r->message.len = 0;
    if (r->array_line > 0 && zd_slice_starts(r->rest, zd_slice_of("null")))
        take(r, strlen("null"), &record);
    else if (r->rest.data[0] != '{')
        take(r, r->rest.len, &record);
    else if (!take_object(r, &record, err))
        return false;
    record.value = zd_buf_slice(&r->message);
    /* A malformed element may have consumed the array's closing bracket. */
    if (ends_with(zd_trim(record.value), ']') && record.value.data[0] == '{')
        r->array_line = 0;
    return zd_text_deliver(&r->source, record, err);
}

static bool take_messages(reader *r, zd_error *err)
{
    while ((r->rest = zd_slice_from(r->rest, indent_of(r->rest))).len > 0) {
        char c = r->rest.data[0];
        if (opens_array(r)) {
            r->array_line = r->line.number;
        } else if (c == ']' && r->array_line > 0) {
            r->array_line = 0;
        } else if (c != ',') {
            if (!take_message(r, err))
                return false;
            continue;
        }
        /* The part of the line that was cut off may hold any number of further messages. */
        if (r->line.size > r->line.text.len)
            return zd_fail(err,
                           "%s:%" PRIu64 ": this array is on one line, which is longer than a "
                           "sixteenth of memory_mb; `jq -c '.[]'` puts a message on each line",
                           r->source.reading->name, r->line.number);
        r->rest = zd_slice_from(r->rest, 1);
    }
    return true;
}

/* Nearly every line is a whole message, and needs no closer look. */
static bool take_line(reader *r, zd_error *err)
{
    zd_slice text = zd_trim(r->rest);
    if (text.len == 0 && r->line.size == r->line.text.len)
        return true;
    if (text.len > 0 && (r->array_line > 0 || (text.data[0] == '{' && !ends_with(text, '}')) ||
                         text.data[0] == '['))
        return take_messages(r, err);
    return zd_text_deliver(&r->source,
                           (zd_record){.value = r->line.text,
                                       .size = r->line.size,
                                       .line = r->line.number,
                                       .is_lasting = zd_text_lend(&r->source)},
                           err);
}

static bool report_open_array(const reader *r, zd_error *err)
{
    zd_record bracket = {.value = zd_slice_of("["),
                         .size = 1,
                         .line = r->array_line,
                         .fault =
                             "this array is never closed, so the file may have been cut short"};
    return r->array_line == 0 || zd_text_deliver(&r->source, bracket, err);
}

bool zd_read_lines(const zd_reading *reading, zd_error *err)
{
    ZD_SCOPED(reader_close) reader r = {0};
    if (!zd_text_open(&r.source, reading, reading->encoding, err))
        return false;
    for (; next_line(&r, err); zd_text_release(&r.source)) {
        if (r.line.text.data == NULL)
            return report_open_array(&r, err);
        if (!take_line(&r, err))
            return false;
    }
    return false;
}
