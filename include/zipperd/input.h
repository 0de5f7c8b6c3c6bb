/* Files to messages. */
#pragma once

#include "zipperd/config.h"
#include "zipperd/console.h"
#include "zipperd/notation.h"

typedef struct {
    zd_slice value; /* a message, or a CSV row as a JSON object; cut to the limit */
    size_t size;    /* before it was cut */
    uint64_t line;  /* where it starts, from 1; several may start on one line */
    /* NULL, or why it can't be used. The value is then the text as it was written. */
    const char *fault;
    zd_notation notation; /* what a file of CSV shows of it */
} zd_record;

typedef struct {
    int fd;
    const char *name; /* for messages */
    size_t record_bytes_max;
    const char *encoding; /* an iconv name, or NULL for UTF-8 */
    zd_console *console;  /* reading fails once it is interrupted */

    void *context;
    /* The record holds until the call returns. False ends the reading, with err set. */
    bool (*take)(void *context, const zd_record *record, zd_error *err);
    /* Called after each read(2), with the count of the file's bytes so far. `drained` says that the
     * next may have to wait. */
    bool (*progress)(void *context, uint64_t bytes, bool drained, zd_error *err);
} zd_reading;

/* Messages in JSON: one a line, indented, or in an array. Takes CRLF, a BOM and blank lines. */
bool zd_read_lines(const zd_reading *reading, zd_error *err);

typedef struct {
    /* The names of the fields of a file with no header, or none. */
    const char *const *columns;
    size_t column_count;
    /* The source fields that the table reads, by which a header is told from a title. Each has
     * one name or several. The first `required_count` must be in the file. */
    const zd_texts *wanted;
    size_t wanted_count, required_count;
    zd_texts numbers; /* the fields that columns of numbers read */
} zd_csv_options;

/* CSV or TSV, as people save it. A file that is ambiguous fails before any record is taken. */
bool zd_read_csv(const zd_reading *reading, const zd_csv_options *options, zd_error *err);
