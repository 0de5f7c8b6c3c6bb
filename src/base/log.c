/* Writes log lines and progress to stderr, as text or JSON. */
#include "zipperd/base/log.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/document.h"
#include "zipperd/base/file.h"
#include "zipperd/base/text.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

const char *const zd_level_names[] = {"debug", "info", "warning", "error", NULL};
const char *const zd_log_format_names[] = {"text", "json", NULL};

enum { message_bytes_max = 2048 };

static const int64_t progress_line_interval = 5 * ZD_SECOND;
static const char erase_line[] = "\r\033[K";

static zd_log_format log_format = ZD_LOG_TEXT;
static zd_level lowest_level = ZD_INFO;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool with_times;
static bool progress_on_screen;
static _Atomic int64_t next_progress_line;

void zd_log_set(zd_log_format format, zd_level level)
{
    log_format = format;
    lowest_level = level;
}

void zd_log_with_times(void)
{
    with_times = true;
}

/* A failure to write the log has nowhere to be reported. */
static void emit(zd_slice text, bool is_progress)
{
    pthread_mutex_lock(&lock);
    if (progress_on_screen)
        (void)zd_write_all(STDERR_FILENO, zd_slice_of(erase_line));
    (void)zd_write_all(STDERR_FILENO, text);
    progress_on_screen = is_progress;
    pthread_mutex_unlock(&lock);
}

/* RFC 3339, to the millisecond. */
static zd_time_text time_stamp(void)
{
    int64_t now = zd_now();
    zd_time_text wall = zd_wall_text(now), stamp;
    (void)snprintf(stamp.text, sizeof stamp.text, "%.10sT%.8s.%03dZ", wall.text,
                   wall.text + strlen("2024-10-04 "), (int)(now % ZD_SECOND / ZD_MILLISECOND));
    return stamp;
}

static void put_json(zd_buf *line, zd_level level, const char *text)
{
    ZD_SCOPED(zd_document_free)
    json_t *entry = json_pack("{ss ss so}", "time", time_stamp().text, "level",
                              zd_level_names[level], "message", zd_document_text(text));
    zd_document_print(line, entry, JSON_COMPACT);
}

static void put_text(zd_buf *line, zd_level level, const char *text)
{
    if (with_times)
        zd_buf_printf(line, "%.19sZ ", zd_wall_text(zd_now()).text);
    else
        zd_buf_printf(line, "zipperd: ");
    if (level != ZD_INFO)
        zd_buf_printf(line, "%s: ", zd_level_names[level]);
    for (const char *c = text; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            zd_buf_printf(line, "\\x%02x", (unsigned)*c);
        else
            zd_put_byte(line, *c);
    }
}

void zd_log(zd_level level, const char *format, ...)
{
    if (level < lowest_level)
        return;
    /* The extra byte shows zd_clip whether the cut falls inside a character. */
    char text[message_bytes_max + 2];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    text[zd_clip(zd_slice_of(text), message_bytes_max).len] = '\0';

    ZD_SCOPED(zd_buf_free) zd_buf line = {0};
    (log_format == ZD_LOG_JSON ? put_json : put_text)(&line, level, text);
    zd_put_byte(&line, '\n');
    emit(zd_buf_slice(&line), false);
}

void zd_log_fatal(const char *text)
{
    if (log_format == ZD_LOG_JSON)
        (void)fprintf(stderr, "{\"time\":\"%s\",\"level\":\"error\",\"message\":\"%s\"}\n",
                      time_stamp().text, text);
    else
        (void)fprintf(stderr, "zipperd: error: %s\n", text);
}

void zd_log_progress(const char *text)
{
    if (log_format == ZD_LOG_TEXT && lowest_level <= ZD_INFO && isatty(STDERR_FILENO)) {
        emit(zd_slice_of(text), true);
    } else if (zd_uptime() >= next_progress_line) {
        next_progress_line = zd_uptime() + progress_line_interval;
        zd_log(ZD_INFO, "%s", text);
    }
}

void zd_log_clear_progress(void)
{
    emit(zd_slice_of(""), false);
}

bool zd_throttle_allows(zd_throttle *throttle, int lines_a_minute)
{
    int64_t minute = zd_uptime() / (60 * ZD_SECOND);
    if (atomic_exchange(&throttle->period, minute) != minute)
        throttle->lines = 0;
    return throttle->lines < lines_a_minute && throttle->lines++ < lines_a_minute;
}
