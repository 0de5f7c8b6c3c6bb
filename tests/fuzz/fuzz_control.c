/* Bytes from the far end of a control socket, as the service reads them and as a client does.
 * No command is run. */
#include "fuzzing.h"

#include "../../src/cli/command.h"
#include "../../src/service/control_wire.h"

#include "zipperd/base/file.h"

#include <sys/socket.h>

/* ends[0] reads the input and then the end of the stream. It has room for its answers. */
static void connect_to(zd_slice input, int ends[2])
{
    bool sent = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 &&
                zd_write_all(ends[1], input) && shutdown(ends[1], SHUT_WR) == 0;
    assert(sent);
}

static void hang_up(int ends[2])
{
    zd_fd_close(&ends[0]);
    zd_fd_close(&ends[1]);
}

static void as_service(int socket)
{
    ZD_SCOPED(zd_frame_free) zd_frame request = {.fd = -1};
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_call call = {.console = quiet_console(), .config = sample_config()};
    zd_error err;
    if (!zd_frame_receive(socket, &request) ||
        !zd_call_decode(zd_buf_slice(&request.bytes), &arena, &call, &err))
        return;
    assert(call.command->needs >= ZD_NEEDS_TO_READ);
    if (call.command->check != NULL)
        call.command->check(&call, &err);
}

static void as_client(int socket)
{
    zd_exit code;
    zd_error err;
    if (!zd_control_call(socket, zd_slice_of(""), quiet_console(), &code, &err))
        check_message(err.text);
}

void fuzz(zd_slice input)
{
    int ends[2];
    connect_to(input, ends);
    as_service(ends[0]);
    hang_up(ends);

    /* Nobody reads the client's answers, and each takes a buffer of the socket's. */
    input.len = ZD_MIN(input.len, 256);
    connect_to(input, ends);
    as_client(ends[0]);
    hang_up(ends);
}
