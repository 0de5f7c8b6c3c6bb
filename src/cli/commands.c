/* The table of commands, and the help text. */
#include "command.h"

#include "zipperd/base/text.h"

static const zd_command *const commands[] = {
    &zd_demo_command,     &zd_init_command,    &zd_check_command,    &zd_run_command,
    &zd_backfill_command, &zd_load_command,    &zd_import_command,   &zd_reload_command,
    &zd_status_command,   &zd_tables_command,  &zd_rejected_command, &zd_acknowledge_command,
    &zd_history_command,  &zd_flush_command,   &zd_wait_command,     &zd_snapshot_command,
    &zd_files_command,    &zd_ddl_command,     &zd_compare_command,  &zd_verify_command,
    &zd_restore_command,  &zd_recover_command, &zd_reshard_command,  &zd_erase_command,
};

const zd_command *zd_find_command(const char *name, zd_error *err)
{
    zd_nearest nearest = {.wanted = name};
    for (size_t i = 0; i < ZD_COUNT(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
        zd_nearest_offer(&nearest, commands[i]->name);
    }
    if (name[0] == '-')
        zd_fail_usage(err,
                      "the command comes first, as in `zipperd run -c FILE`; see `zipperd --help`");
    else if (zd_nearest_is_close(&nearest))
        zd_fail_usage(err, "there is no command \"%s\"; did you mean \"%s\"? See `zipperd --help`",
                      name, nearest.name);
    else
        zd_fail_usage(err, "there is no command \"%s\"; see `zipperd --help`", name);
    return NULL;
}

bool zd_print_help(const zd_command *command, zd_console *console, zd_error *err)
{
    if (command != NULL)
        return zd_print(console, err, "Usage: zipperd %s %s\n\n%s.\n\n%s", command->name,
                        command->synopsis, command->summary, command->help);

    ZD_SCOPED(zd_buf_free) zd_buf list = {0};
    for (size_t i = 0; i < ZD_COUNT(commands); i++)
        zd_buf_printf(&list, "  %-12s %s\n", commands[i]->name, commands[i]->summary);
    return zd_print(
        console, err,
        "zipperd turns a binlog in Kafka into zipper tables (SCD type 2) in Avro or Parquet files.\n\n"
        "Usage: zipperd COMMAND -c FILE [ARGUMENTS]\n"
        "       zipperd COMMAND --help\n"
        "       zipperd --version\n\n"
        "Commands:\n%s\n"
        "Common options:\n"
        "  -c, --config FILE  The config, for every command but demo and init\n"
        "  --log-format F     text or json, for the lines on stderr; the default is text\n"
        "  --log-level L      debug, info, warning or error; the default is info\n"
        "  -h, --help         A command's own options, and examples\n\n"
        "Examples:\n"
        "  zipperd demo\n"
        "  zipperd init --brokers localhost:9092 > orders.conf\n"
        "  zipperd run -c orders.conf\n"
        "  zipperd history -c orders.conf orders 1001\n\n"
        "Exit codes: 0 done; 1 failed; 2 bad usage or config; 3 done, but some input was rejected.\n",
        zd_buf_text(&list));
}
