/* Reads a file or a pipe, converts it to UTF-8 and splits it into lines. */
#include "text_source.h"

#include "zipperd/base/text.h"
#include "zipperd/decode/decode.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

static const size_t read_bytes = ZD_PART_BYTES;
/* A larger buffer has been grown by a huge line, and would tie up too much memory if it was passed
 * on. */
static const size_t shared_bytes_max = 4 * (size_t)ZD_PART_BYTES;
/* The number of bytes that a dead letter keeps of a record that exceeds the limit. */
static const size_t kept_bytes = ZD_MIB;
/* How soon an interrupt is noticed on a quiet pipe. */
static const int interrupt_poll_ms = 100;

bool zd_text_open(zd_text_source *source, const zd_reading *reading, const char *encoding,
                  zd_error *err)
{
    *source = (zd_text_source){.reading = reading};
    if (encoding == NULL)
        return true;
    source->converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)source->converter == -1)
        return zd_fail_usage(err, "unknown --encoding \"%s\"; `iconv --list` prints the names",
                             encoding);
    source->encoding = encoding;
    return true;
}

void zd_text_close(zd_text_source *source)
{
    if (source->is_lent)
        source->reading->exchange_buffer(source->reading->context, &source->text);
    if (source->encoding != NULL)
        iconv_close(source->converter);
    zd_inflater_free(source->inflater);
    zd_buf_free(&source->unconverted);
    zd_buf_free(&source->text);
    zd_buf_free(&source->part);
}

static zd_slice held(const zd_text_source *source)
{
    return zd_slice_from(zd_buf_slice(&source->text), source->released);
}

static zd_slice unread(const zd_text_source *source)
{
    return zd_slice_from(held(source), source->position.offset);
}

static void drop_front(zd_buf *buf, size_t len)
{
    if (len > 0)
        memmove(buf->data, buf->data + len, buf->len - len);
    buf->len -= len;
}

/* Returns the first line ending at or after `start`, or an empty slice at the end of the text. */
static zd_slice find_ending(const zd_text_source *source, zd_slice text, size_t start)
{
    const char *at = text.data + start, *end = text.data + text.len;
    if (source->cr_ends_line) {
        while (at < end && *at != '\r' && *at != '\n')
            at++;
        return (zd_slice){at, end - at > 1 && at[0] == '\r' && at[1] == '\n' ? 2 : at < end};
    }
    if ((at = memchr(at, '\n', text.len - start)) == NULL)
        return (zd_slice){end, 0};
    return at > text.data && at[-1] == '\r' ? (zd_slice){at - 1, 2} : (zd_slice){at, 1};
}

/* The invalid byte is just after the text that has been converted so far. */
static bool fail_encoding(const zd_text_source *source, zd_error *err)
{
    uint64_t line = source->position.lines_before + 1;
    zd_slice text = unread(source);
    for (zd_slice ending; (ending = find_ending(source, text, 0)).len > 0; line++)
        text = zd_slice_from(text, (size_t)(ending.data - text.data) + ending.len);
    return zd_fail(err,
                   "%s:%" PRIu64 ": the text is not valid %s; "
                   "name the file's encoding with --encoding, such as GBK, GB18030 or UTF-16",
                   source->reading->name, line, source->encoding);
}

/* glibc's iconv lets through characters past U+10FFFF. False if the text was cut at one. */
static bool keep_to_unicode(zd_buf *text, size_t from)
{
    const unsigned char *bytes = (const unsigned char *)text->data;
    for (size_t i = from; i < text->len; i++)
        if (bytes[i] > 0xf4 || (bytes[i] == 0xf4 && bytes[i + 1] > 0x8f)) {
            text->len = i;
            return false;
        }
    return true;
}

static bool convert(zd_text_source *source, zd_error *err)
{
    char *in = source->unconverted.data;
    size_t in_left = source->unconverted.len, start = source->text.len;
    int cause;
    do {
        char *out = zd_buf_reserve(&source->text, read_bytes);
        size_t out_left = read_bytes;
        cause = iconv(source->converter, &in, &in_left, &out, &out_left) == (size_t)-1 ? errno : 0;
        source->text.len += read_bytes - out_left;
    } while (cause == E2BIG);

    drop_front(&source->unconverted, source->unconverted.len - in_left);
    bool mid_character = cause == EINVAL && !source->ended;
    return (keep_to_unicode(&source->text, start) && (cause == 0 || mid_character)) ||
           fail_encoding(source, err);
}

