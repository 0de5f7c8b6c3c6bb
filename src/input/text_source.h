/* A file or a pipe as lines of UTF-8, with room to look ahead. */
#pragma once

#include "inflater.h"

#include "zipperd/input/input.h"

#include <iconv.h>

typedef struct {
    zd_slice text; /* without its ending or a BOM; data is NULL after the last line */
    zd_slice ending;
    size_t size; /* more than text.len where a line that passed the limit was cut */
    uint64_t number;
} zd_line;

/* A position between two lines. */
typedef struct {
    size_t offset; /* counted from the first byte that is not yet released */
    uint64_t lines_before;
} zd_text_position;

typedef struct {
    const zd_reading *reading;
    bool cr_ends_line;
    /* The position of the next line. Assign an earlier value to rewind, as far as the last
     * release. */
    zd_text_position position;

    const char *encoding; /* NULL if bytes pass as they are */
    iconv_t converter;
    zd_buf unconverted, text;
    zd_buf part;     /* what `read_ahead` exchanges */
    size_t released; /* bytes at the front of text */
    uint64_t bytes_read;
    zd_inflater *inflater; /* NULL unless the file is packed */
    bool started, ended;
    bool is_lent; /* lasting records lie in `text` */
    struct {
        uint64_t line;
        size_t bytes;
    } dropped;
} zd_text_source;

/* `encoding` is an iconv name, or NULL. Close the source whatever the result. */
bool zd_text_open(zd_text_source *source, const zd_reading *reading, const char *encoding,
                  zd_error *err);
void zd_text_close(zd_text_source *source);

/* The line is valid until the next call. */
bool zd_text_next(zd_text_source *source, zd_line *out, zd_error *err);
/* Returns the raw text read since `start`. It is valid until the next zd_text_next. */
zd_slice zd_text_since(const zd_text_source *source, zd_text_position start);

/* Whether some of the next line has been read from the file already. */
static inline bool zd_text_has_buffered_input(const zd_text_source *source)
{
    return source->released + source->position.offset < source->text.len;
}

/* Releases the lines read so far. The source can no longer rewind to them. */
static inline void zd_text_release(zd_text_source *source)
{
    source->released += source->position.offset;
    source->position.offset = 0;
}

/* Whether the last line can be delivered as a lasting record. If so, it must be. */
bool zd_text_lend(zd_text_source *source);
/* Passes the record to the `take` callback. A value that exceeds the limit is truncated. */
bool zd_text_deliver(const zd_text_source *source, zd_record record, zd_error *err);

/* If a file that starts with these bytes is not text, returns a message that says what it is and
 * what to do. Otherwise returns NULL. */
const char *zd_binary_file_advice(zd_slice start, const zd_reading *reading);
