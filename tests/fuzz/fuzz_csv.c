/* One file, read as lines, as CSV under a header, and as CSV with --columns. */
#include "fuzzing.h"

#include "zipperd/base/file.h"
#include "zipperd/input/input.h"
#include "zipperd/json/json.h"

/* Small, so that inputs reach it. */
enum { record_bytes_max = 256 };

typedef struct {
    zd_json_parser *parser; /* NULL when reading lines */
    uint64_t line;
} checker;

static bool check_record(void *context, const zd_record *record, zd_error *err)
{
    checker *check = context;
    /* An array may have many messages on a line, and is found to be unclosed only at the end. */
    assert(check->parser ? record->line > check->line
                         : record->line >= check->line || record->fault != NULL);
    check->line = record->line;
    assert(record->value.len <= record_bytes_max);
    assert(record->size == record->value.len || record->size > record_bytes_max);
    if (record->fault != NULL)
        check_message(record->fault);
    if (check->parser == NULL || record->fault != NULL || record->size > record_bytes_max)
        return true;

    ZD_SCOPED(zd_buf_free) zd_buf row = {0};
    zd_put(&row, record->value);
    memset(zd_buf_reserve(&row, ZD_JSON_PADDING), 0, ZD_JSON_PADDING);
    assert(zd_json_is(zd_json_parse(check->parser, zd_buf_slice(&row), err), ZD_JSON_OBJECT));
    return true;
}

static bool ignore_progress(void *context, uint64_t bytes, bool drained, zd_error *err)
{
    (void)context, (void)bytes, (void)drained, (void)err;
    return true;
}

static void read_as(zd_slice input, const char *encoding, const zd_csv_options *csv)
{
    ZD_SCOPED(zd_fd_close) int fd = file_of(input);
    checker check = {.parser = csv ? zd_json_parser_new(record_bytes_max) : NULL};
    zd_reading reading = {.fd = fd,
                          .name = "input",
                          .record_bytes_max = record_bytes_max,
                          .encoding = encoding,
                          .console = quiet_console(),
                          .context = &check,
                          .take = check_record,
                          .progress = ignore_progress};
    zd_error err;
    if (!(csv ? zd_read_csv(&reading, csv, &err) : zd_read_lines(&reading, &err)))
        check_message(err.text);
    zd_json_parser_free(check.parser);
}

void fuzz(zd_slice input)
{
    static const char *fields[] = {"id", "at", "v"};
    static const zd_texts wanted[] = {{fields, 1}, {fields + 1, 2}, {fields + 2, 1}};
    zd_csv_options csv = {.wanted = wanted,
                          .wanted_count = ZD_COUNT(wanted),
                          .required_count = 2,
                          .numbers = {fields + 2, 1}};
    read_as(input, NULL, NULL);
    read_as(input, NULL, &csv);
    csv.columns = fields;
    csv.column_count = ZD_COUNT(fields);
    read_as(input, "GB18030", &csv);
}