/* ASCII in UTF-16 is valid UTF-8 too, with a NUL for every other byte. */
static bool looks_like_utf16(zd_slice text)
{
    if (zd_slice_starts(text, zd_slice_of("\xff\xfe")) ||
        zd_slice_starts(text, zd_slice_of("\xfe\xff")))
        text = zd_slice_from(text, 2);
    const char *c = text.data;
    return text.len >= 4 && !c[0] == !c[2] && !c[1] == !c[3] && !c[0] != !c[1];
}

static bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0;
}

static bool await_input(const zd_text_source *source, zd_error *err)
{
    const zd_reading *reading = source->reading;
    bool ready = is_readable(reading->fd, 0);
    if (!reading->progress(reading->context, source->bytes_read, !ready, err))
        return false;
    for (; !reading->console->interrupted(reading->console);
         ready = is_readable(reading->fd, interrupt_poll_ms))
        if (ready)
            return true;
    return zd_fail(err, "interrupted while reading %s", reading->name);
}

static void note_read(zd_text_source *source, zd_slice bytes)
{
    if (source->reading->take_bytes != NULL)
        source->reading->take_bytes(source->reading->context, bytes);
    source->bytes_read += bytes.len;
    source->ended = bytes.len == 0;
}

/* The text is usually much shorter than the part, so it is the one that moves. */
static void append_part(zd_text_source *source)
{
    zd_buf text = source->text;
    zd_slice bytes = zd_slice_from(zd_buf_slice(&source->part), ZD_PART_HEADROOM);
    note_read(source, bytes);
    if (text.len > ZD_PART_HEADROOM) {
        zd_buf_reserve(&source->text, bytes.len + ZD_MESSAGE_PADDING);
        zd_put(&source->text, bytes);
        return;
    }
    source->text = source->part;
    source->released = ZD_PART_HEADROOM - text.len;
    memcpy(source->text.data + source->released, text.data, text.len);
    if (text.capacity > shared_bytes_max)
        zd_buf_free(&text);
    source->part = text;
}

static bool read_stored(zd_text_source *source, zd_buf *into, zd_error *err)
{
    const zd_reading *reading = source->reading;
    if (!await_input(source, err))
        return false;
    /* Text that must be converted is copied anyway, and the file's first bytes are checked at the
     * front of the buffer. */
    if (reading->read_ahead != NULL && into == &source->text && source->started) {
        if (!reading->read_ahead(reading->context, &source->part, err))
            return false;
        if (source->part.len > 0) {
            append_part(source);
            return true;
        }
    }
    char *room = zd_buf_reserve(into, read_bytes + ZD_MESSAGE_PADDING);
    ssize_t got = read(reading->fd, room, read_bytes);
    if (got < 0)
        return errno == EINTR || errno == EAGAIN ||
               zd_fail_errno(err, "cannot read %s", reading->name);
    into->len += (size_t)got;
    note_read(source, (zd_slice){room, (size_t)got});
    return true;
}

static bool read_packed(zd_text_source *source, zd_buf *into, zd_error *err)
{
    zd_buf *packed = zd_inflater_input(source->inflater);
    if (packed != NULL && !read_stored(source, packed, err))
        return false;
    return (source->ended ? zd_inflater_is_complete(source->inflater)
                          : zd_inflate(source->inflater, read_bytes, into)) ||
           zd_fail(err, "%s: this packed file is damaged or cut short; copy or export it again",
                   source->reading->name);
}

static void drop_released(zd_text_source *source)
{
    if (source->is_lent) {
        zd_slice rest = held(source);
        source->reading->exchange_buffer(source->reading->context, &source->text);
        /* Growing the buffer for the next read would double it. */
        zd_buf_reserve(&source->text,
                       ZD_MAX(rest.len, ZD_PART_HEADROOM) + read_bytes + ZD_MESSAGE_PADDING);
        zd_put(&source->text, rest);
    } else {
        drop_front(&source->text, source->released);
    }
    source->released = 0;
    source->is_lent = false;
}

