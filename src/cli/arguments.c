/* Parses the command line, and encodes and decodes it for the control socket. */
#include "command.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/text.h"

#include <getopt.h>

static const struct option options[ZD_OPTIONS + 1] = {
    [ZD_OPTION_CONFIG] = {"config", required_argument, NULL, 0},
    [ZD_OPTION_TABLE] = {"table", required_argument, NULL, 0},
    [ZD_OPTION_TOPIC] = {"topic", required_argument, NULL, 0},
    [ZD_OPTION_FROM] = {"from", required_argument, NULL, 0},
    [ZD_OPTION_TO] = {"to", required_argument, NULL, 0},
    [ZD_OPTION_REBUILD] = {"rebuild", no_argument, NULL, 0},
    [ZD_OPTION_FORCE] = {"force", no_argument, NULL, 0},
    [ZD_OPTION_FORMAT] = {"format", required_argument, NULL, 0},
    [ZD_OPTION_COLUMNS] = {"columns", required_argument, NULL, 0},
    [ZD_OPTION_ENCODING] = {"encoding", required_argument, NULL, 0},
    [ZD_OPTION_DATE_ORDER] = {"date-order", required_argument, NULL, 0},
    [ZD_OPTION_DECIMAL_COMMA] = {"decimal-comma", no_argument, NULL, 0},
    [ZD_OPTION_DECIMAL_POINT] = {"decimal-point", no_argument, NULL, 0},
    [ZD_OPTION_REJECTED] = {"rejected", no_argument, NULL, 0},
    [ZD_OPTION_CAUSE] = {"cause", required_argument, NULL, 0},
    [ZD_OPTION_AT] = {"at", required_argument, NULL, 0},
    [ZD_OPTION_JSON] = {"json", no_argument, NULL, 0},
    [ZD_OPTION_REPAIR] = {"repair", no_argument, NULL, 0},
    [ZD_OPTION_LIST] = {"list", no_argument, NULL, 0},
    [ZD_OPTION_BACKUP] = {"backup", required_argument, NULL, 0},
    [ZD_OPTION_DDL] = {"ddl", required_argument, NULL, 0},
    [ZD_OPTION_SAMPLE] = {"sample", required_argument, NULL, 0},
    [ZD_OPTION_BROKERS] = {"brokers", required_argument, NULL, 0},
    [ZD_OPTION_SCHEMA_REGISTRY] = {"schema-registry", required_argument, NULL, 0},
    [ZD_OPTION_PROPERTIES] = {"properties", required_argument, NULL, 0},
    [ZD_OPTION_DIALECT] = {"dialect", required_argument, NULL, 0},
    [ZD_OPTION_OUTPUT] = {"output", required_argument, NULL, 0},
    [ZD_OPTION_DIR] = {"dir", required_argument, NULL, 0},
    [ZD_OPTION_TIMEOUT] = {"timeout", required_argument, NULL, 0},
    [ZD_OPTION_START] = {"start", required_argument, NULL, 0},
    [ZD_OPTION_END] = {"end", required_argument, NULL, 0},
    [ZD_OPTION_END_INCLUSIVE] = {"end-inclusive", no_argument, NULL, 0},
    [ZD_OPTION_FIX] = {"fix", no_argument, NULL, 0},
    [ZD_OPTION_WHERE] = {"where", required_argument, NULL, 0},
    [ZD_OPTION_KEYS] = {"keys", required_argument, NULL, 0},
    [ZD_OPTION_DRY_RUN] = {"dry-run", no_argument, NULL, 0},
    [ZD_OPTION_LOG_FORMAT] = {"log-format", required_argument, NULL, 0},
    [ZD_OPTION_LOG_LEVEL] = {"log-level", required_argument, NULL, 0},
    [ZD_OPTION_HELP] = {"help", no_argument, NULL, 0},
};

