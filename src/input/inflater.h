/* Unpacks a stream in the format of gzip, or of zlib, which Hadoop calls deflate. */
#pragma once

#include "zipperd/base/bytes.h"

typedef struct zd_inflater zd_inflater;

bool zd_is_deflated(zd_slice start, const char *file_name);

zd_inflater *zd_inflater_new(void);
/* Accepts NULL. */
void zd_inflater_free(zd_inflater *inflater);
/* Returns the buffer to append packed bytes to, or NULL while it has more to give without them. */
zd_buf *zd_inflater_input(zd_inflater *inflater);
/* Appends up to `len` bytes. False if the stream is damaged. */
bool zd_inflate(zd_inflater *inflater, size_t len, zd_buf *out);
/* Whether the input so far ends where a stream does. */
bool zd_inflater_is_complete(const zd_inflater *inflater);
