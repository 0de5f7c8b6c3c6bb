/* Sends and receives the frames that control_wire.h describes. */
#include "control_wire.h"

#include "zipperd/base/file.h"

#include <errno.h>
#include <stdalign.h>
#include <stdio.h>
#include <sys/socket.h>

enum { header_bytes = 5 };
static const size_t frame_bytes_max = 16 * ZD_MIB;

typedef struct {
    alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(int))];
} ancillary_buffer;

struct sockaddr_un zd_control_address(int folder_fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/control.sock",
                   folder_fd);
    return address;
}

/* The service's sockets time out each second, so that a stuck client cannot keep the service from
 * stopping. */
static bool should_retry(void)
{
    return errno == EINTR || (errno == EAGAIN && !zd_stop_requested());
}

bool zd_frame_send(int socket, zd_frame_kind kind, zd_slice bytes, int fd)
{
    ZD_SCOPED(zd_buf_free) zd_buf frame = {0};
    zd_put_byte(&frame, kind);
    zd_put_u32(&frame, (uint32_t)bytes.len);
    zd_put(&frame, bytes);

    ancillary_buffer ancillary = {0};
    for (size_t done = 0; done < frame.len;) {
        struct msghdr message = {.msg_iov = &(struct iovec){frame.data + done, frame.len - done},
                                 .msg_iovlen = 1};
        if (fd >= 0 && done == 0) {
            message.msg_control = &ancillary;
            message.msg_controllen = sizeof ancillary;
            struct cmsghdr *header = (struct cmsghdr *)&ancillary;
            *header = (struct cmsghdr){
                .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
            memcpy(CMSG_DATA(header), &fd, sizeof fd);
        }
        ssize_t sent = sendmsg(socket, &message, MSG_NOSIGNAL);
        if (sent < 0 && !should_retry())
            return false;
        done += (size_t)ZD_MAX(sent, 0);
    }
    return true;
}

static bool receive_bytes(int socket, zd_frame *frame, size_t len)
{
    frame->bytes.len = 0;
    char *bytes = zd_buf_reserve(&frame->bytes, len);
    while (frame->bytes.len < len) {
        ancillary_buffer ancillary;
        struct msghdr message = {
            .msg_iov = &(struct iovec){bytes + frame->bytes.len, len - frame->bytes.len},
            .msg_iovlen = 1,
            .msg_control = &ancillary,
            .msg_controllen = CMSG_LEN(sizeof(int))};
        ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
        if (got < 0 && should_retry())
            continue;
        if (got <= 0)
            return false;
        frame->bytes.len += (size_t)got;
        const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        if (header != NULL && header->cmsg_type == SCM_RIGHTS &&
            header->cmsg_len == CMSG_LEN(sizeof(int))) {
            zd_fd_close(&frame->fd);
            memcpy(&frame->fd, CMSG_DATA(header), sizeof frame->fd);
        }
    }
    return true;
}

bool zd_frame_receive(int socket, zd_frame *frame)
{
    if (!receive_bytes(socket, frame, header_bytes))
        return false;
    zd_scan header = zd_scan_of(zd_buf_slice(&frame->bytes));
    frame->kind = zd_take_byte(&header);
    size_t len = zd_take_u32(&header);
    return len <= frame_bytes_max && receive_bytes(socket, frame, len);
}

void zd_frame_free(zd_frame *frame)
{
    zd_buf_free(&frame->bytes);
    zd_fd_close(&frame->fd);
}