static bool takes(const zd_command *command, int option)
{
    uint64_t always = ZD_TAKES(HELP) | ZD_TAKES(LOG_FORMAT) | ZD_TAKES(LOG_LEVEL) |
                      (command->needs == ZD_NEEDS_NOTHING ? 0 : ZD_TAKES(CONFIG));
    return (command->options | always) >> option & 1;
}

static bool fail_unknown(const zd_command *command, const char *given, zd_error *err)
{
    zd_nearest nearest = {.wanted = given + strspn(given, "-")};
    for (int option = 0; option < ZD_OPTIONS; option++)
        if (takes(command, option))
            zd_nearest_offer(&nearest, options[option].name);
    if (!zd_nearest_is_close(&nearest))
        return zd_fail_usage(err, "%s has no option %s; see `zipperd %s --help`", command->name,
                             given, command->name);
    return zd_fail_usage(err, "%s has no option %s; did you mean --%s?", command->name, given,
                         nearest.name);
}

static bool check_counts(const zd_call *call, zd_error *err)
{
    const zd_command *command = call->command;
    if (call->operands.count < command->operands_min ||
        call->operands.count > command->operands_max)
        return zd_fail_usage(err, "usage: zipperd %s %s", command->name, command->synopsis);
    return command->needs == ZD_NEEDS_NOTHING || call->options[ZD_OPTION_CONFIG] != NULL ||
           zd_fail_usage(err, "%s needs a config: add -c FILE. `zipperd init` makes one",
                         command->name);
}

enum { not_an_option = 1 };

/* Works like getopt_long, but returns operands in their order among the options. A negative number
 * counts as an operand, since a key may be -1. */
static int next_argument(int argc, char **argv, int *option)
{
    if (optind < argc && argv[optind][0] == '-' && zd_is_digit(argv[optind][1])) {
        optarg = argv[optind++];
        return not_an_option;
    }
    return getopt_long(argc, argv, "-:c:h", options, option);
}

bool zd_parse_arguments(int argc, char **argv, zd_call *call, zd_error *err)
{
    call->command = zd_find_command(argv[0], err);
    if (call->command == NULL)
        return false;
    /* The operands are collected in argv itself, overwriting arguments that were already read. */
    call->operands.items = (const char **)argv + 1;
    for (int letter, option = 0; (letter = next_argument(argc, argv, &option)) != -1;) {
        if (letter == not_an_option) {
            call->operands.items[call->operands.count++] = optarg;
            continue;
        }
        if (letter == ':')
            return zd_fail_usage(err, "%s needs a value", argv[optind - 1]);
        if (letter == '?')
            return fail_unknown(call->command,
                                optopt ? (char[]){'-', (char)optopt, '\0'} : argv[optind - 1], err);
        if (letter != 0)
            option = letter == 'c' ? ZD_OPTION_CONFIG : ZD_OPTION_HELP;
        if (!takes(call->command, option))
            return zd_fail_usage(err, "%s takes no --%s; see `zipperd %s --help`", argv[0],
                                 options[option].name, argv[0]);
        if (call->options[option] != NULL)
            return zd_fail_usage(err, "--%s is given twice", options[option].name);
        call->options[option] = optarg ? optarg : "";
    }
    while (optind < argc)
        call->operands.items[call->operands.count++] = argv[optind++];
    return call->options[ZD_OPTION_HELP] != NULL || check_counts(call, err);
}

/* The config's digest, the command, then pairs of a name and a value. An operand has no name. */
void zd_call_encode(const zd_call *call, zd_buf *out)
{
    zd_put_u64(out, call->config->digest);
    zd_put_sized(out, zd_slice_of(call->command->name));
    for (int option = 0; option < ZD_OPTIONS; option++) {
        if (call->options[option] != NULL) {
            zd_put_sized(out, zd_slice_of(options[option].name));
            zd_put_sized(out, zd_slice_of(call->options[option]));
        }
    }
    ZD_EACH (operand, call->operands) {
        zd_put_sized(out, zd_slice_of(""));
        zd_put_sized(out, zd_slice_of(*operand));
    }
}

