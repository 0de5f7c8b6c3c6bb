/* The entry point. It sets up the process, parses the command line and runs the command. */
#include "command.h"

#include <malloc.h>
#include <signal.h>

static zd_exit finish(bool ok, const zd_error *err)
{
    return ok ? ZD_EXIT_DONE : zd_report_failure(zd_terminal(), err);
}

static zd_exit run_command_line(int argc, char **argv)
{
    zd_console *console = zd_terminal();
    zd_error err;
    if (argc == 0) {
        zd_fail_usage(&err, "name a command. Try `zipperd demo`, or see `zipperd --help`");
        return finish(false, &err);
    }
    if (strcmp(argv[0], "--version") == 0)
        return finish(zd_print(console, &err, "zipperd " ZIPPERD_VERSION "\n"), &err);
    if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0 ||
        strcmp(argv[0], "help") == 0) {
        const zd_command *command = argc > 1 ? zd_find_command(argv[1], &err) : NULL;
        return finish((argc == 1 || command != NULL) && zd_print_help(command, console, &err),
                      &err);
    }

    zd_call call = {.console = console};
    /* A fault in a later argument is still reported in the format that was asked for. */
    bool parsed = zd_parse_arguments(argc, argv, &call, &err);
    if (!zd_call_set_log(&call, &err) || !parsed)
        return finish(false, &err);
    if (call.options[ZD_OPTION_HELP] != NULL)
        return finish(zd_print_help(call.command, console, &err), &err);

    zd_config *config = NULL;
    if (call.command->needs != ZD_NEEDS_NOTHING &&
        (config = zd_config_read(call.options[ZD_OPTION_CONFIG], &err)) == NULL)
        return finish(false, &err);
    call.config = config;
    zd_exit code = zd_dispatch(&call);
    zd_config_free(config);
    return code;
}

int main(int argc, char **argv)
{
    /* A fixed threshold makes glibc hand large buffers back, which memory_mb relies on. */
    mallopt(M_MMAP_THRESHOLD, 4 * ZD_MIB);
    /* Setting the mmap threshold also freezes the trim threshold. Its default is so low that each
     * fetch from Kafka would fault its pages in again. */
    mallopt(M_TRIM_THRESHOLD, 8 * ZD_MIB);
    /* With these signals ignored, a closed pipe or a file size limit fails the write with a
     * message. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    zd_exit code = run_command_line(argc - 1, argv + 1);
    zd_log_clear_progress();
    return (int)code;
}
