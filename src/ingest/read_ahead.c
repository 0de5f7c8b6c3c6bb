/* Keeps a ring of reads under way on the decode workers, and gives out their results in order. */
#include "read_ahead.h"

#include "zipperd/decode/decode.h"
#include "zipperd/input/input.h"

#include <errno.h>
#include <unistd.h>

static void read_part(void *context)
{
    zd_file_part *part = context;
    char *room =
        zd_buf_reserve(&part->bytes, ZD_PART_HEADROOM + ZD_PART_BYTES + ZD_MESSAGE_PADDING);
    ssize_t got = pread(part->fd, room + ZD_PART_HEADROOM, ZD_PART_BYTES, part->offset);
    part->error = got < 0 && errno != EINTR && errno != EAGAIN ? errno : 0;
    if (got == ZD_PART_BYTES)
        part->bytes.len = ZD_PART_HEADROOM + ZD_PART_BYTES;
}

static void request_parts(zd_read_ahead *ahead)
{
    while (ahead->requested - ahead->taken < ZD_PARTS_AHEAD &&
           ahead->end - ahead->next_offset >= ZD_PART_BYTES) {
        zd_file_part *part = &ahead->parts[ahead->requested++ % ZD_PARTS_AHEAD];
        part->task = (zd_task){.run = read_part, .context = part};
        part->fd = ahead->fd;
        part->offset = ahead->next_offset;
        part->bytes.len = 0;
        ahead->next_offset += ZD_PART_BYTES;
        zd_pipeline_start_task(ahead->pipeline, &part->task);
    }
}

static zd_file_part *await_part(zd_read_ahead *ahead)
{
    zd_file_part *part = &ahead->parts[ahead->taken++ % ZD_PARTS_AHEAD];
    zd_pipeline_await_task(ahead->pipeline, &part->task);
    return part;
}

bool zd_read_ahead_take(zd_read_ahead *ahead, zd_buf *part, zd_error *err)
{
    part->len = 0;
    if (ahead->end == 0)
        return true;
    if (ahead->requested == 0 && (ahead->next_offset = lseek(ahead->fd, 0, SEEK_CUR)) < 0)
        return zd_fail_errno(err, "cannot read %s", ahead->name);
    request_parts(ahead);
    zd_file_part *next = ahead->taken < ahead->requested ? await_part(ahead) : NULL;
    if (next != NULL && next->error != 0) {
        errno = next->error;
        return zd_fail_errno(err, "cannot read %s", ahead->name);
    }
    if (next == NULL || next->bytes.len == 0) {
        zd_read_ahead_stop(ahead);
        return true;
    }
    zd_buf empty = *part;
    *part = next->bytes;
    next->bytes = empty;
    return lseek(ahead->fd, ZD_PART_BYTES, SEEK_CUR) >= 0 ||
           zd_fail_errno(err, "cannot read %s", ahead->name);
}

void zd_read_ahead_stop(zd_read_ahead *ahead)
{
    while (ahead->taken < ahead->requested)
        await_part(ahead);
    for (size_t i = 0; i < ZD_PARTS_AHEAD; i++)
        zd_buf_free(&ahead->parts[i].bytes);
    ahead->end = 0;
}
