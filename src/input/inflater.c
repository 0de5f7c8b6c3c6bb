#include "inflater.h"

#include <assert.h>
#include <stdlib.h>
#include <zlib.h>

/* Added to the window's bits, this makes zlib take either header. */
enum { detects_header = 32 };

struct zd_inflater {
    z_stream stream;
    zd_buf input;
    size_t used; /* of the input */
    bool has_more, is_complete;
};

/* Text may start like the headers of zlib's two fast levels, so there the name decides. */
bool zd_is_deflated(zd_slice start, const char *file_name)
{
    const char *extension = strrchr(file_name, '.');
    return zd_slice_starts(start, zd_slice_of("\x1f\x8b")) ||
           zd_slice_starts(start, zd_slice_of("x\x9c")) ||
           zd_slice_starts(start, zd_slice_of("x\xda")) ||
           (zd_slice_starts(start, zd_slice_of("x")) && extension != NULL &&
            strcmp(extension, ".deflate") == 0);
}

zd_inflater *zd_inflater_new(void)
{
    zd_inflater *inflater = zd_alloc(1, sizeof *inflater);
    int result = inflateInit2(&inflater->stream, MAX_WBITS + detects_header);
    assert(result == Z_OK);
    return inflater;
}

void zd_inflater_free(zd_inflater *inflater)
{
    if (inflater == NULL)
        return;
    inflateEnd(&inflater->stream);
    zd_buf_free(&inflater->input);
    free(inflater);
}

zd_buf *zd_inflater_input(zd_inflater *inflater)
{
    if (inflater->has_more || inflater->used < inflater->input.len)
        return NULL;
    inflater->used = inflater->input.len = 0;
    return &inflater->input;
}

bool zd_inflate(zd_inflater *inflater, size_t len, zd_buf *out)
{
    z_stream *stream = &inflater->stream;
    stream->next_in = (Bytef *)inflater->input.data + inflater->used;
    stream->avail_in = (uInt)(inflater->input.len - inflater->used);
    stream->next_out = (Bytef *)zd_buf_reserve(out, len);
    stream->avail_out = (uInt)len;
    int result = inflate(stream, Z_NO_FLUSH);
    inflater->used = inflater->input.len - stream->avail_in;
    out->len += len - stream->avail_out;
    inflater->has_more = result == Z_OK && stream->avail_out == 0;
    if (result == Z_BUF_ERROR)
        return true;
    /* Files that were concatenated have one stream after another. */
    inflater->is_complete = result == Z_STREAM_END;
    return result == Z_OK || (inflater->is_complete && inflateReset(stream) == Z_OK);
}

bool zd_inflater_is_complete(const zd_inflater *inflater)
{
    return inflater->is_complete;
}