static bool read_more(zd_text_source *source, zd_error *err)
{
    const zd_reading *reading = source->reading;
    drop_released(source);
    zd_buf *into = source->encoding ? &source->unconverted : &source->text;
    if (!(source->inflater ? read_packed : read_stored)(source, into, err))
        return false;
    bool first = !source->started && into->len > 0;
    if (first && reading->is_from_warehouse && source->inflater == NULL &&
        zd_is_deflated(zd_buf_slice(into), reading->name)) {
        source->inflater = zd_inflater_new();
        zd_put(zd_inflater_input(source->inflater), zd_buf_slice(into));
        into->len = 0;
        return true;
    }
    source->started |= first;

    const char *advice = first ? zd_binary_file_advice(zd_buf_slice(into), reading) : NULL;
    if (advice != NULL)
        return zd_fail(err, "%s:1: %s", reading->name, advice);
    if (source->encoding && !convert(source, err))
        return false;
    if (first && looks_like_utf16(held(source)))
        return zd_fail(err, "%s:1: the text looks like UTF-16; add --encoding UTF-16%s",
                       reading->name, held(source).data[0] == '\0' ? "BE" : "");
    return true;
}

/* Keeps an unfinished line from growing far past the limit. Its last byte stays: it may be a CR. */
static void shorten_line(zd_text_source *source)
{
    size_t len = unread(source).len, len_max = source->reading->record_bytes_max + 2;
    if (len <= len_max)
        return;
    if (source->dropped.line != source->position.lines_before + 1)
        source->dropped.bytes = 0;
    source->dropped.line = source->position.lines_before + 1;
    source->dropped.bytes += len - len_max;

    char last = source->text.data[source->text.len - 1];
    source->text.len -= len - len_max + 1;
    zd_put_byte(&source->text, last);
}

static bool await_ending(zd_text_source *source, zd_slice *ending, zd_error *err)
{
    for (size_t searched = 0;;) {
        zd_slice text = unread(source);
        *ending = find_ending(source, text, searched);
        bool lf_may_follow = ending->data + 1 == text.data + text.len && ending->data[0] == '\r';
        if (source->ended || (ending->len > 0 && !lf_may_follow))
            return true;
        shorten_line(source);
        searched = ZD_MAX(unread(source).len, 1) - 1;
        if (!read_more(source, err))
            return false;
    }
}

bool zd_text_next(zd_text_source *source, zd_line *out, zd_error *err)
{
    *out = (zd_line){0};
    if (!await_ending(source, &out->ending, err))
        return false;
    zd_slice text = unread(source);
    if (text.len == 0)
        return true;

    text.len = (size_t)(out->ending.data - text.data);
    source->position.offset += text.len + out->ending.len;
    out->number = ++source->position.lines_before;
    /* A BOM may start any line, since files get concatenated. */
    zd_slice bom = zd_slice_of("\xef\xbb\xbf");
    out->text = zd_slice_starts(text, bom) ? zd_slice_from(text, bom.len) : text;
    out->size = out->text.len + (out->number == source->dropped.line ? source->dropped.bytes : 0);
    return true;
}

zd_slice zd_text_since(const zd_text_source *source, zd_text_position start)
{
    return (zd_slice){held(source).data + start.offset, source->position.offset - start.offset};
}

/* A buffer that is nearly empty would tie up too much memory. */
bool zd_text_lend(zd_text_source *source)
{
    const zd_buf *text = &source->text;
    bool lends = source->reading->exchange_buffer != NULL && text->len >= read_bytes / 8 &&
                 text->capacity <= shared_bytes_max &&
                 text->capacity - text->len >= ZD_MESSAGE_PADDING;
    source->is_lent |= lends;
    return lends;
}

bool zd_text_deliver(const zd_text_source *source, zd_record record, zd_error *err)
{
    const zd_reading *reading = source->reading;
    if (record.size > reading->record_bytes_max)
        record.value = zd_clip(record.value, ZD_MIN(kept_bytes, reading->record_bytes_max));
    return reading->take(reading->context, &record, err);
}
