/* The client side of the control socket. */
#include "control_wire.h"

#include "zipperd/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

bool zd_control_connect(const char *state_dir, int *fd, zd_error *err)
{
    *fd = -1;
    ZD_SCOPED(zd_fd_close) int folder = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct sockaddr_un address = zd_control_address(folder);
    if (folder >= 0)
        *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (*fd >= 0 && connect(*fd, (struct sockaddr *)&address, sizeof address) == 0)
        return true;

    bool no_service = errno == ENOENT || errno == ECONNREFUSED;
    if (!no_service)
        zd_fail_errno(err, "cannot reach the service through %s%s", state_dir,
                      errno == EACCES ? " (run this as the service's user)" : "");
    zd_fd_close(fd);
    return no_service;
}

static bool send_file_descriptor(int socket, const char *path, zd_console *console)
{
    zd_error refusal = {0};
    ZD_SCOPED(zd_fd_close) int fd = console->open(console, path, &refusal);
    return zd_frame_send(socket, ZD_FRAME_FILE, zd_slice_of(refusal.text), fd);
}

bool zd_control_call(int fd, zd_slice request, zd_console *console, zd_exit *code, zd_error *err)
{
    ZD_SCOPED(zd_frame_free) zd_frame frame = {.fd = -1};
    for (bool connected = zd_frame_send(fd, ZD_FRAME_REQUEST, request, -1);
         connected && zd_frame_receive(fd, &frame);) {
        const char *text = zd_buf_text(&frame.bytes);
        if (frame.kind == ZD_FRAME_OUTPUT &&
            !console->write(console, zd_buf_slice(&frame.bytes), err))
            return false;
        if (frame.kind == ZD_FRAME_LOG && frame.bytes.len > 0)
            console->log(console, ZD_MIN((zd_level)text[0], ZD_ERROR), text + 1);
        if (frame.kind == ZD_FRAME_PROGRESS)
            console->progress(console, text);
        if (frame.kind == ZD_FRAME_OPEN)
            connected = send_file_descriptor(fd, text, console);
        if (frame.kind == ZD_FRAME_EXIT) {
            *code = (zd_exit)text[0];
            return true;
        }
    }
    return zd_fail(
        err,
        "the service stopped before it had finished this command; see its log, and run the command again");
}
