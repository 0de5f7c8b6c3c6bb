#include "plan.h"

#include <errno.h>
#include <fnmatch.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char hex_digits[] = "0123456789abcdef";
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static long long operations_seen;

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static bool is_within(const char *path, const char *folder)
{
    size_t len = strlen(folder);
    return len > 0 && strncmp(path, folder, len) == 0 && (path[len] == '/' || path[len] == '\0');
}

bool is_full(const char *path)
{
    char folder[PATH_MAX] = "";
    int saved = errno;
    bool full = readlink(setting("FAULTS_FULL"), folder, sizeof folder - 1) > 0 &&
                is_within(path, setting("FAULTS_ROOT")) && is_within(path, folder);
    errno = saved;
    return full;
}

/* stdio makes its system calls directly, so they do not come back into this library. */
static FILE *journal(void)
{
    static FILE *file;
    if (file == NULL && (file = fopen(setting("FAULTS_JOURNAL"), "ae")) == NULL)
        abort();
    return file;
}

static void end_line(void)
{
    if (fputc('\n', journal()) == EOF || fflush(journal()) != 0)
        abort();
}

static void inject(operation *op, appetite needs)
{
    const char *kind = setting("FAULTS_KIND");
    if (strcmp(kind, "kill") == 0)
        raise(SIGKILL);
    bool no_space = strcmp(kind, "ENOSPC") == 0 && needs >= may_need_space;
    op->is_short = strcmp(kind, "short") == 0 && needs == writes_bytes;
    op->fails = !op->is_short;
    op->starts_outage = strcmp(kind, "outage") == 0;
    op->loses_reply = op->starts_outage || strcmp(kind, "lost-reply") == 0;
    fprintf(journal(), "fault\t%s\t%s %s", op->path, op->is_short || no_space ? kind : "EIO",
            op->name);
    end_line();
    errno = no_space ? ENOSPC : EIO;
}

static bool is_numbered(const operation *op)
{
    char text[PATH_MAX + 16];
    snprintf(text, sizeof text, "%s %s", op->name, op->path);
    return fnmatch(setting("FAULTS_AMONG"), text, FNM_EXTMATCH) == 0;
}

static void begin(operation *op, appetite needs)
{
    op->watched = is_within(op->path, setting("FAULTS_ROOT"));
    if (!op->watched)
        return;
    pthread_mutex_lock(&turn);
    if (is_numbered(op) && ++operations_seen == strtoll(setting("FAULTS_AT"), NULL, 10)) {
        inject(op, needs);
    } else if (needs >= needs_space && is_full(op->path)) {
        op->fails = true;
        errno = ENOSPC;
    }
}

operation operation_on_path(const char *name, const char *path, appetite needs)
{
    operation op = {.name = name};
    snprintf(op.path, sizeof op.path, "%s", path);
    begin(&op, needs);
    return op;
}

operation operation_on_fd(const char *name, int fd, appetite needs)
{
    operation op = {.name = name};
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, op.path, sizeof op.path - 1) > 0)
        begin(&op, needs);
    return op;
}

static void end(const operation *op, bool succeeded, const char *detail, const unsigned char *bytes,
                long long len)
{
    if (!op->watched)
        return;
    int saved = errno;
    if (succeeded) {
        fprintf(journal(), "%s\t%s\t%s", op->name, op->path, detail);
        FILE *file = journal();
        for (long long i = 0; i < len; i++) {
            putc_unlocked(hex_digits[bytes[i] / 16], file);
            putc_unlocked(hex_digits[bytes[i] % 16], file);
        }
        end_line();
    }
    pthread_mutex_unlock(&turn);
    errno = saved;
}

void operation_end(const operation *op, bool succeeded, const char *detail)
{
    end(op, succeeded, detail, NULL, 0);
}

void operation_end_write(const operation *op, long long offset, const void *bytes, long long len)
{
    char detail[32];
    snprintf(detail, sizeof detail, "%lld ", offset);
    end(op, len >= 0, detail, bytes, len);
}
