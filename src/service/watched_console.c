#include "watched_console.h"

#include "zipperd/base/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

static bool forward_write(zd_console *console, zd_slice text, zd_error *err)
{
    zd_watched_console *watched = (zd_watched_console *)console;
    watched->calls++;
    bool ok = watched->client->write(watched->client, text, err);
    watched->calls--;
    return ok;
}

static void forward_log(zd_console *console, zd_level level, const char *text)
{
    zd_watched_console *watched = (zd_watched_console *)console;
    watched->calls++;
    watched->client->log(watched->client, level, text);
    watched->calls--;
}

static void forward_progress(zd_console *console, const char *text)
{
    zd_console *client = ((zd_watched_console *)console)->client;
    client->progress(client, text);
}

/* It keeps a duplicate, because the command may close its descriptor at any time. */
static bool watch_if_pipe(zd_watched_console *watched, int fd)
{
    struct stat info;
    if (fstat(fd, &info) != 0)
        return false;
    if (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode))
        return true;
    int duplicate = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (duplicate < 0)
        return false;
    ZD_LOCK(&watched->lock);
    ZD_PUSH(watched->pipes, (struct pollfd){.fd = duplicate, .events = POLLIN});
    return true;
}

static int forward_open(zd_console *console, const char *path, zd_error *err)
{
    zd_watched_console *watched = (zd_watched_console *)console;
    watched->calls++;
    int fd = watched->client->open(watched->client, path, err);
    watched->calls--;
    if (fd < 0 || watch_if_pipe(watched, fd))
        return fd;
    zd_fail_errno(err, "cannot open %s", path);
    zd_fd_close(&fd);
    return -1;
}

bool zd_watched_console_has_interruption(const zd_watched_console *watched)
{
    return *watched->interruptions != watched->interruptions_before;
}

static bool forward_interrupted(zd_console *console)
{
    const zd_watched_console *watched = (zd_watched_console *)console;
    return zd_watched_console_has_interruption(watched) ||
           watched->client->interrupted(watched->client);
}

void zd_watched_console_init(zd_watched_console *watched, zd_console *client,
                             const atomic_uint *interruptions)
{
    *watched = (zd_watched_console){
        {forward_write, forward_log, forward_progress, forward_open, forward_interrupted},
        client,
        .interruptions = interruptions,
        .interruptions_before = *interruptions,
        .lock = PTHREAD_MUTEX_INITIALIZER};
}

/* A pipe that has ended counts as ready. If the poll fails, the command counts as blocked, which
 * can't cause a deadlock. */
bool zd_watched_console_is_blocked(zd_watched_console *watched)
{
    ZD_LOCK(&watched->lock);
    return watched->calls > 0 ||
           poll(watched->pipes.items, watched->pipes.count, 0) < (int)watched->pipes.count;
}

void zd_watched_console_free(zd_watched_console *watched)
{
    ZD_EACH (input, watched->pipes)
        zd_fd_close(&input->fd);
    free(watched->pipes.items);
}
