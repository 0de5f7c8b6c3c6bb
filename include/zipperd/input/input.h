/* Reads files of JSON or CSV as a sequence of messages. */
#pragma once

#include "zipperd/base/console.h"
#include "zipperd/config/config.h"
#include "zipperd/decode/notation.h"

typedef struct {
    zd_slice value; /* a message, or a CSV row as a JSON object; cut to the limit */
    size_t size;    /* the size of the value before it was cut */
    uint64_t line;  /* where it starts, from 1; several may start on one line */
    /* NULL, or the reason that the record is unusable. In that case `value` is the raw text. */
    const char *fault;
    zd_notation notation; /* for CSV, how the file appears to write numbers */
    /* The value lies in a buffer that `exchange_buffer` will get, and has a message's padding. */
    bool is_lasting;
} zd_record;

/* A file is read in parts that are large enough to need few system calls, and small enough to stay
 * in the CPU cache. The headroom before a part takes the unfinished line of the previous one. */
enum { ZD_PART_BYTES = 256 * 1024, ZD_PART_HEADROOM = 16 * 1024 };

typedef struct {
    int fd;
    const char *name; /* for messages */
    size_t record_bytes_max;
    const char *encoding;   /* an iconv name, or NULL for UTF-8 */
    zd_console *console;    /* reading fails once it is interrupted */
    bool is_from_warehouse; /* it may be Hive's text, and may be packed with gzip or deflate */

    void *context;
    /* The record is valid until the call returns. To stop reading, set err and return false. */
    bool (*take)(void *context, const zd_record *record, zd_error *err);
    /* Called between reads, with the number of bytes read so far. `drained` is true if the next
     * read may block. */
    bool (*progress)(void *context, uint64_t bytes, bool drained, zd_error *err);
    /* Gets the file's bytes as they are read, before any conversion. May be NULL. */
    void (*take_bytes)(void *context, zd_slice bytes);
    /* Takes a buffer that lasting records lie in, and puts an empty one in its place. It must keep
     * the contents until it has used those records, and at least until the next callback. If it is
     * NULL, no record is lasting. */
    void (*exchange_buffer)(void *context, zd_buf *buffer);
    /* Exchanges the buffer for one with the headroom and the next part of the file, and moves the
     * descriptor past that part. If it has no such part, it empties the buffer. May be NULL. */
    bool (*read_ahead)(void *context, zd_buf *part, zd_error *err);

    /* These two are for CSV that a database wrote. See zd_csv_dialect. */
    bool is_dump, may_have_escapes;
} zd_reading;

/* Reads JSON messages that are one per line, indented over several lines, or in an array. Accepts
 * CRLF, a BOM and blank lines. */
bool zd_read_lines(const zd_reading *reading, zd_error *err);

typedef struct {
    /* The names of the fields of a file with no header, or none. */
    const char *const *columns;
    size_t column_count;
    /* The source fields that the table reads, used to tell a header row from a title. Each field
     * has one or more names. The first `required_count` fields must be in the file. */
    const zd_texts *wanted;
    size_t wanted_count, required_count;
    zd_texts numbers;      /* the fields that numeric columns read */
    zd_texts hive_columns; /* what `columns` is if that is empty, and the file is Hive's text */
} zd_csv_options;

/* Reads CSV, TSV or Hive's text. If the file's layout is ambiguous, fails before any record is
 * delivered. */
bool zd_read_csv(const zd_reading *reading, const zd_csv_options *options, zd_error *err);
