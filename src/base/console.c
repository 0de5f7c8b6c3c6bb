/* The terminal console, stop signals and progress reports. */
#include "zipperd/base/console.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static atomic_bool stop_requested;

static void on_stop_signal(int signal)
{
    (void)signal;
    stop_requested = true;
}

void zd_catch_stop_signals(void)
{
    struct sigaction action = {.sa_handler = on_stop_signal, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

void zd_request_stop(void)
{
    stop_requested = true;
}

bool zd_stop_requested(void)
{
    return stop_requested;
}

static bool terminal_write(zd_console *console, zd_slice text, zd_error *err)
{
    (void)console;
    zd_log_clear_progress();
    return zd_write_all(STDOUT_FILENO, text) || zd_fail_errno(err, "cannot write to stdout");
}

static void terminal_log(zd_console *console, zd_level level, const char *text)
{
    (void)console;
    zd_log(level, "%s", text);
}

static void terminal_progress(zd_console *console, const char *text)
{
    (void)console;
    zd_log_progress(text);
}

static int terminal_open(zd_console *console, const char *path, zd_error *err)
{
    (void)console;
    int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        zd_fail_errno(err, "cannot open %s", path);
    return fd;
}

static bool terminal_interrupted(zd_console *console)
{
    (void)console;
    return stop_requested;
}

zd_console *zd_terminal(void)
{
    static zd_console terminal = {terminal_write, terminal_log, terminal_progress, terminal_open,
                                  terminal_interrupted};
    return &terminal;
}

bool zd_print(zd_console *console, zd_error *err, const char *format, ...)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    va_list args;
    va_start(args, format);
    zd_buf_vprintf(&text, format, args);
    va_end(args);
    return console->write(console, zd_buf_slice(&text), err);
}

void zd_console_log(zd_console *console, zd_level level, const char *format, ...)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    va_list args;
    va_start(args, format);
    zd_buf_vprintf(&text, format, args);
    va_end(args);
    console->log(console, level, zd_buf_text(&text));
}

zd_count_text zd_count(uint64_t count)
{
    zd_count_text out = count < 1000 ? (zd_count_text){0} : zd_count(count / 1000);
    size_t len = strlen(out.text);
    (void)snprintf(out.text + len, sizeof out.text - len, len ? ",%03" PRIu64 : "%" PRIu64,
                   count % 1000);
    return out;
}

zd_count_text zd_count_of(uint64_t count, const char *thing)
{
    zd_count_text out = zd_count(count);
    size_t len = strlen(out.text);
    (void)snprintf(out.text + len, sizeof out.text - len, " %s%s", thing, count == 1 ? "" : "s");
    return out;
}

zd_progress zd_progress_start(zd_console *console, const char *doing, const char *things)
{
    int64_t now = zd_uptime();
    return (zd_progress){console, doing, things, now, now + ZD_SECOND / 2};
}

void zd_progress_show(zd_progress *progress, uint64_t count, double share)
{
    int64_t now = zd_uptime();
    if (progress->console == NULL || now - progress->shown < ZD_SECOND / 2)
        return;
    progress->shown = now;

    double seconds = (double)(now - progress->started) / ZD_SECOND;
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_buf_printf(&text, "%s: %s %s, %s/s", progress->doing, zd_count(count).text, progress->things,
                  zd_count((uint64_t)((double)count / seconds)).text);
    if (share > 0 && share <= 1) {
        int64_t left = (int64_t)(seconds * (1 - share) / share + 0.5);
        zd_buf_printf(&text, ", %.0f%% done, %" PRId64 ":%02" PRId64 " left", share * 100,
                      left / 60, left % 60);
    }
    progress->console->progress(progress->console, zd_buf_text(&text));
}
