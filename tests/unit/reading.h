/* Runs a reader over bytes, and writes down what it hands over. */
#pragma once

#include "zipperd/base/file.h"
#include "zipperd/input/input.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#define BYTES(literal) ((zd_slice){literal, sizeof(literal) - 1})

typedef struct {
    zd_console console;
    zd_buf text; /* a line for each record, note and failure */
    uint64_t bytes;
    bool drained;
} transcript;

static inline void transcript_free(transcript *seen)
{
    zd_buf_free(&seen->text);
}

static inline bool note_record(void *context, const zd_record *record, zd_error *err)
{
    (void)err;
    zd_buf *text = &((transcript *)context)->text;
    zd_buf_printf(text, "%" PRIu64 " ", record->line);
    if (record->size == record->value.len)
        zd_put(text, record->value);
    else
        zd_buf_printf(text, "%zu of %zu bytes", record->value.len, record->size);
    zd_buf_printf(text, "%s%s\n", record->fault ? " ! " : "", record->fault ? record->fault : "");
    return true;
}

static inline bool note_progress(void *context, uint64_t bytes, bool drained, zd_error *err)
{
    (void)err;
    transcript *seen = context;
    seen->bytes = bytes;
    seen->drained = drained;
    return true;
}

static inline void note_log(zd_console *console, zd_level level, const char *text)
{
    (void)level;
    zd_buf_printf(&((transcript *)console)->text, "note: %s\n", text);
}

/* The user gives up as soon as the reader would have to wait. */
static inline bool has_drained(zd_console *console)
{
    return ((transcript *)console)->drained;
}

static inline int file_of(zd_slice contents)
{
    int fd = memfd_create("input", 0);
    assert_true(zd_write_all(fd, contents));
    assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
    return fd;
}

/* Reads lines if `csv` is NULL. Of `reading`, set the descriptor, and any encoding or limit. */
static inline const char *transcribe(transcript *seen, zd_reading reading,
                                     const zd_csv_options *csv)
{
    seen->console = (zd_console){.log = note_log, .interrupted = has_drained};
    reading.name = "f";
    reading.record_bytes_max = reading.record_bytes_max ? reading.record_bytes_max : 2 * ZD_MIB;
    reading.console = &seen->console;
    reading.context = seen;
    reading.take = note_record;
    reading.progress = note_progress;

    zd_error err;
    if (!(csv ? zd_read_csv(&reading, csv, &err) : zd_read_lines(&reading, &err)))
        zd_buf_printf(&seen->text, "exit %d: %s", zd_exit_code(&err), err.text);
    close(reading.fd);
    return zd_buf_text(&seen->text);
}

static inline void put_repeated(zd_buf *out, const char *text, size_t times)
{
    while (times-- > 0)
        zd_put(out, zd_slice_of(text));
}