static const char *take_text(zd_scan *scan, zd_arena *arena)
{
    zd_slice text = zd_take_sized(scan);
    return zd_arena_copy(arena, text.data, text.len);
}

bool zd_call_decode(zd_slice request, zd_arena *arena, zd_call *call, zd_error *err)
{
    zd_scan scan = zd_scan_of(request);
    call->callers_digest = zd_take_u64(&scan);
    call->command = zd_find_command(take_text(&scan, arena), err);
    call->operands.items = zd_arena_alloc(arena, request.len / 2 + 1, sizeof(char *));
    bool understood = call->command != NULL && call->command->needs >= ZD_NEEDS_TO_READ;
    while (understood && !zd_scan_done(&scan)) {
        const char *name = take_text(&scan, arena), *value = take_text(&scan, arena);
        int option = 0;
        while (option < ZD_OPTIONS && strcmp(options[option].name, name) != 0)
            option++;
        if (option < ZD_OPTIONS)
            call->options[option] = value;
        else
            call->operands.items[call->operands.count++] = value;
        understood = option < ZD_OPTIONS ? takes(call->command, option) : *name == '\0';
    }
    if (understood && !scan.broken)
        return check_counts(call, err);
    return zd_fail(err, "the running service, zipperd " ZIPPERD_VERSION
                        ", does not understand this command; restart it");
}

bool zd_call_find_table(const zd_call *call, const char *name, const zd_table **table,
                        zd_error *err)
{
    *table = NULL;
    if (call->service == NULL)
        return zd_config_settings(call->config, name, &(zd_table){0}, err);
    return (*table = zd_catalog_table(call->service->state.catalog, name, err)) != NULL;
}

bool zd_call_find_keyed_table(const zd_call *call, const char *name, const zd_table **table,
                              zd_error *err)
{
    return zd_call_find_table(call, name, table, err) &&
           (*table == NULL || zd_table_has_key(*table) ||
            zd_fail(err, "\"%s\" has no key yet, and so no rows; see `zipperd tables`", name));
}

bool zd_call_table(const zd_call *call, const zd_table **table, zd_error *err)
{
    const char *name = call->options[ZD_OPTION_TABLE];
    *table = NULL;
    return name == NULL || zd_call_find_table(call, name, table, err);
}

bool zd_parse_day(const char *text, int32_t *day, zd_error *err)
{
    zd_written_time time;
    if (!zd_time_parse(zd_slice_of(text), &time, err) || time.zoned || time.wall % ZD_DAY != 0)
        return zd_fail_usage(err, "\"%s\" is not a day; write it as 2024-10-04", text);
    *day = zd_day_of(time.wall);
    return true;
}

/* Leaves *choice alone if the option was not given. */
static bool choose(const zd_call *call, zd_option option, const char *const *names, int *choice,
                   zd_error *err)
{
    const char *given = call->options[option];
    return given == NULL || (*choice = zd_name_index(names, given)) >= 0 ||
           zd_fail_usage(err, "--%s can't be \"%s\"; %s", options[option].name, given,
                         zd_name_hint(given, names).text);
}

bool zd_call_set_log(const zd_call *call, zd_error *err)
{
    int format = ZD_LOG_TEXT, level = ZD_INFO;
    if (!choose(call, ZD_OPTION_LOG_FORMAT, zd_log_format_names, &format, err) ||
        !choose(call, ZD_OPTION_LOG_LEVEL, zd_level_names, &level, err))
        return false;
    zd_log_set((zd_log_format)format, (zd_level)level);
    return true;
}

bool zd_parse_output(const char *name, zd_output *out, zd_error *err)
{
    int output = zd_name_index(zd_output_names, name);
    *out = ZD_MAX(output, 0);
    return output >= 0 || zd_fail_usage(err, "there is no output \"%s\"; %s", name,
                                        zd_name_hint(name, zd_output_names).text);
}
