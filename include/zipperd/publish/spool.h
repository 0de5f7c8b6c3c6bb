/* Streams of records that share a memory budget, and overflow into one unlinked temporary file. A
 * flush may change thousands of partitions, and any one of them may be larger than memory. */
#pragma once

#include "zipperd/base/bytes.h"

#include <pthread.h>

/* Any thread may use it. */
typedef struct {
    const char *folder;
    size_t budget;
    pthread_mutex_t lock; /* guards the rest */
    zd_arena memory;
    int fd;
    uint64_t file_bytes;
} zd_spool;

zd_spool zd_spool_new(const char *folder, size_t budget);
/* Discards the parts of every stream. The spool can be used again. */
void zd_spool_free(zd_spool *spool);

typedef struct {
    const char *data; /* NULL if it is in the file */
    uint64_t offset;
    size_t len;
} zd_extent;

/* Zero is an empty stream. One thread at a time adds to it. */
typedef struct {
    ZD_LIST(zd_extent) parts; /* in the spool */
    zd_buf tail;
} zd_stream;

bool zd_stream_append(zd_stream *stream, zd_spool *spool, zd_slice record, zd_error *err);
/* Moves the tail to the spool, and frees its memory. */
bool zd_stream_freeze(zd_stream *stream, zd_spool *spool, zd_error *err);
/* Both streams must be frozen. */
void zd_stream_join(zd_stream *stream, const zd_stream *more);
void zd_stream_free(zd_stream *stream);

/* Once appending is over, any number of threads may read. Start with {spool, stream}. */
typedef struct {
    const zd_spool *spool;
    const zd_stream *stream;
    size_t next_part;
    zd_buf part;
    zd_scan scan;
} zd_stream_reader;

/* At the end, record->data is NULL. A record is valid until the next call. */
bool zd_stream_next(zd_stream_reader *reader, zd_slice *record, zd_error *err);
void zd_stream_reader_free(zd_stream_reader *reader);
