/* `init` prints a config that is drafted from a CREATE TABLE or from sample events. */
#include "command.h"

#include "zipperd/base/file.h"
#include "zipperd/define/define.h"

static bool run(const zd_call *call, zd_error *err)
{
    const char *ddl = call->options[ZD_OPTION_DDL], *sample = call->options[ZD_OPTION_SAMPLE];
    if ((ddl == NULL) == (sample == NULL))
        return zd_fail_usage(err, "init takes either --ddl FILE or --sample FILE");

    ZD_SCOPED(zd_buf_free) zd_buf text = {0}, config = {0};
    ZD_SCOPED(zd_fd_close) int fd = -1;
    bool ok = ddl ? zd_file_read(strcmp(ddl, "-") == 0 ? "/dev/stdin" : ddl, &text, err) &&
                        zd_config_from_ddl(ddl, zd_buf_slice(&text), call->console, &config, err)
                  : (fd = call->console->open(call->console, sample, err)) >= 0 &&
                        zd_config_from_sample(sample, fd, call->console, &config, err);
    /* A draft that lacks a key is printed too, for the user to complete. */
    return call->console->write(call->console, zd_buf_slice(&config), err) && ok;
}

const zd_command zd_init_command = {
    .name = "init",
    .synopsis = "--ddl FILE | --sample FILE",
    .summary = "Print a config for a table",
    .help = "Each guess is marked in a comment. If a table has no safe key, the config is printed\n"
            "without it, and the exit code is 1. - is stdin.\n\n"
            "  --ddl FILE     From a CREATE TABLE of MySQL or Hive\n"
            "  --sample FILE  From events, one a line\n\n"
            "Example:\n"
            "  zipperd init --ddl orders.sql > orders.conf\n",
    .options = ZD_TAKES(DDL) | ZD_TAKES(SAMPLE),
    .needs = ZD_NEEDS_NOTHING,
    .run = run,
};
