/* Has the decode workers read the next parts of a regular file, while its reader finds the messages
 * in the earlier ones.
 *
 * It gives only whole parts. At the first read that falls short, it stops for good, and leaves the
 * descriptor at that part. The reader therefore finds the end with a read of its own, even if the
 * file has grown or shrunk. */
#pragma once

#include "pipeline.h"

typedef struct {
    zd_task task;
    int fd;
    off_t offset;
    zd_buf bytes; /* empty unless the whole part was read */
    int error;    /* an errno, or 0 */
} zd_file_part;

/* These make two batches, so that the reader need not wait when the queue has room for one. */
enum { ZD_PARTS_AHEAD = 8 };

/* To initialize it, set the first four members. */
typedef struct {
    zd_pipeline *pipeline;
    const char *name; /* for messages */
    int fd;
    off_t end; /* nothing past this offset is read */

    zd_file_part parts[ZD_PARTS_AHEAD];
    size_t requested, taken; /* counts of parts */
    off_t next_offset;
} zd_read_ahead;

/* Implements `read_ahead` of zd_reading. */
bool zd_read_ahead_take(zd_read_ahead *ahead, zd_buf *part, zd_error *err);
/* Waits for the reads that are under way, and frees their buffers. Call it before closing the
 * descriptor. It is safe to call this twice. */
void zd_read_ahead_stop(zd_read_ahead *ahead);
