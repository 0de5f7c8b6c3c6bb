/* The server side of the control socket. Each client gets a thread and a console. */
#include "control_wire.h"

#include "zipperd/base/file.h"
#include "zipperd/base/thread.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static const size_t output_frame_bytes = 1 * ZD_MIB;

struct zd_control {
    zd_control_handler *handler;
    void *context;
    int folder, listener;
    pthread_t acceptor;
    atomic_bool stopping;

    pthread_mutex_t lock;
    pthread_cond_t client_left;
    size_t clients;
};

typedef struct {
    zd_console console; /* first, so that a console can be cast to its client */
    zd_control *control;
    int socket;
} client;

static int socket_of(const zd_console *console)
{
    return ((const client *)console)->socket;
}

static bool client_write(zd_console *console, zd_slice text, zd_error *err)
{
    for (zd_slice part; text.len > 0; text = zd_slice_from(text, part.len)) {
        part = (zd_slice){text.data, ZD_MIN(text.len, output_frame_bytes)};
        if (!zd_frame_send(socket_of(console), ZD_FRAME_OUTPUT, part, -1))
            return zd_fail(err, "the client has gone");
    }
    return true;
}

static void client_log(zd_console *console, zd_level level, const char *text)
{
    ZD_SCOPED(zd_buf_free) zd_buf bytes = {0};
    zd_buf_printf(&bytes, "%c%s", (int)level, text);
    zd_frame_send(socket_of(console), ZD_FRAME_LOG, zd_buf_slice(&bytes), -1);
}

static void client_progress(zd_console *console, const char *text)
{
    /* A flush shows progress while it holds locks, so it must not wait for a suspended client. */
    struct pollfd room = {.fd = socket_of(console), .events = POLLOUT};
    if (poll(&room, 1, 0) > 0)
        zd_frame_send(room.fd, ZD_FRAME_PROGRESS, zd_slice_of(text), -1);
}

static int client_open(zd_console *console, const char *path, zd_error *err)
{
    ZD_SCOPED(zd_frame_free) zd_frame answer = {.fd = -1};
    bool answered = zd_frame_send(socket_of(console), ZD_FRAME_OPEN, zd_slice_of(path), -1) &&
                    zd_frame_receive(socket_of(console), &answer);
    int fd = answer.fd;
    answer.fd = -1;
    if (fd < 0)
        zd_fail(err, "%s",
                answered && answer.bytes.len > 0 ? zd_buf_text(&answer.bytes)
                                                 : "the client did not pass its file");
    return fd;
}

static bool client_interrupted(zd_console *console)
{
    struct pollfd hangup = {.fd = socket_of(console), .events = POLLRDHUP};
    return ((client *)console)->control->stopping || poll(&hangup, 1, 0) > 0;
}

static void *serve_client(void *argument)
{
    client *peer = argument;
    zd_control *control = peer->control;
    zd_frame request = {.fd = -1};
    if (zd_frame_receive(peer->socket, &request) && request.kind == ZD_FRAME_REQUEST) {
        char code =
            (char)control->handler(control->context, zd_buf_slice(&request.bytes), &peer->console);
        zd_frame_send(peer->socket, ZD_FRAME_EXIT, (zd_slice){&code, 1}, -1);
    }
    zd_frame_free(&request);
    zd_fd_close(&peer->socket);
    free(peer);

    ZD_LOCK(&control->lock);
    control->clients--;
    pthread_cond_signal(&control->client_left);
    return NULL;
}

static void start_client_thread(zd_control *control, int socket)
{
    struct timeval timeout = {.tv_sec = 1};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    client *peer = zd_alloc(1, sizeof *peer);
    *peer = (client){{client_write, client_log, client_progress, client_open, client_interrupted},
                     control,
                     socket};
    ZD_LOCK(&control->lock);
    control->clients++;
    pthread_detach(zd_thread_start("command", serve_client, peer));
}

static void *accept_clients(void *argument)
{
    zd_control *control = argument;
    while (!control->stopping) {
        int socket = accept4(control->listener, NULL, NULL, SOCK_CLOEXEC);
        if (socket >= 0)
            start_client_thread(control, socket);
        else if (!control->stopping)
            poll(NULL, 0, 100); /* out of descriptors, most likely */
    }
    return NULL;
}

static bool listen_in(zd_control *control, const char *state_dir)
{
    control->folder = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (control->folder < 0)
        return false;
    struct sockaddr_un address = zd_control_address(control->folder);
    unlink(address.sun_path); /* a crash leaves one behind */
    control->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return control->listener >= 0 &&
           bind(control->listener, (struct sockaddr *)&address, sizeof address) == 0 &&
           chmod(address.sun_path, 0600) == 0 && listen(control->listener, 64) == 0;
}

static void control_free(zd_control *control)
{
    zd_fd_close(&control->listener);
    zd_fd_close(&control->folder);
    free(control);
}

zd_control *zd_control_start(const char *state_dir, zd_control_handler *handler, void *context,
                             zd_error *err)
{
    zd_control *control = zd_alloc(1, sizeof *control);
    *control = (zd_control){.handler = handler,
                            .context = context,
                            .listener = -1,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .client_left = PTHREAD_COND_INITIALIZER};
    if (!listen_in(control, state_dir)) {
        zd_fail_errno(err, "cannot make the control socket in %s", state_dir);
        control_free(control);
        return NULL;
    }
    control->acceptor = zd_thread_start("control", accept_clients, control);
    return control;
}

static void wait_for_clients(zd_control *control)
{
    ZD_LOCK(&control->lock);
    while (control->clients > 0)
        pthread_cond_wait(&control->client_left, &control->lock);
}

void zd_control_stop(zd_control *control)
{
    if (control == NULL)
        return;
    struct sockaddr_un address = zd_control_address(control->folder);
    unlink(address.sun_path);
    control->stopping = true;
    shutdown(control->listener, SHUT_RDWR);
    pthread_join(control->acceptor, NULL);
    wait_for_clients(control);
    control_free(control);
}
