/* `rejected` lists or discards dead letters. */
#include "command.h"

#include "zipperd/base/text.h"

#include <ctype.h>

static bool discards(const zd_call *call)
{
    return strcmp(call->operands.items[0], "discard") == 0;
}

static bool check(const zd_call *call, zd_error *err)
{
    const char *verb = call->operands.items[0], *cause = call->options[ZD_OPTION_CAUSE];
    if (!discards(call) && strcmp(verb, "list") != 0)
        return zd_fail_usage(err, "rejected takes list or discard, not \"%s\"", verb);
    if (discards(call) && call->options[ZD_OPTION_JSON] != NULL)
        return zd_fail_usage(err, "--json is for `rejected list`");
    return cause == NULL || zd_dead_letter_cause_named(cause, &(int){0}) ||
           zd_fail_usage(err, "--cause can't be \"%s\"; %s", cause,
                         zd_name_hint(cause, zd_cause_names).text);
}

/* A table that was removed from the config may still have dead letters. So an unknown table name is
 * an error only if no dead letter matched it. */
static bool check_table(const zd_call *call, uint64_t letters, zd_error *err)
{
    const zd_table *table;
    return letters > 0 || zd_call_table(call, &table, err);
}

typedef struct {
    zd_console *console;
    bool as_json;
    uint64_t letters;
} listing;

static bool print_dead_letter(void *context, json_t *letter, zd_error *err)
{
    listing *list = context;
    ZD_SCOPED(zd_buf_free) zd_buf line = {0};
    if (list->as_json) {
        zd_put(&line, zd_slice_of(list->letters == 0 ? "[\n" : ",\n"));
        zd_document_print(&line, letter, JSON_COMPACT);
    } else {
        const char *table = zd_member_text(letter, "table");
        zd_buf_printf(&line, "%s  %s  %s: %s", *table ? table : "-",
                      zd_member_text(letter, "cause"), zd_member_text(letter, "origin"),
                      zd_member_text(letter, "reason"));
        /* A reason quotes the input, which must not break the line or drive the terminal. */
        for (size_t i = 0; i < line.len; i++)
            if (iscntrl((unsigned char)line.data[i]))
                line.data[i] = ' ';
        zd_put_byte(&line, '\n');
    }
    list->letters++;
    return list->console->write(list->console, zd_buf_slice(&line), err);
}

static bool list(const zd_call *call, const zd_dead_letter_filter *filter, zd_error *err)
{
    listing printed = {call->console, call->options[ZD_OPTION_JSON] != NULL, 0};
    zd_dead_letter_sink sink = {&printed, print_dead_letter};
    if (!call->service->ops->list_dead_letters(call->service, filter, call->console, &sink, err) ||
        !check_table(call, printed.letters, err))
        return false;
    if (printed.as_json)
        return zd_print(call->console, err, "%s]\n", printed.letters > 0 ? "\n" : "[");
    zd_console_log(call->console, ZD_INFO, "%s", zd_count_of(printed.letters, "dead letter").text);
    return true;
}

static bool discard(const zd_call *call, const zd_dead_letter_filter *filter, zd_error *err)
{
    uint64_t discarded;
    if (!call->service->ops->discard_dead_letters(call->service, filter, call->console, &discarded,
                                                  err) ||
        !check_table(call, discarded, err) ||
        !call->service->ops->finalize(call->service, call->console, err))
        return false;
    zd_console_log(call->console, ZD_INFO, "discarded %s",
                   zd_count_of(discarded, "dead letter").text);
    return true;
}

static bool run(const zd_call *call, zd_error *err)
{
    zd_dead_letter_filter filter = {call->config, call->options[ZD_OPTION_TABLE],
                                    call->options[ZD_OPTION_CAUSE]};
    return (discards(call) ? discard : list)(call, &filter, err);
}

const zd_command zd_rejected_command = {
    .name = "rejected",
    .synopsis = "-c FILE list|discard [OPTIONS]",
    .summary = "List the dead letters, or discard them",
    .help =
        "list prints a line for each: its table, cause, origin and reason.\n"
        "discard deletes them for good, from the state and from the _rejected folder.\n\n"
        "  --table T  Only those of this table\n"
        "  --cause C  Only those with this cause: syntax, shape, key, value, limit, overlap or unknown\n"
        "  --json     List them as a JSON array, with their messages\n\n"
        "Examples:\n"
        "  zipperd rejected list -c orders.conf --table orders\n"
        "  zipperd rejected discard -c orders.conf --table orders --cause syntax\n",
    .options = ZD_TAKES(TABLE) | ZD_TAKES(CAUSE) | ZD_TAKES(JSON),
    .operands_min = 1,
    .operands_max = 1,
    .needs = ZD_NEEDS_TO_READ,
    .writes = discards,
    .check = check,
    .run = run,
};
